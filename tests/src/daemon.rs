//! A running `mpiproxy`.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};

use crate::{Cmd, Process};

/// What the daemon logs, before its address, once it serves.
const READY: &str = "listening on ";

/// A daemon that is ready for requests. Its log is its [`Process::stderr`].
pub struct Daemon {
    process: Process,
    address: SocketAddr,
}

impl Daemon {
    /// Starts `command` and waits until it listens.
    #[track_caller]
    pub fn start(command: Cmd) -> Self {
        Self::wait_for(command.spawn())
    }

    #[track_caller]
    pub(crate) fn wait_for(process: Process) -> Self {
        let is_ready = |log: &str| {
            log.split_once(READY)
                .is_some_and(|(_, rest)| rest.contains('\n'))
        };
        let log = process.wait_until_stderr(READY, is_ready);
        let address = log
            .split_once(READY)
            .and_then(|(_, rest)| rest.split([' ', ',', ';', '\r', '\n']).next()?.parse().ok())
            .unwrap_or_else(|| panic!("the daemon logged no address: {log}"));
        Self { process, address }
    }

    /// Where it listens. On a test host that is every address: use the host's name instead.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// This daemon as an entry of `-H`, with `slots` slots.
    pub fn host(&self, slots: u32) -> String {
        host_entry(self.address, slots)
    }
}

pub(crate) fn host_entry(address: SocketAddr, slots: u32) -> String {
    format!("{} port={} slots={slots}", address.ip(), address.port())
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
