//! `mpihost attach` and `signal`, and `terminate` for jobs without a master.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use mpihost::client::{self, JobId};
use mpihost::terminal::printable;
use wire::control::signal_name;

use super::{HostOptions, choose_job, complain, observe};
use crate::command::Usage;

#[derive(clap::Args)]
pub struct AttachArguments {
    /// The id that `mpihost exec --detach` printed; for a running job its start is enough
    job: String,

    /// Start each line of output with its rank
    #[arg(short = 'l', long)]
    tag_output: bool,

    #[command(flatten)]
    hosts: HostOptions,
}

#[derive(clap::Args)]
pub struct SignalArguments {
    /// The job's id, or the start of it
    job: String,

    /// A name such as USR1 or SIGTERM, or a number
    #[arg(value_parser = signal)]
    signal: u8,

    /// Signal this rank alone
    #[arg(short, long)]
    rank: Option<u32>,

    #[command(flatten)]
    hosts: HostOptions,
}

fn signal(text: &str) -> Result<u8, &'static str> {
    let name = text.trim().to_uppercase();
    let fits = |&number: &u8| {
        let full = signal_name(number);
        [&full, &full["SIG".len()..], &number.to_string()].contains(&name.as_str())
    };
    (1..=31)
        .find(fits)
        .ok_or("write a name such as USR1, or a number from 1 to 31")
}

/// The id, if `text` is all of one.
fn whole_id(text: &str) -> Option<JobId> {
    let text = text.trim();
    text.parse()
        .ok()
        .filter(|id: &JobId| id.to_string().len() == text.len())
}

pub fn attach(arguments: &AttachArguments) -> Result<ExitCode> {
    let mut observer = observe(&arguments.hosts)?;
    let id = match whole_id(&arguments.job) {
        Some(id) => {
            if let Some(job) = observer.jobs()?.iter().find(|job| job.id() == id) {
                observer.follow(job)?;
            }
            id
        }
        None => choose_job(&mut observer, Some(&arguments.job))?.id(),
    };
    observer.patience = arguments.hosts.connection().dead_after;
    let outcome = client::attach(&mut observer, id, arguments.tag_output)
        .inspect_err(|_| _ = complain(&observer))?;
    if let Some(failure) = outcome.failure {
        let _ = writeln!(io::stderr(), "mpihost: {}", printable(&failure));
    }
    Ok(ExitCode::from(outcome.status))
}

pub fn send_signal(arguments: &SignalArguments) -> Result<ExitCode> {
    let mut observer = observe(&arguments.hosts)?;
    let job = choose_job(&mut observer, Some(&arguments.job))?;
    let (id, size) = (job.id(), job.parts[0].size);
    if let Some(rank) = arguments.rank.filter(|&rank| rank >= size) {
        return Err(Usage(format!("--rank {rank}: job {id} has only {size} ranks")).into());
    }
    let is_taken = observer.signal(&job, arguments.rank, arguments.signal.into())?;
    ensure!(
        is_taken,
        "job {id} has just ended, or its hosts have stopped answering"
    );
    Ok(ExitCode::SUCCESS)
}

/// Ends the job `wanted`. `None` if that may be one with a master, whose data outlives its ranks.
pub fn terminate(wanted: &str, hosts: &HostOptions) -> Result<Option<ExitCode>> {
    let mut observer = observe(hosts)?;
    let job = match choose_job(&mut observer, Some(wanted)) {
        Ok(job) if job.parts[0].has_master => return Ok(None),
        Err(_) if hosts.entries()?.is_some() && whole_id(wanted).is_some() => return Ok(None),
        job => job?.id(),
    };
    let has_ended = observer.terminate(job)?;
    let status = complain(&observer);
    ensure!(
        has_ended,
        "job {job} still runs; its mpihost may be suspended, which fg undoes"
    );
    Ok(Some(status))
}
