//! `--detach`, `attach`, `signal` and `terminate`.

use harness::{Cmd, Daemon, Sandbox, Signal};

use super::{Shell, both_ways, daemons, exec, noise, pids, wait_until_gone};

struct Detached {
    daemons: Vec<Daemon>,
    sandbox: Sandbox,
    id: String,
}

impl Detached {
    /// Starts `script` as one rank on each of three hosts.
    fn start(flags: &str, script: &str) -> Self {
        let sandbox = Sandbox::ordinary_user();
        let daemons = daemons(&sandbox, 3);
        let job = exec(&sandbox, &daemons, 1).arg("--detach").words(flags);
        let id = job.sh(script).succeeds().stdout.trim_end().to_owned();
        Self {
            daemons,
            sandbox,
            id,
        }
    }

    /// A command about the job that names only its first host.
    fn command(&self, name: &str) -> Cmd {
        let host = self.daemons[0].host(1);
        self.sandbox.mpihost().args([name, "-H", &host, &self.id])
    }
}

#[test]
fn attach_brings_the_output_so_far_the_rest_and_the_status_any_number_of_times() {
    let script = "echo early; until [ -e go ]; do sleep 0.01; done; \
                  [ $MPIPROXY_RANK = 2 ] && echo late >&2 && exit 5; sleep 100";
    let job = Detached::start("", script);
    let mut left = job.command("attach").spawn();
    left.wait_for_lines(3);
    left.signal(Signal::INT);
    left.wait();
    let mut follower = job.command("attach").spawn();
    follower.wait_for_lines(3);

    job.sandbox.write("go", "");

    for attached in [follower.wait(), job.command("attach").run()] {
        assert_eq!(
            (attached.code, &*attached.stdout),
            (5, "early\nearly\nearly\n")
        );
        assert!(
            attached.stderr.starts_with("late\nmpihost: rank 2 on "),
            "{attached}"
        );
    }
}

#[test]
fn much_binary_output_is_kept_whole_and_outlasts_the_daemon() {
    let script = "until [ -e go ]; do sleep 0.01; done; [ $MPIPROXY_RANK != 1 ] || cat data";
    let mut job = Detached::start("", script);
    let data = noise(20 << 20);
    job.sandbox.write("data", &data);
    job.sandbox.write("go", "");
    assert!(job.command("attach").succeeds().stdout_bytes == data);

    job.daemons[0] = job.sandbox.daemon();

    assert!(job.command("attach").succeeds().stdout_bytes == data);
}

#[test]
fn a_job_that_fails_at_once_has_still_been_launched() {
    let job = Detached::start("", "exit 3");
    assert_eq!(job.command("attach").run().code, 3);
}

#[test]
fn a_program_that_cannot_start_gives_no_id() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let job = exec(&sandbox, &daemons, 1).words("--detach no-such-program");
    assert_eq!(job.fails_with("not found").stdout, "");
    exec(&sandbox, &[], 0)
        .words("--detach true")
        .fails_with("needs a daemon");
}

#[test]
fn the_first_host_keeps_the_time_limit() {
    let job = Detached::start("--timeout 0.2", "sleep 100");
    assert_eq!(job.command("attach").fails_with("timed out").code, 124);
}

#[test]
fn a_detached_job_can_keep_going() {
    let script = "echo up; until [ -e go ]; do sleep 0.01; done; echo done";
    let job = Detached::start("--keep-going --fan-out 1", script);
    let mut follower = job.command("attach").spawn();
    follower.wait_for_lines(3);

    job.daemons[1].signal(Signal::KILL);
    follower.wait_for_stderr("the job goes on");
    job.sandbox.write("go", "");

    let attached = follower.wait();
    assert_eq!(
        (attached.code, attached.stdout.matches("done").count()),
        (1, 2)
    );
}

#[test]
fn the_death_of_the_first_host_ends_the_job_and_attach_says_so() {
    let mut job = Detached::start("", "echo $$; exec sleep 100");
    let ranks = pids(&job.command("attach").spawn(), 3);

    job.daemons[0] = job.sandbox.daemon();

    wait_until_gone(&ranks);
    job.command("attach").fails_with("first host died");
}

#[test]
fn terminate_ends_a_detached_job_everywhere() {
    let job = Detached::start("", "echo $$; exec sleep 100");
    let ranks = pids(&job.command("attach").spawn(), 3);

    job.command("terminate").succeeds();

    assert!(!ranks.into_iter().any(harness::is_running));
    assert_eq!(job.command("attach").fails_with("terminated").code, 143);
}

#[test]
fn a_signal_reaches_one_rank_or_each_once() {
    let script = "trap 'echo one $MPIPROXY_RANK' USR1; trap 'echo all; exit 0' USR2; echo up; \
                  while :; do sleep 0.01; done 2>/dev/null";
    let job = Detached::start("", script);
    let mut follower = job.command("attach").spawn();
    follower.wait_for_lines(3);

    job.command("signal").words("usr1 --rank 2").succeeds();
    follower.wait_for_stdout("one");
    job.command("signal")
        .words("USR1 --rank 3")
        .fails_with("only 3 ranks");
    job.command("signal").arg("SIGUSR2").succeeds();

    let lines = ["all", "all", "all", "one 2", "up", "up", "up"];
    assert_eq!(follower.wait().sorted_lines(), lines);
}

#[test]
fn a_job_that_has_its_client_can_be_signalled_and_terminated_too() {
    both_ways(|sandbox, exec| {
        let words = exec.to_std();
        let hosts: Vec<_> = words.get_args().skip(1).collect();
        let script = "trap 'echo heard' USR1; echo $MPIPROXY_JOB; while :; do sleep 0.01; done";
        let mut job = exec.clone().words("-n 2").sh(script).spawn();
        let id = &job.wait_for_lines(2)[0];
        let command = |name| sandbox.mpihost().args([name, &id[..12]]).args(&hosts);

        command("signal").words("USR1 -r 1").succeeds();
        job.wait_for_stdout("heard");
        command("terminate").succeeds();

        assert_eq!(job.wait().code, 143);
    });
}
