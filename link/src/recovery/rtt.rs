//! The round-trip estimator of RFC 9002, section 5.

use std::time::Duration;

/// In nanoseconds: dividing a `Duration` is slow for something done at every acknowledgement.
pub struct Rtt {
    latest: u64,
    smoothed: u64,
    variation: u64,
    /// `None` before the first sample.
    min: Option<u64>,
}

/// A longer sample measures a stopped process, not a path, and would delay probes for minutes.
const MAX_SAMPLE: Duration = Duration::from_secs(1);
/// A LAN's round trip without queues is shorter. A sender that has only ever seen a full queue
/// would otherwise take that for the path's length, and claim more than its share.
const MAX_BASE: u64 = 500_000;

fn nanos(time: Duration) -> u64 {
    u64::try_from(time.min(MAX_SAMPLE).as_nanos()).expect("a second is short")
}

impl Rtt {
    pub fn new(guess: Duration) -> Self {
        Self {
            latest: nanos(guess),
            smoothed: nanos(guess),
            variation: nanos(guess) / 2,
            min: None,
        }
    }

    pub fn sample(&mut self, elapsed: Duration, ack_delay: Duration) {
        let Some(min) = self.min else {
            *self = Self::new(elapsed.saturating_sub(ack_delay));
            self.min = Some(self.latest);
            return;
        };
        self.latest = nanos(elapsed);
        let min = *self.min.insert(min.min(self.latest));
        let adjusted = nanos(elapsed.saturating_sub(ack_delay)).max(min);
        self.variation = (3 * self.variation + self.smoothed.abs_diff(adjusted)) / 4;
        self.smoothed = (7 * self.smoothed + adjusted) / 8;
    }

    pub fn smoothed(&self) -> Duration {
        Duration::from_nanos(self.smoothed)
    }

    /// How many of `in_flight` bytes wait in queues, judging by how round trips have lengthened.
    pub fn queued_share(&self, in_flight: usize) -> usize {
        let queueing = self
            .min
            .map_or(0, |min| self.smoothed.saturating_sub(min.min(MAX_BASE)));
        usize::try_from(in_flight as u64 * queueing / self.smoothed.max(1)).unwrap_or(in_flight)
    }

    pub fn loss_delay(&self) -> Duration {
        Duration::from_nanos(self.smoothed.max(self.latest) * 9 / 8)
    }

    pub fn probe_timeout(&self, slack: Duration) -> Duration {
        self.smoothed() + Duration::from_nanos(4 * self.variation).max(slack)
    }
}
