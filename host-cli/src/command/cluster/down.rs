//! `mpihost down`: ends the daemons that `up` started, and removes what it placed.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use mpihost::hosts::Host;
use mpihost::hosts::placement::Roster;

use super::ssh::{Ssh, in_parallel};
use super::{List, report, select};
use crate::command::HostOptions;

#[derive(clap::Args)]
#[command(mut_arg("local", |local| local.hide(true)))]
pub struct Arguments {
    /// Also end daemons that are running jobs
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    ssh: Ssh,

    #[command(flatten)]
    hosts: HostOptions,
}

#[derive(Debug, thiserror::Error)]
#[error("it is running jobs; wait for them, or pass --force")]
struct Busy;

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (remembered, started) = (List::remembered()?, List::started()?);
    let options = &arguments.hosts;
    let is_bare = options.hosts.is_empty() && options.hostfile.is_none() && !options.local;
    let entries = if is_bare {
        started.read()?
    } else {
        options.entries()?.unwrap_or_default()
    };
    let roster = Roster::of(&entries);
    let hosts = roster.hosts();
    if hosts.is_empty() {
        writeln!(io::stdout(), "`mpihost up` has no daemons to end")?;
    }

    let results = in_parallel(hosts, |host| stop(arguments, host));
    started.replace(&select(hosts, &results, Result::is_ok), Vec::new())?;

    // All but the busy leave the default cluster. One that is switched off waits for the next `down`.
    let is_busy = |state: &Result<String>| state.as_ref().is_err_and(|error| error.is::<Busy>());
    let busy = select(hosts, &results, is_busy);
    let busy: HashSet<_> = busy.iter().map(Host::identity).collect();
    let named = if is_bare { remembered.read()? } else { entries };
    let named = named.into_iter().map(|entry| entry.host);
    let leaving = named.filter(|host| !busy.contains(&host.identity()));
    remembered.replace(&leaving.collect::<Vec<_>>(), Vec::new())?;
    report(hosts, &results)
}

fn stop(arguments: &Arguments, host: &Host) -> Result<String> {
    let force = if arguments.force { "force" } else { "" };
    let answer = arguments.ssh.call(host, "down", &[force])?.answer()?;
    Ok(match answer.as_str() {
        "stopped" => answer,
        "busy" => bail!(Busy),
        _ => "no daemon of `mpihost up` was running".into(),
    })
}
