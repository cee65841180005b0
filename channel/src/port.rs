//! A rank's side of a region. Nothing here blocks.

use std::sync::Arc;
use std::time::Instant;

use crate::alarm::Event;
use crate::atomic::Ordering::Relaxed;
use crate::desk::Desk;
use crate::ends::{Ends, Incoming, Outgoing};
use crate::neighbour::{self, Neighbour};
use crate::pool::{self, Pages, Pool};
use crate::region::Region;
use crate::ring::{Body, Corrupt, FEW_LINES, Head, ONE_LINE};
use crate::seat::Phase;
use crate::stores::{self, Plan, Stores};
use crate::{MAX_BODY, MIN_BODY};

#[derive(Debug, thiserror::Error)]
#[error(
    "another MPI program is running as this rank, or ended without MPI_Finalize; \
     run one at a time, or start this one with mpihost exec"
)]
pub struct SeatTaken;

/// A rank's seat.
pub struct Port {
    ends: Ends,
    pool: Pool,
    epoch: u32,
}

impl Port {
    /// Takes `seat`, which becomes [`Phase::Active`].
    pub fn new(region: Arc<Region>, seat: usize) -> Result<Self, SeatTaken> {
        let pool = Pool::new(region.span(region.layout().pool(seat)));
        let epoch = region.seat(seat).take().ok_or(SeatTaken)?;
        neighbour::introduce(region.seat(seat));
        let mut port = Self {
            ends: Ends::new(region, seat),
            pool,
            epoch,
        };
        if epoch > 1 {
            port.inherit_loans();
        }
        Ok(port)
    }

    /// Keeps clear of pages that the seat's last program sent and nobody has read yet.
    fn inherit_loans(&mut self) {
        for to in 0..self.ends.region.ranks() {
            if self.ends.region.seat(to).senders() >> self.ends.seat & 1 == 1 {
                let end = self.ends.outgoing(to);
                self.pool
                    .lend(&mut end.loans, end.ring.position(), end.inherited);
            }
        }
    }

    pub fn desk(&self) -> Desk {
        Desk::new(&self.ends.region, self.ends.seat)
    }

    /// How many programs have taken this seat, this one included.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Whether a later program has taken the seat. This port must then stay unused.
    pub fn is_replaced(&self) -> bool {
        self.ends.region.seat(self.ends.seat).epoch() != self.epoch
    }

