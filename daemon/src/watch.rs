//! Ties each descriptor in the event loop to the job and the purpose that it serves.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

/// Names a job within this daemon, from 1. Keys are not used again, so a late event finds no job.
pub type JobKey = usize;

/// For the daemon's own descriptors, which every turn of the loop looks at.
pub const OWN: Token = Token(0);

const SOURCE_BITS: u32 = 26;

/// One of a job's descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Notices,
    Tasks,
    Notes,
    /// Any rank's standard input.
    Input,
    Output(usize),
    /// The PMI socket of a process.
    Pmi(u32),
    Pmix,
}

/// Registers one job's descriptors.
#[derive(Clone, Copy)]
pub struct Watcher<'a> {
    pub registry: &'a Registry,
    pub job: JobKey,
}

impl Watcher<'_> {
    /// Events are edge-triggered, and end when the descriptor is closed.
    pub fn watch(self, fd: BorrowedFd<'_>, source: Source, interest: Interest) -> io::Result<()> {
        let number = match source {
            Source::Notices => 0,
            Source::Tasks => 1,
            Source::Notes => 2,
            Source::Input => 3,
            Source::Pmix => 4,
            Source::Pmi(process) => 5 + 2 * process as usize,
            Source::Output(number) => 6 + 2 * number,
        };
        let token = Token(self.job << SOURCE_BITS | number);
        self.registry
            .register(&mut SourceFd(&fd.as_raw_fd()), token, interest)
    }

    pub fn forget(self, fd: BorrowedFd<'_>) -> io::Result<()> {
        self.registry.deregister(&mut SourceFd(&fd.as_raw_fd()))
    }
}

/// What a token was registered for.
pub fn owner(Token(token): Token) -> (JobKey, Source) {
    let source = match token & ((1 << SOURCE_BITS) - 1) {
        0 => Source::Notices,
        1 => Source::Tasks,
        2 => Source::Notes,
        3 => Source::Input,
        4 => Source::Pmix,
        number if number % 2 == 1 => {
            Source::Pmi((number / 2 - 2).try_into().expect("it has 26 bits"))
        }
        number => Source::Output(number / 2 - 3),
    };
    (token >> SOURCE_BITS, source)
}
