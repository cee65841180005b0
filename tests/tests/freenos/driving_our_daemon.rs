//! `mpihost --plain` against `mpiproxy --allow-plain`.

use harness::{Daemon, Sandbox};

use crate::driving_a_board::Script;
use crate::host;

fn start(cores: &[u16], command: &str) -> (Daemon, Script) {
    let sandbox = Sandbox::new();
    let daemon = host::daemon(&sandbox, "");
    let script = Script::new(sandbox, daemon.address(), cores).start(command);
    (daemon, script)
}

#[test]
fn wide_types_and_repeated_cores_work_here() {
    let (_daemon, script) = start(&[1, 1], "worker echo 16");
    script.run("send", "1 --type long -9000000000 1").succeeds();
    script
        .run("send", "2 --type double 0.1 -2.5e300")
        .succeeds();

    assert_eq!(script.recv("1 --type long --count 2"), [-9_000_000_000, 1]);
    assert_eq!(
        script
            .run("recv", "2 --type double --count 2")
            .succeeds()
            .stdout,
        "0.1\n-2.5e300\n"
    );
    script.run("terminate", "").succeeds();
}

#[test]
fn megabytes_pass_both_ways() {
    let (_daemon, script) = start(&[0], "worker echo 4000000");
    let data: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    script.run("send", "1").stdin(data.clone()).succeeds();

    assert!(
        script
            .run("recv", "1 --raw --count 4000000")
            .succeeds()
            .stdout_bytes
            == data
    );
}

#[test]
fn a_waiting_recv_lets_a_send_through() {
    let (_daemon, script) = start(&[0], "worker echo 4 2");
    script.run("send", "1 1").succeeds();
    script
        .run("recv", "1 --count 2 --timeout 0.3")
        .fails_with("timed out");

    let mut waiting = script.run("recv", "1 --count 2 --timeout 60").spawn();
    script.run("send", "1 2").succeeds();
    assert_eq!(waiting.wait().stdout, "1\n2\n");
}

#[test]
fn asking_a_finished_worker_for_too_much_fails_and_loses_nothing() {
    let (_daemon, script) = start(&[0], "worker count 3");
    script
        .run("recv", "1 --count 4")
        .fails_with("the worker has exited");
    assert_eq!(script.recv("1 --count 3"), [0, 1, 2]);
}

#[test]
fn a_closed_daemon_is_named_as_a_likely_cause() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    Script::new(sandbox, daemon.address(), &[0])
        .exec("--timeout 0.2 worker")
        .fails_with("--allow-plain");
}
