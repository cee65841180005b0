//! MPI's point-to-point rules as a state machine without I/O, the same for rings and links.
//!
//! A short message goes *eagerly*, while its sender has credit for the receiver's memory. Any other
//! is *offered*: only its envelope travels, and the receiver fetches the data once a receive has
//! matched. Envelopes need no credit and receivers always take them, so no legal program deadlocks.

mod body;
mod deaths;
mod fetch;
mod frame;
mod index;
mod master;
mod matching;
mod receive;
mod requests;
mod send;
#[cfg(test)]
mod tests;
mod unfinished;

use std::collections::VecDeque;
use std::ops::Range;

use channel::Head;
use wire::Rank;

pub use self::body::Body;
use self::deaths::Deaths;
use self::fetch::Copy;
pub use self::fetch::Fetch;
use self::master::Master;
use self::matching::{Posted, Unexpected};
pub use self::receive::Handled;
use self::receive::{Inflow, Waiting};
use self::requests::{Requests, State};
use self::send::Outbox;
use super::message::{Failure, Outcome, Pattern, Ticket};
use super::slab::{Id, Slab};
use crate::buffer::Buffer;

/// The most eager data that may wait for receives at one rank, from all senders together.
const UNEXPECTED_ROOM: usize = 256 << 20;
/// Bounds on one sender's part of that room. The lower one wins in jobs of over 1,024 ranks.
const CREDIT: Range<usize> = 256 << 10..32 << 20;
/// What a waiting message costs beyond its data.
const ENVELOPE_COST: usize = 96;

/// Moves frames to peers, whole and in order, and copies between processes where it can.
pub trait Carrier {
    /// Sends `head` with the first part of `body`, and returns that part's length: all of a short
    /// body, else a multiple of 64. `None` means no room now.
    fn put(&mut self, to: Rank, head: Head, body: impl Body) -> Option<usize>;

    /// The longest message that is best sent to `peer` without asking.
    fn eager_limit(&self, peer: Rank) -> usize;

    /// Whether `read` and `write` are worth trying for `len` bytes: never for under 128.
    fn can_copy(&self, peer: Rank, len: usize) -> bool;
    /// Whether cache lines take long to come from `peer`. A copy by the kernel then slows down
    /// whatever next uses either buffer, which no timing of the copy shows.
    fn is_far(&mut self, peer: Rank) -> bool;
    /// Chooses a way to fetch `len` bytes from a waiting sender, and is told when that has ended.
    fn begin_fetch(&mut self, len: usize) -> Fetch;
    fn end_fetch(&mut self);
    /// The way that has been faster, for a fetch that is not timed.
    fn best_fetch(&self, len: usize) -> Fetch;
    /// Shows `peer` whether we stay until this send is over, and so could stream it.
    fn show_attendance(&mut self, peer: Rank, send: Id, attends: bool);
    fn is_attended(&mut self, peer: Rank, send: Id) -> bool;
    /// Copies `range` of the peer's memory at `address` to the same range of `into`.
    fn read(&mut self, peer: Rank, address: usize, into: &Buffer, range: Range<usize>) -> bool;
    /// Copies `range` of `from` to the same range of the peer's memory at `address`.
    fn write(&mut self, peer: Rank, address: usize, from: &Buffer, range: Range<usize>) -> bool;

    /// Puts up a token that exactly one of `withdraw_token` and the peer's `take_token` gets.
    fn offer_token(&mut self, peer: Rank, token: u64);
    fn withdraw_token(&mut self, peer: Rank) -> bool;
    fn take_token(&mut self, peer: Rank, token: u64) -> bool;
}

struct Peer {
    /// How much more eager data it will hold for us.
    credit: usize,
    /// Its credit that we have freed and not yet returned.
    owed: usize,
    inflow: Option<Inflow>,
    outbox: Outbox,
}

