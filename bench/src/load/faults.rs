//! How long after each kind of fault the job is gone, and how soon a bad host is refused.

use std::time::{Duration, Instant};

use harness::{Process, Signal, is_running, wait_until};

use crate::row;
use crate::trials::{Pair, START};

/// A job of two ranks, one on each host, that each have a child in a session of its own.
struct Victim {
    client: Process,
    /// Rank 0, its child, rank 1 and its child.
    pids: Vec<u32>,
    pair: Pair,
}

impl Victim {
    fn start() -> Self {
        let pair = Pair::new(START);
        let script = "setsid sleep 100 & echo $MPIPROXY_RANK $$ $!; wait";
        let job = pair.exec("--dead-after 4 -H host0:1,host1:1 sh -c");
        let client = job.arg(script).spawn();
        let mut lines = client.wait_for_lines(2);
        lines.sort();
        let numbers = lines.iter().flat_map(|line| line.split(' ').skip(1));
        let pids = numbers.map(|pid| pid.parse().expect("a number")).collect();
        Self { client, pids, pair }
    }
}

fn report(what: &str, time: Duration, limit: f64) {
    let seconds = time.as_secs_f64();
    row(
        what,
        format!("{seconds:.3} s"),
        &format!("{limit} s"),
        seconds <= limit,
    );
}

/// Reports the time from `fault` until no process of the job is left, nor its client.
fn time_to_end(what: &str, limit: f64, fault: impl FnOnce(&Victim)) {
    let victim = Victim::start();
    let start = Instant::now();
    fault(&victim);
    wait_until("the job is gone", || {
        !victim.client.is_running() && !victim.pids.iter().copied().any(is_running)
    });
    report(&format!("{what}: all gone after"), start.elapsed(), limit);
}

pub fn all() {
    time_to_end("A rank crashes", 1.0, |job| {
        harness::signal(job.pids[2], Signal::SEGV)
    });
    time_to_end("mpihost gets SIGINT", 3.0, |job| {
        job.client.signal(Signal::INT)
    });
    time_to_end("mpihost gets SIGKILL", 3.0, |job| {
        job.client.signal(Signal::KILL)
    });
    time_to_end("A daemon gets SIGKILL", 3.0, |job| {
        job.pair.daemons[1].signal(Signal::KILL)
    });
    time_to_end("A host goes silent, with --dead-after 4", 5.0, |job| {
        job.pair
            .lan
            .hosts()
            .iter()
            .for_each(|host| host.filter("drop"));
        let start = Instant::now();
        job.client.wait_for_stderr("host1 is not answering");
        report("A host goes silent: warning after", start.elapsed(), 2.5);
    });

    let pair = Pair::new(START);
    pair.sandbox.mpihost().words("keygen other").succeeds();
    let refused = |what, flags: &str, cause| {
        let job = pair
            .exec(&format!("-H host1 {flags} true"))
            .fails_with(cause);
        report(&format!("{what}: refused after"), job.elapsed, 5.0);
    };
    refused("Another key", "--key-file other", "key");
    refused("No daemon", "--port 6661", "mpiproxy");
    pair.lan[1].filter("drop");
    refused("No answer", "", "host1");
}
