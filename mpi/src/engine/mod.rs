//! Point-to-point messages between ranks: the [`protocol`] joined to its [`paths`].
//!
//! Only the runtime calls this. Nothing here blocks or runs the program's code.

mod account;
mod hush;
mod message;
mod paths;
mod protocol;
mod remote;
mod shortcut;
mod slab;
mod stopwatch;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use channel::{Awaited, Corrupt, Desk, Phase, Port, Way};
use wire::Rank;
use wire::rank::{Fact, FromRank, JobInfo, ToRank};

use self::hush::Hush;
pub use self::message::*;
use self::paths::{Paths, Route};
use self::protocol::{Handled, Protocol};
pub use self::remote::Remote;
pub use self::shortcut::Miss;
use crate::buffer::Buffer;

/// The most frames taken from one ring in a round, so that a busy peer starves no other.
const MAX_BATCH: usize = 256;
/// More rounds than it takes to empty a ring or a socket, yet a bound should they keep filling.
const MAX_LAST_WORDS: usize = 4096;
/// Polling the network is a system call, so rounds that the rings keep busy mostly skip it.
const ROUNDS_PER_POLL: u32 = 16;
/// A program that only makes calls which complete at once still polls this often.
const CALLS_PER_POLL: u32 = 1024;

pub struct Engine {
    protocol: Protocol,
    paths: Paths,
    has_master: bool,
    /// Whether anything but the rings of this host's ranks can bring news.
    looks_beyond_host: bool,
    /// Whom the last receive named, unless a send has followed it.
    last_source: Rank,
    /// How many receives before that one named the same.
    streak: u32,
    hush: Hush,
    rounds: u32,
    calls: u32,
    /// Something has moved that `progress` has not reported.
    has_news: bool,
    note: Vec<u8>,
}

/// What to sleep on besides the bell, and until when.
pub struct Watch {
    pub sockets: Vec<Arc<OwnedFd>>,
    pub deadline: Option<Instant>,
}

impl Engine {
    pub fn new(job: &JobInfo, rank: Rank, seat: u8, port: Port, remote: Option<Remote>) -> Self {
        let protocol = Protocol::new(rank, job.size, port.epoch(), job.master);
        let mut paths = Paths::new(job, rank, seat, port, remote);
        paths.post_network_notes();
        Self {
            looks_beyond_host: paths.remote.is_some() || job.master.is_some() || job.keep_going,
            protocol,
            paths,
            has_master: job.master.is_some(),
            last_source: Rank::MAX,
            streak: 0,
            hush: Hush::default(),
            rounds: 0,
            calls: 0,
            has_news: false,
            note: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        to: Rank,
        envelope: Envelope,
        data: &Buffer,
        mode: SendMode,
    ) -> Option<Ticket> {
        self.last_source = Rank::MAX;
        let ticket = match self.paths.route(to) {
            route @ (Route::Seat(_) | Route::Network) => {
                if route != Route::Network {
                    self.paths.desk.count(Way::Ring, data.len() as u64);
                }
                self.protocol
                    .send(&mut self.paths, to, envelope, data, mode)?
            }
            route => self.send_elsewhere(route, to, envelope.into(), data),
        };
        if self.protocol.outcome(&ticket) == Some(Outcome::default()) {
            self.protocol.release(ticket);
            return None;
        }
        Some(ticket)
    }

    #[cold]
    fn send_elsewhere(&mut self, route: Route, to: Rank, envelope: Words, data: &Buffer) -> Ticket {
        let envelope = Envelope::from(envelope);
        if route != Route::Master || envelope.context != WORLD_CONTEXT {
            return self.protocol.unreachable(to);
        }
        let ticket = self.protocol.send_to_master(envelope.tag, data);
        self.transmit_to_master();
        ticket
    }

    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, into: &Buffer) -> Ticket {
        if self.has_master
            && let Some(peer) = pattern.peer
            && !self.can_hear(peer, pattern.context)
        {
            return self.protocol.unreachable(peer);
        }
        let ticket = self.protocol.receive(pattern, into);
        self.protocol.transmit(&mut self.paths);
        ticket
    }

    fn can_hear(&self, peer: Rank, context: u64) -> bool {
        match self.paths.route(peer) {
            Route::Master => context == WORLD_CONTEXT,
            route => route != Route::None,
        }
    }

    pub fn receive_claimed(&mut self, message: Claimed, into: &Buffer) -> Ticket {
        let ticket = self.protocol.receive_claimed(message, into);
        self.protocol.transmit(&mut self.paths);
        ticket
    }