pub struct Protocol {
    rank: Rank,
    epoch: u8,
    full_credit: usize,
    peers: Vec<Peer>,
    /// The peers with something in their outbox.
    backlog: Vec<Rank>,
    requests: Requests,
    posted: Posted,
    unexpected: Unexpected,
    waiting: Slab<Waiting>,
    /// Copies between processes, put off until the carrier is free.
    copies: VecDeque<Copy>,
    last_token: u64,
    /// Sends that a receiver may copy, and whose callers have not yet come to wait for them.
    unattended: Vec<Id>,
    /// The receive between `begin_fetch` and `end_fetch`.
    timed: Option<Id>,
    master: Option<Master>,
    /// The last probe that found nothing.
    missed_probe: Option<Pattern>,
    deaths: Deaths,
}

impl Protocol {
    pub fn new(rank: Rank, size: u32, epoch: u32, master: Option<wire::rank::Master>) -> Self {
        let credit = (UNEXPECTED_ROOM / size as usize).clamp(CREDIT.start, CREDIT.end);
        Self {
            master: master.map(Master::new),
            ..Self::with_credit(rank, size, epoch, credit)
        }
    }

    fn with_credit(rank: Rank, size: u32, epoch: u32, credit: usize) -> Self {
        let peer = |_| Peer {
            credit,
            owed: 0,
            inflow: None,
            outbox: Outbox::default(),
        };
        Self {
            rank,
            epoch: epoch.to_le_bytes()[0],
            full_credit: credit,
            peers: (0..size).map(peer).collect(),
            backlog: Vec::new(),
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            waiting: Slab::default(),
            copies: VecDeque::new(),
            last_token: 0,
            unattended: Vec::new(),
            timed: None,
            master: None,
            missed_probe: None,
            deaths: Deaths::default(),
        }
    }

    /// Does the copies that are due and sends what there is room for. True if anything moved.
    #[inline(always)]
    pub fn transmit(&mut self, carrier: &mut impl Carrier) -> bool {
        let moved = self.has_work() && (self.run_copies(carrier) | self.empty_outboxes(carrier));
        if self.timed.is_some() {
            self.end_timed_fetch(carrier);
        }
        moved
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.backlog.is_empty() || !self.copies.is_empty()
    }

    /// Whether any receive still waits for its message.
    #[inline]
    pub fn has_posted(&self) -> bool {
        !self.posted.is_empty()
    }

    /// The peers that frames are queued for.
    pub fn backlog(&self) -> &[Rank] {
        &self.backlog
    }

    /// The receivers of unfinished sends that nobody will wait for.
    pub fn orphaned_sends(&self) -> impl Iterator<Item = Rank> {
        self.requests
            .values()
            .filter_map(|request| match request.state {
                State::Sending { to } if request.released => Some(to),
                _ => None,
            })
    }

    #[inline]
    pub fn outcome(&self, ticket: &Ticket) -> Option<Outcome> {
        self.requests.outcome(ticket.0)
    }

    #[inline]
    pub fn release(&mut self, ticket: Ticket) {
        self.requests.release(ticket.0);
    }

    /// An operation that has failed at once, as no path leads to `peer`.
    pub fn unreachable(&mut self, peer: Rank) -> Ticket {
        let id = self
            .requests
            .add(&Buffer::empty(), State::Posted, Pattern::default());
        let failure = match self.is_dead(peer) {
            true => Failure::Dead(peer),
            false => Failure::Unreachable(peer),
        };
        self.requests.fail(id, failure);
        Ticket(id)
    }

    /// Cancels the operation if nothing has matched it. Either way it goes on to finish.
    pub fn cancel(&mut self, ticket: &Ticket) {
        match self.requests[ticket.0].state {
            State::Posted => {
                self.posted.take_where(|id| id == ticket.0);
                self.requests.finish_cancelled(ticket.0);
            }
            State::Sending { to } => self.cancel_send(to, ticket.0),
            State::Receiving { .. } | State::Done => {}
        }
    }
}
