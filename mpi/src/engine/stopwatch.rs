//! Chooses how to fetch a long message from a sender that is waiting, by timing both ways.
//!
//! Neither wins everywhere. A copy by the kernel moves each byte once but pins every page, and a
//! stream moves it twice but in cache; on different processors each has been 1.5 times the faster.

use std::time::Instant;

use channel::Contest;

use super::protocol::Fetch;

/// The slower way gets one message in this many.
const RETRIAL: u32 = 64;

pub struct Stopwatch {
    /// One for the lengths that share a power of two.
    contests: Vec<Contest<Fetch>>,
    running: Option<(Instant, Fetch, usize)>,
}

impl Default for Stopwatch {
    fn default() -> Self {
        let contest = Contest::new([Fetch::Copy, Fetch::Stream], RETRIAL);
        Self {
            contests: vec![contest; usize::BITS as usize],
            running: None,
        }
    }
}

impl Stopwatch {
    pub fn start(&mut self, len: usize) -> Fetch {
        let fetch = self.contests[len.ilog2() as usize].next_trial();
        self.running = Some((Instant::now(), fetch, len));
        fetch
    }

    pub fn best(&self, len: usize) -> Fetch {
        self.contests[len.ilog2() as usize].best()
    }

    pub fn stop(&mut self) {
        if let Some((start, fetch, len)) = self.running.take() {
            self.contests[len.ilog2() as usize]
                .note(fetch, start.elapsed().as_secs_f64() / len as f64);
        }
    }
}
