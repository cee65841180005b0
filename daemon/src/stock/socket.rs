//! The daemon's end of a stream socket whose events are edge-triggered. It never blocks.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

#[derive(Default)]
pub struct Socket {
    /// `None` once either side has closed it.
    fd: Option<OwnedFd>,
    unsent: VecDeque<u8>,
    /// Set on each event, and cleared when a read finds nothing.
    pub readable: bool,
}

impl Socket {
    pub fn new(fd: OwnedFd) -> Self {
        Self {
            fd: Some(fd),
            ..Self::default()
        }
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub fn is_backed_up(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.readable || self.is_backed_up()
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    /// Reads once, if there may be anything.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let fd = self.fd.as_ref().filter(|_| self.readable);
        match fd.map(|fd| rustix::net::recv(fd, &mut *buffer, RecvFlags::DONTWAIT)) {
            Some(Ok((len @ 1.., _))) => return &buffer[..len],
            None | Some(Err(Errno::AGAIN)) => self.readable = false,
            Some(_) => self.close(),
        }
        &[]
    }

    pub fn send(&mut self, bytes: &[u8]) {
        if self.is_open() {
            self.unsent.extend(bytes);
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        while let Some(fd) = self.fd.as_ref().filter(|_| !self.unsent.is_empty()) {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            match rustix::net::send(fd, self.unsent.as_slices().0, flags) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(Errno::AGAIN) => return,
                // The peer has gone, but what it said last may still be read.
                Err(_) => self.unsent.clear(),
            }
        }
    }
}
