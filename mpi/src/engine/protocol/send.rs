//! The sending half: straight into the carrier when there is room, else through a peer's outbox.

use std::collections::VecDeque;
use std::ops::Range;

use channel::Corrupt;
use wire::Rank;

use super::body::Stretch;
use super::frame::{Control, Frame, MAX_CONTROL, Offer};
use super::requests::State;
use super::{Carrier, ENVELOPE_COST, Protocol};
use crate::buffer::Buffer;
use crate::engine::message::{Envelope, SendMode, Ticket, Words};
use crate::engine::slab::Id;

/// Further sends are copied by the kernel even if their callers wait.
const MAX_UNATTENDED: usize = 64;
/// Behind this long a queue, only one send in as many looks for room. Each look at a full ring costs
/// its receiver a cache miss.
const SENDS_PER_RETRY: usize = 32;

/// What waits for room on the way to one peer. Each queue goes before the next.
#[derive(Default)]
pub struct Outbox {
    replies: VecDeque<Control>,
    /// In the order of the program's calls.
    messages: VecDeque<Queued>,
    streams: VecDeque<Stream>,
    in_backlog: bool,
}

struct Queued {
    send: Id,
    envelope: Envelope,
    step: Step,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Offer(SendMode),
    Eager,
    /// An eager message whose first `sent` bytes have gone.
    More {
        sent: usize,
    },
}

/// The part of an accepted message that is still to go.
struct Stream {
    send: Id,
    receive: Id,
    range: Range<usize>,
}

impl Protocol {
    /// Starts a send. `None` means that it is complete already.
    #[inline(always)]
    pub fn send(
        &mut self,
        carrier: &mut impl Carrier,
        to: Rank,
        envelope: Envelope,
        data: &Buffer,
        mode: SendMode,
    ) -> Option<Ticket> {
        let (peer, len) = (&mut self.peers[to as usize], data.len());
        let mut step = Step::Offer(mode);
        if matches!(mode, SendMode::Standard | SendMode::Blocking)
            && len <= carrier.eager_limit(to)
            && len + ENVELOPE_COST <= peer.credit
        {
            peer.credit -= len + ENVELOPE_COST;
            step = Step::Eager;
            if peer.outbox.messages.is_empty() {
                let head = Frame::Eager { envelope, len }.encode(self.epoch);
                match carrier.put(to, head, Stretch(data, 0..len)) {
                    Some(sent) if sent == len => return None,
                    Some(sent) => step = Step::More { sent },
                    None => {}
                }
            }
        }
        Some(self.send_through_outbox(carrier, to, envelope.into(), data, step))
    }

    #[inline(never)]
    fn send_through_outbox(
        &mut self,
        carrier: &mut impl Carrier,
        to: Rank,
        envelope: Words,
        data: &Buffer,
        step: Step,
    ) -> Ticket {
        let envelope = Envelope::from(envelope);
        let send = self
            .requests
            .add(data, State::Sending { to }, envelope.label(to));
        let queue = &mut self.outbox(to).messages;
        queue.push_back(Queued {
            send,
            envelope,
            step,
        });
        if queue.len() < SENDS_PER_RETRY || queue.len().is_multiple_of(SENDS_PER_RETRY) {
            self.empty_outbox(carrier, to);
        }
        Ticket(send)
    }

    /// Whether all that waits for room is for one peer, and starts with a tiny message.
    #[inline]
    pub fn has_outrun_receiver(&self) -> bool {
        let is_tiny = |first: &Queued| self.requests[first.send].buffer.len() <= channel::ONE_LINE;
        matches!(self.backlog[..], [to] if self.peers[to as usize].outbox.messages.front().is_some_and(is_tiny))
    }

    pub(super) fn reply(&mut self, to: Rank, control: Control) {
        if !self.is_dead(to) {
            self.outbox(to).replies.push_back(control);
        }
    }

    /// Queues `range` of a send for the receive that has accepted it.
    pub(super) fn stream(&mut self, to: Rank, send: Id, receive: Id, range: Range<usize>) {
        self.outbox(to).streams.push_back(Stream {
            send,
            receive,
            range,
        });
    }

    /// Checks that a peer speaks of a send to it, and of bytes that the send has.
    pub(super) fn check_send(
        &self,
        peer: Rank,
        send: Id,
        range: &Range<usize>,
    ) -> Result<(), Corrupt> {
        let request = self.requests.get(send).ok_or(Corrupt)?;
        let fits = range.start <= range.end && range.end <= request.buffer.len();
        (request.state == State::Sending { to: peer } && fits)
            .then_some(())
            .ok_or(Corrupt)
    }

