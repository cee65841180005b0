//! The daemon under FreeNOS's host.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use harness::{Sandbox, is_running, wait_until};

use crate::datagram::{BYTE, Datagram, EXEC, INT, RECV, SEND, pack};
use crate::host::{self, Host, WrongOperation};

/// Runs `story` with a host and its daemon.
pub fn with_host(story: impl FnOnce(&mut Host, &harness::Daemon, &Sandbox)) {
    let sandbox = Sandbox::new();
    let daemon = host::daemon(&sandbox, "");
    story(&mut Host::new(daemon.address()), &daemon, &sandbox);
}

#[test]
fn mpiping_runs_with_all_execs_sent_before_any_reply_is_read() {
    with_host(|host, _, _| {
        host.world = 33;
        (1..33).for_each(|rank| host.request_exec(rank, "worker"));
        (1..33).for_each(|_| assert_eq!(host.reply(EXEC).unwrap().result, 0));
        (1..33).for_each(|rank| host.ping(rank));
        (1..33).for_each(|rank| host.terminate(rank));
    });
}

#[test]
fn h1_ints_come_one_to_a_datagram() {
    with_host(|host, _, _| {
        host.start(1, "worker count 300 300");
        assert_eq!(host.recv(1, 300), Ok((0..300).collect()));
    });
}

#[test]
fn h2_replies_come_from_the_address_asked_and_echo_the_core_asked() {
    // Every address of 127.0.0.0/8 is this host's, but the usual source of a reply is 127.0.0.1.
    let sandbox = Sandbox::new();
    drop(host::daemon(&sandbox, ""));
    let listen = "--listen 127.0.0.7:0 --allow-plain 127.0.0.1/32 --bin-dir bin";
    let daemon = harness::Daemon::start(sandbox.command(sandbox.binary("mpiproxy")).words(listen));
    let mut host = Host::new(SocketAddr::from(([127, 0, 0, 7], daemon.address().port())));

    host.core = 3;
    host.start(1, "worker");
    host.core = 77;
    host.ping(1);
}

#[test]
fn h3_a_send_is_never_answered_and_an_exec_only_once() {
    with_host(|host, _, _| {
        host.request_exec(1, "worker echo 4");
        host.start(1, "worker echo 4");
        host.send(1, &[7]);
        host.send(9, &[7]);
        host.request_recv(1, INT, 0);
        host.assert_silence();
        assert_eq!(host.recv(1, 1), Ok(vec![7]));
    });
}

#[test]
fn h4_a_host_that_ignores_a_failed_exec_gets_no_made_up_data() {
    with_host(|host, daemon, _| {
        assert_eq!(host.exec(1, "nosuch"), 35);
        host.send(1, &[1]);
        assert_eq!(host.recv(1, 1), Err(WrongOperation));
        daemon.wait_for_stderr("\"nosuch\": cannot open it");
    });
}

#[test]
fn h5_a_recv_that_can_never_be_met_fails_the_host_rather_than_hang_it() {
    with_host(|host, daemon, _| {
        host.start(1, "worker count 3");
        assert_eq!(host.recv(1, 4), Err(WrongOperation));
        daemon.wait_for_stderr("3 of 4 elements");
    });
}

#[test]
fn h5_a_client_that_understands_a_failure_hears_no_more_of_it() {
    with_host(|host, _, _| {
        host.request_recv(1, INT, 1);
        host.request_recv(1, INT, 0);
        assert_eq!(
            host.reply(RECV),
            Ok(Datagram {
                result: 35,
                ..Datagram::new(RECV, 1, 0)
            })
        );
        host.terminate(1);
        assert_eq!(host.listen(Duration::from_millis(1500)), None);
    });
}

#[test]
fn h6_bytes_come_unpadded_within_1448_and_never_beyond_the_count() {
    with_host(|host, _, _| {
        let expected = pack(&(0..1000).collect::<Vec<_>>());
        host.start(1, "worker count 1000 1000");

        host.request_recv(1, BYTE, 1437);
        assert_eq!(host.reply(RECV).unwrap().payload, expected[..1436]);
        assert_eq!(host.reply(RECV).unwrap().payload, expected[1436..1437]);
        assert_eq!(host.recv_bytes(1, 2563), expected[1437..]);
    });
}

#[test]
fn h7_junk_in_unused_fields_is_ignored() {
    with_host(|host, _, _| {
        host.junk = 0xa5;
        host.start(1, "worker\0junk");
        host.ping(1);
        host.terminate(1);
    });
}

#[test]
fn h8_workers_that_a_host_abandons_are_reaped() {
    let sandbox = Sandbox::new();
    let daemon = host::daemon(&sandbox, "--abandon-after 3");
    let worker = Host::new(daemon.address()).start_staying(1);

    wait_until("the worker is gone", || !is_running(worker));
    daemon.wait_for_stderr("no client has asked about it");
}

#[test]
fn h8_a_new_run_on_an_abandoned_port_gets_a_new_worker() {
    with_host(|host, _, _| {
        host.start(1, "worker count 5");
        assert_eq!(host.recv(1, 2), Ok(vec![0, 1]));
        host.start(1, "worker count 5");
        assert_eq!(host.recv(1, 2), Ok(vec![0, 1]));
    });
}

