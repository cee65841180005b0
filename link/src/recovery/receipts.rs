//! Which of the peer's records have arrived: the replay window, and the source of our acks.

use std::time::{Duration, Instant};

use crate::ranges::Ranges;
use crate::record::Ack;

/// The replay window reaches back over this many gaps. Anything older is refused.
const MAX_RUNS: usize = 128;
/// An arrival is reported in this many acks. Gaps never fill, since lost data travels under new
/// numbers, so reporting all runs would lengthen every ack for good.
const REPEATS: usize = 6;

pub struct Receipts {
    seen: Ranges,
    floor: u64,
    newest_at: Option<Instant>,
    /// The lowest number that arrived before each of the last acks.
    lowest: [u64; REPEATS],
    due: Option<Instant>,
    steps: [[u8; 4]; Ack::MAX_STEPS],
}

impl Default for Receipts {
    fn default() -> Self {
        Self {
            seen: Ranges::default(),
            floor: 0,
            newest_at: None,
            lowest: [u64::MAX; REPEATS],
            due: None,
            steps: [[0; 4]; Ack::MAX_STEPS],
        }
    }
}

impl Receipts {
    pub fn is_fresh(&self, number: u64) -> bool {
        number >= self.floor && !self.seen.contains(number)
    }

    /// Notes a record that wants its acknowledgement `within` some time, if at all.
    pub fn insert(&mut self, now: Instant, number: u64, within: Option<Duration>) {
        let expected = self.seen.end();
        if number >= expected {
            self.newest_at = Some(now);
        }
        self.seen.insert(number..number + 1);
        if self.seen.runs().len() > MAX_RUNS {
            self.floor = self.seen.first().map_or(0, |run| run.end);
            self.seen.trim(self.floor);
        }
        if let Some(delay) = within {
            self.lowest[0] = self.lowest[0].min(number);
            // The sender should hear of a gap at once (RFC 9000, 13.2.1).
            if number != expected || delay.is_zero() {
                self.due = Some(now);
            } else if self.due.is_none() {
                self.due = Some(now + delay);
            }
        }
    }

    /// When an ack must leave, if one is owed.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Makes an ack that is owed due now.
    pub fn hurry(&mut self, now: Instant) {
        self.due = self.due.map(|_| now);
    }

    /// Makes the last ack owed again.
    pub fn repeat(&mut self, now: Instant) {
        self.due = self.newest_at.map(|_| now);
    }

    /// The ack that is owed, if any.
    pub fn take(&mut self, now: Instant) -> Option<Ack<'_>> {
        self.due.take()?;
        let lowest = self.lowest.into_iter().min()?;
        self.lowest.copy_within(..REPEATS - 1, 1);
        self.lowest[0] = u64::MAX;
        let (mut top, mut count) = (self.seen.end(), 0);
        for (run, slot) in self.seen.runs().rev().zip(&mut self.steps) {
            let Some(step) = Ack::step(top, &run) else {
                break;
            };
            *slot = step;
            count += 1;
            top = run.start;
            if top <= lowest || run.end - run.start > u16::MAX.into() {
                break;
            }
        }
        let delay = now.saturating_duration_since(self.newest_at?);
        Some(Ack {
            end: self.seen.end(),
            delay_micros: delay.as_micros().try_into().unwrap_or(u32::MAX),
            steps: &self.steps[..count],
        })
    }
}
