//! mpi4py, built from its PyPI source as docs/library.md says, and judged by its own test suite.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use harness::install::{self, SLOW};
use harness::{Cmd, Lan, Sandbox};

const VERSION: &str = "4.1.2";

/// The tests that do not run, by reason: modules, and patterns for `module.Class.method`. The
/// suite itself skips what needs a GPU or a package that is absent, and its other uses of windows.
const EXCLUSIONS: [(&str, &[&str]); 4] = [
    (
        "the library lacks one-sided communication",
        &[
            "test_rma",
            "test_rma_nb",
            "test_win",
            "test_util_sync",
            "test_msgspec.TestMessageRMA.*",
        ],
    ),
    (
        "the library lacks file I/O",
        &[
            "test_file",
            "test_io",
            "test_errhandler.TestErrhandlerFile.*",
            "test_objmodel.TestObjModel.testSafeFreeCreated",
        ],
    ),
    (
        "the library lacks partitioned communication",
        &["test_p2p_buf_part"],
    ),
    (
        "the library lacks dynamic processes",
        &[
            "test_dynproc",
            "test_spawn",
            "test_util_pool.TestProcessPool.*",
        ],
    ),
];

/// Fewer than this means that the suite was not found, or that a pattern excludes too much.
const LEAST_PASSED: usize = 1400;

/// The folder with mpi4py's source in `source`, and a Python that has it in `python`. A build
/// depends on nothing of ours but `mpi.h`, so it is kept until that changes.
fn build(sandbox: &Sandbox) -> PathBuf {
    let prefix = sandbox.mpihost().arg("prefix").succeeds().stdout;
    let prefix = Path::new(prefix.trim_end());
    let mut header = DefaultHasher::new();
    fs::read(prefix.join("include/mpi.h"))
        .unwrap()
        .hash(&mut header);

    let name = format!("mpi4py-{VERSION}-{:016x}", header.finish());
    install::cached(&name, |folder| {
        const BUILD: &str = r#"
            python3 -m venv python
            python/bin/pip install --quiet numpy
            python/bin/pip download --quiet --no-deps --no-binary mpi4py "mpi4py==$1"
            mkdir source
            tar -xf mpi4py-*.tar.gz --no-same-owner --strip-components=1 -C source
            python/bin/pip install --quiet --no-cache-dir mpi4py-*.tar.gz"#;
        Cmd::new("sh")
            .args(["-ec", BUILD, "build", VERSION])
            .env("HOME", sandbox.here().home())
            .env("MPICC", prefix.join("bin/mpicc"))
            .env("CFLAGS", "-O0 -g0")
            .current_dir(folder)
            .timeout(SLOW)
            .succeeds();
    })
}

/// Copies the source to `source` in the sandbox, with one change: `test_subclass` tries to open a
/// file as it is imported, and must take our refusal as it does for windows, by skipping a class.
fn copy_suite(sandbox: &Sandbox, source: &Path) {
    sandbox
        .command("cp")
        .arg("-r")
        .arg(source)
        .arg("source")
        .succeeds();
    let module = "source/test/test_subclass.py";
    let text = fs::read_to_string(sandbox.path(module)).unwrap();
    let widened = text.replace(
        "\nexcept NotImplementedError:\n    unittest.disable(BaseTestMyFile",
        "\nexcept MPI.Exception:\n    unittest.disable(BaseTestMyFile",
    );
    sandbox.write(module, widened);
}

/// Runs the suite once for each layout, which gives the number of ranks on each of two hosts.
fn passes(layouts: &[[usize; 2]]) {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let _daemons = lan.daemons(&sandbox);
    let folder = build(&sandbox);
    copy_suite(&sandbox, &folder.join("source"));

    for layout in layouts {
        let hosts = layout
            .iter()
            .zip(lan.hosts())
            .filter(|(ranks, _)| **ranks > 0);
        let hosts: Vec<_> = hosts
            .map(|(ranks, host)| format!("{}:{ranks}", host.name()))
            .collect();
        let run = sandbox
            .on(&lan[0])
            .mpihost()
            .args(["exec", "-H", &hosts.join(",")])
            .arg(folder.join("python/bin/python"))
            .arg("source/test/main.py")
            // Without `--failfast`, a rank that fails leaves the others waiting for it.
            .words("--no-builddir --quiet --failfast")
            .args(exclusion_flags())
            .timeout(SLOW)
            .succeeds();

        let (ran, skipped) = (
            counts(&run.stderr, "Ran "),
            counts(&run.stderr, "OK (skipped="),
        );
        println!("{layout:?}: ran {ran:?}, of which the suite skipped {skipped:?}");
        assert_eq!(ran.len(), layout.iter().sum::<usize>(), "{run}");
        let most_skipped = skipped.into_iter().max().unwrap_or(0);
        assert!(
            ran.iter().all(|ran| ran - most_skipped >= LEAST_PASSED),
            "{run}"
        );
    }
}

fn exclusion_flags() -> impl Iterator<Item = String> {
    let names = EXCLUSIONS.iter().flat_map(|(_, names)| *names);
    // Some modules make a missing call as soon as they are imported.
    names.flat_map(|name| match name.contains('.') {
        true => ["-x".into(), name.to_string()],
        false => ["-e".into(), format!("^{name}[.]py$")],
    })
}

/// The number after each `label` in the ranks' summaries.
fn counts(summaries: &str, label: &str) -> Vec<usize> {
    let number = |rest: &str| rest.split([' ', ',', ')']).next()?.parse().ok();
    summaries.split(label).skip(1).filter_map(number).collect()
}

#[test]
fn its_suite_passes_on_three_ranks_of_two_hosts() {
    passes(&[[2, 1]]);
}

mod full {
    use super::*;

    #[test]
    fn its_suite_passes_on_one_host() {
        passes(&[[1, 0], [2, 0], [3, 0], [5, 0]]);
    }

    #[test]
    fn its_suite_passes_on_two_and_five_ranks_of_two_hosts() {
        passes(&[[1, 1], [2, 3]]);
    }
}
