//! `mpihost hosts`: how each host, and the way to it, is doing.

use std::process::ExitCode;

use anyhow::Result;
use link::CloseReason;
use mpihost::client::{self, Cluster, Error, HostState};
use mpihost::inspect::{Health, Observer};
use mpihost::terminal::{self, printable};
use mpiproxy::carrier::Loss;
use serde::Serialize;

use super::{HostOptions, chosen_hosts, or_dash, show};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a JSON array
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    hosts: HostOptions,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    state: &'static str,
    address: Option<String>,
    version: Option<String>,
    arch: Option<String>,
    cores: Option<u32>,
    used_cores: Option<u32>,
    free_cores: Option<u32>,
    jobs: Option<u32>,
    round_trip_seconds: Option<f64>,
    loss: Option<f64>,
    /// The likely cause and the remedy.
    problem: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let rows = match chosen_hosts(&arguments.hosts)? {
        Some(hosts) => remote(&hosts, &arguments.hosts)?,
        None => vec![local()?],
    };
    show(&rows, arguments.json, |rows| text(rows))?;
    let any_problem = rows.iter().any(|row| row.problem.is_some());
    Ok(ExitCode::from(u8::from(any_problem)))
}

fn local() -> Result<Row> {
    let mut state = Cluster::embedded()?.hosts()[0].clone();
    let jobs = Observer::local()?.jobs()?;
    state.info.jobs = jobs.len().try_into()?;
    let ranks = jobs
        .iter()
        .flat_map(|job| &job.parts)
        .map(|part| part.running);
    let health = Health {
        ranks: ranks.sum(),
        ..Health::default()
    };
    Ok(Row {
        state: "local",
        round_trip_seconds: None,
        loss: None,
        ..answering(state, health)
    })
}

fn remote(hosts: &[client::Host], options: &HostOptions) -> Result<Vec<Row>> {
    let connection = options.connection();
    let states = client::probe(hosts, &connection)?;
    let mut observer = Observer::keyed(&connection.key()?)?;
    let mut add = |state: &HostState| Some(observer.add(&state.name, state.address?));
    let numbers: Vec<_> = states
        .iter()
        .map(|state| add(state.as_ref().ok()?))
        .collect();
    let health = observer.health()?;
    let row = |((host, state), number): ((&client::Host, _), Option<usize>)| match (
        state,
        number.and_then(|number| health.get(&number)),
    ) {
        (Ok(state), Some(&health)) => answering(state, health),
        (Ok(_), None) => failing(host, "silent", CloseReason::Silence.to_string()),
        (Err(Error::Host { cause, .. }), _) => failing(host, state_of(&cause), remedy(&cause)),
        (Err(error), _) => failing(host, "unknown", error.to_string()),
    };
    Ok(hosts.iter().zip(states).zip(numbers).map(row).collect())
}

fn answering(state: HostState, health: Health) -> Row {
    let used = health.ranks.min(state.info.cpus);
    Row {
        name: state.name,
        state: "up",
        address: state.address.map(|address| address.to_string()),
        version: Some(state.info.version),
        arch: Some(state.info.arch),
        cores: Some(state.info.cpus),
        used_cores: Some(used),
        free_cores: Some(state.info.cpus - used),
        jobs: Some(state.info.jobs),
        round_trip_seconds: Some(health.round_trip.as_secs_f64()),
        loss: Some(health.loss),
        problem: None,
    }
}

fn failing(host: &client::Host, state: &'static str, problem: String) -> Row {
    Row {
        name: host.name.clone(),
        state,
        problem: Some(problem),
        ..Row::default()
    }
}

fn state_of(cause: &Loss) -> &'static str {
    match cause {
        Loss::Closed(CloseReason::NoAnswer | CloseReason::Silence) => "silent",
        Loss::Closed(CloseReason::NoRoute) => "unreachable",
        Loss::Closed(CloseReason::KeyRefused) => "wrong-key",
        Loss::Closed(CloseReason::OtherVersion(_)) | Loss::Malformed(_) => "wrong-version",
        _ => "down",
    }
}

fn remedy(cause: &Loss) -> String {
    match cause {
        Loss::Closed(CloseReason::PortUnreachable) => format!("{cause}, or run `mpihost up`"),
        _ => cause.to_string(),
    }
}

fn text(rows: &[Row]) -> String {
    let headings = [
        "HOST", "STATE", "VERSION", "ARCH", ">FREE", ">USED", ">JOBS", ">RTT", ">LOSS",
    ];
    let cells = |row: &Row| {
        [
            row.name.clone(),
            row.state.into(),
            or_dash(row.version.as_ref()),
            or_dash(row.arch.as_ref()),
            or_dash(row.free_cores),
            or_dash(row.used_cores),
            or_dash(row.jobs),
            or_dash(row.round_trip_seconds.map(terminal::seconds)),
            or_dash(row.loss.map(|loss| format!("{:.0}%", loss * 100.0))),
        ]
    };
    let problem = |row: &Row| {
        Some(printable(&format!(
            "{}: {}",
            row.name,
            row.problem.as_ref()?
        )))
    };
    let problems: Vec<_> = rows.iter().filter_map(problem).collect();
    let table = terminal::table(&headings, rows.iter().map(cells));
    format!("{table}\n\n{}", problems.join("\n"))
        .trim_end()
        .to_owned()
}
