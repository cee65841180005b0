//! Whole programs that exercise datatypes and collectives, on one host and on two.

use std::path::Path;

use harness::install::{self, SLOW};
use harness::{Cmd, Daemon, Lan, Sandbox, hpcc};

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
fn compare_with_mpich(seeds: impl Iterator<Item = usize>, steps: usize) {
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
    let compiler = format!("{} cc", hosts.sandbox.binary("mpihost").display());
    let program = hpcc::build(&hosts.sandbox, "ours", &compiler, "-O1");

    for ranks in [1, 2, 3, 5] {
        hpcc::configure(&hosts.sandbox, &program, ranks, 400);
        for &placement in placements(ranks).iter().take(2) {
            hosts.exec(ranks, placement, &program).succeeds();

            if let Err(report) = hpcc::take_verdict(&hosts.sandbox, ranks) {
                panic!("{ranks} ranks, {placement:?}:\n{report}");
            }
        }
    }
}

mod full {
    use super::*;

    #[test]
    fn more_random_programs_give_the_same_results_as_on_mpich() {
        // MPICH itself aborts with seed 9, in a gather across an intercommunicator.
        compare_with_mpich((4..13).filter(|&seed| seed != 9), 1000);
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
