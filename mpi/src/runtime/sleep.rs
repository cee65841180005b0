//! What a thread does while nothing moves: spin, then yield, then sleep.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use channel::Bell;

use crate::engine::Watch;

/// Rounds of spinning before the clock is read, and between readings.
const SPINS: u32 = 64;
/// After this, a peer that shares our CPU is the likelier cause of the wait.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// Long enough to ride out a peer's copy of a few megabytes, since waking takes tens of microseconds.
const YIELD_TIME: Duration = Duration::from_millis(2);

const FIRST_NAP: Duration = Duration::from_micros(250);
const LONGEST_NAP: Duration = Duration::from_secs(1);

pub enum Step {
    /// Something has moved.
    Renew,
    Spin,
    Yield,
    Sleep,
}

/// Counts the idle rounds of one wait.
#[derive(Default)]
pub struct Patience {
    rounds: u32,
    since: Option<Instant>,
    pub waited: Duration,
    /// When the wait first went idle, if something has moved since.
    began: Option<Instant>,
    pub nap: Nap,
}

impl Patience {
    /// Starts again, because something has moved.
    #[inline]
    pub fn renew(&mut self) {
        *self = Self {
            began: self.began.or(self.since),
            ..Self::default()
        };
    }

    pub fn began(&self) -> Instant {
        self.began.or(self.since).unwrap_or_else(Instant::now)
    }

    /// With `must_share`, spinning would only keep from running whoever we wait for.
    #[inline]
    pub fn next(&mut self, must_share: bool) -> Step {
        self.rounds = self.rounds.wrapping_add(1);
        let is_spinning = !must_share && self.waited < SPIN_TIME;
        // A turn that comes back quickly is not worth a look at the clock.
        if self
            .rounds
            .is_multiple_of(if is_spinning { SPINS } else { 4 })
        {
            let now = Instant::now();
            self.waited = now - *self.since.get_or_insert(now);
        }
        match self.waited {
            _ if is_spinning => Step::Spin,
            waited if waited < YIELD_TIME => Step::Yield,
            _ => Step::Sleep,
        }
    }
}

/// Sleeps that start short and lengthen, because ranks wake each other without a fence and may
/// miss a sleeper that has only just lain down.
pub struct Nap(Duration);

impl Default for Nap {
    fn default() -> Self {
        Self(FIRST_NAP)
    }
}

impl Nap {
    /// Sleeps on an armed bell.
    pub fn take(&mut self, bell: &Bell, watch: &Watch) {
        let until_deadline = watch
            .deadline
            .map(|at| at.saturating_duration_since(Instant::now()));
        let sockets: Vec<_> = watch.sockets.iter().map(AsFd::as_fd).collect();
        bell.sleep(
            &sockets,
            until_deadline.map_or(self.0, |left| left.min(self.0)),
        );
        self.0 = LONGEST_NAP.min(self.0 * 8);
    }
}
