//! Why a job could not be launched. What goes wrong after that is in its [`Outcome`](super::Outcome).

use std::io;
use std::path::PathBuf;

use mpiproxy::carrier::Loss;
use mpiproxy::folders::CannotWrite;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Key(#[from] link::KeyError),
    #[error("cannot find host {host}: {cause}; check its spelling, or give its address")]
    Resolve { host: String, cause: io::Error },
    #[error("cannot use host {host}: {cause}")]
    Host { host: String, cause: Loss },
    #[error("{}", lines(.0))]
    Several(Vec<Error>),
    #[error(
        "cannot run {ranks} ranks on {host}: the limit is {limit} for one job on one host; \
         use fewer ranks or add a host",
        limit = channel::MAX_RANKS
    )]
    TooManyRanks { host: String, ranks: usize },
    #[error("cannot run this job: {0}")]
    Job(&'static str),
    #[error("cannot run {}: {cause}", path.display())]
    Program { path: PathBuf, cause: io::Error },
    #[error("cannot stage {}: {cause}", path.display())]
    Stage { path: PathBuf, cause: io::Error },
    #[error(
        "no host that answers has the output of job {0}; it must have been started with --detach, \
         and -H must name its first host"
    )]
    NoJournal(wire::control::JobId),
    #[error(transparent)]
    Write(#[from] CannotWrite),
    #[error("a system call failed: {0}")]
    System(#[from] io::Error),
}

impl Error {
    /// The exit status that suits it, by the shell's customs.
    pub fn status(&self) -> u8 {
        match self {
            Self::Program { .. } => 126,
            _ => 1,
        }
    }
}

fn lines(errors: &[Error]) -> String {
    let lines: Vec<_> = errors.iter().map(Error::to_string).collect();
    lines.join("\n")
}
