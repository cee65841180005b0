//! `mpihost up` and `down`: daemons that are started over ssh, and the lists that remember them.
//!
//! Both lists are host files in the user's settings. `up` has those of the last `up`, which jobs
//! use by default. `started` has every daemon that an `up` placed, for `down`. The `hosts` beside
//! them is the user's, and is never written.

mod builds;
pub mod down;
mod ssh;
pub mod up;

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use mpihost::hosts::{self, Entry, Host};
use mpiproxy::folders;

use super::host_options::{daemons, remembered_file};

struct List(PathBuf);

impl List {
    fn remembered() -> Result<Self> {
        let file = remembered_file();
        Ok(Self(
            file.context("you have no home folder; set XDG_CONFIG_HOME")?,
        ))
    }

    fn started() -> Result<Self> {
        Ok(Self(Self::remembered()?.0.with_file_name("started")))
    }

    fn read(&self) -> Result<Vec<Entry>> {
        if !self.0.exists() {
            return Ok(Vec::new());
        }
        Ok(hosts::read_file(&self.0)?)
    }

    fn write(&self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            if self.0.exists() {
                let removed = std::fs::remove_file(&self.0);
                removed.map_err(folders::CannotWrite::at(&self.0))?;
            }
            return Ok(());
        }
        let mut text = String::from("# A host file, kept by `mpihost up` and `mpihost down`.\n");
        for entry in entries {
            writeln!(text, "{entry}")?;
        }
        Ok(folders::write_atomically(&self.0, text.as_bytes(), 0o644)?)
    }

    /// Removes the entries of `hosts`, and appends `added`.
    fn replace(&self, hosts: &[Host], added: Vec<Entry>) -> Result<()> {
        let gone: std::collections::HashSet<_> = hosts.iter().map(Host::identity).collect();
        let mut entries = self.read()?;
        entries.retain(|entry| !gone.contains(&entry.host.identity()));
        entries.extend(added);
        self.write(&entries)
    }
}

/// The hosts whose results are `wanted`.
fn select<T>(hosts: &[Host], results: &[T], wanted: impl Fn(&T) -> bool) -> Vec<Host> {
    let chosen = hosts
        .iter()
        .zip(results)
        .filter(|(_, result)| wanted(result));
    chosen.map(|(host, _)| host.clone()).collect()
}

/// Prints a line for each host, and fails if any did.
fn report(hosts: &[Host], results: &[Result<String>]) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for (host, result) in daemons(hosts).iter().zip(results) {
        match result {
            Ok(state) => writeln!(io::stdout(), "{}: {state}", host.name)?,
            Err(error) => {
                writeln!(io::stderr(), "mpihost: {}: {error:#}", host.name)?;
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
