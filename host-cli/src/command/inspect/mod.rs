//! The commands that look at running jobs or steer them, and how they find daemons and jobs.

pub mod hosts;
pub mod ps;
pub mod steer;
pub mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use mpihost::client::{self, Host};
use mpihost::hosts::placement::Roster;
use mpihost::inspect::{Observer, Running};
use mpihost::terminal::{list, printable};
use serde::Serialize;

use super::HostOptions;
use super::host_options::daemons;

/// The chosen hosts, each once. `None` stands for this machine without a daemon.
fn chosen_hosts(options: &HostOptions) -> Result<Option<Vec<Host>>> {
    let entries = options.entries()?;
    Ok(entries.map(|entries| daemons(Roster::of(&entries).hosts())))
}

/// Reaches the hosts that answer. The others become complaints.
fn observe(options: &HostOptions) -> Result<Observer> {
    let Some(hosts) = chosen_hosts(options)? else {
        return Ok(Observer::local()?);
    };
    let connection = options.connection();
    let mut observer = Observer::keyed(&connection.key()?)?;
    for state in client::probe(&hosts, &connection)? {
        match state {
            Ok(state) => drop(
                state
                    .address
                    .map(|address| observer.add(&state.name, address)),
            ),
            Err(error) => observer.complaints.push(error.to_string()),
        }
    }
    Ok(observer)
}

/// Finds the job whose id starts with `wanted`, or the only one, and turns `observer` to it.
fn choose_job(observer: &mut Observer, wanted: Option<&str>) -> Result<Running> {
    let start = wanted.unwrap_or_default().trim().to_lowercase();
    let mut jobs = observer.jobs()?;
    jobs.retain(|job| job.id().to_string().starts_with(&start));
    if jobs.len() == 1 {
        observer.follow(&jobs[0])?;
        return Ok(jobs.remove(0));
    }
    complain(observer);
    let ids = list(jobs.iter().map(|job| job.id().to_string()), 4);
    let job = wanted.map_or("job".into(), |id| format!("job {id:?}"));
    match jobs.len() {
        0 => bail!(
            "no {job} is running there; `mpihost ps` lists the jobs, \
             given the same -H, -f or --local as started them"
        ),
        _ => bail!("several jobs fit ({ids}); give the id of one, as `mpihost ps` lists it"),
    }
}

/// Says which hosts could not be seen, and gives the status that goes with that.
fn complain(observer: &Observer) -> ExitCode {
    for complaint in &observer.complaints {
        let _ = writeln!(io::stderr(), "mpihost: {}", printable(complaint));
    }
    ExitCode::from(u8::from(!observer.complaints.is_empty()))
}

/// Prints `value` as JSON, or else its `text`.
fn show<T: Serialize>(value: &T, json: bool, text: impl FnOnce(&T) -> String) -> Result<()> {
    let text = match json {
        true => serde_json::to_string_pretty(value)?,
        false => text(value),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
