//! The sends and receives under way, each finished when all its bytes are accounted for.

use std::cell::Cell;

use wire::Rank;

use crate::buffer::Buffer;
use crate::engine::message::{Envelope, Failure, Outcome, Pattern};
use crate::engine::slab::{Id, Slab};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Sending {
        to: Rank,
    },
    /// A receive that no message has matched.
    Posted,
    Receiving {
        from: Rank,
    },
    Done,
}

pub struct Request {
    pub buffer: Buffer,
    pub state: State,
    pub outcome: Outcome,
    /// The bytes not yet accounted for.
    pub unsettled: usize,
    /// Nobody will ask for the outcome.
    pub released: bool,
    /// What it is for, and whether the program has found it unfinished: see `unfinished`.
    pub label: Pattern,
    pub is_awaited: Cell<bool>,
}

#[derive(Default)]
pub struct Requests(Slab<Request>);

impl Requests {
    #[inline(always)]
    pub fn add(&mut self, buffer: &Buffer, state: State, label: Pattern) -> Id {
        self.0.insert(Request {
            buffer: buffer.clone(),
            state,
            outcome: Outcome::default(),
            unsettled: buffer.len(),
            released: false,
            label,
            is_awaited: Cell::new(false),
        })
    }

    /// Joins a receive to its message, and returns how many of the `sent` bytes it takes.
    #[inline(always)]
    pub fn pair(&mut self, id: Id, from: Rank, envelope: Envelope, sent: usize) -> usize {
        let request = &mut self.0[id];
        request.state = State::Receiving { from };
        request.outcome = Outcome::of_receive(envelope, sent, request.buffer.len());
        request.unsettled = sent;
        request.outcome.len
    }

    /// Stores what fits of a piece of a receive's message, and accounts for all of it.
    #[inline(always)]
    pub fn store(&mut self, id: Id, offset: usize, bytes: &[u8]) {
        let buffer = &self.0[id].buffer;
        if let Some(room @ 1..) = buffer.len().checked_sub(offset) {
            buffer.write(offset, &bytes[..bytes.len().min(room)]);
        }
        self.settle(id, bytes.len());
    }

    /// Accounts for `len` bytes, and finishes the request if they were the last.
    #[inline]
    pub fn settle(&mut self, id: Id, len: usize) {
        let request = &mut self.0[id];
        request.unsettled = request.unsettled.saturating_sub(len);
        if request.unsettled == 0 {
            self.finish(id);
        }
    }

    #[inline]
    pub fn finish(&mut self, id: Id) {
        let request = &mut self.0[id];
        request.state = State::Done;
        if request.released {
            self.0.discard(id);
        }
    }

    pub fn finish_cancelled(&mut self, id: Id) {
        self.0[id].outcome.cancelled = true;
        self.finish(id);
    }

    pub fn fail(&mut self, id: Id, failure: Failure) {
        self.0[id].outcome.failure = Some(failure);
        self.finish(id);
    }

    #[inline(always)]
    pub fn outcome(&self, id: Id) -> Option<Outcome> {
        let request = &self.0[id];
        request.is_awaited.set(true);
        (request.state == State::Done).then_some(request.outcome)
    }

    #[inline(always)]
    pub fn release(&mut self, id: Id) {
        let request = &mut self.0[id];
        request.released = true;
        if request.state == State::Done {
            self.0.discard(id);
        }
    }
}

impl std::ops::Deref for Requests {
    type Target = Slab<Request>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl std::ops::DerefMut for Requests {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
