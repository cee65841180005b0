//! What a process uses, as `/proc` tells.

use std::fs;

#[derive(Clone, Copy)]
pub struct Usage {
    /// Resident memory in MiB, the program's own pages included.
    pub memory: f64,
    /// The most that was ever resident.
    pub peak: f64,
    pub descriptors: usize,
    /// How often any of its threads has left a CPU.
    pub switches: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let list = |name| fs::read_dir(format!("/proc/{pid}/{name}")).expect("the process runs");
        let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process runs");
        let threads = list("task").flatten();
        let threads =
            threads.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
        Self {
            memory: sum(&status, "VmRSS:") / 1024.0,
            peak: sum(&status, "VmHWM:") / 1024.0,
            descriptors: list("fd").count(),
            switches: threads.map(|status| sum(&status, "ctxt_switches:")).sum(),
        }
    }
}

/// Adds up the fields whose names end in `name`.
fn sum(status: &str, name: &str) -> f64 {
    let number = |line: &str| {
        line.split_once(name)?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    status.lines().filter_map(number).sum()
}
