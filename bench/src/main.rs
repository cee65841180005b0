//! Times the same programs on mpiproxy, MPICH and Open MPI. `bench/run` builds and starts it.
#![forbid(unsafe_code)]

mod arena;
mod contestant;
mod distance;
mod program;
mod race;
mod report;
mod spells;
mod stock;
mod suites;

use std::error::Error;
use std::path::PathBuf;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use harness::Sandbox;

use crate::contestant::PEERS;
use crate::report::geometric_mean;
use crate::suites::Suite;

/// Prints the best peer's time over ours for each row. Run it when the machine is otherwise idle.
#[derive(Parser)]
#[command(name = "bench/run")]
struct Options {
    /// Run the suites whose names start with these words [default: all but those named wide-*]
    suites: Vec<String>,
    /// Run only these works
    #[arg(long, value_delimiter = ',')]
    works: Vec<String>,
    /// Compare only with these peers [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(PEERS.iter().map(|peer| peer.name).chain(["none"])))]
    peers: Vec<String>,
    /// How often each contestant runs each suite; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Also draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

impl Options {
    fn chosen_suites(&self) -> Vec<Suite> {
        let mut suites = suites::all();
        suites.retain_mut(|suite| {
            suite.rows.retain(|row| {
                self.works.is_empty() || self.works.iter().any(|work| work == row.work)
            });
            let is_named = self.suites.iter().any(|word| suite.name.starts_with(word));
            !suite.rows.is_empty() && (is_named || (self.suites.is_empty() && !suite.is_wide()))
        });
        suites
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let suites = options.chosen_suites();
    if suites.is_empty() {
        let names: Vec<_> = suites::all().iter().map(|suite| suite.name).collect();
        return Err(format!("no row matches; the suites are {}", names.join(", ")).into());
    }
    let mut peers = PEERS.to_vec();
    peers.retain(|peer| {
        options.peers.is_empty() || options.peers.iter().any(|name| name == peer.name)
    });

    let sandbox = Sandbox::new();
    let (mut figures, mut headline) = (Vec::new(), Vec::new());
    println!("{}", report::HEADER);
    for suite in &suites {
        for row in race::run(suite, &peers, options.rounds.into(), &sandbox) {
            // Each row counts once, however many sizes it has.
            headline.extend(
                geometric_mean(row.iter().filter_map(race::Figure::ratio))
                    .filter(|_| suite.is_headline()),
            );
            for figure in row {
                println!("{}", report::table_line(suite.name, &figure));
                figures.push((suite.name, figure));
            }
        }
    }
    if let Some(mean) = geometric_mean(headline.iter().copied()) {
        println!(
            "\nGeometric mean of {} message rows without loss: {}",
            headline.len(),
            report::digits(mean)
        );
    }
    if let Some(file) = options.plot {
        std::fs::write(file, report::plot(&figures)?)?;
    }
    Ok(())
}
