//! What `--master` and `--plain` change about `exec`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use mpihost::client::rank_zero::PLAIN_TIMEOUT;

use super::Arguments;
use crate::command::{Usage, rank_zero};

/// `-n` counts rank 0, which is not started and takes no slot.
pub fn leave_rank_zero(programs: &mut [Arguments]) -> Result<()> {
    let first = &mut programs[0];
    if first.hosts.entries()?.is_none() {
        return Err(rank_zero::needs_daemon().into());
    }
    first.program.np = workers(first)?;
    Ok(())
}

fn workers(program: &Arguments) -> Result<Option<u32>, Usage> {
    match program.program.np {
        Some(1) => Err(Usage(
            "-n counts rank 0, which is yours, so -n 1 starts no worker; ask for 2 or more".into(),
        )),
        size => Ok(size.map(|size| size - 1)),
    }
}

pub fn start_plain(programs: &[Arguments]) -> Result<ExitCode> {
    let [program] = programs else {
        return Err(Usage("--plain runs one program".into()).into());
    };
    // As FreeNOS's host does, since a proxy looks only in its own folder.
    let mut command = program.command.clone();
    if let Some(name) = Path::new(&command[0]).file_name() {
        command[0] = name.to_owned();
    }
    let timeout = program
        .job
        .timeout
        .filter(|timeout| !timeout.is_zero())
        .unwrap_or(PLAIN_TIMEOUT);
    let id = rank_zero::plain::start(&program.hosts, workers(program)?, &command, timeout)?;
    writeln!(io::stdout(), "{id}")?;
    Ok(ExitCode::SUCCESS)
}