    /// Sends `head` and as much of `len` bytes as one message can take, and returns that amount.
    /// It is `len`, or a multiple of [`MIN_BODY`]. `fill` writes the bytes, best with the given stores.
    /// For [`Stores::Bypassing`] it gets room to the end of the last cache line, which it should fill.
    #[inline(always)]
    pub fn send(
        &mut self,
        to: usize,
        head: Head,
        len: usize,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> Option<usize> {
        let (ring, body) = (&mut self.ends.outgoing(to).ring, Body::Inline { len });
        // The same as below, but the compiler can leave out all that longer records need.
        if !(len <= ONE_LINE && ring.make_room(body)) {
            return self.send_any(to, head, len, fill);
        }
        ring.push(
            head,
            body,
            #[inline(always)]
            |out| fill(out, Stores::Cached),
        );
        self.ends.notify(to, Event::Message);
        Some(len)
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        to: usize,
        head: Head,
        len: usize,
        fill: impl FnOnce(&mut [u8], Stores),
    ) -> Option<usize> {
        let run = if len > FEW_LINES {
            self.find_pages(to, len.min(MAX_BODY))
        } else {
            None
        };
        let Outgoing {
            ring,
            loans,
            planner,
            ..
        } = self.ends.outgoing(to);
        let sent = match run {
            Some((page, pages)) => {
                let len = len.min(MAX_BODY);
                let Plan { stores, is_timed } = planner.plan(len);
                let body = Body::Pooled {
                    page,
                    is_timed,
                    len,
                };
                ring.make_room(body).then(|| {
                    let began = is_timed.then(Instant::now);
                    fill(self.pool.bytes(page, stores.room(len)), stores);
                    ring.push(head, body, |_| ());
                    self.pool.lend(loans, ring.position(), pages);
                    planner.on_sent(len, began, ring);
                    // Not for a trial, whose time would then leave out most of the cost.
                    let next = planner.plan(len);
                    if next.stores == Stores::Cached && !next.is_timed {
                        self.pool.ready(len);
                    }
                    len
                })
            }
            // This receiver will give pages back, which beats small pieces through the ring.
            None if len > MIN_BODY && loans.pages() != 0 => None,
            None => {
                let len = len.min(MIN_BODY);
                let body = Body::Inline { len };
                ring.make_room(body).then(|| {
                    ring.push(head, body, |out| fill(out, Stores::Cached));
                    len
                })
            }
        };
        self.ends.notify(to, Event::Message);
        sent
    }

    fn find_pages(&mut self, to: usize, len: usize) -> Option<(u8, Pages)> {
        let find = |port: &mut Self| {
            port.pool
                .find(len)
                .filter(|_| port.ends.outgoing(to).loans.may_grow())
        };
        // Consumers' positions are read only when pages run out: each read is a cache miss.
        find(self).or_else(|| {
            for Outgoing { ring, loans, .. } in self.ends.opened() {
                if loans.pages() != 0 {
                    self.pool.reclaim(loans, ring.consumed());
                }
            }
            find(self)
        })
    }

    /// Shows `take` the oldest message from `from`. It stays in the ring unless `take` returns a value.
    #[inline(always)]
    pub fn receive<T>(
        &mut self,
        from: usize,
        take: impl FnOnce(Head, &[u8]) -> Option<T>,
    ) -> Result<Option<T>, Corrupt> {
        let Incoming { ring, pool } = self.ends.incoming(from);
        let before = ring.position();
        let mut taken = None;
        if let Some(body) = ring.peek()? {
            let mut timed = None;
            let pooled = match body {
                Body::Inline { .. } => None,
                Body::Pooled {
                    page,
                    is_timed,
                    len,
                } => {
                    timed = is_timed.then(|| (len, Instant::now()));
                    Some(pool::body(pool.as_ref().ok_or(Corrupt)?, page, len)?)
                }
            };
            taken = ring.read(
                body,
                #[inline(always)]
                |head, inline| take(head, pooled.unwrap_or(inline)),
            );
            if taken.is_some() {
                if let Some((len, began)) = timed {
                    stores::report(ring.memory(), len, began);
                }
                ring.pop(body);
            }
        }
        if ring.position() != before {
            self.ends.notify(from, Event::Room);
        }
        Ok(taken)
    }

    /// Whether some `count` small messages from `from` seem to be waiting.
    pub fn lags_by(&mut self, from: usize, count: usize) -> bool {
        self.ends.incoming(from).ring.lags_by(count)
    }

    /// Hints that a message to `to` may follow soon.
    #[inline]
    pub fn ready(&mut self, to: usize) {
        if let Some(Outgoing { ring, .. }) = self.ends.opened_to(to) {
            ring.ready();
        }
    }

    /// The seats that have ever sent here, one bit each. No other ring needs polling.
    #[inline]
    pub fn senders(&self) -> u128 {
        self.ends.senders()
    }

    /// Sends the daemon a note of up to [`crate::MAX_NOTE`] bytes, if there is room.
    pub fn send_note(&mut self, note: &[u8]) -> bool {
        self.ends.send_note(self.ends.region.ranks(), note)
    }

    /// Replaces `note` with the oldest one from the daemon, if there is one.
    pub fn receive_note(&mut self, note: &mut Vec<u8>) -> Result<bool, Corrupt> {
        self.ends.receive_note(self.ends.region.ranks(), note)
    }

    /// Puts up a token, not zero, that either this seat or `sender` may then take.
    pub fn offer_token(&mut self, sender: usize, token: u64) {
        self.ends
            .incoming(sender)
            .ring
            .memory()
            .control()
            .token
            .store(token, Relaxed);
    }

    /// Takes back the token offered to `sender`, unless it was first.
    pub fn withdraw_token(&mut self, sender: usize) -> bool {
        self.ends
            .incoming(sender)
            .ring
            .memory()
            .control()
            .token
            .swap(0, Relaxed)
            != 0
    }

    /// Takes `token` from `receiver`, unless it was withdrawn. A token guards no data of its own.
    pub fn take_token(&mut self, receiver: usize, token: u64) -> bool {
        let word = &self.ends.outgoing(receiver).ring.memory().control().token;
        word.compare_exchange(token, 0, Relaxed, Relaxed).is_ok()
    }

    /// Sets or clears a hint for `receiver`. Numbers that are 64 apart share one.
    pub fn show_hint(&mut self, receiver: usize, number: u32, value: bool) {
        let hints = &self.ends.outgoing(receiver).ring.memory().control().hints;
        let (old, shift) = (hints.load(Relaxed), number % u64::BITS);
        hints.store(old & !(1 << shift) | u64::from(value) << shift, Relaxed);
    }

    pub fn hint(&mut self, sender: usize, number: u32) -> bool {
        let hints = &self.ends.incoming(sender).ring.memory().control().hints;
        hints.load(Relaxed) >> (number % u64::BITS) & 1 == 1
    }

    /// Whether `sender` has found its core to be so far from ours that it writes past its cache.
    pub fn is_far(&mut self, sender: usize) -> bool {
        let control = self.ends.incoming(sender).ring.memory().control();
        control.is_far.load(Relaxed) != 0
    }

    /// The process in `seat`, which has sent here, if this one can name it.
    pub fn neighbour(&self, seat: usize) -> Option<Neighbour> {
        let region = &self.ends.region;
        Neighbour::new(region.seat(self.ends.seat), region.seat(seat))
    }

    /// Whether the program in `seat` that shares this one's epoch has finalized.
    pub fn has_finalized(&self, seat: usize) -> bool {
        let seat = self.ends.region.seat(seat);
        seat.epoch() > self.epoch
            || (seat.epoch() == self.epoch && seat.phase() == Phase::Finalized)
    }

    /// Tells the daemon how far this program has come, and lets a later one take over the rings.
    pub fn set_phase(&mut self, phase: Phase) {
        self.ends.region.seat(self.ends.seat).set_phase(phase);
    }
}
