//! Chooses how to fetch a long message from a sender that is waiting, by timing both ways.
//!
//! Neither wins everywhere. A copy by the kernel moves each byte once but pins every page, and a
//! stream moves it twice but in cache; on different processors each has been 1.5 times the faster.

use std::time::Instant;

use super::protocol::Fetch;

/// Both ways take turns for this many messages, since the first ones also fault pages in.
const FIRST_TRIALS: u32 = 6;
/// Afterwards the slower way gets one message in this many.
const RETRIAL: u32 = 64;

/// What is known of the lengths that share a power of two.
#[derive(Clone, Copy)]
struct Record {
    count: u32,
    /// Seconds per byte, by [`Fetch`].
    costs: [f64; 2],
}

impl Record {
    const NEW: Self = Self {
        count: 0,
        costs: [f64::INFINITY; 2],
    };

    fn choose(&mut self) -> Fetch {
        self.count = self.count.wrapping_add(1);
        let stream_is_faster = self.best() == Fetch::Stream;
        let streams = match self.count {
            count @ ..=FIRST_TRIALS => count % 2 == 1,
            count => stream_is_faster != count.is_multiple_of(RETRIAL),
        };
        if streams { Fetch::Stream } else { Fetch::Copy }
    }

    fn best(&self) -> Fetch {
        match self.costs[Fetch::Stream as usize] < self.costs[Fetch::Copy as usize] {
            true => Fetch::Stream,
            false => Fetch::Copy,
        }
    }

    /// Noise only ever adds time, so good news counts at once and bad news slowly.
    fn note(&mut self, fetch: Fetch, cost: f64) {
        let known = &mut self.costs[fetch as usize];
        *known = cost.min(*known * 1.05);
    }
}

pub struct Stopwatch {
    records: Vec<Record>,
    running: Option<(Instant, Fetch, usize)>,
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self {
            records: vec![Record::NEW; usize::BITS as usize],
            running: None,
        }
    }
}

impl Stopwatch {
    pub fn start(&mut self, len: usize) -> Fetch {
        let fetch = self.records[len.ilog2() as usize].choose();
        self.running = Some((Instant::now(), fetch, len));
        fetch
    }

    pub fn best(&self, len: usize) -> Fetch {
        self.records[len.ilog2() as usize].best()
    }

    pub fn stop(&mut self) {
        if let Some((start, fetch, len)) = self.running.take() {
            self.records[len.ilog2() as usize]
                .note(fetch, start.elapsed().as_secs_f64() / len as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 messages are streamed, at these costs.
    fn streamed(record: &mut Record, stream: f64, copy: f64) -> usize {
        let mut is_streamed = || {
            let fetch = record.choose();
            record.note(fetch, if fetch == Fetch::Stream { stream } else { copy });
            fetch == Fetch::Stream
        };
        (0..1000).filter(|_| is_streamed()).count()
    }

    #[test]
    fn the_faster_way_gets_nearly_all_messages_also_after_a_change() {
        let mut record = Record::NEW;
        assert!(streamed(&mut record, 1.0, 1.5) > 950);
        assert!(streamed(&mut record, 2.0, 1.5) < 50);
        assert!(streamed(&mut record, 1.0, 1.5) > 900);
    }
}
