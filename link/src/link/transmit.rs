//! Decides what leaves next, and seals it into bursts.

use std::time::{Duration, Instant};

use super::Link;
use crate::lane::{self, PREFIX};
use crate::ranges::distance;
use crate::record::{Content, OVERHEAD, Trailer};
use crate::recovery::{Recovery, SAFE_DATAGRAM, Sent};
use crate::{Burst, Departure, Lane, MAX_MESSAGE, MAX_UNRELIABLE, earliest};

/// How long to leave a full socket alone.
const PAUSE: Duration = Duration::from_micros(200);
/// A record with a bare trailer and no data.
const BARE_LEN: usize = OVERHEAD + 2;

/// Why a message has not left at once, and so what to do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    /// Offer it again when the peer has acknowledged or read more.
    Wait,
    /// It needs [`Link::send`].
    Queue,
}

impl Link {
    /// Runs the timers and fills `burst` with what should leave now. Returns false if nothing.
    pub fn poll_transmit(&mut self, now: Instant, burst: &mut Burst) -> bool {
        let Some((sealer, _)) = &self.keys else {
            return false;
        };
        if self.paused_until.is_some_and(|until| now < until) {
            return false;
        }
        self.paused_until = None;
        self.burst_start = sealer.next_number();
        if self
            .recovery
            .on_timeout(now, |sent, fate| self.outgoing.settle(sent, fate))
        {
            self.probe_due = true;
            for outbox in &mut self.outgoing.lanes {
                outbox.repeat_oldest(SAFE_DATAGRAM - OVERHEAD - Trailer::MAX_LEN);
            }
        }
        let datagram = self.recovery.shape.datagram();
        burst.begin(datagram);
        // Small, so that it gets through where larger datagrams silently do not.
        let small = datagram.min(SAFE_DATAGRAM);
        let next = self.next_lane();
        if self.probe_due {
            self.write_record(now, next, small, burst);
        } else if let Some(lane) = next {
            self.write_streams(now, lane, burst);
        }
        if burst.bytes().is_empty()
            && (self.owes_credit(2) || self.receipts.due().is_some_and(|due| due <= now))
        {
            self.write_record(now, None, small, burst);
        }
        !burst.bytes().is_empty()
    }

    /// Sends a long message straight from its two `parts`, if it can leave now as one record. That
    /// spares a copy: the link keeps the record instead, and opens it should it be lost.
    pub fn send_at_once(
        &mut self,
        now: Instant,
        lane: Lane,
        parts: [&[u8]; 2],
        send: impl FnOnce(&Burst) -> Departure,
    ) -> Result<(), Delay> {
        let (len, datagram) = (
            parts[0].len() + parts[1].len(),
            self.recovery.shape.datagram(),
        );
        let most = OVERHEAD + PREFIX + len + Trailer::MAX_LEN;
        let longest = self
            .recovery
            .longest_record()
            .min(Burst::capacity(datagram));
        let is_next = self.paused_until.is_none() && !self.probe_due && self.next_lane().is_none();
        if !(self.is_started() && is_next && len <= MAX_MESSAGE && most <= longest) {
            return Err(Delay::Queue);
        }
        if self.recovery.allowance(most) == 0 || !self.has_room(lane, len) {
            // The owner takes a settled link to mean that nothing is left to offer.
            return Err(if self.is_settled() {
                Delay::Queue
            } else {
                Delay::Wait
            });
        }
        let mut trailer = self.trailer(Some(lane));
        trailer.ack = self.receipts.take(now);
        let (sealer, _) = self.keys.as_mut().expect("it is started");
        self.burst_start = sealer.next_number();
        note_sent(
            &mut self.recovery,
            now,
            self.burst_start,
            PREFIX + len,
            &mut trailer,
        );
        let mut burst = Burst::reusing(lane::spare(), datagram);
        sealer.seal(
            &[
                &lane::prefix(len),
                parts[0],
                parts[1],
                trailer.encode().as_bytes(),
            ],
            burst.extend(OVERHEAD + PREFIX + len + trailer.encoded_len()),
        );
        let departure = send(&burst);
        self.outgoing.lanes[lane as usize].push_sent(PREFIX + len, burst);
        self.on_departure(now, &departure);
        Ok(())
    }

    /// When [`Self::poll_transmit`] will next have something, unless the link is used before.
    pub fn deadline(&self) -> Option<Instant> {
        (self.paused_until).or_else(|| earliest(self.receipts.due(), self.recovery.deadline()))
    }

    /// Learns what the socket did with the last burst of [`Self::poll_transmit`].
    pub fn on_departure(&mut self, now: Instant, departure: &Departure) {
        match *departure {
            // An error is one more way to lose datagrams.
            Departure::Sent | Departure::Failed(_) => return,
            Departure::Busy => {}
            Departure::TooLarge { limit } => self.limit_datagrams(limit),
        }
        self.recovery.on_unsent(self.burst_start, |sent, fate| {
            self.outgoing.settle(sent, fate)
        });
        self.receipts.repeat(now);
        self.probe_due = self.recovery.is_idle();
        self.paused_until = Some(now + PAUSE);
    }

