//! Runs an MPI program in Linux guests under QEMU. docs/qemu.md describes it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use harness::Sandbox;
use harness::guest::{Arch, Guests};

/// Boots Linux guests under QEMU, runs an MPI program in them, and exits with its status.
#[derive(Parser)]
struct Options {
    /// The guests' architecture
    #[arg(long, default_value = "aarch64")]
    arch: Arch,
    /// How many guests share the ranks
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16))]
    guests: u8,
    /// How many ranks to start
    #[arg(short = 'n', default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    ranks: u32,
    /// A .c or .cpp file, or a program built for the guests' architecture
    program: PathBuf,
    /// The program's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    let Options {
        arch,
        guests,
        ranks,
        program,
        arguments,
    } = Options::parse();
    let mut program = match program.canonicalize() {
        Ok(program) => program,
        Err(error) => {
            eprintln!("qemu-exec: {}: {error}", program.display());
            return ExitCode::from(127);
        }
    };
    eprintln!("qemu-exec: preparing; the first run downloads and builds for some minutes");
    arch.install_tools();
    let sandbox = Sandbox::new();
    let compiler = match program.extension().and_then(|extension| extension.to_str()) {
        Some("c") => Some("cc"),
        Some("cc" | "cpp" | "cxx") => Some("c++"),
        _ => None,
    };
    if let Some(compiler) = compiler {
        let built = sandbox
            .path("built")
            .join(program.file_stem().expect("it has an extension"));
        std::fs::create_dir(sandbox.path("built")).expect("cannot make a folder");
        let build = arch.aim(sandbox.mpihost()).args([compiler, "-O2", "-o"]);
        let status = build
            .args([&built, &program])
            .arg("-lm")
            .to_std()
            .status()
            .expect("cannot start mpihost");
        if !status.success() {
            return ExitCode::FAILURE;
        }
        program = built;
    }

    let cluster = Guests::boot(&sandbox, arch, guests, None);
    let hosts = cluster.hosts(ranks.div_ceil(guests.into()));
    let exec = sandbox
        .mpihost()
        .args(["exec", "-H", &hosts, "-n", &ranks.to_string()]);
    let status = exec
        .arg(program)
        .args(arguments)
        .to_std()
        .status()
        .expect("cannot start mpihost");
    status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from)
}
