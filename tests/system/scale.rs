//! Jobs on more hosts than one node of the control tree serves.

use harness::{Daemon, Lan, Sandbox};

#[test]
fn a_job_of_256_ranks_runs_on_128_daemons() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(1));
    sandbox.compile("tests/programs/hello.c");
    let site = sandbox.on(&lan[0]);
    let daemon = |host| {
        site.mpiproxy()
            .words(format!("--listen 127.0.0.{host}:6660"))
    };
    let _daemons: Vec<_> = (1..=128).map(daemon).map(Daemon::start).collect();

    let job = site
        .mpihost()
        .words("exec -H 127.0.0.[1-128]:2 ./hello")
        .succeeds();

    let mut expected: Vec<_> = (0..256).map(|rank| format!("{rank} of 256")).collect();
    expected.sort_unstable();
    assert_eq!(job.sorted_lines(), expected);
}
