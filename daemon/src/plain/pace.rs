//! Spaces out plain replies, since nothing tells us when a client's socket is full.

use std::time::{Duration, Instant};

/// A default receive buffer holds 208 KiB, so at this rate a client may stall for some 17 ms.
const BUDGET: usize = 24 << 10;
const PERIOD: Duration = Duration::from_millis(2);

/// What one client may still be sent in the current period.
pub struct Pace {
    period_end: Instant,
    spent: usize,
    held_back: bool,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            period_end: now + PERIOD,
            spent: 0,
            held_back: false,
        }
    }

    /// Starts a new period if it is time.
    pub fn handle_timeout(&mut self, now: Instant) {
        if now >= self.period_end {
            *self = Self::new(now);
        }
    }

    /// Whether a datagram of `len` bytes may leave now. If so, it is charged.
    pub fn admit(&mut self, len: usize) -> bool {
        // Linux charges a socket for a datagram's whole allocation, not for its length.
        let cost = if len <= 64 { 768 } else { 2304 };
        self.held_back = self.spent + cost > BUDGET;
        if !self.held_back {
            self.spent += cost;
        }
        !self.held_back
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.held_back.then_some(self.period_end)
    }
}
