//! Whole programs that exercise datatypes and collectives, on one host and on two.

use std::fs;
use std::path::Path;

use harness::install::{self, SLOW};
use harness::{Cmd, Daemon, Lan, Sandbox};

/// Two test hosts with their daemons, beside this machine.
struct Hosts {
    _daemons: Vec<Daemon>,
    lan: Lan,
    sandbox: Sandbox,
}

#[derive(Clone, Copy, Debug)]
enum Placement {
    OneHost,
    /// The first half of the ranks on one host.
    Halves,
    /// The ranks on either host in turn.
    Alternating,
}

impl Hosts {
    fn new() -> Self {
        let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
        Self {
            _daemons: lan.daemons(&sandbox),
            lan,
            sandbox,
        }
    }

    fn exec(&self, ranks: usize, placement: Placement, program: &Path) -> Cmd {
        let host_of = |rank: usize| match placement {
            Placement::OneHost => 0,
            Placement::Halves => 2 * rank / ranks,
            Placement::Alternating => rank % 2,
        };
        let hosts: Vec<_> = (0..ranks)
            .map(|rank| format!("{}:1", self.lan[host_of(rank)].name()))
            .collect();
        let mpihost = self.sandbox.on(&self.lan.hosts()[0]).mpihost();
        mpihost
            .words(format!("exec -n {ranks} -H {}", hosts.join(",")))
            .arg(program)
            .timeout(SLOW)
    }
}

/// The placements that differ for so many ranks.
fn placements(ranks: usize) -> &'static [Placement] {
    &[
        Placement::OneHost,
        Placement::Halves,
        Placement::Alternating,
    ][..ranks.min(3)]
}

/// MPICH runs only blocking collectives, because some of its others give wrong results.
fn compare_with_mpich(seeds: std::ops::Range<usize>, steps: usize) {
    let (hosts, mpich) = (Hosts::new(), install::conda(&["mpich=5"]));
    let ours = hosts.sandbox.compile("tests/programs/random.c");
    let compiler = hosts
        .sandbox
        .command(mpich.join("bin/mpicc"))
        .env("MPICH_CC", "cc");
    let rpath = format!("-Wl,-rpath,{}", mpich.join("lib").display());
    compiler
        .words("-O1 -o theirs random.c")
        .arg(rpath)
        .succeeds();

    for (seed, ranks) in seeds.zip([1, 2, 3, 5].into_iter().cycle()) {
        let mpiexec = hosts
            .sandbox
            .on(&hosts.lan.hosts()[0])
            .command(mpich.join("bin/mpiexec"));
        let arguments = format!("-localhost 127.0.0.1 -n {ranks} ./theirs {seed} {steps} blocking");
        let expected = mpiexec.words(arguments).timeout(SLOW).succeeds().stdout;
        assert_eq!(expected.lines().count(), steps, "{expected}");
        for &placement in placements(ranks) {
            let run = hosts
                .exec(ranks, placement, &ours)
                .words(format!("{seed} {steps} any"))
                .succeeds();
            assert_eq!(run.stdout.lines().count(), steps);
            for (line, expected) in run.stdout.lines().zip(expected.lines()) {
                assert_eq!(line, expected, "seed {seed}, {ranks} ranks, {placement:?}");
            }
        }
    }
}

#[test]
fn random_programs_give_the_same_results_as_on_mpich() {
    compare_with_mpich(0..4, 400);
}

#[test]
fn hpc_challenge_passes_its_own_checks() {
    let hosts = Hosts::new();
    let hpcc = build_hpc_challenge(&hosts.sandbox);
    let input = fs::read_to_string(hosts.sandbox.path("hpcc/_hpccinf.txt")).unwrap();
    let results = hosts.sandbox.path("hpccoutf.txt");

    for ranks in [1, 2, 3, 5] {
        // A small matrix, on a grid of one row.
        let settings = input
            .lines()
            .map(|line| match line.split_whitespace().nth(1) {
                Some("Ns") => "400 Ns\n".to_owned(),
                Some("Ps") => "1 Ps\n".to_owned(),
                Some("Qs") => format!("{ranks} Qs\n"),
                _ => format!("{line}\n"),
            });
        hosts
            .sandbox
            .write("hpccinf.txt", settings.collect::<String>());
        for &placement in placements(ranks).iter().take(2) {
            hosts.exec(ranks, placement, &hpcc).succeeds();

            let report = fs::read_to_string(&results).unwrap();
            fs::remove_file(&results).unwrap();
            let verdicts = [
                "Success=1",
                "MPIRandomAccess_Errors=0",
                &format!("CommWorldProcs={ranks}"),
            ];
            let passed = verdicts
                .iter()
                .all(|verdict| report.lines().any(|line| line == *verdict));
            assert!(
                passed && !report.contains("FAILED"),
                "{ranks} ranks, {placement:?}:\n{report}"
            );
        }
    }
}

fn build_hpc_challenge(sandbox: &Sandbox) -> std::path::PathBuf {
    install::apt(&["libblas-dev", "make"]);
    sandbox
        .command("cp")
        .arg("-r")
        .arg(install::debian_source("hpcc"))
        .arg("hpcc")
        .succeeds();
    sandbox
        .command("cp")
        .words("hpcc/hpl/setup/Make.Linux_PII_CBLAS hpcc/hpl/Make.test")
        .succeeds();
    let compiler = format!("{} cc", sandbox.binary("mpihost").display());
    sandbox
        .command("make")
        .words("-C hpcc -j2 arch=test MPdir= MPinc= MPlib= LAlib=-lblas")
        .args([
            format!("CC={compiler}"),
            format!("LINKER={compiler}"),
            "LINKFLAGS=".to_owned(),
        ])
        .arg("CCFLAGS=$(HPL_DEFS) -O1 -w")
        .timeout(SLOW)
        .succeeds();
    sandbox.path("hpcc/hpcc")
}

mod full {
    use super::*;

    #[test]
    fn more_random_programs_give_the_same_results_as_on_mpich() {
        compare_with_mpich(4..12, 1000);
    }

    /// Needs 9 GiB of memory.
    #[test]
    fn messages_over_two_and_four_gib_arrive_whole_by_rings_and_by_udp() {
        let hosts = Hosts::new();
        let program = hosts.sandbox.compile("tests/programs/huge.c");
        for &placement in placements(2) {
            let run = hosts.exec(2, placement, &program).succeeds();
            let lengths: Vec<_> = run
                .stdout
                .lines()
                .filter_map(|line| line.strip_suffix(" bytes arrived whole"))
                .collect();
            assert_eq!(
                lengths,
                ["2147487760", "4294971408", "4294971408", "4294971408"]
            );
        }
    }
}
