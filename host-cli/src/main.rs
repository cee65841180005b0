//! The `mpihost` command, which is also `mpiexec`, `mpirun`, `mpicc` and `mpicxx`.

mod command;

use std::io::{self, Write};
use std::process::ExitCode;

use mpihost::client;

fn main() -> ExitCode {
    if let Some(status) = mpiproxy::gauge::run_if_called() {
        return status;
    }
    mpiproxy::keep_freed_buffers();
    command::run(std::env::args_os().collect()).unwrap_or_else(|error| report(&error))
}

/// Prints an error once, and picks the exit status that goes with it.
fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    // Whoever read our output has seen enough: end as SIGPIPE would.
    if let Some(io::ErrorKind::BrokenPipe) = error.downcast_ref().map(io::Error::kind) {
        return ExitCode::from(client::CLOSED_PIPE_STATUS);
    }
    let _ = writeln!(io::stderr(), "mpihost: {error:#}");
    if error.is::<command::Usage>() {
        return ExitCode::from(2);
    }
    ExitCode::from(error.downcast_ref().map_or(1, client::Error::status))
}
