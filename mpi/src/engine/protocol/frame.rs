//! What ranks put in rings and links: a three-word head and a body.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | The kind in 8 bits, the sender's epoch in 8, and a length or offset in 48. |
//! | 1 | An eager message's context, or the receive that data is for. |
//! | 2 | An eager message's source and tag. |

use std::cmp::Ordering;
use std::ops::Range;

use channel::{Corrupt, Head};
use serde::{Deserialize, Serialize};

use crate::engine::message::{Envelope, Words};
use crate::engine::slab::Id;

/// No [`Control`] is longer.
pub const MAX_CONTROL: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A message sent without asking. The body is its start.
    Eager { envelope: Envelope, len: usize },
    /// The next piece of the last eager message.
    More,
    /// A piece of an accepted message.
    Data { receive: Id, offset: usize },
    /// The body is a [`Control`].
    Control,
}

impl Frame {
    #[inline(always)]
    pub fn encode(self, epoch: u8) -> Head {
        let first = |kind: u64, size: usize| kind | u64::from(epoch) << 8 | (size as u64) << 16;
        match self {
            Self::Eager { envelope, len } => {
                let Words(second, third) = envelope.into();
                [first(0, len), second, third]
            }
            Self::More => [first(1, 0), 0, 0],
            Self::Data { receive, offset } => [first(2, offset), receive.into(), 0],
            Self::Control => [first(3, 0), 0, 0],
        }
    }

    #[inline(always)]
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the words are split into fields"
    )]
    pub fn decode([first, second, third]: Head) -> Result<Self, Corrupt> {
        let size = (first >> 16) as usize;
        Ok(match first as u8 {
            0 => Self::Eager {
                envelope: Words(second, third).into(),
                len: size,
            },
            1 => Self::More,
            2 => Self::Data {
                receive: second as Id,
                offset: size,
            },
            3 => Self::Control,
            _ => return Err(Corrupt),
        })
    }

    /// Whether the frame's sender is an earlier or later program than one in `epoch`.
    #[inline]
    pub fn age(head: Head, epoch: u8) -> Ordering {
        head[0].to_le_bytes()[1]
            .wrapping_sub(epoch)
            .cast_signed()
            .cmp(&0)
    }
}

/// A message whose data waits with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub send: Id,
    pub len: usize,
    /// Where a receiver on the same host may read it.
    pub address: Option<usize>,
    /// Whether the sender stays to stream it.
    pub is_attended: bool,
    /// See [`SendMode::SpoiledBy`](crate::engine::SendMode).
    pub spoiled_by: Option<wire::Rank>,
}

/// Asks a sender to write part of its message itself, if it gets `token` before the receiver.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub send: Id,
    pub receive: Id,
    pub range: Range<usize>,
    /// The start of the receiver's buffer.
    pub address: usize,
    pub token: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    Offer(Envelope, Offer),
    /// Answers an offer: stream `wanted`; another `settled` bytes are read already or do not fit.
    Accept {
        send: Id,
        receive: Id,
        wanted: Range<usize>,
        settled: usize,
    },
    Share(Share),
    /// The sender has written its share.
    Written {
        receive: Id,
        len: usize,
    },
    /// Room for this much more eager data.
    Credit(usize),
    /// Takes back an offer, unless a receive has matched it.
    Retract {
        send: Id,
    },
    Retracted {
        send: Id,
    },
}
