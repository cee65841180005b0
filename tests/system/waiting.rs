//! Waiting is free, and computing stalls nobody.

use std::time::{Duration, Instant};

use harness::{Lan, Sandbox};

#[test]
fn a_rank_that_waits_3_seconds_uses_under_a_tenth_of_a_second_of_cpu() {
    let (lan, sandbox) = (Lan::new(2), Sandbox::ordinary_user());
    sandbox.compile("tests/programs/idle.c");
    let _daemons = lan.daemons(&sandbox);

    let jobs = ["--local", "-H host0:1,host1:1"].map(|hosts| {
        sandbox
            .on(&lan[0])
            .mpihost()
            .words(format!("exec {hosts} -n 2 ./idle"))
            .spawn()
    });
    for mut job in jobs {
        let output = job.wait();
        assert!(
            output
                .stdout
                .trim()
                .parse()
                .is_ok_and(|seconds: f64| seconds < 0.1),
            "{output}"
        );
    }
}

#[test]
fn a_lost_message_is_sent_again_while_its_sender_computes() {
    for relayed in [false, true] {
        let (lan, sandbox) = (Lan::new(2), Sandbox::ordinary_user());
        sandbox.compile("tests/programs/send_then_compute.c");
        let _daemons = lan.daemons(&sandbox);
        if relayed {
            lan.open_only(6660);
        }
        let mut job = sandbox
            .on(&lan[0])
            .mpihost()
            .words("exec -H host0:1,host1:1 ./send_then_compute")
            .spawn();
        job.wait_for_stdout("ready");

        // Drops the first datagram of the message's size, and no other.
        lan[1].filter_first("udp length 708-900 numgen inc mod 1000000 == 0 counter drop");
        let start = Instant::now();
        job.write_stdin("\n");
        job.wait_for_stdout("arrived");

        assert!(start.elapsed() < Duration::from_secs(2));
        assert_eq!(lan[1].counters()[0], 1);
        job.close_stdin();
        assert_eq!(job.wait().code, 0);
    }
}
