//! How jobs end: the first cause is named, and nothing is left behind.

use harness::{Daemon, Sandbox, Signal, is_running, signal, wait_until};

use crate::{Shell, both_ways, daemons, exec, pids, status_field, wait_until_gone};

/// Prints its own id, a background child's, and that of a child in a session of its own.
const FAMILY: &str = "sleep 100 & a=$!; setsid sleep 100 & echo $$ $a $!; wait";

#[test]
fn one_line_names_the_first_failure_and_the_status_is_its_own() {
    both_ways(|sandbox, exec| {
        sandbox.compile("tests/programs/misbehave.c");
        for (how, status, cause) in [
            ("exit", 3, "exited with status 3"),
            ("crash", 139, "killed by SIGSEGV"),
            ("abort 7", 7, "called MPI_Abort with code 7"),
            ("abort 256", 1, "called MPI_Abort with code 256"),
            ("early", 1, "exited without calling MPI_Finalize"),
            (
                "outsider",
                1,
                "exited without calling MPI_Init, which others did",
            ),
        ] {
            let output = exec
                .clone()
                .words("-n 4 ./misbehave")
                .words(how)
                .fails_with(cause);

            assert_eq!(output.code, status, "{output}");
            assert!(output.stderr.starts_with("mpihost: rank 2 on "), "{output}");
            assert_eq!(output.stderr.lines().count(), 1, "{output}");
        }
    });
}

#[test]
fn the_failure_has_a_line_of_its_own() {
    let sandbox = Sandbox::new();

    let output = exec(&sandbox, &[], 0)
        .words("-n 1")
        .sh("printf half >&2; exit 3")
        .run();

    assert!(
        output.stderr.starts_with("half\nmpihost: rank 0 "),
        "{output}"
    );
}

#[test]
fn an_exit_code_is_never_lost() {
    both_ways(|sandbox, exec| {
        sandbox.compile("tests/programs/misbehave.c");
        for _ in 0..100 {
            assert_eq!(exec.clone().words("-n 4 ./misbehave exit").run().code, 3);
        }
    });
}

#[test]
fn an_abort_under_a_wrapper_that_carries_on_ends_the_job() {
    both_ways(|sandbox, exec| {
        sandbox.compile("tests/programs/misbehave.c");
        assert_eq!(
            exec.words("-n 4")
                .sh("./misbehave abort 7; sleep 100")
                .run()
                .code,
            7
        );
    });
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    both_ways(|sandbox, exec| {
        sandbox.compile("tests/programs/misbehave.c");

        let output = exec.words("-n 4 ./misbehave late").run();

        assert_eq!((output.code, output.stdout), (5, "finished\n".repeat(3)));
    });
}

#[test]
fn a_rank_that_scribbles_on_the_rings_spoils_only_its_job() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    sandbox.compile("tests/programs/misbehave.c");
    let mut other = exec(&sandbox, &daemon, 1).arg("cat").spawn();

    exec(&sandbox, &daemon, 4)
        .words("./misbehave scribble")
        .fails_with("mpihost: ");

    other.write_stdin("alive");
    other.close_stdin();
    assert_eq!(other.wait().stdout, "alive");
}

#[test]
fn ctrl_c_runs_traps_and_leaves_no_descendant() {
    both_ways(|_, exec| {
        let mut job = exec
            .words("-n 4")
            .sh(&format!("trap 'echo trapped; exit' TERM; {FAMILY}"))
            .spawn();
        let family = pids(&job, 4);

        job.signal(Signal::INT);

        let output = job.wait();
        assert_eq!(
            (output.code, output.stdout.matches("trapped").count()),
            (130, 4),
            "{output}"
        );
        wait_until_gone(&family);
    });
}

