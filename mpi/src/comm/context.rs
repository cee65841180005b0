//! The numbers that keep the traffic of communicators apart.
//!
//! A new communicator's number is a hash of what all of its members already know, so making one
//! takes no round of agreement, and no number comes back to meet a freed communicator's messages.
//! Only the communicators that one process uses must differ: a thousand of them collide with a
//! chance of about 1 in 10^13.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use wire::Rank;

use crate::runtime::WORLD_CONTEXT;

/// Even: the odd number after it carries the same communicator's collectives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Context(pub u64);

impl Context {
    pub const WORLD: Self = Self(WORLD_CONTEXT);

    /// One that no other process makes, for members that share no communicator to derive it from.
    pub fn fresh(maker: Rank) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self::WORLD.derive(("fresh", maker, MADE.fetch_add(1, Ordering::Relaxed)))
    }

    /// The same on every architecture, which the standard library's hashers do not promise.
    pub fn derive(self, distinction: impl Serialize) -> Self {
        let hasher = postcard::to_io(&(self.0, distinction), blake3::Hasher::new());
        let mut number = [0; 8];
        hasher
            .expect("hashing cannot fail")
            .finalize_xof()
            .fill(&mut number);
        Self(u64::from_le_bytes(number) & !1)
    }

    pub fn collective(self) -> u64 {
        self.0 | 1
    }
}
