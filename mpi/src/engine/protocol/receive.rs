//! The receiving half: frames come in, and meet receives now or wait for them.

use std::cmp::Ordering;

use channel::{Corrupt, Head, ONE_LINE};
use wire::Rank;

use super::fetch::Copy;
use super::frame::{Control, Frame, Offer};
use super::requests::State;
use super::{ENVELOPE_COST, Protocol};
use crate::buffer::Buffer;
use crate::engine::Miss;
use crate::engine::message::{Arrival, Claimed, Envelope, Failure, Pattern, Ticket, Words};
use crate::engine::slab::Id;

/// A message that came before its receive.
pub struct Waiting {
    pub peer: Rank,
    pub envelope: Envelope,
    pub content: Content,
}

pub enum Content {
    /// A whole eager message that needs no allocation.
    Tiny {
        len: usize,
        bytes: [u8; ONE_LINE],
    },
    /// The rest of `len` is the peer's inflow.
    Eager {
        len: usize,
        bytes: Vec<u8>,
    },
    Offered(Offer),
    FromMaster(Vec<u8>),
    /// Its sender died before all of this many bytes had come.
    Lost(usize),
}

impl Waiting {
    /// The bytes of an eager message, once all have come.
    #[inline(always)]
    pub fn whole(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Tiny { len, bytes } => bytes.get(..*len),
            Content::Eager { len, bytes } => bytes.get(..*len),
            _ => None,
        }
    }

    #[inline]
    pub fn arrival(&self) -> Arrival {
        let len = match &self.content {
            Content::Tiny { len, .. }
            | Content::Eager { len, .. }
            | Content::Offered(Offer { len, .. })
            | Content::Lost(len) => *len,
            Content::FromMaster(bytes) => bytes.len(),
        };
        Arrival {
            source: self.envelope.source,
            tag: self.envelope.tag,
            len,
        }
    }
}

/// An eager message of which only the start has come.
#[derive(Clone, Copy)]
pub struct Inflow {
    sink: Sink,
    offset: usize,
    len: usize,
}

#[derive(Clone, Copy)]
enum Sink {
    Receive(Id),
    Waiting(Id),
}

/// What became of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    /// It went to a receive.
    Delivered,
    Noted,
    /// It is for this rank's next program, and must stay where it is.
    NotYet,
}

