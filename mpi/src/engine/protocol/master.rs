//! Messages to and from a client that plays rank 0 through the daemon.
//!
//! Its data is a stream of elements: a receive ends when its buffer is full or the client's message
//! ends, and any surplus stays for the next receive. A plain client's message never ends.

use std::collections::VecDeque;

use wire::rank::{self, MAX_MASTER_DATA, MasterData};

use super::Protocol;
use super::receive::{Content, Waiting};
use super::requests::State;
use crate::buffer::Buffer;
use crate::engine::message::{Arrival, Envelope, Outcome, Pattern, Ticket, WORLD_CONTEXT};
use crate::engine::slab::Id;

/// With this much waiting for receives, the rest is left to the daemon, which holds the client back.
const MAX_HELD: usize = 256 << 20;

pub struct Master {
    kind: rank::Master,
    messages: VecDeque<Message>,
    /// The bytes in `messages`.
    held: usize,
    /// The receive that the unfinished message is going into, and how much it has.
    filling: Option<(Id, usize)>,
    /// Sends with their tags. The first has `sent` bytes gone.
    sends: VecDeque<(Id, i32)>,
    sent: usize,
}

struct Message {
    tag: i32,
    bytes: VecDeque<u8>,
    ended: bool,
}

impl Message {
    fn envelope(&self) -> Envelope {
        Envelope {
            context: WORLD_CONTEXT,
            source: 0,
            tag: self.tag,
        }
    }
}

impl Master {
    pub fn new(kind: rank::Master) -> Self {
        Self {
            kind,
            messages: VecDeque::new(),
            held: 0,
            filling: None,
            sends: VecDeque::new(),
            sent: 0,
        }
    }

    /// The oldest match whose length is as well known as it will get.
    fn find(&self, pattern: Pattern) -> Option<usize> {
        let at = self
            .messages
            .iter()
            .position(|message| pattern.accepts(message.envelope()))?;
        let Message { bytes, ended, .. } = &self.messages[at];
        let is_endless = self.kind == rank::Master::Plain || self.held >= MAX_HELD;
        (*ended || (is_endless && !bytes.is_empty())).then_some(at)
    }

    pub fn probe(&self, pattern: Pattern) -> Option<Arrival> {
        let message = &self.messages[self.find(pattern)?];
        Some(Arrival {
            source: 0,
            tag: message.tag,
            len: message.bytes.len(),
        })
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<Waiting> {
        let at = self.find(pattern)?;
        let message = &mut self.messages[at];
        let (envelope, bytes) = (
            message.envelope(),
            Vec::from(std::mem::take(&mut message.bytes)),
        );
        if message.ended {
            self.messages.remove(at);
        }
        self.held -= bytes.len();
        Some(Waiting {
            peer: 0,
            envelope,
            content: Content::FromMaster(bytes),
        })
    }
}

impl Protocol {
    pub fn send_to_master(&mut self, tag: i32, data: &Buffer) -> Ticket {
        let label = Pattern {
            context: WORLD_CONTEXT,
            source: None,
            tag: Some(tag),
            peer: Some(0),
        };
        let send = self.requests.add(data, State::Sending { to: 0 }, label);
        self.master
            .as_mut()
            .expect("a job with a master")
            .sends
            .push_back((send, tag));
        Ticket(send)
    }

    pub fn has_data_for_master(&self) -> bool {
        self.master
            .as_ref()
            .is_some_and(|master| !master.sends.is_empty())
    }

    /// Passes queued data to `post` until it has no room. True if anything moved.
    pub fn transmit_to_master(&mut self, mut post: impl FnMut(MasterData<'_>) -> bool) -> bool {
        let Some(master) = &mut self.master else {
            return false;
        };
        let mut moved = false;
        while let Some(&(send, tag)) = master.sends.front() {
            let data = &self.requests[send].buffer;
            let mut bytes = vec![0; MAX_MASTER_DATA.min(data.len() - master.sent)];
            data.read(master.sent, &mut bytes);
            let last = master.sent + bytes.len() == data.len();
            if !post(MasterData {
                tag,
                last,
                bytes: &bytes,
            }) {
                break;
            }
            moved = true;
            master.sent += bytes.len();
            if last {
                master.sent = 0;
                master.sends.pop_front();
                self.requests.finish(send);
            }
        }
        moved
    }

    pub fn has_room_for_master(&self) -> bool {
        self.master
            .as_ref()
            .is_none_or(|master| master.held < MAX_HELD)
    }

    pub fn handle_master(&mut self, MasterData { tag, last, bytes }: MasterData<'_>) {
        let Some(master) = &mut self.master else {
            return;
        };
        if master.messages.back().is_none_or(|message| message.ended) {
            master.messages.push_back(Message {
                tag,
                bytes: VecDeque::new(),
                ended: false,
            });
        }
        let newest = master.messages.len() - 1;
        master.messages[newest].bytes.extend(bytes);
        master.messages[newest].ended = last;
        master.held += bytes.len();
        // No posted receive accepts an older message, or it would have it.
        self.pour(newest);
    }

    /// Lets a newly posted receive take what the master has sent.
    #[inline]
    pub(super) fn serve_master(&mut self) {
        if let Some(master) = &self.master {
            let _ = (0..master.messages.len()).any(|at| self.pour(at));
        }
    }

    /// Fills receives from the message at `at` while both last. True if any receive took part.
    fn pour(&mut self, at: usize) -> bool {
        let Some(master) = &mut self.master else {
            return false;
        };
        let is_newest = at + 1 == master.messages.len();
        let message = &mut master.messages[at];
        let mut poured = false;
        while message.ended || !message.bytes.is_empty() {
            let begun = master.filling.take_if(|_| is_newest);
            let Some((receive, offset)) =
                begun.or_else(|| Some((self.posted.take(message.envelope())?, 0)))
            else {
                break;
            };
            poured = true;
            let request = &mut self.requests[receive];
            let len = message.bytes.len().min(request.buffer.len() - offset);
            let (front, back) = message.bytes.as_slices();
            let split = front.len().min(len);
            request.buffer.write(offset, &front[..split]);
            request.buffer.write(offset + split, &back[..len - split]);
            message.bytes.drain(..len);
            master.held -= len;

            let (filled, is_spent) = (offset + len, message.ended && message.bytes.is_empty());
            request.state = State::Receiving { from: 0 };
            if is_spent || filled == request.buffer.len() {
                request.outcome = Outcome::of_receive(message.envelope(), filled, filled);
                self.requests.finish(receive);
            } else {
                master.filling = Some((receive, filled));
            }
            if is_spent {
                master.messages.remove(at);
                break;
            }
        }
        poured
    }
}
