//! What the engine needs of a network. None exists yet, so a job on several hosts is refused.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use wire::Rank;
use wire::rank::{Epoch, FromRank, JobInfo, ToRank};

pub const MAX_MESSAGE: usize = 60_000;

pub enum Network {}

impl Network {
    pub fn open(_: &JobInfo, _: Rank, _: Epoch) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
    pub fn send(&mut self, _: Rank, _: usize, _: impl FnOnce(&mut [u8])) -> bool {
        match *self {}
    }
    pub fn flush(&mut self) {
        match *self {}
    }
    pub fn poll(&mut self, _: impl FnMut(Rank, &[u8])) -> bool {
        match *self {}
    }
    pub fn handle(&mut self, _: ToRank<'_>) {
        match *self {}
    }
    pub fn drain_notes(&mut self, _: impl FnMut(FromRank<'_>) -> bool) {
        match *self {}
    }
    pub fn has_notes(&self) -> bool {
        match *self {}
    }
    pub fn deadline(&self) -> Option<Instant> {
        match *self {}
    }
    pub fn sockets(&self) -> Vec<Arc<OwnedFd>> {
        match *self {}
    }
    pub fn settle(&mut self) -> bool {
        match *self {}
    }
}
