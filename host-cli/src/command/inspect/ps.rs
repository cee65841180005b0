//! `mpihost ps`: the running jobs, or the ranks of one.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use mpihost::inspect::{RankUsage, Running, State};
use mpihost::terminal::{self, bytes};
use serde::Serialize;
use wire::control::{MpiState, Status};
use wire::inspect::{Life, Sent};

use super::{HostOptions, choose_job, complain, observe, or_dash, show};

#[derive(clap::Args)]
pub struct Arguments {
    /// List the ranks of this job; the start of its id is enough
    job: Option<String>,

    /// Print a JSON array
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    hosts: HostOptions,
}

#[derive(Serialize)]
struct JobRow {
    id: String,
    size: u32,
    running: u32,
    hosts: Vec<String>,
    host_count: u32,
    age_seconds: f64,
    command: Vec<String>,
}

#[derive(Serialize)]
struct RankRow {
    /// The job's.
    id: String,
    rank: u32,
    host: String,
    core: Option<u32>,
    pid: Option<u32>,
    state: State,
    call: Option<String>,
    exit_status: Option<u8>,
    cpu_percent: f64,
    cpu_seconds: f64,
    memory_bytes: u64,
    sent_bytes: Option<Sent>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut observer = observe(&arguments.hosts)?;
    if let Some(wanted) = &arguments.job {
        let job = choose_job(&mut observer, Some(wanted))?;
        let ranks = observer.ranks(job.id())?.into_iter();
        let rows: Vec<_> = ranks.map(|usage| rank_row(&job, usage)).collect();
        show(&rows, arguments.json, |rows| rank_table(rows))?;
    } else {
        let rows: Vec<_> = observer.jobs()?.iter().map(job_row).collect();
        show(&rows, arguments.json, |rows| job_table(rows))?;
    }
    Ok(complain(&observer))
}

fn job_row(job: &Running) -> JobRow {
    let first = &job.parts[0];
    JobRow {
        id: first.id.to_string(),
        size: first.size,
        running: job.parts.iter().map(|part| part.running).sum(),
        hosts: job.parts.iter().map(|part| part.host.clone()).collect(),
        host_count: first.hosts,
        age_seconds: first.age.as_secs_f64(),
        command: first.command.clone(),
    }
}

fn job_table(rows: &[JobRow]) -> String {
    let quote = |word: &String| match word.is_empty() || word.contains(char::is_whitespace) {
        true => format!("{word:?}"),
        false => word.clone(),
    };
    let cells = |row: &JobRow| {
        let shown = row.hosts.len().min(3);
        let unnamed = std::iter::repeat_n(
            "",
            (row.host_count as usize).saturating_sub(row.hosts.len()),
        );
        [
            row.id.clone(),
            row.size.to_string(),
            terminal::list(row.hosts.iter().map(String::as_str).chain(unnamed), shown),
            terminal::span(Duration::try_from_secs_f64(row.age_seconds).unwrap_or_default()),
            row.command.iter().map(quote).collect::<Vec<_>>().join(" "),
        ]
    };
    terminal::table(
        &["JOB", ">RANKS", "HOSTS", ">AGE", "COMMAND"],
        rows.iter().map(cells),
    )
}

fn rank_row(job: &Running, RankUsage { view, load }: RankUsage) -> RankRow {
    RankRow {
        id: job.id().to_string(),
        rank: view.rank,
        core: view.core,
        pid: view.pid,
        state: State::of(&view),
        exit_status: match view.life {
            Life::Exited(Status::Code(code)) => Some(code),
            Life::Exited(Status::Signal(signal)) => Some(signal.saturating_add(128)),
            _ => None,
        },
        cpu_percent: (load * 100.0).round(),
        cpu_seconds: view.cpu_time.as_secs_f64(),
        memory_bytes: view.memory,
        sent_bytes: (view.mpi != MpiState::Unused).then_some(view.sent),
        call: view.wait.map(|wait| wait.call),
        host: view.host,
    }
}

fn rank_table(rows: &[RankRow]) -> String {
    let headings = [
        ">RANK", "HOST", ">CORE", ">PID", "STATE", ">CPU", ">MEMORY", ">RING", ">DIRECT", ">RELAY",
    ];
    let cells = |row: &RankRow| {
        let state = match (&row.call, row.exit_status) {
            (_, Some(status)) => format!("exited with {status}"),
            (Some(call), _) if !call.is_empty() => format!("{} in {call}", row.state.word()),
            _ => row.state.word().into(),
        };
        let sent = |way: fn(Sent) -> u64| or_dash(row.sent_bytes.map(way).map(bytes));
        [
            row.rank.to_string(),
            row.host.clone(),
            or_dash(row.core),
            or_dash(row.pid),
            state,
            or_dash(row.pid.map(|_| format!("{}%", row.cpu_percent))),
            or_dash(row.pid.map(|_| bytes(row.memory_bytes))),
            sent(|sent| sent.ring),
            sent(|sent| sent.direct),
            sent(|sent| sent.relay),
        ]
    };
    terminal::table(&headings, rows.iter().map(cells))
}
