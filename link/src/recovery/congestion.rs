//! NewReno congestion control (RFC 9002, section 7), with windows sized for a LAN and a limit
//! on queueing.

use std::time::Instant;

use super::{Rtt, Sent};
use crate::{Burst, MAX_DATAGRAM};

/// Two full bursts.
const INITIAL_WINDOW: usize = 2 * Burst::MAX_LEN;
/// Enough records in flight that a loss shows as a gap, not as a timeout.
const MIN_WINDOW: usize = 8 * MAX_DATAGRAM;
/// The window grows by a datagram per millisecond of round trip, up to this many. With only one,
/// senders behind a deep queue take seconds to even out.
const MAX_GROWTH: u128 = 8;
/// The most that a sender keeps in queues, as in TCP Vegas. More only adds delay, and senders that
/// keep equal amounts in a queue get equal shares of the link behind it, without any loss.
const MAX_QUEUED: usize = 4 * Burst::MAX_LEN;

pub struct Congestion {
    window: usize,
    max_window: usize,
    slow_start_end: usize,
    /// Bytes acknowledged since the window last grew.
    acked: usize,
    /// What was sent before this belongs to a loss that has been answered.
    recovery_start: Option<Instant>,
    /// Bytes in flight behind the last request for a prompt acknowledgement.
    unasked: usize,
}

impl Congestion {
    pub fn new(lane_window: usize) -> Self {
        Self {
            window: INITIAL_WINDOW,
            // The rest of a lane's window covers credit that is on its way.
            max_window: lane_window / 2,
            slow_start_end: usize::MAX,
            acked: 0,
            recovery_start: None,
            unasked: 0,
        }
    }

    pub fn window(&self) -> usize {
        self.window
    }

    /// Half a window at most, so that two bursts overlap, and nothing rather than a dribble.
    pub fn allowance(&self, in_flight: usize, waiting: usize) -> usize {
        let burst = (self.window / 2).min(Burst::MAX_LEN);
        if in_flight + waiting.min(burst) <= self.window {
            burst
        } else {
            0
        }
    }

    /// Asks every quarter window. A sender waits only with half a window in flight, so by then
    /// an answer is on its way; and short exchanges never pay for a separate acknowledgement.
    pub fn is_urgent(&mut self, in_flight: usize, len: usize) -> bool {
        self.unasked = self.unasked.min(in_flight) + len;
        let urgent = self.unasked >= self.window / 4;
        if urgent {
            self.unasked = 0;
        }
        urgent
    }

    fn is_answered(&self, sent: &Sent) -> bool {
        self.recovery_start.is_some_and(|start| sent.at < start)
    }

    pub fn on_acked(&mut self, sent: &Sent, in_flight: usize, rtt: &Rtt) {
        // A window that is not used has not been tested (RFC 9002, 7.8).
        if in_flight < self.window / 4 || self.is_answered(sent) {
            return;
        }
        if rtt.queued_share(in_flight.min(self.window)) > MAX_QUEUED {
            // Over a round trip, this gives back a sixteenth of the window.
            self.shrink_to(self.window.saturating_sub(sent.len / 16));
        } else if self.window < self.slow_start_end {
            self.window += sent.len;
        } else {
            self.acked += sent.len;
            if self.acked >= self.window {
                self.acked -= self.window;
                self.window +=
                    MAX_DATAGRAM * rtt.smoothed().as_millis().clamp(1, MAX_GROWTH) as usize;
            }
        }
        self.window = self.window.min(self.max_window);
    }

    /// Returns whether this is a new loss, rather than more of the last one.
    pub fn on_lost(&mut self, now: Instant, sent: &Sent, persistent: bool) -> bool {
        if self.is_answered(sent) {
            return false;
        }
        self.recovery_start = Some(now);
        // CUBIC's factor (RFC 9438), which keeps a link with shallow buffers busier than a half.
        self.shrink_to(self.window * 7 / 10);
        if persistent {
            self.window = MIN_WINDOW;
        }
        true
    }

    /// What is in flight is all that this host's own queue takes.
    pub fn on_local_queue_full(&mut self, in_flight: usize) {
        self.shrink_to(in_flight.clamp(self.window / 2, self.window));
    }

    fn shrink_to(&mut self, window: usize) {
        self.window = window.max(MIN_WINDOW);
        self.slow_start_end = self.window;
        self.acked = 0;
    }
}
