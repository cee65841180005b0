//! The rates of all that carries data but MPI between ranks: streams, shipping, and rank 0's commands.

use harness::{Cmd, Daemon, Lan, Sandbox};

use crate::row;
use crate::trials::{Pair, START};
use crate::usage::Usage;

const WORKER: &str = "tests/programs/worker.c";

/// A shell script on the first host, in which `mpihost` is the product.
fn script(pair: &Pair, text: &str) -> Cmd {
    let shell = pair.sandbox.on(&pair.lan[0]).command("bash");
    let prelude = "mpihost() { \"$0\" \"$@\"; }";
    (shell.args(["-eo", "pipefail", "-c", &format!("{prelude}; {text}")]))
        .arg(pair.sandbox.binary("mpihost"))
}

fn rate(megabytes: f64, command: Cmd) -> f64 {
    megabytes / command.succeeds().elapsed.as_secs_f64()
}

pub fn streams() {
    harness::install::apt(&["time"]);
    let pair = Pair::new(START);
    // The same 100 MB that do not compress, 20 times. Both ends count them.
    script(&pair, "head -c 100000000 /dev/urandom >data").succeeds();
    let source = format!("cat{}", " data".repeat(20));
    let exec = "/usr/bin/time -f %M -o peak \"$0\" exec -H host1:1";
    let ways = [
        ("output", format!("{exec} {source} | wc -c")),
        ("input", format!("{source} | {exec} wc -c")),
    ];
    for (what, pipeline) in ways {
        let rate = rate(
            2000.0,
            script(&pair, &format!("[ $({pipeline}) = 2000000000 ]")),
        );
        let client = std::fs::read_to_string(pair.sandbox.path("peak")).expect("time writes it");
        let client = client.trim().parse::<f64>().expect("a number") / 1024.0;
        let daemon = Usage::of(pair.daemons[1].id()).peak;
        row(
            format!("Standard {what} of a remote rank"),
            format!("{rate:.0} MB/s; mpihost {client:.1} MiB, daemon {daemon:.1} MiB"),
            "500 MB/s; 32 MiB",
            rate >= 500.0 && client.max(daemon) < 32.0,
        );
    }
}

pub fn shipping() {
    let pair = Pair::new(START);
    script(
        &pair,
        "mkdir own; cp start own; head -c 200000000 /dev/urandom >>own/start",
    )
    .succeeds();
    pair.lan[1].hide(pair.sandbox.path("own"));
    // Hashes of files that have only just been written are not trusted for long.
    std::thread::sleep(std::time::Duration::from_secs(4));
    for run in ["first", "second"] {
        let seconds = pair
            .exec("-H host1:1 own/start")
            .succeeds()
            .elapsed
            .as_secs_f64();
        let what = format!("A 200 MB program that does not compress: {run} run");
        row(what, format!("{seconds:.3} s"), "", true);
    }
}

pub fn rank_zero() {
    let mut pair = Pair::new(WORKER);
    pair.daemons.pop();
    let plain = "--allow-plain 10.77.0.0/24 --bin-dir .";
    let _daemon = Daemon::start(pair.sandbox.on(&pair.lan[1]).mpiproxy().words(plain));
    for (mode, flag, megabytes) in [("Keyed", "", 200), ("Plain", "--plain", 10)] {
        let start = |task: &str| {
            let line = format!(
                "{} -H host1 -n 2 ./worker {task}",
                if flag.is_empty() { "--master" } else { flag }
            );
            format!(
                "{flag} -H host1 {} 1",
                pair.exec(&line).succeeds().stdout.trim()
            )
        };
        let stop = |job: &str| {
            let job = job.strip_suffix(" 1").expect("it names rank 1");
            script(&pair, &format!("mpihost terminate {job}")).succeeds();
        };
        let job = start("echo 4 200");
        let round = format!("mpihost send {job} $n; [ $(mpihost recv {job}) = $n ]");
        let rounds = script(&pair, &format!("for n in $(seq 200); do {round}; done"));
        let milliseconds = rounds.succeeds().elapsed.as_secs_f64() * 1e3 / 200.0;
        stop(&job);

        let bytes = megabytes * 1_000_000;
        script(&pair, &format!("head -c {bytes} /dev/urandom >data")).succeeds();
        let job = start(&format!("echo {bytes} 1"));
        let echo = format!(
            "mpihost send {job} <data; mpihost recv {job} --raw --count {bytes} | cmp - data"
        );
        let rate = rate(f64::from(2 * megabytes), script(&pair, &echo));
        stop(&job);
        let measured =
            format!("{milliseconds:.2} ms for one int; {rate:.0} MB/s for {megabytes} MB");
        row(
            format!("{mode} send and recv, there and back"),
            measured,
            "",
            true,
        );
    }
}

pub fn fan_in() {
    for (rate, megabytes_per_second) in [("1gbit", 125.0), ("10gbit", 1250.0)] {
        let (sandbox, lan) = (Sandbox::new(), Lan::new(5));
        sandbox.compile("bench/programs/fan_in.c");
        let _daemons = lan.daemons(&sandbox);
        lan.limit_rate_towards(&lan[0], rate);
        let job = sandbox
            .on(&lan[0])
            .mpihost()
            .words("exec -H host[0-4]:1 ./fan_in");
        let output = job.succeeds().stdout;
        let shares: Vec<f64> = output
            .lines()
            .map(|line| line.parse().expect("a rate"))
            .collect();
        let total: f64 = shares.iter().sum();
        let least = shares.iter().copied().fold(f64::MAX, f64::min) / total;
        let used = total / megabytes_per_second;
        row(
            format!("4 senders to one receiver at {rate}"),
            format!(
                "{:.0}% of the rate is data; the slowest has {:.0}% of that",
                used * 100.0,
                least * 100.0
            ),
            "80%; 15%",
            used >= 0.8 && least >= 0.15,
        );
    }
}
