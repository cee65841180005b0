//! `mpihost keygen`: makes a cluster key, and never replaces one.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use link::ClusterKey;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write it [default: $MPIPROXY_KEY_FILE, else ~/.config/mpiproxy/key]
    file: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let file = match arguments.file {
        Some(file) => file,
        None => ClusterKey::default_path()?,
    };
    ClusterKey::generate().save(&file)?;
    writeln!(io::stdout(), "{}", file.display())?;
    Ok(ExitCode::SUCCESS)
}
