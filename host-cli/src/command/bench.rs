//! `mpihost bench`: measures the cluster, and writes the results in the forms that are asked for.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use mpihost::bench::{self, Baseline, Bench, Effort, Results, Target};
use mpihost::hosts::placement::{Mapping, Placer, Roster};
use mpihost::hosts::{Entry, Host};
use rustix::fs::Access;

use super::host_options::daemons;
use super::{HostOptions, Usage};

const STDOUT: &str = "-";
/// Apart from 1, so that a script can tell a slow cluster from a broken one.
const SLOWER_STATUS: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Take seconds, for rougher figures
    #[arg(long)]
    quick: bool,

    /// Write the results as JSON, to FILE or else instead of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    json: Option<PathBuf>,

    /// The same as CSV
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    csv: Option<PathBuf>,

    /// The same as one web page, with charts and heat maps
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    html: Option<PathBuf>,

    /// Exit with 3 if anything is slower than in these saved results
    #[arg(long, value_name = "OLD.json")]
    compare: Option<PathBuf>,

    /// How much longer than before anything may take
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = percent)]
    #[arg(requires = "compare")]
    threshold: f64,

    /// Show saved results instead of measuring
    #[arg(long, value_name = "FILE", conflicts_with_all = ["quick", "hosts", "hostfile", "local"])]
    load: Option<PathBuf>,

    #[command(flatten)]
    hosts: HostOptions,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    (text.trim_end_matches('%').parse().ok())
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("write a percentage of 0 or more")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let outputs = [&arguments.json, &arguments.csv, &arguments.html];
    let (piped, files): (Vec<_>, Vec<_>) =
        (outputs.into_iter().flatten()).partition(|file| *file == Path::new(STDOUT));
    if piped.len() > 1 {
        let rule = "only one of --json, --csv and --html can go to standard output; \
                    give the others a file";
        return Err(Usage(rule.into()).into());
    }
    // Mistakes in these should show now, not after minutes of measuring.
    files
        .into_iter()
        .try_for_each(|file| check_writable(file))?;
    let old = arguments.compare.as_deref().map(Results::load);
    let baseline = old.transpose()?.map(|results| Baseline {
        results,
        threshold_percent: arguments.threshold,
    });

    let results = match &arguments.load {
        Some(file) => Results::load(file)?,
        None => prepare(arguments)?.run(baseline.as_ref())?,
    };
    let comparison = baseline.map(|old| old.compare(&results)).transpose()?;
    let comparison = comparison.as_ref();
    if let Some(file) = &arguments.json {
        write(file, &results.json(comparison)?)?;
    }
    if let Some(file) = &arguments.csv {
        write(file, &bench::csv(&results)?)?;
    }
    if let Some(file) = &arguments.html {
        write(file, &bench::html(&results, comparison))?;
    }
    if piped.is_empty() {
        write(STDOUT.as_ref(), &bench::text(&results, comparison))?;
    } else if let Some(comparison) = comparison {
        let _ = writeln!(io::stderr(), "mpihost: {}", comparison.verdict());
    }
    Ok(match comparison {
        Some(comparison) if comparison.is_slower() => SLOWER_STATUS.into(),
        _ => ExitCode::SUCCESS,
    })
}

fn prepare(arguments: &Arguments) -> Result<Bench> {
    let chosen = arguments.hosts.entries()?;
    let is_local = chosen.is_none();
    let entries = chosen.unwrap_or_else(|| vec![Entry::bare(Host::named("localhost"))]);
    let roster = Roster::of(&entries);
    let target = match is_local {
        true => Target::Embedded,
        false => Target::Daemons(daemons(roster.hosts()), arguments.hosts.connection()),
    };
    let effort = match arguments.quick {
        true => Effort::Quick,
        false => Effort::Full,
    };
    Bench::new(target, effort, |cpus| {
        let mut placer = Placer::new(&roster, cpus, &entries, Mapping::default());
        Ok(placer.place(placer.slots())?)
    })
}

fn check_writable(file: &Path) -> Result<()> {
    let check = || {
        let file = std::path::absolute(file)?;
        let target = match file.parent() {
            _ if file.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Some(folder) if !file.exists() => folder,
            _ => &file,
        };
        io::Result::Ok(rustix::fs::access(target, Access::WRITE_OK)?)
    };
    check().with_context(|| format!("cannot write {}", file.display()))
}

fn write(file: &Path, text: &str) -> Result<()> {
    if file == Path::new(STDOUT) {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}
