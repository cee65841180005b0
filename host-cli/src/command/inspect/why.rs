//! `mpihost why`: what each rank of a job waits for.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{HostOptions, choose_job, complain, observe, show};

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, or the start of it [default: the only running job]
    job: Option<String>,

    /// Print a JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    hosts: HostOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut observer = observe(&arguments.hosts)?;
    let job = choose_job(&mut observer, arguments.job.as_deref())?;
    let diagnosis = observer.why(&job.parts[0])?;
    let status = complain(&observer);
    ensure!(
        !diagnosis.ranks.is_empty(),
        "job {} has just ended, or its hosts have stopped answering",
        job.id()
    );
    show(&diagnosis, arguments.json, ToString::to_string)?;
    Ok(status)
}
