//! Builds the MPI library that the daemon carries.
//!
//! Cargo installs binaries only, so the library travels inside them. `MPIPROXY_PREBUILT_LIBRARY`
//! names a finished one, for packagers and quick rebuilds.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const PREBUILT_VARIABLE: &str = "MPIPROXY_PREBUILT_LIBRARY";

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-env-changed={PREBUILT_VARIABLE}");
    let library = match env::var_os(PREBUILT_VARIABLE) {
        Some(path) => {
            watch(Path::new(&path));
            PathBuf::from(path)
        }
        None => build(&out),
    };

    let bytes = fs::read(&library)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", library.display()));
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    println!("cargo::rustc-env=LIBRARY_ID={:016x}", hasher.finish());
    fs::write(out.join("library.so"), bytes).expect("OUT_DIR is writable");
}

/// Runs Cargo again, in a target folder of its own because the outer Cargo has locked the usual one.
fn build(out: &Path) -> PathBuf {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("..");
    // Above OUT_DIR, so that `check`, `build` and `test` share one build of the library.
    let outer_target = out.ancestors().nth(3).expect("OUT_DIR lies in a target");
    let mut folder = outer_target.join("embedded");
    let (profile, profile_folder) = match variable("PROFILE").as_str() {
        "release" => ("library", "library"),
        _ => ("dev", "debug"),
    };

    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--locked", "--package", "mpiproxy-mpi-abi"])
        .args(["--profile", profile])
        .current_dir(&workspace)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("CARGO_BUILD_TARGET")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(io::stderr());
    let target = variable("TARGET");
    if target != variable("HOST") {
        cargo.args(["--target", &target]);
        folder.push(target);
    }
    let status = cargo.status().expect("cargo starts");
    assert!(status.success(), "the MPI library did not build");

    folder.push(profile_folder);
    for file in ["Cargo.toml", "Cargo.lock", "mpi/Cargo.toml", "mpi/abi"] {
        watch(&workspace.join(file));
    }
    watch_sources(&folder.join("libmpi_abi.d"), outer_target);
    folder.join("libmpi_abi.so")
}

/// Watches the files that Cargo lists, in Make's syntax, as the library's sources.
fn watch_sources(rule: &Path, generated: &Path) {
    let rule = fs::read_to_string(rule).expect("cargo lists the library's sources");
    for source in rule.trim_end().replace("\\ ", "\0").split(' ').skip(1) {
        let source = PathBuf::from(source.replace('\0', " "));
        // Generated files are newer than this script's start, and would make it run every time.
        if !source.starts_with(generated) {
            watch(&source);
        }
    }
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
