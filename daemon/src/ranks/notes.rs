//! Notes to and from a job's ranks, through the region.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};

use channel::{Awaited, DaemonPort, Phase};
use wire::control::Fault;
use wire::rank::ToRank;

use crate::keeper::Seat;

pub struct Notes {
    port: DaemonPort,
    open_lookups: usize,
    /// Answers that found their seat's ring full.
    unsent: VecDeque<(Seat, Vec<u8>)>,
}

impl Notes {
    pub fn new(port: DaemonPort) -> Self {
        Self {
            port,
            open_lookups: 0,
            unsent: VecDeque::new(),
        }
    }

    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }

    pub fn phase(&self, seat: Seat) -> Phase {
        self.port.region().phase(seat)
    }

    /// Asks for the next ring of the doorbell, and sends what has been waiting for room.
    pub fn rearm(&mut self) {
        self.port.arm(Awaited::Messages);
        for (seat, note) in std::mem::take(&mut self.unsent) {
            self.send_bytes(seat, note);
        }
    }

    /// Replaces `note` with the oldest one from `seat`, if there is one.
    pub fn receive(&mut self, seat: Seat, note: &mut Vec<u8>) -> Result<bool, Fault> {
        self.port
            .receive_from(seat, note)
            .map_err(|_| Self::corrupt())
    }

    pub fn corrupt() -> Fault {
        Fault::new("a rank has written over the job's shared memory; look for a stray pointer")
    }

    /// Sends a note if there is room. If not, the doorbell rings when there may be.
    pub fn offer(&mut self, seat: Seat, note: &ToRank<'_>) -> bool {
        self.offer_bytes(seat, &encode(note))
    }

    /// Counts a lookup. Open ones take memory on other hosts, so a job of `size` ranks may have
    /// only a generous multiple of what its ranks can need.
    pub fn count_lookup(&mut self, size: u32) -> Result<(), Fault> {
        self.open_lookups += 1;
        let limit = self.port.region().ranks() * (size as usize + 64) * 16;
        match self.open_lookups + self.unsent.len() <= limit {
            true => Ok(()),
            false => Err(Self::corrupt()),
        }
    }

    /// Answers a lookup, now or when there is room.
    pub fn answer(&mut self, seat: Seat, note: &ToRank<'_>) {
        self.open_lookups = self.open_lookups.saturating_sub(1);
        self.tell(seat, note);
    }

    /// Sends a note now or when there is room.
    pub fn tell(&mut self, seat: Seat, note: &ToRank<'_>) {
        self.send_bytes(seat, encode(note));
    }

    fn send_bytes(&mut self, seat: Seat, note: Vec<u8>) {
        if !self.offer_bytes(seat, &note) {
            self.unsent.push_back((seat, note));
        }
    }

    fn offer_bytes(&mut self, seat: Seat, note: &[u8]) -> bool {
        // Such a note could never be sent, so it counts as lost.
        note.len() > channel::MAX_NOTE || self.port.send(seat, note) || {
            self.port.arm(Awaited::MessagesOrRoom);
            self.port.send(seat, note)
        }
    }
}

fn encode(note: &ToRank<'_>) -> Vec<u8> {
    postcard::to_stdvec(note).expect("every note can be serialised")
}
