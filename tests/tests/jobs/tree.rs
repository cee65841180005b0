//! Many daemons in a tree, and many jobs on one daemon.

use harness::{Sandbox, Signal, wait_until};

use crate::{Shell, daemons, exec, names_in, pids, status_field, wait_until_gone};

#[test]
fn an_mpi_job_runs_on_a_tree_three_deep() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 9);
    sandbox.compile("examples/stencil.c");

    for fan_out in ["1", "2"] {
        exec(&sandbox, &daemons, 1)
            .args(["--fan-out", fan_out, "./stencil"])
            .succeeds();
    }
}

#[test]
fn streams_and_failures_reach_the_root_from_a_leaf() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 7);
    let exec = exec(&sandbox, &daemons, 1)
        .words("--fan-out 2 --stdin 6")
        .stdin("x\n".repeat(3_000_000));

    let output = exec
        .sh("[ $MPIPROXY_RANK = 6 ] || exec sleep 100; cat; exit 9")
        .run();

    assert_eq!((output.code, output.stdout.len()), (9, 6_000_000));
    assert_eq!(
        output.stderr,
        format!(
            "mpihost: rank 6 on {}: exited with status 9\n",
            daemons[6].address()
        )
    );
}

#[test]
fn the_death_of_an_inner_daemon_ends_the_job_above_and_below_it() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 4);
    let mut job = exec(&sandbox, &daemons, 1)
        .words("--fan-out 1")
        .sh("echo $$; exec sleep 100")
        .spawn();
    let ranks = pids(&job, 4);

    daemons[1].signal(Signal::KILL);

    assert!(
        job.wait()
            .stderr
            .contains(&format!("lost host {}", daemons[1].address()))
    );
    wait_until_gone(&ranks);
}

#[test]
fn fifty_jobs_run_at_once_and_each_gets_its_own_input() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    let mut jobs: Vec<_> = (0..50)
        .map(|_| exec(&sandbox, &daemon, 2).sh("echo up; cat").spawn())
        .collect();
    jobs.iter().for_each(|job| drop(job.wait_for_lines(2)));

    for (number, job) in jobs.iter_mut().enumerate() {
        job.write_stdin(number.to_string());
        job.close_stdin();
    }

    for (number, job) in jobs.iter_mut().enumerate() {
        assert_eq!(job.wait().stdout, format!("up\nup\n{number}"));
    }
}

#[test]
fn a_thousand_jobs_each_start_once_and_leave_the_daemon_as_it_was() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    let pid = daemon[0].id();
    let descriptors = || names_in(format!("/proc/{pid}/fd")).len();
    let memory = || status_field(pid, "RssAnon").parse::<u32>().unwrap();
    let run =
        |jobs| (0..jobs).all(|_| exec(&sandbox, &daemon, 1).arg("echo").succeeds().stdout == "\n");
    // The first job opens the one socket from which all ranks are woken.
    let idle = descriptors() + 1;
    assert!(run(200));
    let warm = memory();

    assert!(run(800));

    wait_until("the last job's descriptors are closed", || {
        descriptors() == idle
    });
    assert!(memory() < warm + 2048, "from {warm} KiB to {}", memory());
}