#[test]
fn h9_a_recv_waits_for_its_worker_and_holds_up_nothing() {
    with_host(|host, daemon, sandbox| {
        host.world = 3;
        host.start(1, "worker");
        host.request_recv(1, INT, 1);

        host.start(2, "worker");
        host.ping(2);
        sandbox
            .mpihost()
            .args(["exec", "-H", &daemon.host(1), "true"])
            .succeeds();
        host.send(1, &[0xaabb_ccdd_u32.cast_signed()]);
        assert_eq!(host.gather_ints(1), Ok(vec![0x1234_5678]));
    });
}

#[test]
fn h10_long_replies_are_paced() {
    with_host(|host, _, _| {
        host.start(1, "worker count 250 250");
        let start = Instant::now();
        assert_eq!(host.recv(1, 250), Ok((0..250).collect()));
        // 32 small datagrams every 2 ms, of which the first period may be nearly over.
        assert!(start.elapsed() >= Duration::from_millis(12));
    });
}

#[test]
fn a_worker_fills_its_count_across_datagrams_and_keeps_the_surplus() {
    with_host(|host, _, _| {
        host.start(1, "worker echo 12 2");
        host.send(1, &[1, 2]);
        host.request_recv(1, INT, 5);
        host.assert_silence();

        host.send(1, &[3, 4, 5, 6]);
        assert_eq!(host.gather_ints(5), Ok(vec![1, 2, 3, 4, 5]));
        assert_eq!(host.recv(1, 1), Ok(vec![6]));
    });
}

#[test]
fn what_a_worker_sent_outlives_it() {
    with_host(|host, daemon, _| {
        host.start(1, "worker count 100 7");
        daemon.wait_for_stderr("rank 1 has finished");
        assert_eq!(host.recv(1, 100), Ok((0..100).collect()));
    });
}

#[test]
fn terminate_lets_a_worker_finish_and_then_ends_it() {
    with_host(|host, _, sandbox| {
        host.world = 3;
        let stubborn = host.start_staying(1);
        host.start(
            2,
            &format!("worker finish {}", sandbox.path("finished").display()),
        );
        (1..=3).for_each(|rank| host.terminate(rank));
        host.terminate(1);

        wait_until("one has finished", || sandbox.path("finished").exists());
        wait_until("the other is gone", || !is_running(stubborn));
    });
}

#[test]
fn each_client_has_ranks_of_its_own() {
    with_host(|host, daemon, _| {
        let other = Host::new(daemon.address());
        host.start(1, "worker echo 4");
        other.send(1, &[666]);
        other.terminate(1);
        other.start(1, "worker echo 4");

        other.send(1, &[2]);
        host.send(1, &[1]);
        assert_eq!(host.recv(1, 1), Ok(vec![1]));
        assert_eq!(other.recv(1, 1), Ok(vec![2]));
    });
}

#[test]
fn a_core_other_than_0_pins_its_worker() {
    with_host(|host, _, _| {
        let allowed = rustix::thread::sched_getaffinity(None).unwrap();
        let cpus: Vec<_> = (0..rustix::thread::CpuSet::MAX_CPU)
            .filter(|&cpu| allowed.is_set(cpu))
            .collect();
        host.world = 500;
        for (rank, core) in [(1, 0), (2, 1), (499, 1000)] {
            host.core = core;
            host.start(rank, "worker stay");
            let facts: Vec<_> = host
                .recv(rank, 5)
                .unwrap()
                .into_iter()
                .map(|fact| usize::try_from(fact).unwrap())
                .collect();

            assert_eq!(facts[..2], [rank.into(), 500]);
            match usize::from(core) {
                0 => assert_eq!(facts[4], cpus.len()),
                core => assert_eq!(facts[3..], [cpus[core % cpus.len()], 1]),
            }
        }
    });
}

#[test]
fn malformed_requests_change_nothing() {
    with_host(|host, _, _| {
        host.start(1, "worker");
        host.transmit(&[3]);
        host.transmit(&[3, 0, 1, 0]);
        host.transmit(&Datagram::new(9, 1, 0).bytes());
        host.transmit(&Datagram::new(SEND, 1, 0).with(INT, 300, &[1; 8]).bytes());
        host.transmit(&Datagram::new(SEND, 1, 0).with(99, 1, &[1; 8]).bytes());
        host.assert_silence();

        assert_eq!(
            [
                host.exec(0, "worker"),
                host.exec(2, "worker"),
                host.exec(1, "  ")
            ],
            [35; 3]
        );
        host.ping(1);
    });
}

#[test]
fn a_client_gets_128_workers_and_no_more() {
    with_host(|host, daemon, sandbox| {
        sandbox.script("bin/true", std::fs::read("/bin/true").unwrap());
        host.world = 200;
        (1..=128).for_each(|rank| host.start(rank, "true"));

        assert_eq!(host.exec(129, "true"), 35);
        daemon.wait_for_stderr("128 workers");
        host.terminate(1);
        host.start(129, "true");
    });
}

#[test]
fn by_default_plain_requests_are_ignored_and_the_log_names_the_flag_once() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let host = Host::new(daemon.address());

    (0..50).for_each(|_| host.request_exec(1, "true"));
    daemon.wait_for_stderr("--allow-plain 127.0.0.1/32");
    host.assert_silence();
    assert_eq!(daemon.stderr().matches("--allow-plain").count(), 1);
}

#[test]
fn addresses_outside_the_allowed_range_are_ignored() {
    let sandbox = Sandbox::new();
    let daemon = harness::Daemon::start(
        sandbox
            .here()
            .mpiproxy()
            .words("--allow-plain 127.0.0.2 --bin-dir ."),
    );
    let host = Host::new(daemon.address());

    host.request_exec(1, "true");
    daemon.wait_for_stderr("not allowed");
    host.assert_silence();
}
