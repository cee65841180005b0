//! Measures daemons under load, against limits of our own. `bench/run load` builds and starts it.
#![forbid(unsafe_code)]

mod faults;
mod transfers;
mod trials;
mod usage;

use std::fmt::Display;

use clap::{Parser, ValueEnum};

/// Prints how a daemon bears faults, bulk data, age, crowds, idleness, junk and many hosts
#[derive(Parser)]
#[command(name = "bench/run load")]
struct Options {
    /// Run only these [default: all]
    trials: Vec<Trial>,
    /// How many jobs age the daemon
    #[arg(long, default_value_t = 70_000, value_parser = clap::value_parser!(u32).range(3000..))]
    jobs: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Trial {
    Faults,
    Streams,
    Shipping,
    RankZero,
    FanIn,
    Idle,
    Crowd,
    Rings,
    Junk,
    Scale,
    Ageing,
}

/// Prints a row of the table.
fn row(what: impl Display, measured: impl Display, limit: &str, is_met: bool) {
    let verdict = if is_met { "" } else { "short" };
    println!("| {what} | {measured} | {limit} | {verdict} |");
}

fn main() {
    let options = Options::parse();
    println!("| Load | Measured | Limit | |\n|---|---|---|---|");
    for trial in Trial::value_variants() {
        match trial {
            _ if !options.trials.is_empty() && !options.trials.contains(trial) => {}
            Trial::Faults => faults::all(),
            Trial::Streams => transfers::streams(),
            Trial::Shipping => transfers::shipping(),
            Trial::RankZero => transfers::rank_zero(),
            Trial::FanIn => transfers::fan_in(),
            Trial::Idle => trials::idle(),
            Trial::Crowd => trials::crowd(),
            Trial::Rings => trials::rings(),
            Trial::Junk => trials::junk(),
            Trial::Scale => trials::scale(),
            Trial::Ageing => trials::ageing(options.jobs),
        }
    }
}
