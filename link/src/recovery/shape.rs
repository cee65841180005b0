//! How large datagrams and records should be on a path.
//!
//! A long record costs least to seal, but is lost with any one of its datagrams. So records shrink
//! fast under loss and grow back slowly.

use std::time::{Duration, Instant};

use crate::{Burst, MAX_DATAGRAM};

/// A size that every path is taken to carry, as in QUIC.
pub const SAFE_DATAGRAM: usize = 1200;
/// Leaves room for data beside the longest trailer.
const MIN_DATAGRAM: usize = 256;
const MAX_SPAN: usize = Burst::MAX_LEN / MIN_DATAGRAM + 1;
const FULL_SPAN: usize = Burst::MAX_LEN / MAX_DATAGRAM;
/// Records double after this many of their size have arrived with no loss.
const CLEAN_RUN: usize = 64;
/// After this many losses of large datagrams, and no arrival, the path is taken to swallow them.
const BLACK_HOLE_LOSSES: u32 = 3;
const BLACK_HOLE_RETRY: Duration = Duration::from_secs(10);

pub struct Shape {
    /// What the route allows.
    limit: usize,
    /// Datagrams in a record.
    span: usize,
    max_span: usize,
    clean_bytes: usize,
    large_losses: u32,
    black_hole_until: Option<Instant>,
}

impl Shape {
    pub fn new(spanning: bool) -> Self {
        let max_span = if spanning { MAX_SPAN } else { 1 };
        Self {
            limit: MAX_DATAGRAM,
            span: max_span,
            max_span,
            clean_bytes: 0,
            large_losses: 0,
            black_hole_until: None,
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit.clamp(MIN_DATAGRAM, MAX_DATAGRAM);
    }

    pub fn datagram(&self) -> usize {
        match self.black_hole_until {
            Some(_) => self.limit.min(SAFE_DATAGRAM),
            None => self.limit,
        }
    }

    pub fn record(&self) -> usize {
        self.span * self.datagram()
    }

    pub fn on_acked(&mut self, now: Instant, len: usize) {
        if len > SAFE_DATAGRAM {
            self.large_losses = 0;
        }
        self.black_hole_until.take_if(|until| *until <= now);
        if self.span < self.max_span {
            self.clean_bytes += len;
            if self.clean_bytes >= CLEAN_RUN * self.record() {
                self.clean_bytes = 0;
                self.span = (2 * self.span).min(self.max_span);
            }
        }
    }

    pub fn on_loss(&mut self, now: Instant, len: usize) {
        self.span = (self.span.min(FULL_SPAN) / 4).max(1);
        self.clean_bytes = 0;
        if len.min(self.datagram()) > SAFE_DATAGRAM {
            self.large_losses += 1;
            if self.large_losses >= BLACK_HOLE_LOSSES {
                self.large_losses = 0;
                self.black_hole_until = Some(now + BLACK_HOLE_RETRY);
            }
        }
    }
}