impl Protocol {
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, into: &Buffer) -> Ticket {
        let receive = self.requests.add(into, State::Posted, pattern);
        match self.unexpected.take(pattern) {
            Some(message) => self.hand_over(message, receive),
            None => {
                self.posted.push(pattern, receive);
                self.serve_master();
            }
        }
        Ticket(receive)
    }

    /// Receives a frame that is a whole message for `pattern`, without a request. No receive may be
    /// posted, and no message that `pattern` accepts may be waiting.
    #[inline(always)]
    pub fn receive_at_once(
        &mut self,
        from: Rank,
        head: Head,
        body: &[u8],
        pattern: Pattern,
        into: &Buffer,
    ) -> Option<Arrival> {
        let Ok(Frame::Eager { envelope, len }) = Frame::decode(head) else {
            return None;
        };
        if !(pattern.accepts(envelope)
            && len == body.len()
            && len <= into.len()
            && Frame::age(head, self.epoch).is_eq())
        {
            return None;
        }
        into.write(0, body);
        self.free_credit(from, len);
        let Envelope { source, tag, .. } = envelope;
        Some(Arrival { source, tag, len })
    }

    #[inline(always)]
    pub fn has_waiting(&self) -> bool {
        !self.unexpected.is_empty()
    }

    /// Receives the oldest waiting message for `pattern` without making a request, if all of it has
    /// come and it fits.
    #[inline(never)]
    pub fn receive_waiting(&mut self, pattern: Pattern, into: &Buffer) -> Result<Arrival, Miss> {
        let found = self.unexpected.find(pattern).ok_or(Miss::NotYet)?;
        let message = &self.waiting[found.id];
        let bytes = message.whole().filter(|bytes| bytes.len() <= into.len());
        into.write(0, bytes.ok_or(Miss::Unsuited)?);
        let (peer, arrival) = (message.peer, message.arrival());
        self.waiting.discard(self.unexpected.remove(found));
        self.free_credit(peer, arrival.len);
        Ok(arrival)
    }

    pub fn probe(&mut self, pattern: Pattern) -> Option<Arrival> {
        match self.unexpected.find(pattern) {
            Some(found) => Some(self.waiting[found.id].arrival()),
            None => {
                self.missed_probe = Some(pattern);
                self.master.as_ref()?.probe(pattern)
            }
        }
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<(Claimed, Arrival)> {
        let message = match self.unexpected.take(pattern) {
            Some(message) => message,
            None => {
                self.missed_probe = Some(pattern);
                self.waiting.insert(self.master.as_mut()?.claim(pattern)?)
            }
        };
        Some((Claimed(message), self.waiting[message].arrival()))
    }

    pub fn receive_claimed(&mut self, message: Claimed, into: &Buffer) -> Ticket {
        let Waiting { peer, envelope, .. } = self.waiting[message.0];
        let receive = self.requests.add(into, State::Posted, envelope.label(peer));
        self.hand_over(message.0, receive);
        Ticket(receive)
    }

    /// Gives a waiting message to the receive that has matched it.
    fn hand_over(&mut self, message: Id, receive: Id) {
        let Waiting {
            peer,
            envelope,
            content,
        } = self.waiting.remove(message);
        match content {
            Content::Tiny { len, bytes } => {
                self.deliver(peer, receive, envelope, len, &bytes[..len])
            }
            Content::Eager { len, bytes } => self.deliver(peer, receive, envelope, len, &bytes),
            Content::Offered(offer) => self.accept(peer, receive, envelope, offer),
            Content::FromMaster(bytes) => {
                self.requests.pair(receive, peer, envelope, bytes.len());
                self.requests.store(receive, 0, &bytes);
            }
            Content::Lost(_) => self.requests.fail(receive, Failure::Dead(peer)),
        }
    }

    /// Gives `receive` the `start` of an eager message of `len` bytes, and the rest as it comes.
    #[inline(always)]
    fn deliver(&mut self, from: Rank, receive: Id, envelope: Envelope, len: usize, start: &[u8]) {
        self.requests.pair(receive, from, envelope, len);
        self.requests.store(receive, 0, start);
        self.expect_rest(from, Sink::Receive(receive), start.len(), len);
        self.free_credit(from, len);
    }

    #[inline]
    fn expect_rest(&mut self, from: Rank, sink: Sink, offset: usize, len: usize) {
        if offset < len {
            self.peers[from as usize].inflow = Some(Inflow { sink, offset, len });
        }
    }

    #[inline(always)]
    fn free_credit(&mut self, from: Rank, len: usize) {
        let owed = &mut self.peers[from as usize].owed;
        *owed += len + ENVELOPE_COST;
        if *owed >= self.full_credit / 4 {
            let credit = std::mem::take(owed);
            self.reply(from, Control::Credit(credit));
        }
    }

    /// Takes one frame from a peer. Follow with `transmit`.
    #[inline(always)]
    pub fn handle(&mut self, from: Rank, head: Head, body: &[u8]) -> Result<Handled, Corrupt> {
        match Frame::age(head, self.epoch) {
            Ordering::Less => return Ok(Handled::Noted),
            Ordering::Greater => return Ok(Handled::NotYet),
            Ordering::Equal => {}
        }
        match Frame::decode(head)? {
            Frame::Eager { len, .. } if len < body.len() || len > self.full_credit => Err(Corrupt),
            Frame::Eager { envelope, len } => Ok(match self.posted.take(envelope) {
                Some(receive) => {
                    self.deliver(from, receive, envelope, len, body);
                    Handled::Delivered
                }
                None => self.keep_eager(from, envelope.into(), len, body),
            }),
            Frame::More => self.handle_more(from, body),
            Frame::Data { receive, offset } => {
                self.check_receive(receive)?;
                self.requests.store(receive, offset, body);
                Ok(Handled::Delivered)
            }
            Frame::Control => {
                self.handle_control(from, postcard::from_bytes(body).map_err(|_| Corrupt)?)
            }
        }
    }

    #[inline(never)]
    fn keep_eager(&mut self, from: Rank, envelope: Words, len: usize, start: &[u8]) -> Handled {
        let envelope = Envelope::from(envelope);
        if len <= ONE_LINE && len == start.len() {
            let bytes = [0; ONE_LINE];
            let message = self.keep(from, envelope, || Content::Tiny { len, bytes });
            // Written where they stay: moving bytes that were just written stalls the CPU.
            if let Content::Tiny { bytes, .. } = &mut self.waiting[message].content {
                bytes[..len].copy_from_slice(start);
            }
            return Handled::Noted;
        }
        let mut bytes = Vec::with_capacity(len);
        bytes.extend_from_slice(start);
        let message = self.keep(from, envelope, || Content::Eager { len, bytes });
        self.expect_rest(from, Sink::Waiting(message), start.len(), len);
        Handled::Noted
    }

    #[inline(always)]
    fn keep(&mut self, peer: Rank, envelope: Envelope, content: impl FnOnce() -> Content) -> Id {
        let message = self.waiting.insert_with(|| Waiting {
            peer,
            envelope,
            content: content(),
        });
        self.unexpected.push(envelope, message);
        message
    }

    #[inline(never)]
    fn handle_more(&mut self, from: Rank, body: &[u8]) -> Result<Handled, Corrupt> {
        let inflow = self.peers[from as usize].inflow.take();
        let Inflow { sink, offset, len } = inflow
            .filter(|i| body.len() <= i.len - i.offset)
            .ok_or(Corrupt)?;
        self.expect_rest(from, sink, offset + body.len(), len);
        match sink {
            Sink::Receive(receive) => {
                self.requests.store(receive, offset, body);
                Ok(Handled::Delivered)
            }
            Sink::Waiting(message) => {
                if let Content::Eager { bytes, .. } = &mut self.waiting[message].content {
                    bytes.extend_from_slice(body);
                }
                Ok(Handled::Noted)
            }
        }
    }

    #[inline(never)]
    fn handle_control(&mut self, from: Rank, control: Control) -> Result<Handled, Corrupt> {
        match control {
            Control::Offer(envelope, offer) => match self.posted.take(envelope) {
                Some(receive) => {
                    self.accept(from, receive, envelope, offer);
                    return Ok(Handled::Delivered);
                }
                None => drop(self.keep(from, envelope, || Content::Offered(offer))),
            },
            Control::Accept {
                send,
                receive,
                wanted,
                settled,
            } => {
                self.check_send(from, send, &wanted)?;
                if !wanted.is_empty() {
                    self.stream(from, send, receive, wanted);
                }
                self.requests.settle(send, settled);
                // The program may now post the receive for what follows.
                return Ok(Handled::Delivered);
            }
            Control::Share(share) => self.copies.push_back(Copy::Write(from, share)),
            Control::Written { receive, len } => {
                self.check_receive(receive)?;
                self.requests.settle(receive, len);
                return Ok(Handled::Delivered);
            }
            Control::Credit(credit) => {
                let peer = &mut self.peers[from as usize];
                peer.credit = peer.credit.saturating_add(credit);
            }
            Control::Retract { send } => self.retract(from, send),
            Control::Retracted { send } => {
                self.check_send(from, send, &(0..0))?;
                self.requests.finish_cancelled(send);
            }
        }
        Ok(Handled::Noted)
    }

    fn retract(&mut self, from: Rank, send: Id) {
        if self.forget_offer(from, send) {
            self.reply(from, Control::Retracted { send });
        }
    }

    /// False if the offer has been matched, or has not arrived.
    pub(super) fn forget_offer(&mut self, from: Rank, send: Id) -> bool {
        let is_offer = |message| {
            let Waiting { peer, content, .. } = &self.waiting[message];
            *peer == from && matches!(content, Content::Offered(offer) if offer.send == send)
        };
        let message = self.unexpected.take_where(is_offer);
        message
            .map(|message| self.waiting.remove(message))
            .is_some()
    }

    fn check_receive(&self, receive: Id) -> Result<(), Corrupt> {
        let request = self.requests.get(receive);
        request
            .filter(|request| matches!(request.state, State::Receiving { .. }))
            .map(drop)
            .ok_or(Corrupt)
    }
}
