//! Jobs that keep going after a death.

use harness::{Sandbox, Signal};

use super::{Shell, both_ways, daemons, exec, pids, wait_until_gone};

const SURVIVE: &str = "tests/programs/survive.c";

/// What `survive` prints when `doomed` of `size` ranks has died.
fn survivors_lines(size: u32, doomed: u32) -> Vec<String> {
    let sum = format!("sum {}", size * (size - 1) / 2 - doomed);
    let sums = std::iter::repeat_n(sum, size as usize - 1);
    std::iter::once("doomed".into()).chain(sums).collect()
}

#[test]
fn survivors_of_a_crash_get_errors_and_go_on() {
    both_ways(|sandbox, exec| {
        sandbox.compile(SURVIVE);
        for (size, doomed) in [(2, 0), (5, 2), (11, 10)] {
            let line = format!("--keep-going -n {size} ./survive {doomed}");
            let job = exec.clone().words(line).run();

            assert_eq!(job.sorted_lines(), survivors_lines(size, doomed), "{job}");
            assert_eq!(job.code, 139);
            assert!(job.stderr.contains("killed by SIGSEGV; the job goes on"));
        }
    });
}

#[test]
fn a_rust_survivor_finishes_without_an_error() {
    // This test is also the job's program.
    if std::env::var_os(wire::rank::RANK_VARIABLE).is_some() {
        let outcome = mpi::run(|world| {
            if world.rank() == 1 {
                world.receive(&mut [0_u8], 0, 0)?;
                std::process::exit(3);
            }
            world.send(&[0_u8], 1, 0)
        });
        println!("run returned {outcome:?}");
        return;
    }
    let sandbox = Sandbox::new();

    let job = exec(&sandbox, &[], 0)
        .words("--keep-going -n 2")
        .arg(std::env::current_exe().unwrap())
        .words("--nocapture a_rust_survivor_finishes_without_an_error")
        .run();

    assert!(job.stdout.contains("run returned Ok(())"), "{job}");
    assert_eq!(job.code, 3);
}

#[test]
fn hosts_below_a_dead_one_are_adopted_by_the_client_or_by_a_daemon() {
    // With a fan-out of 2, host 4 is the client's child and host 1 is host 0's. Both have children.
    for (doomed, signal) in [(4, Signal::KILL), (1, Signal::KILL), (1, Signal::TERM)] {
        let sandbox = Sandbox::new();
        sandbox.compile(SURVIVE);
        let daemons = daemons(&sandbox, 8);
        let line = format!("--keep-going --fan-out 2 ./survive {doomed} later");
        let mut job = exec(&sandbox, &daemons, 1).words(line).spawn();
        job.wait_for_stdout("doomed");

        daemons[doomed as usize].signal(signal);

        let job = job.wait();
        assert_eq!(job.sorted_lines(), survivors_lines(8, doomed), "{job}");
        assert_eq!(job.code, 1);
        let port = daemons[doomed as usize].address().port();
        assert!(job.stderr.contains(&format!("lost host 127.0.0.1:{port}")));
    }
}

#[test]
fn output_that_was_in_a_dead_host_arrives_once_and_in_order() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 3);
    let script = "case $MPIPROXY_RANK in 1) exec sleep 100;; 2) echo go; \
                  until [ -e stopped ]; do sleep 0.01; done; touch writing; seq 1000000;; esac";
    let job = exec(&sandbox, &daemons, 1).words("--keep-going --fan-out 1");
    let mut job = job.sh(script).spawn();
    job.wait_for_stdout("go");

    daemons[1].signal(Signal::STOP);
    sandbox.write("stopped", "");
    harness::wait_until("it writes", || sandbox.path("writing").exists());
    daemons[1].signal(Signal::KILL);

    let expected: String = (1..=1_000_000).map(|line| format!("{line}\n")).collect();
    assert!(job.wait().stdout == format!("go\n{expected}"));
}

#[test]
fn an_abort_still_ends_the_job() {
    let sandbox = Sandbox::new();
    let source = "#include <mpi.h>\n#include <unistd.h>\nint main(void) { int rank; MPI_Init(0, 0); \
                  MPI_Comm_rank(MPI_COMM_WORLD, &rank); if (rank) pause(); MPI_Abort(MPI_COMM_WORLD, 7); }";
    sandbox.compile_text("abort", source);

    let job = exec(&sandbox, &[], 0).words("--keep-going -n 3 ./abort");

    assert_eq!(job.run().code, 7);
}

#[test]
fn a_killed_client_still_takes_the_job_with_it() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 3);
    let job = exec(&sandbox, &daemons, 1).words("--keep-going --fan-out 1");
    let job = job.sh("echo $$; exec sleep 100").spawn();
    let ranks = pids(&job, 3);

    job.signal(Signal::KILL);

    wait_until_gone(&ranks);
}
