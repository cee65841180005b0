//! Reliable, ordered, encrypted messages over UDP.
//!
//! [`Link`] is the protocol between two parties, without I/O. The CLI and daemons use it through an
//! [`Endpoint`], which adds handshakes and a socket. Ranks derive their keys and drive links
//! themselves, with [`Socket`] and [`Assembler`]. docs/link.md describes the wire format.
#![forbid(unsafe_code)]

mod endpoint;
mod key;
mod lane;
mod link;
mod ranges;
mod record;
mod recovery;
mod socket;

pub use endpoint::{CloseReason, Endpoint, Event, LinkId, Switchboard};
pub use key::{ClusterKey, KeyError};
pub use lane::Lane;
pub use link::{Config, Delay, Delivery, Link, Rejected, SendError, Stats};
pub use record::{Assembler, Burst, Cipher, Direction, Kind, Label, Session};
pub use socket::{Arrival, Departure, Route, Socket, canonical, largest_datagram, own_addresses};

/// The version of everything that travels between hosts. Only equal versions talk.
pub const VERSION: u8 = 1;

/// The largest datagram that is ever sent.
pub const MAX_DATAGRAM: usize = 1448;
/// The longest reliable message. With its framing it fills one burst.
pub const MAX_MESSAGE: usize = 64_900;
/// The longest unreliable message. Sealed, it fits the smallest MTU that IPv6 allows.
pub const MAX_UNRELIABLE: usize = 1160;
/// The largest datagram that a rank hands to its daemon, which leaves room to address it.
pub const MAX_RELAYED: usize = 1120;

/// Bytes from the kernel's random generator.
pub fn random<const N: usize>() -> [u8; N] {
    const { assert!(N <= 256, "longer reads may come up short") };
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })
    .expect("Linux has had getrandom since 3.17");
    bytes
}

/// The earlier of two deadlines, where `None` is never.
pub fn earliest<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (a, b) => a.or(b),
    }
}
