//! The trials. Each makes test hosts of its own, and panics if a job fails.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Cmd, Daemon, Lan, Sandbox};

use crate::row;
use crate::usage::Usage;

pub const START: &str = "bench/programs/start.c";

/// Two test hosts with a daemon each. Commands run on the first.
pub struct Pair {
    pub daemons: Vec<Daemon>,
    pub lan: Lan,
    pub sandbox: Sandbox,
}

impl Pair {
    pub fn new(program: &str) -> Self {
        let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
        sandbox.compile(program);
        Self {
            daemons: lan.daemons(&sandbox),
            lan,
            sandbox,
        }
    }

    pub fn exec(&self, line: &str) -> Cmd {
        self.sandbox
            .on(&self.lan[0])
            .mpihost()
            .arg("exec")
            .words(line)
    }

    /// The second host's daemon, once it has had time to forget finished jobs.
    fn settled_usage(&self) -> Usage {
        sleep(Duration::from_secs(3));
        Usage::of(self.daemons[1].id())
    }
}

fn median_seconds(command: &Cmd, runs: usize) -> f64 {
    let mut times: Vec<_> = (0..runs)
        .map(|_| command.clone().succeeds().elapsed)
        .collect();
    times.sort_unstable();
    times[runs / 2].as_secs_f64()
}

pub fn idle() {
    let pair = Pair::new(START);
    pair.exec("-H host1:4 ./start").succeeds();
    let (before, after) = (pair.settled_usage(), pair.settled_usage());
    let (memory, wakes) = (after.memory, after.switches - before.switches);
    row(
        "Idle daemon: memory",
        format!("{memory:.1} MiB"),
        "10 MiB",
        memory < 10.0,
    );
    row("Idle daemon: wake-ups in 3 s", wakes, "0", wakes == 0.0);
}

pub fn crowd() {
    let pair = Pair::new(START);
    // Rank 0 waits for the end of its input, so all 50 jobs run at one time.
    let job = pair
        .exec("-H host0:1,host1:1 sh -c")
        .arg("echo; cat; exec ./start");
    let started = Instant::now();
    let mut jobs: Vec<_> = (0..50).map(|_| job.clone().spawn()).collect();
    for job in &jobs {
        job.wait_for_lines(2);
    }
    let memory = Usage::of(pair.daemons[0].id()).memory;
    jobs.iter_mut().for_each(harness::Process::close_stdin);
    let finished = jobs
        .iter_mut()
        .map(|job| job.wait().code)
        .filter(|&code| code == 0)
        .count();
    let seconds = started.elapsed().as_secs_f64();
    let measured = format!("{finished} finish in {seconds:.2} s; daemon {memory:.1} MiB");
    row(
        "50 jobs at once on two hosts",
        measured,
        "All finish",
        finished == 50,
    );
}

pub fn rings() {
    let pair = Pair::new("bench/programs/alltoall.c");
    // The region's pages are never given back, so its size at the end is its peak.
    let script = "./alltoall && stat --dereference --format %b \"$MPIPROXY_REGION\"";
    let job = pair.exec("-H host1:128 sh -c").arg(script).succeeds();
    let blocks = job.stdout.lines().filter_map(|line| line.parse().ok());
    let memory = blocks.fold(0.0, f64::max) / 2048.0;
    let what = "128-rank alltoall, 8 B to 64 KiB: shared memory";
    row(what, format!("{memory:.0} MiB"), "256 MiB", memory < 256.0);
}

pub fn junk() {
    let pair = Pair::new("bench/programs/halo.c");
    let junk = pair.sandbox.compile("bench/programs/junk.c");
    let job = pair.exec("-H host0:1,host1:1 ./halo");
    let calm = median_seconds(&job, 3);

    let target = pair.lan[1].address();
    let sender = pair.sandbox.on(&pair.lan[0]).command(junk);
    let mut sender = sender.words(format!("{target} 100000")).spawn();
    sender.wait_for_lines(1);
    let slowdown = median_seconds(&job, 3) / calm;
    sender.close_stdin();

    let what = format!(
        "A job amid {} junk datagrams a second",
        sender.wait_for_lines(2)[1]
    );
    row(
        what,
        format!("{slowdown:.2} times as long"),
        "2",
        slowdown <= 2.0,
    );
}

pub fn scale() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(1));
    sandbox.compile(START);
    let site = sandbox.on(&lan[0]);
    let mut daemons = Vec::new();
    for hosts in [2, 8, 32, 128] {
        while daemons.len() < hosts {
            let address = format!("127.0.0.{}:6660", daemons.len() + 1);
            daemons.push(Daemon::start(site.mpiproxy().args(["--listen", &address])));
        }
        let job = site
            .mpihost()
            .words(format!("exec -H 127.0.0.[1-{hosts}]:2 ./start"));
        let milliseconds = median_seconds(&job, 5) * 1e3;
        let peaks = daemons.iter().map(|daemon| Usage::of(daemon.id()).peak);
        let peak = peaks.fold(0.0, f64::max);
        let what = format!("{hosts} daemons on one machine, 2 ranks each");
        let measured = format!("{milliseconds:.0} ms a job; largest daemon {peak:.1} MiB");
        row(what, measured, "", true);
    }
}

pub fn ageing(jobs: u32) {
    const BATCH: u32 = 1000;
    let pair = Pair::new(START);
    // One shell runs each batch, since entering the test host costs as much as a job.
    let run = |count: u32| {
        let script = "for _ in $(seq \"$2\"); do \"$1\" exec -H host1:1 ./start || exit; done";
        let batch = pair
            .sandbox
            .on(&pair.lan[0])
            .command("sh")
            .args(["-c", script, "sh"]);
        let batch = batch
            .arg(pair.sandbox.binary("mpihost"))
            .arg(count.to_string());
        let started = Instant::now();
        let status = batch
            .to_std()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .status();
        assert!(status.expect("sh starts").success(), "a job failed");
        started.elapsed().as_secs_f64() * 1e3 / f64::from(count)
    };
    let (first, young) = (run(BATCH), pair.settled_usage());
    run(jobs - 2 * BATCH);
    let (last, old) = (run(BATCH), pair.settled_usage());

    let what = |part| format!("{jobs} jobs through one daemon: {part}");
    let measured = format!("{first:.2} ms in the first {BATCH}, {last:.2} ms in the last");
    row(
        what("time of a job"),
        measured,
        "10% more",
        last <= first * 1.1,
    );
    let measured = format!("{:.1} MiB, then {:.1} MiB", young.memory, old.memory);
    row(
        what("memory"),
        measured,
        "1 MiB more",
        old.memory <= young.memory + 1.0,
    );
    let measured = format!("{}, then {}", young.descriptors, old.descriptors);
    row(
        what("descriptors"),
        measured,
        "No more",
        old.descriptors <= young.descriptors,
    );
}
