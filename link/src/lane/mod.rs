//! Lanes: independent streams of messages within a link.
//!
//! A lane is a byte stream in which each message follows its 16-bit length. The sender may be one
//! window ahead of what the receiver's owner has read, which bounds the memory of both.

mod block;
mod inbox;
mod outbox;

pub use block::spare;
pub use inbox::Inbox;
pub use outbox::Outbox;

/// The length of a message's length.
pub const PREFIX: usize = 2;

/// Messages keep their order within a lane, and an unread lane holds up no other.
/// [`Lane::Control`] goes first; the others take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Lane {
    /// A job's orders and reports.
    Control,
    /// MPI messages: between ranks, and with a client that plays rank 0.
    Data,
    /// Files, and standard input and output.
    Bulk,
    /// Unused. The record format has room for it.
    Spare,
}

impl Lane {
    pub const COUNT: usize = 4;
    pub const ALL: [Self; Self::COUNT] = [Self::Control, Self::Data, Self::Bulk, Self::Spare];
}

/// What goes before a message of `len` bytes.
#[inline]
pub fn prefix(len: usize) -> [u8; PREFIX] {
    u16::try_from(len)
        .expect("at most MAX_MESSAGE")
        .to_le_bytes()
}