#[test]
fn ranks_that_ignore_sigterm_are_killed() {
    both_ways(|_, exec| {
        let stubborn = |flags| {
            exec.clone()
                .words(flags)
                .sh(&format!("trap '' TERM; {FAMILY}"))
                .spawn()
        };
        let (mut interrupted, mut timed) = (stubborn("-n 4"), stubborn("-n 4 --timeout 1"));
        let family = pids(&interrupted, 4);

        interrupted.signal(Signal::INT);

        assert_eq!(interrupted.wait().code, 130);
        let timed = timed.wait();
        assert!(
            timed.code == 124 && timed.stderr.contains("timed out after 1 s"),
            "{timed}"
        );
        wait_until_gone(&family);
    });
}

#[test]
fn ctrl_c_returns_though_nobody_reads_the_output() {
    let sandbox = Sandbox::new();
    let flood = exec(&sandbox, &[], 0)
        .words("-n 1")
        .sh("head -c 1000000 /dev/zero; touch full; yes");
    let mut job = flood
        .to_std()
        .stdout(std::process::Stdio::piped())
        .stdin(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the pipe is full", || sandbox.path("full").exists());

    signal(job.id(), Signal::INT);

    wait_until_gone(&[job.id()]);
    assert_eq!(job.wait().unwrap().code(), Some(130));
}

#[test]
fn killing_the_client_leaves_no_descendant() {
    both_ways(|_, exec| {
        let job = exec.words("-n 4").sh(FAMILY).spawn();
        let family = pids(&job, 4);

        job.signal(Signal::KILL);

        wait_until_gone(&family);
    });
}

#[test]
fn a_job_that_ends_well_takes_its_strays_along() {
    both_ways(|_, exec| {
        let output = exec
            .words("-n 1")
            .sh("setsid sleep 100 & echo $!")
            .succeeds();
        assert!(!is_running(output.stdout.trim().parse().unwrap()));
    });
}

#[test]
fn other_signals_are_forwarded() {
    both_ways(|_, exec| {
        let script = "trap 'echo got it; exit 0' USR1; echo ready; while :; do sleep 0.1; done";
        let mut job = exec.words("-n 4").sh(script).spawn();
        job.wait_for_lines(4);

        job.signal(Signal::USR1);

        let output = job.wait();
        assert_eq!(
            (output.code, output.stdout.matches("got it").count()),
            (0, 4),
            "{output}"
        );
    });
}

#[test]
fn ctrl_z_stops_every_process_for_longer_than_silence_is_borne() {
    both_ways(|_, exec| {
        let script = "sleep 100 & echo $$ $!; [ $MPIPROXY_RANK != 0 ] || read x; until [ -e go ]; do sleep 0.1; done";
        let script = script.replace("read x", "{ read x; touch go; }");
        let mut job = exec.words("-n 4 --dead-after 3").sh(&script).spawn();
        let mut all = pids(&job, 4);
        all.push(job.id());

        job.signal(Signal::TSTP);
        // A shell that is starting a command waits for it in state D.
        wait_until("all are stopped", || {
            all.iter()
                .all(|&pid| "TD".contains(&status_field(pid, "State")))
        });
        std::thread::sleep(std::time::Duration::from_secs(4));
        job.signal(Signal::CONT);
        job.write_stdin("\n");

        let output = job.wait();
        assert_eq!(output.code, 0, "{output}");
    });
}

#[test]
fn a_daemon_that_goes_is_named_and_takes_its_ranks_along() {
    for end in [Signal::KILL, Signal::TERM] {
        let sandbox = Sandbox::new();
        let mut daemons = daemons(&sandbox, 2);
        let mut job = exec(&sandbox, &daemons, 2).sh(FAMILY).spawn();
        let (family, address) = (pids(&job, 4), daemons[1].address());

        daemons[1].signal(end);

        let output = job.wait();
        assert!(
            output.code == 1 && output.stderr.contains(&format!("lost host {address}")),
            "{output}"
        );
        wait_until_gone(&family);
        daemons[1].wait();
        let again = sandbox
            .command(sandbox.binary("mpiproxy"))
            .words(format!("--listen {address}"));
        daemons[1] = Daemon::start(again);
        exec(&sandbox, &daemons, 2).arg("true").succeeds();
    }
}

#[test]
fn a_killed_keeper_fails_the_job() {
    both_ways(|_, exec| {
        let mut job = exec
            .words("-n 1")
            .sh("echo $PPID $$; exec sleep 100")
            .spawn();
        let family = pids(&job, 1);

        signal(family[0], Signal::KILL);

        assert!(job.wait().stderr.contains("keeper process was killed"));
        wait_until_gone(&family);
    });
}

#[test]
fn a_silent_host_is_named_and_may_come_back() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let mut job = exec(&sandbox, &daemons, 1).words("--stdin 1 cat").spawn();
    job.write_stdin("before\n");
    job.wait_for_stdout("before");

    daemons[1].signal(Signal::STOP);
    job.write_stdin("during\n");
    job.close_stdin();
    job.wait_for_stderr(&format!("{} is not answering", daemons[1].address()));
    daemons[1].signal(Signal::CONT);

    let output = job.wait();
    assert_eq!((output.code, &*output.stdout), (0, "before\nduring\n"));
}

