//! Runs the real `mpihost` and `mpiproxy` as a user would, for tests and benchmarks.
//!
//! A [`Sandbox`] is one user's files and key. It starts commands and daemons on this machine or on
//! the hosts of a [`Lan`]. Every wait has a deadline, every failure is a panic that shows the
//! process's output, and whatever is dropped is ended and removed.
#![forbid(unsafe_code)]

mod daemon;
pub mod guest;
pub mod hpcc;
pub mod install;
mod lan;
mod process;
mod product;
mod sandbox;

use std::time::{Duration, Instant};

pub use daemon::Daemon;
pub use lan::{Host, Lan};
pub use process::{Cmd, Output, Process};
pub use product::{binary, cargo, repository, target_folder};
pub use rustix::process::Signal;
pub use sandbox::{Sandbox, Site};

/// How long any one step may take. Generous, since only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `condition` holds; `what` completes "timed out waiting until".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let met = poll(PATIENCE, || condition().then_some(()));
    assert!(met.is_some(), "timed out waiting until {what}");
}

/// Asks `ready` again and again until it has an answer or `limit` has passed.
pub fn poll<T>(limit: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        let answer = ready();
        if answer.is_some() || waited > limit {
            return answer;
        }
        std::thread::sleep(
            (waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)),
        );
    }
}

/// Whether the process `pid` exists and has not exited.
pub fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| {
        stat.rsplit_once(") ")
            .is_some_and(|(_, state)| !state.starts_with('Z'))
    })
}

/// Sends `signal` to a process that the test started, directly or through a job.
#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).expect("a process id is not 0");
    rustix::process::kill_process(pid, signal).expect("cannot signal the process");
}