    /// Seals as many of `messages` as make one burst, and returns how many. They are never sent
    /// again, and no window holds them back. None may be longer than [`MAX_UNRELIABLE`].
    pub fn seal_unreliable<'a>(
        &mut self,
        messages: impl IntoIterator<Item = &'a [u8]>,
        burst: &mut Burst,
    ) -> usize {
        let mut count = 0;
        for message in messages {
            assert!(message.len() <= MAX_UNRELIABLE);
            let len = BARE_LEN + message.len();
            if count == 0 {
                burst.begin(len);
            }
            if len > burst.segment().min(burst.room())
                || !self.seal_bare(Content::Unreliable, message, burst)
            {
                break;
            }
            count += 1;
        }
        count
    }

    /// Seals a goodbye, which nobody acknowledges. Returns false if the link has no keys.
    pub fn seal_goodbye(&mut self, burst: &mut Burst) -> bool {
        burst.begin(BARE_LEN);
        self.seal_bare(Content::Goodbye, &[], burst)
    }

    fn seal_bare(&mut self, content: Content, data: &[u8], burst: &mut Burst) -> bool {
        let Some((sealer, _)) = &mut self.keys else {
            return false;
        };
        let trailer = Trailer::bare(content).encode();
        sealer.seal(
            &[data, trailer.as_bytes()],
            burst.extend(BARE_LEN + data.len()),
        );
        true
    }

    fn next_lane(&self) -> Option<Lane> {
        let turns =
            (0..Lane::COUNT).map(|step| Lane::ALL[(self.turn as usize + step) % Lane::COUNT]);
        std::iter::once(Lane::Control)
            .chain(turns)
            .find(|&lane| self.due_len(lane) > 0)
    }

    fn due_len(&self, lane: Lane) -> usize {
        let due = self.outgoing.lanes[lane as usize].due();
        distance(due.start, due.end)
    }

    /// Whether the peer is short of one in `parts` of some lane's window, for lack of news.
    fn owes_credit(&self, parts: usize) -> bool {
        let mut lanes = self.inboxes.iter().zip(self.outgoing.credit);
        self.outgoing.credit_lost
            || lanes.any(|(inbox, told)| distance(told, inbox.read()) >= self.config.window / parts)
    }

    /// Fills the burst from one lane, as far as the congestion window allows.
    fn write_streams(&mut self, now: Instant, lane: Lane, burst: &mut Burst) {
        let datagram = burst.segment();
        let mut allowance = self.recovery.allowance(self.due_len(lane));
        if allowance == 0 && lane == Lane::Control && self.recovery.admits_priority() {
            allowance = datagram;
        }
        let mut left = allowance.min(burst.room());
        while left >= datagram {
            let max = self.recovery.shape.record().min(left);
            let len = self.write_record(now, Some(lane), max, burst);
            if lane != Lane::Control {
                self.turn = Lane::ALL[(lane as usize + 1) % Lane::COUNT];
            }
            if self.due_len(lane) == 0 {
                break;
            }
            left = (left - len).min(burst.room());
        }
    }

    /// Seals a record of at most `max` bytes, with data from `lane`, and returns its length.
    fn write_record(
        &mut self,
        now: Instant,
        lane: Option<Lane>,
        max: usize,
        burst: &mut Burst,
    ) -> usize {
        let mut trailer = self.trailer(lane);
        trailer.ack = self.receipts.take(now);
        let framing = OVERHEAD + trailer.encoded_len();
        let (sealer, _) = self.keys.as_mut().expect("poll_transmit checked");
        let data = lane.map_or(&[][..], |lane| {
            self.outgoing.lanes[lane as usize].take(max - framing, |record| sealer.unseal(record))
        });
        note_sent(
            &mut self.recovery,
            now,
            sealer.next_number(),
            data.len(),
            &mut trailer,
        );
        let len = framing + data.len();
        sealer.seal(&[data, trailer.encode().as_bytes()], burst.extend(len));
        len
    }

    /// The trailer of a record that is about to leave, with what is next in `lane`, but for its ack.
    #[inline]
    fn trailer(&mut self, lane: Option<Lane>) -> Trailer<'static> {
        let is_probe = std::mem::take(&mut self.probe_due);
        let has_credit = self.owes_credit(8);
        if has_credit {
            self.outgoing.credit = self.inboxes.each_ref().map(|inbox| inbox.read());
            self.outgoing.credit_lost = false;
        }
        let content = match lane {
            Some(lane) => Content::Stream {
                lane,
                offset: self.outgoing.lanes[lane as usize].due().start,
            },
            None if is_probe || has_credit => Content::Ping,
            None => Content::Nothing,
        };
        Trailer {
            content,
            urgent: is_probe,
            ack: None,
            credit: has_credit.then_some(self.outgoing.credit),
        }
    }
}

/// Has `recovery` watch over a record with `data` bytes, if it is one that gets acknowledged.
#[inline]
fn note_sent(
    recovery: &mut Recovery,
    now: Instant,
    number: u64,
    data: usize,
    trailer: &mut Trailer<'_>,
) {
    if !trailer.content.wants_ack() {
        return;
    }
    let len = OVERHEAD + data + trailer.encoded_len();
    trailer.urgent |= recovery.is_urgent(len);
    recovery.on_sent(Sent {
        number,
        at: now,
        len,
        stream: match trailer.content {
            Content::Stream { lane, offset } => Some((lane, offset..offset + data as u64)),
            _ => None,
        },
        has_credit: trailer.credit.is_some(),
    });
}
