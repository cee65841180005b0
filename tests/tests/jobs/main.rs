//! Jobs from start to end, on the embedded daemon and on daemons on loopback.

mod detached;
mod endings;
mod fidelity;
mod pmi;
mod shipping;
mod staging;
mod streams;
mod survival;
mod tree;

use std::path::Path;

use harness::{Cmd, Daemon, Process, Sandbox, is_running, wait_until};

/// `mpihost exec` on these daemons, each with `slots` slots, or on the embedded one if none.
fn exec(sandbox: &Sandbox, daemons: &[Daemon], slots: u32) -> Cmd {
    let hosts = daemons
        .iter()
        .flat_map(|daemon| ["-H".to_owned(), daemon.host(slots)]);
    sandbox.mpihost().arg("exec").args(hosts)
}

fn daemons(sandbox: &Sandbox, count: usize) -> Vec<Daemon> {
    (0..count).map(|_| sandbox.daemon()).collect()
}

/// Tries a claim on the embedded daemon and on two others. The command has 2 slots on each.
fn both_ways(claim: impl Fn(&Sandbox, Cmd)) {
    for count in [0, 2] {
        let sandbox = Sandbox::new();
        let daemons = daemons(&sandbox, count);
        claim(&sandbox, exec(&sandbox, &daemons, 2));
    }
}

trait Shell {
    /// Ends the command with a shell script for its program.
    fn sh(self, script: &str) -> Self;
}

impl Shell for Cmd {
    fn sh(self, script: &str) -> Self {
        self.args(["sh", "-c", script])
    }
}

/// The process ids on the first `lines` lines of a job's output.
fn pids(job: &Process, lines: usize) -> Vec<u32> {
    let lines = job.wait_for_lines(lines).join(" ");
    lines.split(' ').map(|pid| pid.parse().unwrap()).collect()
}

#[track_caller]
fn wait_until_gone(pids: &[u32]) {
    wait_until("the job's processes are gone", || {
        !pids.iter().any(|&pid| is_running(pid))
    });
}

/// Bytes that do not compress, the same each time.
fn noise(len: usize) -> Vec<u8> {
    let mut state = 1u64;
    let next = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        state.to_le_bytes()[7]
    };
    std::iter::repeat_with(next).take(len).collect()
}

/// The names in a folder, sorted. A missing folder has none.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// A field of a process's status in /proc, such as `State`.
fn status_field(pid: u32, name: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mut fields = status.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(field, _)| *field == name).unwrap();
    value.split_whitespace().next().unwrap().to_owned()
}