    pub(super) fn cancel_send(&mut self, to: Rank, send: Id) {
        if self.master.is_some() && to == 0 {
            return;
        }
        if to == self.rank && self.forget_offer(to, send) {
            return self.requests.finish_cancelled(send);
        }
        let peer = &mut self.peers[to as usize];
        match peer
            .outbox
            .messages
            .iter()
            .enumerate()
            .find(|(_, queued)| queued.send == send)
        {
            Some((
                _,
                Queued {
                    step: Step::More { .. },
                    ..
                },
            )) => {}
            Some((at, &Queued { step, .. })) => {
                if step == Step::Eager {
                    peer.credit += self.requests[send].buffer.len() + ENVELOPE_COST;
                }
                peer.outbox.messages.remove(at);
                self.requests.finish_cancelled(send);
            }
            // Replies overtake messages, so this arrives before any new offer under the same id.
            None => self.reply(to, Control::Retract { send }),
        }
    }

    fn outbox(&mut self, to: Rank) -> &mut Outbox {
        let outbox = &mut self.peers[to as usize].outbox;
        if !std::mem::replace(&mut outbox.in_backlog, true) {
            self.backlog.push(to);
        }
        outbox
    }

    #[inline(never)]
    pub(super) fn empty_outboxes(&mut self, carrier: &mut impl Carrier) -> bool {
        let mut moved = false;
        for index in 0..self.backlog.len() {
            moved |= self.empty_outbox(carrier, self.backlog[index]);
        }
        self.backlog.retain(|&to| {
            let Outbox {
                replies,
                messages,
                streams,
                in_backlog,
            } = &mut self.peers[to as usize].outbox;
            *in_backlog = !(replies.is_empty() && messages.is_empty() && streams.is_empty());
            *in_backlog
        });
        moved
    }

    fn empty_outbox(&mut self, carrier: &mut impl Carrier, to: Rank) -> bool {
        let mut moved = false;
        while self.put_next(carrier, to).is_some() {
            moved = true;
        }
        moved
    }

    /// Sends one frame from the outbox, if it has one and the carrier has room.
    fn put_next(&mut self, carrier: &mut impl Carrier, to: Rank) -> Option<()> {
        let (outbox, epoch) = (&mut self.peers[to as usize].outbox, self.epoch);
        if let Some(control) = outbox.replies.front() {
            put_control(carrier, to, epoch, control)?;
            outbox.replies.pop_front();
        } else if let Some(Queued {
            send,
            envelope,
            step,
        }) = outbox.messages.front_mut()
        {
            let data = &self.requests[*send].buffer;
            let len = data.len();
            let (frame, offset) = match *step {
                Step::Offer(mode) => {
                    let address = data.address().filter(|_| carrier.can_copy(to, len));
                    let offer = Offer {
                        send: *send,
                        len,
                        address,
                        is_attended: mode == SendMode::Blocking,
                        spoiled_by: match mode {
                            SendMode::SpoiledBy(dead) => Some(dead),
                            _ => None,
                        },
                    };
                    if address.is_some() {
                        carrier.show_attendance(to, *send, false);
                    }
                    put_control(carrier, to, epoch, &Control::Offer(*envelope, offer))?;
                    if address.is_some()
                        && mode == SendMode::Standard
                        && self.unattended.len() < MAX_UNATTENDED
                    {
                        self.unattended.push(*send);
                    }
                    outbox.messages.pop_front();
                    return Some(());
                }
                Step::Eager => (
                    Frame::Eager {
                        envelope: *envelope,
                        len,
                    },
                    0,
                ),
                Step::More { sent } => (Frame::More, sent),
            };
            let sent = offset + carrier.put(to, frame.encode(epoch), Stretch(data, offset..len))?;
            *step = Step::More { sent };
            if sent == len {
                self.requests.finish(*send);
                outbox.messages.pop_front();
            }
        } else {
            let Stream {
                send,
                receive,
                range,
            } = outbox.streams.front_mut()?;
            let (data, offset) = (&self.requests[*send].buffer, range.start);
            let head = Frame::Data {
                receive: *receive,
                offset,
            }
            .encode(epoch);
            let sent = carrier.put(to, head, Stretch(data, range.clone()))?;
            self.requests.settle(*send, sent);
            range.start += sent;
            if range.start == range.end {
                outbox.streams.pop_front();
            }
        }
        Some(())
    }
}

pub(super) fn put_control(
    carrier: &mut impl Carrier,
    to: Rank,
    epoch: u8,
    control: &Control,
) -> Option<()> {
    let mut bytes = [0; MAX_CONTROL];
    let bytes = postcard::to_slice(control, &mut bytes).expect("controls fit MAX_CONTROL");
    carrier
        .put(to, Frame::Control.encode(epoch), &*bytes)
        .map(drop)
}
