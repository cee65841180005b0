//! The product inside real Linux guests, on both architectures.

use std::path::PathBuf;

use harness::guest::{Arch, GUEST_PATIENCE, Guests};
use harness::{Cmd, Sandbox, install, repository};

fn exec(sandbox: &Sandbox, guests: &Guests, slots: u32) -> Cmd {
    sandbox
        .mpihost()
        .args(["exec", "-H", &guests.hosts(slots)])
        .timeout(GUEST_PATIENCE)
}

fn compile(sandbox: &Sandbox, arch: Arch, source: &str) -> PathBuf {
    let source = repository().join(source);
    let program = sandbox.path(source.file_stem().unwrap());
    arch.aim(sandbox.mpihost())
        .words("cc -O2 -pthread -o")
        .args([&program, &source])
        .arg("-lm")
        .succeeds();
    program
}

/// Boots two guests, and runs keyed jobs in one and in both, and a plain job with an LZ4 program.
fn run_jobs(arch: Arch) {
    install::apt(&["lz4"]);
    let sandbox = Sandbox::new();
    compile(&sandbox, arch, "tests/programs/worker.c");
    sandbox
        .command("sh")
        .args(["-c", "mkdir bin && lz4 -q worker bin/packed"])
        .succeeds();
    let guests = Guests::boot(&sandbox, arch, 2, Some(&sandbox.path("bin")));

    let machines = exec(&sandbox, &guests, 1).words("uname -nm").succeeds();
    assert_eq!(
        machines.sorted_lines(),
        [format!("guest0 {arch}"), format!("guest1 {arch}")]
    );

    let ping = compile(&sandbox, arch, "examples/ping.c");
    let output = exec(&sandbox, &guests, 3)
        .words("-n 3")
        .arg(ping)
        .succeeds();
    assert!(output.stdout.ends_with("correct\n"), "{output}");

    let before = guests.frames_between_guests();
    let stencil = compile(&sandbox, arch, "examples/stencil.c");
    let output = exec(&sandbox, &guests, 2)
        .arg(stencil)
        .words("64 300")
        .succeeds();
    assert!(output.stdout.ends_with("on 4 ranks: correct\n"), "{output}");
    assert!(
        guests.frames_between_guests() > before + 100,
        "the guests did not use their network"
    );

    sandbox.write(
        "hosts",
        format!(
            "{0}:0\n{0}:1\n{1}:1\n",
            guests.address(0),
            guests.address(1)
        ),
    );
    crate::plain::ping(sandbox.here(), "packed", 3);
}

/// Builds a package's Rust tests for aarch64, and runs them in a guest.
fn run_rust_tests(packages: &str) {
    let build = Arch::Aarch64
        .cargo("test")
        .words("--no-run --color never --tests")
        .words(packages)
        .succeeds();
    let programs = build
        .stderr
        .lines()
        .filter(|line| line.trim_start().starts_with("Executable"));
    let programs = programs
        .filter_map(|line| Some(repository().join(line.rsplit_once('(')?.1.strip_suffix(')')?)));

    let sandbox = Sandbox::new();
    let guests = Guests::boot(&sandbox, Arch::Aarch64, 1, None);
    let mut passed = 0;
    for program in programs {
        // They are no ranks of this job, and must not take its variables for their own.
        let run = exec(&sandbox, &guests, 1)
            .args(["--bind-to", "none"])
            .arg(program);
        let output = run.timeout(4 * GUEST_PATIENCE).succeeds();
        passed += output
            .stdout
            .lines()
            .filter(|line| line.ends_with("... ok"))
            .count();
    }
    assert!(passed >= 10, "only {passed} tests ran");
}

#[test]
fn x86_64_guests_run_keyed_and_plain_jobs() {
    run_jobs(Arch::X86_64);
}

#[test]
fn aarch64_guests_run_keyed_and_plain_jobs() {
    run_jobs(Arch::Aarch64);
}

#[test]
fn the_ring_tests_pass_on_aarch64() {
    run_rust_tests("-p mpiproxy-channel");
}

#[test]
fn one_command_runs_a_user_s_program_in_guests() {
    let command = Cmd::new(env!("CARGO_BIN_EXE_qemu-exec"))
        .current_dir(repository())
        .timeout(install::SLOW);
    let output = command
        .words("--arch aarch64 --guests 2 -n 3 examples/primes.c 1000")
        .succeeds();
    assert_eq!(
        output.stdout,
        "primes: 168 up to 1000, on 3 ranks: correct\n"
    );
}

mod full {
    #[test]
    fn the_mpi_core_s_tests_pass_on_aarch64() {
        super::run_rust_tests("-p mpiproxy-mpi");
    }
}
