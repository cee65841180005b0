//! What an endpoint tells its owner.

use serde::{Deserialize, Serialize};

use crate::{Lane, Route, VERSION};

/// Names a link within its endpoint. Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId(pub(super) u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The peer of a link that we opened holds the key.
    Connected(LinkId),
    /// A live holder of the key has opened a link to us.
    Accepted(LinkId),
    /// A lane that was empty holds a message.
    Readable(LinkId, Lane),
    /// A lane that refused a message has room for any.
    Writable(LinkId, Lane),
    Unreliable(LinkId, Vec<u8>),
    /// A bare datagram whose first byte is 0 to 3. Anybody may have sent it.
    Plain(Route, Vec<u8>),
    /// Nothing has come from the peer for two seconds.
    Silent(LinkId),
    /// A silent peer is back.
    Heard(LinkId),
    /// The link has ended. Messages that came before stay until they are taken or it is closed.
    Closed(LinkId, CloseReason),
}

impl Event {
    pub fn link(&self) -> Option<LinkId> {
        match *self {
            Self::Connected(id)
            | Self::Accepted(id)
            | Self::Readable(id, _)
            | Self::Writable(id, _)
            | Self::Unreliable(id, _)
            | Self::Silent(id)
            | Self::Heard(id)
            | Self::Closed(id, _) => Some(id),
            Self::Plain(..) => None,
        }
    }
}

/// Why a link ended. The text is meant to follow the peer's name and a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CloseReason {
    #[error("it closed the connection")]
    Goodbye,
    #[error("no answer; check that the host is up and that its firewall passes the UDP port")]
    NoAnswer,
    #[error("nothing listens on its UDP port; check that mpiproxy runs there")]
    PortUnreachable,
    #[error("no route leads to it; check the address and this host's network and firewall")]
    NoRoute,
    #[error("it holds another key; give every host the same key file")]
    KeyRefused,
    #[error("it speaks protocol version {0}, not {VERSION}; install the same release everywhere")]
    OtherVersion(u8),
    #[error("it no longer knows this connection; it was restarted, or gave up on us")]
    Restarted,
    #[error("it has been silent for too long; check the host and the network")]
    Silence,
    #[error("it broke the protocol; install the same release everywhere")]
    Violation,
}
