//! The MPI program that `mpihost bench` runs: the daemon's own executable, called by another name.
//!
//! So every host has it, built for its architecture, and nothing is compiled or shipped. Its one
//! argument is a [`Task`] in JSON, and it prints a [`Line`] of JSON for each thing that it learns.

mod collectives;
mod pair;
mod payload;
mod schedule;
mod stopwatch;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use mpi::Comm;
use serde::{Deserialize, Serialize};

/// The command that daemons take to mean their own executable.
pub const COMMAND: &str = "mpiproxy-gauge";

/// Two hosts by their numbers in the job. The same number twice means two ranks of that host.
pub type Pair = [u32; 2];

/// What one job measures. For those that take pairs, host `h` runs ranks `2h` and `2h + 1`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Only starts and ends, for the client to time.
    Launch,
    /// Every host, and the links between them.
    Survey(Effort),
    /// The same for these pairs, one at a time.
    Pairs(Effort, Vec<Pair>),
    /// Latency and bandwidth by message size.
    Sweep(Effort, Vec<Pair>),
    Collectives(Effort),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effort {
    Quick,
    Full,
}

impl Effort {
    /// The time spent on one figure.
    fn budget(self) -> Duration {
        Duration::from_millis(match self {
            Self::Quick => 25,
            Self::Full => 100,
        })
    }
}

/// What a figure is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Launch,
    Compute,
    Latency,
    Bandwidth,
    MessageRate,
    LatencyBySize,
    BandwidthBySize,
    Barrier,
    Broadcast,
    Allreduce,
    Allgather,
    Alltoall,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Line {
    Progress {
        done: usize,
        total: usize,
    },
    Figure {
        test: Test,
        /// Sender and receiver. `None` stands for all ranks.
        pair: Option<Pair>,
        bytes: u64,
        value: f64,
    },
}

impl Line {
    fn print(&self) -> Result<()> {
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(self)?)?)
    }
}

/// Plays a rank, if this process was started as one. Programs that hold a daemon call it first.
pub fn run_if_called() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    words.next().filter(|name| name == COMMAND)?;
    let task = serde_json::from_slice(words.next().unwrap_or_default().as_encoded_bytes())
        .context("cannot understand the task; use the same version of mpihost and mpiproxy");
    match task.and_then(|task| mpi::run(|world| perform(world, &task))) {
        Ok(()) => Some(ExitCode::SUCCESS),
        Err(error) => {
            let _ = writeln!(io::stderr(), "{COMMAND}: {error:#}");
            Some(ExitCode::FAILURE)
        }
    }
}

fn perform(world: &Comm, task: &Task) -> Result<()> {
    let alone = |pairs: &[Pair]| pairs.iter().map(|&pair| vec![pair]).collect::<Vec<_>>();
    let (effort, rounds, measure): (_, _, fn(&pair::End<'_>) -> _) = match task {
        Task::Launch => return Ok(()),
        Task::Collectives(effort) => return collectives::measure(world, *effort),
        Task::Survey(effort) => (
            effort,
            schedule::survey(world.size() / 2, *effort),
            pair::survey,
        ),
        Task::Pairs(effort, pairs) => (effort, alone(pairs), pair::survey),
        Task::Sweep(effort, pairs) => (effort, alone(pairs), pair::sweep),
    };
    for (done, round) in rounds.iter().enumerate() {
        progress(world, done, rounds.len())?;
        world.barrier()?;
        let own = |&pair| pair::End::of(world, pair, *effort);
        if let Some(end) = round.iter().find_map(own) {
            measure(&end)?;
        }
    }
    Ok(())
}

fn progress(world: &Comm, done: usize, total: usize) -> Result<()> {
    match world.rank() {
        0 => Line::Progress { done, total }.print(),
        _ => Ok(()),
    }
}
