//! HPC Challenge, built from Debian's copy of its source.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Sandbox;
use crate::install::{self, SLOW};

/// Builds it once in the sandbox's folder `hpcc-NAME`, with the command line `compiler`.
pub fn build(sandbox: &Sandbox, name: &str, compiler: &str, optimisation: &str) -> PathBuf {
    let folder = sandbox.path(format!("hpcc-{name}"));
    if !folder.exists() {
        install::apt(&["libblas-dev", "make"]);
        let source = install::debian_source("hpcc");
        sandbox
            .command("cp")
            .arg("-r")
            .args([&source, &folder])
            .succeeds();
        let template = folder.join("hpl/setup/Make.Linux_PII_CBLAS");
        fs::copy(template, folder.join("hpl/Make.test")).expect("the source has it");
        sandbox
            .command("make")
            .words("-j2 arch=test MPdir= MPinc= MPlib= LAlib=-lblas LINKFLAGS=")
            .args([format!("CC={compiler}"), format!("LINKER={compiler}")])
            .arg(format!("CCFLAGS=$(HPL_DEFS) {optimisation} -w"))
            .current_dir(&folder)
            .timeout(SLOW)
            .succeeds();
    }
    folder.join("hpcc")
}

/// Writes the input for a matrix of this `order`, on a grid of one row.
pub fn configure(sandbox: &Sandbox, program: &Path, ranks: usize, order: usize) {
    let template = fs::read_to_string(program.with_file_name("_hpccinf.txt"));
    let setting = |line: &str| match line.split_whitespace().nth(1) {
        Some("Ns") => format!("{order} Ns\n"),
        Some("Ps") => "1 Ps\n".to_owned(),
        Some("Qs") => format!("{ranks} Qs\n"),
        _ => format!("{line}\n"),
    };
    let lines: String = template
        .expect("the source has it")
        .lines()
        .map(setting)
        .collect();
    sandbox.write("hpccinf.txt", lines);
}

/// Removes the last run's report, and returns it as the error unless all its own checks passed.
pub fn take_verdict(sandbox: &Sandbox, ranks: usize) -> Result<(), String> {
    let file = sandbox.path("hpccoutf.txt");
    let report = fs::read_to_string(&file).map_err(|error| error.to_string())?;
    fs::remove_file(&file).expect("it was just read");
    let world = format!("CommWorldProcs={ranks}");
    let has = |verdict: &str| report.lines().any(|line| line == verdict);
    let passed = ["Success=1", "MPIRandomAccess_Errors=0", &world]
        .into_iter()
        .all(has);
    match passed && !report.contains("FAILED") {
        true => Ok(()),
        false => Err(report),
    }
}