#[test]
fn a_host_that_stays_silent_ends_the_job_and_does_not_delay_ctrl_c() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let job = |seconds| {
        exec(&sandbox, &daemons, 1)
            .args(["--dead-after", seconds])
            .sh(FAMILY)
            .spawn()
    };
    let (mut hasty, mut patient) = (job("3"), job("1000"));
    let family = [pids(&hasty, 2), pids(&patient, 2)].concat();

    daemons[1].signal(Signal::STOP);
    patient.signal(Signal::INT);

    assert_eq!(patient.wait().code, 130);
    assert!(hasty.wait().stderr.contains("silent for too long"));
    daemons[1].signal(Signal::CONT);
    wait_until_gone(&family);
}

#[test]
fn a_wrong_key_and_a_missing_daemon_read_differently_and_start_nothing() {
    let (sandbox, strangers) = (Sandbox::new(), Sandbox::new());
    let mut daemons = [sandbox.daemon(), strangers.daemon()];

    exec(&sandbox, &daemons, 1)
        .words("touch started")
        .fails_with("holds another key");
    daemons[1].signal(Signal::TERM);
    daemons[1].wait();
    exec(&sandbox, &daemons, 1)
        .words("touch started")
        .fails_with("check that mpiproxy runs");

    assert!(!sandbox.path("started").exists());
}

#[test]
fn a_daemon_without_descriptors_fails_that_job_alone() {
    let sandbox = Sandbox::new();
    let daemon = [Daemon::start(
        sandbox.here().mpiproxy().under(["prlimit", "--nofile=64"]),
    )];

    exec(&sandbox, &daemon, 64)
        .words("sleep 100")
        .fails_with("Too many open files");

    exec(&sandbox, &daemon, 2).arg("true").succeeds();
}

#[test]
fn a_daemon_without_memory_fails_that_job_alone() {
    let sandbox = Sandbox::new();
    let scant = sandbox.here().mpiproxy().env("MALLOC_ARENA_MAX", "1");
    let daemon = [Daemon::start(scant.under(["prlimit", "--as=150000000"]))];

    exec(&sandbox, &daemon, 128)
        .arg("true")
        .fails_with("Cannot allocate memory");

    exec(&sandbox, &daemon, 2).arg("true").succeeds();
}

#[test]
fn a_failure_after_finalize_ends_others_that_would_wait_for_it_in_their_next_program() {
    both_ways(|sandbox, exec| {
        sandbox.compile("tests/programs/hello.c");

        let job = exec
            .words("-n 3")
            .sh("./hello; [ $MPIPROXY_RANK != 2 ] && ./hello");

        job.fails_with("rank 2 on");
    });
}
