//! A script plays rank 0 inside the link.

use std::fs::File;

use harness::{Cmd, Daemon, Sandbox, Signal, is_running, wait_until};

struct Script {
    _daemons: Vec<Daemon>,
    sandbox: Sandbox,
    hosts: String,
    job: String,
}

impl Script {
    /// Starts `worker TASK` as `each` ranks on each of `hosts` daemons.
    fn start(hosts: u32, each: u32, task: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.compile("tests/programs/worker.c");
        let daemons: Vec<_> = (0..hosts).map(|_| sandbox.daemon()).collect();
        let size = hosts * each + 1;
        let hosts = daemons
            .iter()
            .map(|daemon| daemon.host(each))
            .collect::<Vec<_>>()
            .join(",");
        let exec = sandbox.mpihost().args(["exec", "--master", "-H", &hosts]);
        let job = exec
            .words(format!("-n {size} ./worker {task}"))
            .succeeds()
            .stdout
            .trim()
            .to_owned();
        Self {
            _daemons: daemons,
            sandbox,
            hosts,
            job,
        }
    }

    fn run(&self, command: &str, rest: &str) -> Cmd {
        self.sandbox
            .mpihost()
            .args([command, "-H", &self.hosts, &self.job])
            .words(rest)
    }

    fn send(&self, rest: &str) {
        self.run("send", rest).succeeds();
    }

    fn recv(&self, rest: &str) -> String {
        self.run("recv", rest)
            .succeeds()
            .stdout
            .trim()
            .replace('\n', " ")
    }
}

#[test]
fn values_of_each_type_reach_each_worker_and_come_back() {
    let script = Script::start(2, 2, "echo 100");
    let messages = [
        (1, "int", "1 -2 2147483647"),
        (2, "byte", "0 7 255"),
        (3, "long", "-9223372036854775808 0 5"),
        (4, "double", "0.1 -2.5 -1e-300"),
    ];
    for (rank, kind, values) in messages {
        script.send(&format!("{rank} --type {kind} {values}"));
    }
    for (rank, kind, values) in messages {
        assert_eq!(
            script.recv(&format!("{rank} --type {kind} --count 3")),
            values
        );
    }
    assert_eq!(script.run("terminate", "").succeeds().stderr, "");
    script.run("recv", "1").fails_with("no such job");
}

#[test]
fn each_tag_is_a_stream_of_its_own() {
    let script = Script::start(1, 1, "echo 100 4");
    script.send("1 --tag 7 1 2");
    script.send("1 --tag 7");
    script.send("1 --tag 8 9");
    script.send("1 --tag 7 3");

    assert_eq!(script.recv("1 --tag 8"), "9");
    assert_eq!(script.recv("1 --tag 7 --count 3"), "1 2 3");
}

#[test]
fn raw_data_larger_than_any_mailbox_passes_both_ways() {
    let script = Script::start(1, 1, "echo 50000000");
    let data: Vec<u8> = (0..10_000_000_u32).flat_map(u32::to_le_bytes).collect();
    script.run("send", "1").stdin(data.clone()).succeeds();

    assert!(
        script
            .run("recv", "1 --raw --count 1000")
            .succeeds()
            .stdout_bytes
            == data[..1000]
    );
    assert!(
        script
            .run("recv", "1 --raw --count 39999000")
            .succeeds()
            .stdout_bytes
            == data[1000..]
    );
}

#[test]
fn workers_on_different_hosts_talk_after_exec_has_returned() {
    let script = Script::start(3, 2, "relay");
    script.send("1 100");
    assert_eq!(script.recv("6"), "121");
}

#[test]
fn a_recv_that_times_out_is_interrupted_or_cannot_write_loses_nothing() {
    let script = Script::start(1, 1, "echo 100 3");
    script.send("1 0 1 2");
    assert_eq!(script.recv("1"), "0");
    script
        .run("recv", "1 --count 3 --timeout 0.2")
        .fails_with("2 of 3 elements");

    for signal in [Signal::INT, Signal::KILL] {
        let mut waiting = script.run("recv", "1 --count 3").spawn();
        wait_until("it waits", || {
            script
                .run("recv", "1 --count 9 --timeout 0.05")
                .run()
                .stderr
                .contains("an earlier Recv")
        });
        waiting.signal(signal);
        assert_eq!(waiting.wait().stdout, "");
    }
    script.send("1 3");
    let full = File::create("/dev/full").unwrap();
    let unwritten = script
        .run("recv", "1 --count 3")
        .to_std()
        .stdout(full)
        .output()
        .unwrap();
    assert!(!unwritten.status.success());

    assert_eq!(script.recv("1 --count 3"), "1 2 3");
}

#[test]
fn what_a_worker_sent_outlives_it_and_asking_for_more_fails() {
    let script = Script::start(1, 1, "count 5 2");
    script
        .run("recv", "1 --count 6")
        .fails_with("rank 1 has finished");
    assert_eq!(script.recv("1 --count 5"), "0 1 2 3 4");
    script.run("send", "1 1").fails_with("rank 1 has finished");
}

#[test]
fn a_collective_that_needs_rank_0_fails_with_a_clear_error() {
    // Several times, since the abort races with the news that the rank has started.
    for _ in 0..10 {
        let script = Script::start(1, 2, "barrier");
        for rank in ["1", "2"] {
            script.run("recv", rank).fails_with("MPI_Barrier");
        }
        let terminated = script.run("terminate", "").succeeds();
        assert!(terminated.stderr.contains("rank 0"));
    }
}

#[test]
fn terminate_lets_workers_finish() {
    let script = Script::start(2, 1, "finish finished");
    script.run("terminate", "").succeeds();
    assert!(script.sandbox.path("finished").exists());
}

#[test]
fn terminate_ends_workers_that_do_not_finish() {
    let script = Script::start(2, 1, "stay");
    let pids = ["1", "2"].map(|rank| {
        let facts = script.recv(&format!("{rank} --count 5"));
        assert!(facts.starts_with(&format!("{rank} 3 ")));
        facts.split(' ').nth(2).unwrap().parse().unwrap()
    });

    assert_eq!(script.run("terminate", "").succeeds().stderr, "");
    assert!(!pids.into_iter().any(is_running));
}

#[test]
fn mistakes_are_named_and_send_nothing() {
    let script = Script::start(1, 1, "echo 100");
    script
        .run("send", "1 1 two")
        .fails_with("\"two\" is not a value of type int");
    script
        .run("send", "1 --type int")
        .stdin("12345")
        .fails_with("whole number of 4-byte");
    script.run("send", "0 1").fails_with("not a worker");
    script.run("send", "2 1").fails_with("no rank 2");
    script
        .sandbox
        .mpihost()
        .words("exec --master -n 2 ./worker")
        .fails_with("-H");

    script.send("1 5");
    assert_eq!(script.recv("1"), "5");
}
