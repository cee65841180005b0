//! The protocol between two parties that share keys. It does no I/O and reads no clock.
//!
//! Its owner feeds it records, and calls [`Link::poll_transmit`] until that has nothing more:
//! after sending, after receiving, and at [`Link::deadline`].

#[cfg(test)]
mod tests;
mod transmit;

use std::time::{Duration, Instant};

pub use self::transmit::Delay;
use crate::lane::{Inbox, Outbox};
use crate::record::{Content, Header, Opener, Sealer, Session, Trailer};
use crate::recovery::{Fate, Receipts, Recovery, Sent};
use crate::{Lane, MAX_MESSAGE};

/// How a link is tuned. Both ends must use the same `window`.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// How far a lane's sender may be ahead of its reader. At least 512 KiB.
    pub window: usize,
    /// How long an acknowledgement may wait for data to ride on.
    pub ack_delay: Duration,
    /// How late the peer may be before it is probed, on a path that has lost nothing lately.
    pub patience: Duration,
    pub initial_rtt: Duration,
    /// Whether a record may span datagrams, for which the peer needs an [`crate::Assembler`].
    pub spanning: bool,
}

/// What arrived.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivery<'a> {
    Message(Lane, &'a [u8]),
    Unreliable(&'a [u8]),
    Goodbye,
}

/// Why a message was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error("the link has no room for the message yet")]
    Full,
    #[error("the link is closed")]
    Closed,
    #[error("the message is too long for a link")]
    TooLong,
}

/// Why a record was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    /// Damaged, forged, or for another link.
    NotAuthentic,
    Replayed,
    /// Too much is waiting behind a gap. The sender will try again.
    NoRoom,
    /// The peer sealed something that the protocol forbids.
    Violation,
}

/// What a link knows of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    /// The smoothed round-trip time.
    pub rtt: Duration,
    /// Records sent that wanted an acknowledgement.
    pub sent: u64,
    /// How many of those were lost.
    pub lost: u64,
}

pub struct Link {
    config: Config,
    keys: Option<(Sealer, Opener)>,
    outgoing: Outgoing,
    inboxes: [Inbox; Lane::COUNT],
    receipts: Receipts,
    recovery: Recovery,
    /// The lane whose turn it is.
    turn: Lane,
    /// A record must leave that draws an acknowledgement, whatever the window says.
    probe_due: bool,
    /// The number of the first record in the last burst.
    burst_start: u64,
    paused_until: Option<Instant>,
}

/// All that is sent again when it is lost.
#[derive(Default)]
struct Outgoing {
    lanes: [Outbox; Lane::COUNT],
    /// How far we have told the peer that each of its lanes is read.
    credit: [u64; Lane::COUNT],
    credit_lost: bool,
}

impl Outgoing {
    fn settle(&mut self, sent: &Sent, fate: Fate) {
        self.credit_lost |= sent.has_credit && fate == Fate::Lost;
        if let Some((lane, run)) = sent.stream.clone() {
            match fate {
                Fate::Arrived => self.lanes[lane as usize].on_acked(run),
                Fate::Lost => self.lanes[lane as usize].on_lost(run),
            }
        }
    }
}

impl Link {
    /// A link that queues messages until it is [started](Self::start).
    pub fn new(config: Config) -> Self {
        Self {
            config,
            keys: None,
            outgoing: Outgoing::default(),
            inboxes: Default::default(),
            receipts: Receipts::default(),
            recovery: Recovery::new(config),
            turn: Lane::Data,
            probe_due: false,
            burst_start: 0,
            paused_until: None,
        }
    }

    /// Gives the link its keys. Only the first call counts, so no nonce can be used twice.
    pub fn start(&mut self, session: &Session) {
        self.keys
            .get_or_insert_with(|| (Sealer::new(session), Opener::new(session)));
    }

    pub fn is_started(&self) -> bool {
        self.keys.is_some()
    }

    #[inline]
    pub fn has_room(&self, lane: Lane, len: usize) -> bool {
        self.outgoing.lanes[lane as usize].has_room(len, self.config.window)
    }

