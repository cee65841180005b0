//! The words in which callers describe messages to the engine, and learn what became of them.

use serde::{Deserialize, Serialize};
use wire::Rank;

/// The context of point-to-point messages on the world communicator. No other reaches a master.
pub const WORLD_CONTEXT: u64 = 0;

/// What a receive can choose a message by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub context: u64,
    /// The sender's rank in its communicator.
    pub source: u32,
    pub tag: i32,
}

/// An envelope as frames carry it. It also passes to slow paths in two registers: in memory, even
/// the fast path would copy it with a load that must wait for all earlier stores to a ring.
#[derive(Clone, Copy)]
pub struct Words(pub u64, pub u64);

impl From<Envelope> for Words {
    #[inline(always)]
    fn from(envelope: Envelope) -> Self {
        let tag = u64::from(envelope.tag.cast_unsigned());
        Self(envelope.context, u64::from(envelope.source) | tag << 32)
    }
}

impl From<Words> for Envelope {
    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "a word holds two fields")]
    fn from(Words(context, rest): Words) -> Self {
        let (source, tag) = (rest as u32, (rest >> 32) as i32);
        Self {
            context,
            source,
            tag,
        }
    }
}

impl Envelope {
    /// Describes this message, as exchanged with `peer`.
    #[inline]
    pub(super) fn label(self, peer: Rank) -> Pattern {
        Pattern {
            context: self.context,
            source: Some(self.source),
            tag: Some(self.tag),
            peer: Some(peer),
        }
    }
}

/// The messages that a receive or probe takes. `None` is a wildcard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    pub context: u64,
    pub source: Option<u32>,
    pub tag: Option<i32>,
    /// The world rank of `source`, which says where to look first.
    pub peer: Option<Rank>,
}

impl Pattern {
    #[inline]
    pub fn accepts(&self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.source)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    /// A standard send whose caller stays inside MPI until it completes.
    Blocking,
    /// Completes only once a receive has matched.
    Synchronous,
    /// Stands in for data that this rank's death has left wrong, and fails its receive.
    SpoiledBy(Rank),
}

/// A message that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub source: u32,
    pub tag: i32,
    pub len: usize,
}

/// How a send or receive ended. For a send, only `cancelled` and `failure` mean anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub source: u32,
    pub tag: i32,
    /// The bytes stored.
    pub len: usize,
    pub cancelled: bool,
    pub failure: Option<Failure>,
}

impl Outcome {
    /// The outcome of receiving `sent` bytes into a buffer of `room`.
    #[inline]
    pub(super) fn of_receive(envelope: Envelope, sent: usize, room: usize) -> Self {
        Self {
            source: envelope.source,
            tag: envelope.tag,
            len: sent.min(room),
            cancelled: false,
            failure: (sent > room).then_some(Failure::Truncated { sent }),
        }
    }
}

impl From<Arrival> for Outcome {
    #[inline]
    fn from(Arrival { source, tag, len }: Arrival) -> Self {
        Self {
            source,
            tag,
            len,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The message was longer than the buffer, which holds its start.
    Truncated { sent: usize },
    /// No path leads to this world rank.
    Unreachable(Rank),
    /// This world rank has died, in a job that keeps going.
    Dead(Rank),
}

/// A send or receive under way. Give it back with `release`.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Ticket(pub(super) u32);

/// A message that a matched probe has set aside.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Claimed(pub(super) u32);
