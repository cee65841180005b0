//! `mpihost prefix`: prints the folder that stands in for an MPI installation.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use mpihost::toolchain::Prefix;

pub fn run() -> Result<ExitCode> {
    let prefix = Prefix::ensure()?;
    super::manuals::install(&prefix)?;
    io::stdout().write_all(&[prefix.root().as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
