//! Ties each descriptor in the event loop to the job and the purpose that it serves.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

/// Names a job within this daemon, from 1. Keys are not used again, so a late event finds no job.
pub type JobKey = usize;

/// For the daemon's own descriptors, which every turn of the loop looks at.
pub const OWN: Token = Token(0);

const SOURCE_BITS: u32 = 10;

/// One of a job's descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Notices,
    Tasks,
    Notes,
    /// Any rank's standard input.
    Input,
    Output(usize),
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
            Source::Output(number) => 4 + number,
        };
        let token = Token(self.job << SOURCE_BITS | number);
        self.registry
            .register(&mut SourceFd(&fd.as_raw_fd()), token, interest)
    }
}

/// What a token was registered for.
pub fn owner(Token(token): Token) -> (JobKey, Source) {
    let source = match token & ((1 << SOURCE_BITS) - 1) {
        0 => Source::Notices,
        1 => Source::Tasks,
        2 => Source::Notes,
        3 => Source::Input,
        number => Source::Output(number - 4),
    };
    (token >> SOURCE_BITS, source)
}