    pub fn probe(&mut self, pattern: Pattern) -> Option<Arrival> {
        self.protocol.probe(pattern)
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<(Claimed, Arrival)> {
        self.protocol.claim(pattern)
    }

    pub fn note_awaited(&mut self, pattern: Pattern) {
        self.protocol.note_awaited(pattern);
    }

    #[inline]
    pub fn has_unattended(&self) -> bool {
        self.protocol.has_unattended()
    }

    pub fn attend_to(&mut self, ticket: &Ticket) {
        self.protocol.attend(&mut self.paths, ticket);
    }

    pub fn cancel(&mut self, ticket: &Ticket) {
        self.protocol.cancel(ticket);
        self.protocol.transmit(&mut self.paths);
    }

    #[inline(always)]
    pub fn outcome(&self, ticket: &Ticket) -> Option<Outcome> {
        self.protocol.outcome(ticket)
    }

    /// As `outcome`, and if there is one, the ticket is spent.
    #[inline(always)]
    pub fn collect(&mut self, ticket: &Ticket) -> Option<Outcome> {
        let outcome = self.protocol.outcome(ticket)?;
        self.protocol.release(Ticket(ticket.0));
        Some(outcome)
    }

    /// As `collect`, unless the operation has failed or been cancelled.
    #[inline(always)]
    pub fn collect_success(&mut self, ticket: &Ticket) -> Option<Arrival> {
        let Outcome {
            source,
            tag,
            len,
            cancelled: false,
            failure: None,
        } = self.protocol.outcome(ticket)?
        else {
            return None;
        };
        self.protocol.release(Ticket(ticket.0));
        Some(Arrival { source, tag, len })
    }

    #[inline]
    pub fn release(&mut self, ticket: Ticket) {
        self.protocol.release(ticket);
    }

    /// One round of moving messages, on the program's thread. True if anything moved.
    #[inline]
    pub fn progress(&mut self) -> Result<bool, Corrupt> {
        let mut moved = self.poll_rings()?;
        if !self.protocol.has_work() {
            self.paths.expect_send();
        }
        if self.looks_beyond_host {
            self.rounds = self.rounds.wrapping_add(1);
            if !moved || self.rounds.is_multiple_of(ROUNDS_PER_POLL) {
                self.attend();
                moved |= self.poll_beyond_host()?;
            }
            moved |= std::mem::take(&mut self.has_news);
        }
        // Each look at a full ring takes the line that its receiver is about to write.
        if !moved && self.protocol.has_outrun_receiver() {
            shortcut::pause(shortcut::STREAM_PAUSES);
        }
        Ok(self.protocol.transmit(&mut self.paths) | moved)
    }

    /// One round of moving messages, on the deputy's thread.
    pub fn progress_unattended(&mut self) -> Result<bool, Corrupt> {
        let moved =
            self.poll_rings()? | self.poll_beyond_host()? | self.protocol.transmit(&mut self.paths);
        self.flush();
        Ok(moved)
    }

    /// Notes that the program's thread has entered, in a job on several hosts.
    #[inline]
    pub fn enter(&mut self) -> Result<(), Corrupt> {
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(CALLS_PER_POLL) {
            self.attend();
            self.has_news |= self.poll_beyond_host()? | self.protocol.transmit(&mut self.paths);
        } else if self
            .paths
            .remote
            .as_ref()
            .is_some_and(|remote| !remote.is_attended())
        {
            self.attend();
        }
        Ok(())
    }

    fn attend(&mut self) {
        self.calls = 1;
        if let Some(remote) = &mut self.paths.remote {
            remote.attend();
        }
    }

    #[inline]
    fn poll_rings(&mut self) -> Result<bool, Corrupt> {
        let (mut senders, mut moved) = (self.paths.port.senders(), false);
        while senders != 0 {
            moved |= self.poll_ring(senders.trailing_zeros() as usize)?;
            senders &= senders - 1;
        }
        Ok(moved)
    }

    #[inline]
    fn poll_ring(&mut self, seat: usize) -> Result<bool, Corrupt> {
        let from = self.paths.rank_in(seat);
        for count in 0..MAX_BATCH {
            let handled = self.paths.port.receive(seat, |head, body| {
                Some(self.protocol.handle(from, head, body))
                    .filter(|handled| *handled != Ok(Handled::NotYet))
            });
            match handled?.transpose()? {
                None => return Ok(count > 0),
                // What follows is best left in the ring until the program has posted its receive.
                Some(Handled::Delivered) if !self.protocol.has_posted() => break,
                Some(_) => {}
            }
        }
        Ok(true)
    }

    /// Serves the daemon's ring and the network.
    #[inline(never)]
    fn poll_beyond_host(&mut self) -> Result<bool, Corrupt> {
        let (mut moved, mut dead) = (self.transmit_to_master(), Vec::new());
        for _ in 0..MAX_BATCH {
            if !(self.protocol.has_room_for_master()
                && self.paths.port.receive_note(&mut self.note)?)
            {
                break;
            }
            moved = true;
            match (
                postcard::from_bytes(&self.note).map_err(|_| Corrupt)?,
                &mut self.paths.remote,
            ) {
                (ToRank::Master(data), _) => self.protocol.handle_master(data),
                (ToRank::Dead(rank), _) => dead.push(rank),
                (note, Some(remote)) => remote.network.handle(note),
                (_, None) => {}
            }
        }
        for rank in dead {
            self.bury(rank)?;
        }
        Ok(self.poll_network()? | moved)
    }

    /// Takes what a dead rank has left on the way, and gives up on the rest.
    #[cold]
    fn bury(&mut self, dead: Rank) -> Result<(), Corrupt> {
        for _ in 0..MAX_LAST_WORDS {
            let has_more = match self.paths.route(dead) {
                Route::Seat(seat) => self.poll_ring(seat.into())?,
                Route::Network => self.poll_network()?,
                Route::Master | Route::None => return Ok(()),
            };
            if !has_more {
                break;
            }
        }
        self.protocol.bury(dead);
        self.paths.close(dead);
        Ok(())
    }

    /// See [`Protocol::death_for`].
    pub fn death_for(
        &mut self,
        pattern: Pattern,
        is_member: impl Fn(u64, Rank) -> bool,
    ) -> Option<Rank> {
        self.protocol.death_for(pattern, is_member)
    }

    /// Fails the receives that wait in vain because of a death. True if there were any.
    pub fn interrupt_receives(&mut self, is_member: impl Fn(u64, Rank) -> bool) -> bool {
        self.protocol.has_deaths() && self.protocol.interrupt_receives(is_member)
    }

    #[inline]
    fn poll_network(&mut self) -> Result<bool, Corrupt> {
        let (mut result, mut moved) = (Ok(()), false);
        if let Some(remote) = &mut self.paths.remote {
            moved = remote.network.poll(|from, message| {
                let handled = remote::split(message)
                    .and_then(|(head, body)| self.protocol.handle(from, head, body));
                result = result.and(handled.map(drop));
            });
            self.paths.post_network_notes();
        }
        result.map(|()| moved)
    }

    fn transmit_to_master(&mut self) -> bool {
        self.protocol
            .transmit_to_master(|data| self.paths.post(FromRank::Master(data)))
    }

    #[inline]
    fn flush(&mut self) {
        if let Some(remote) = &mut self.paths.remote {
            remote.network.flush();
            self.paths.post_network_notes();
        }
    }

    pub fn desk(&self) -> Desk {
        self.paths.desk.clone()
    }

    pub fn remote(&mut self) -> Option<&mut Remote> {
        self.paths.remote.as_mut()
    }

    /// What a sleeper must be woken for.
    pub fn awaited(&self) -> Awaited {
        let has_notes = self
            .paths
            .remote
            .as_ref()
            .is_some_and(|remote| remote.network.has_notes());
        if self.protocol.has_work() || self.protocol.has_data_for_master() || has_notes {
            Awaited::MessagesOrRoom
        } else {
            Awaited::Messages
        }
    }

    /// Sends what is held back, and says what to sleep on.
    pub fn watch(&mut self) -> Watch {
        self.flush();
        let deadline = self.remote().and_then(|remote| remote.network.deadline());
        let deadline = if std::mem::take(&mut self.has_news) {
            Some(Instant::now())
        } else {
            deadline
        };
        Watch {
            sockets: self.paths.sockets(),
            deadline,
        }
    }

    /// Whether this process could exit now and lose nothing that a receiver still wants.
    pub fn is_settled(&mut self) -> bool {
        self.protocol.transmit(&mut self.paths);
        let is_acknowledged = self.remote().is_none_or(|remote| remote.network.settle());
        self.paths.post_network_notes();
        let has_finalized = |peer| matches!(self.paths.route(peer), Route::Seat(seat) if self.paths.port.has_finalized(seat.into()));
        // A settled link that still has no room leads to a rank that has left.
        let has_left = |peer| self.paths.route(peer) == Route::Network || has_finalized(peer);
        is_acknowledged
            && !self.protocol.has_data_for_master()
            && self.protocol.backlog().iter().copied().all(has_left)
            && self.protocol.orphaned_sends().all(has_finalized)
    }

    pub fn set_phase(&mut self, phase: Phase) {
        self.paths.port.set_phase(phase);
    }

    /// Whether a later program has taken over this rank.
    pub fn is_replaced(&self) -> bool {
        self.paths.port.is_replaced()
    }

    /// Tells peers that wait for a lost acknowledgement that none will come.
    pub fn leave(&mut self) {
        let fact = Fact::Left(self.paths.port.epoch());
        // Without room they learn it when the rank exits.
        self.paths.post(FromRank::Publish { fact, value: &[] });
    }
}
