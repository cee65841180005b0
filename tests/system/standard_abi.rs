//! Our header and library against MPICH 5's, which implements the same standard ABI.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use harness::{Lan, Sandbox, install};

/// The programs in `tests/programs/library` that any MPI library should pass.
const PROGRAMS: [&str; 5] = ["point", "requests", "communicators", "threads", "profiling"];

fn mpich() -> PathBuf {
    install::conda(&["mpich=5"])
}

fn our_include_folder(sandbox: &Sandbox) -> PathBuf {
    Path::new(sandbox.mpihost().arg("prefix").succeeds().stdout.trim_end()).join("include")
}

/// A C++ program that prints the type of everything that `header` declares, and its value or layout.
fn describer(sandbox: &Sandbox, header: &Path) -> String {
    let declarations = sandbox
        .command("cc")
        .words("-E -P -dD")
        .arg(header)
        .succeeds()
        .stdout;
    let names: BTreeSet<_> = declarations
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("MPI_") || word.starts_with("PMPI_"))
        .collect();
    let statement = |name: &str| match name {
        "MPI_SOURCE" | "MPI_TAG" | "MPI_ERROR" | "MPI_internal" => {
            format!("SHOW({name}, decltype(MPI_Status::{name}), offsetof(MPI_Status, {name}));")
        }
        "MPI_Status" => format!("SHOW({name}, {name}, sizeof({name}) * 100 + alignof({name}));"),
        "MPI_H_ABI" => String::new(),
        // The conditional turns an enumerator into an int, and leaves other types alone.
        _ if name == name.to_uppercase() => format!("SHOW({name}, true ? {name} : 0, {name});"),
        // The macros that pick integer types, and the tags of opaque structs.
        _ if name.starts_with("MPI_ABI_") || name.ends_with("_t") => String::new(),
        _ => format!("SHOW({name}, {name}, 0);"),
    };
    let statements: String = names
        .into_iter()
        .map(|name| statement(name) + "\n")
        .collect();
    format!(
        r#"#include HEADER
           #include <cstddef>
           #include <cstdio>
           #include <typeinfo>
           #define SHOW(symbol, type, value) \
               std::printf("%s %s %lld\n", #symbol, typeid(__typeof__(type) *).name(), (long long)(value))
           int main() {{ {statements} }}"#
    )
}

#[test]
fn every_constant_layout_and_signature_is_the_same_as_in_mpichs_header() {
    let sandbox = Sandbox::new();
    let theirs = mpich().join("include/mpi_abi.h");
    sandbox.write("describe.cpp", describer(&sandbox, &theirs));
    let [theirs, ours] = [theirs, our_include_folder(&sandbox).join("mpi.h")].map(|header| {
        let header = format!("-DHEADER={header:?}");
        sandbox
            .command("c++")
            .words("describe.cpp -o describe")
            .arg(header)
            .succeeds();
        sandbox.command(sandbox.path("describe")).succeeds().stdout
    });
    assert!(
        theirs.lines().count() > 1700,
        "too little was compared:\n{theirs}"
    );
    for (theirs, ours) in theirs.lines().zip(ours.lines()) {
        assert_eq!(ours, theirs);
    }
}

#[test]
fn the_library_exports_every_function_of_mpichs() {
    let sandbox = Sandbox::new();
    let exports = |library: PathBuf| -> BTreeSet<String> {
        let list = sandbox
            .command("nm")
            .words("-D --defined-only -j")
            .arg(library)
            .succeeds();
        let is_standard = |name: &&str| name.starts_with("MPI_") || name.starts_with("PMPI_");
        list.stdout
            .lines()
            .filter(is_standard)
            .map(String::from)
            .collect()
    };
    let ours = exports(our_include_folder(&sandbox).join("../lib/libmpi_abi.so.1"));
    let theirs = exports(mpich().join("lib/libmpi_abi.so.1"));
    assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), [""; 0]);
    assert!(theirs.contains("PMPI_Send_c"));
}

#[test]
fn programs_built_against_mpich_run_on_our_library() {
    let (sandbox, lan, mpich) = (Sandbox::new(), Lan::new(2), mpich());
    let _daemons = lan.daemons(&sandbox);
    sandbox.copy("tests/programs/library/check.h");
    // `errors` also checks that the library under it is ours.
    for name in PROGRAMS.into_iter().chain(["errors"]) {
        sandbox.copy(format!("tests/programs/library/{name}.c"));
        sandbox
            .command("cc")
            .words(format!("-pthread -DMPI_ABI {name}.c -o {name} -lmpi_abi"))
            .args([
                Path::new("-I"),
                &mpich.join("include"),
                Path::new("-L"),
                &mpich.join("lib"),
            ])
            .succeeds();
        for hosts in [
            "host0:1",
            "host0:2",
            "host0:3",
            "host0:5",
            "host0:1,host1:1",
            "host0:2,host1:1",
            "host0:2,host1:3",
        ] {
            let job = sandbox
                .on(&lan[0])
                .mpihost()
                .words(format!("exec -H {hosts} ./{name}"));
            assert_eq!(job.succeeds().stdout, "passed\n", "{name} on {hosts}");
        }
    }
}

#[test]
fn our_programs_run_on_mpichs_library() {
    let (sandbox, lan, mpich) = (Sandbox::new(), Lan::new(1), mpich());
    let run = |program: &Path, ranks: u32| {
        let launcher = sandbox.on(&lan[0]).command(mpich.join("bin/mpiexec"));
        let launcher = launcher.env("LD_LIBRARY_PATH", mpich.join("lib"));
        launcher
            .words(format!("-n {ranks}"))
            .arg(program)
            .succeeds()
            .stdout
    };
    let version = sandbox.compile_text(
        "version",
        "#include <mpi.h>\n#include <stdio.h>
         int main(void) {
             char text[MPI_MAX_LIBRARY_VERSION_STRING];
             int len;
             return MPI_Get_library_version(text, &len) || puts(text) < 0;
         }",
    );
    assert!(run(&version, 1).starts_with("MPICH"));
    sandbox.copy("tests/programs/library/check.h");
    for name in PROGRAMS {
        let program = sandbox.compile(format!("tests/programs/library/{name}.c"));
        // MPICH spins, so on few CPUs each step of more ranks costs a time slice. The programs
        // with many steps keep to two.
        let sizes: &[u32] = if matches!(name, "requests" | "profiling") {
            &[1, 2, 3, 5]
        } else {
            &[1, 2]
        };
        for &ranks in sizes {
            assert_eq!(run(&program, ranks), "passed\n", "{name} on {ranks} ranks");
        }
    }
}