    /// Queues a message, which `fill` writes in place. The bytes that it is given are stale.
    #[inline]
    pub fn send(
        &mut self,
        lane: Lane,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), SendError> {
        if len > MAX_MESSAGE {
            return Err(SendError::TooLong);
        }
        if !self.has_room(lane, len) {
            return Err(SendError::Full);
        }
        fill(self.outgoing.lanes[lane as usize].push(len));
        Ok(())
    }

    /// Bytes of a lane that have never left.
    #[inline]
    pub fn unsent(&self, lane: Lane) -> usize {
        self.outgoing.lanes[lane as usize].unsent()
    }

    /// Bytes of a lane that the link still has to store.
    #[inline]
    pub fn unacked(&self, lane: Lane) -> usize {
        self.outgoing.lanes[lane as usize].unacked()
    }

    /// Whether every message has been acknowledged.
    pub fn is_settled(&self) -> bool {
        Lane::ALL.into_iter().all(|lane| self.unacked(lane) == 0)
    }

    /// Opens a record in place and lends out what it completes. For a message, `deliver` returns
    /// whether it has been read; if not, it takes up its lane's window until [`Self::release`].
    pub fn receive(
        &mut self,
        now: Instant,
        record: &mut [u8],
        mut deliver: impl FnMut(Delivery<'_>) -> bool,
    ) -> Result<(), Rejected> {
        let header = Header::parse(record).ok_or(Rejected::NotAuthentic)?;
        let (sealer, opener) = self.keys.as_mut().ok_or(Rejected::NotAuthentic)?;
        if !self.receipts.is_fresh(header.number) {
            return Err(Rejected::Replayed);
        }
        let plain = opener.open(header, record).ok_or(Rejected::NotAuthentic)?;
        let (data, trailer) = Trailer::parse(plain).ok_or(Rejected::Violation)?;
        if let Some(ack) = &trailer.ack {
            if ack.end > sealer.next_number() {
                return Err(Rejected::Violation);
            }
            self.recovery
                .on_ack(now, ack, |sent, fate| self.outgoing.settle(sent, fate));
        }
        if let Some(credit) = trailer.credit {
            for (outbox, read) in self.outgoing.lanes.iter_mut().zip(credit) {
                outbox.on_credit(read);
            }
        }
        match trailer.content {
            Content::Stream { lane, offset } => {
                let deliver = |message: &[u8]| deliver(Delivery::Message(lane, message));
                self.inboxes[lane as usize].receive(offset, data, self.config.window, deliver)?;
            }
            Content::Unreliable => _ = deliver(Delivery::Unreliable(data)),
            Content::Goodbye => _ = deliver(Delivery::Goodbye),
            Content::Nothing | Content::Ping => {}
        }
        let delay = if trailer.urgent {
            Duration::ZERO
        } else {
            self.config.ack_delay
        };
        self.receipts.insert(
            now,
            header.number,
            trailer.content.wants_ack().then_some(delay),
        );
        Ok(())
    }

    /// Notes that a delivered message of `len` bytes has now been read.
    pub fn release(&mut self, lane: Lane, len: usize) {
        self.inboxes[lane as usize].release(len);
    }

    /// Sends a record that the peer must acknowledge, and repeats it until the peer does.
    pub fn ping(&mut self) {
        self.probe_due = true;
    }

    /// Stops an acknowledgement that is owed from waiting for data.
    pub fn hurry_ack(&mut self, now: Instant) {
        self.receipts.hurry(now);
    }

    /// Since when the link has waited for an acknowledgement without getting any.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.recovery
            .waiting_since()
            .filter(|_| self.probe_due || !self.recovery.is_idle())
    }

    /// Keeps datagrams within what the route carries.
    pub fn limit_datagrams(&mut self, len: usize) {
        self.recovery.shape.set_limit(len);
    }

    /// Moves to another path. What is still on the old one is sent again.
    pub fn change_path(&mut self, largest_datagram: usize, spanning: bool) {
        self.recovery
            .restart(spanning, |sent, fate| self.outgoing.settle(sent, fate));
        self.limit_datagrams(largest_datagram);
        self.paused_until = None;
    }

    pub fn stats(&self) -> Stats {
        self.recovery.stats()
    }
}
