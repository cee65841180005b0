//! What two ranks measure between themselves.

use std::hint::black_box;

use anyhow::{Context, Result};
use mpi::Comm;

use super::payload::WORD;
use super::stopwatch::{self, Batch};
use super::{Effort, Line, Pair, Test};

const DATA: i32 = 0;
const CONTROL: i32 = 1;
/// Enough to fill a fast link, and still over soon on one of a few megabits.
const BULK: usize = 256 << 10;
const LARGEST: usize = 4 << 20;
/// The most messages of a stream that are under way at once, and the most bytes.
const WINDOW: usize = 64;
const WINDOW_BYTES: usize = 4 << 20;
/// A sweep ends at the size whose trip takes this many seconds.
const LONGEST_TRIP: f64 = 0.2;
const STEPS: u32 = 1000;

/// This rank's end of a pair.
#[derive(Clone, Copy)]
pub struct End<'a> {
    world: &'a Comm,
    pair: Pair,
    effort: Effort,
    peer: u32,
    /// The leader is on the pair's first host. It sends, keeps the time and reports.
    leads: bool,
}

pub fn survey(end: &End<'_>) -> Result<()> {
    end.report(Test::Latency, WORD, end.latency(WORD)?)?;
    end.report(Test::MessageRate, WORD, end.message_rate(WORD)?)?;
    let bandwidth = |end: &End<'_>| {
        let rate = end.message_rate(BULK)?;
        end.report(Test::Bandwidth, BULK, rate * BULK as f64)
    };
    bandwidth(end)?;
    match end.pair {
        [a, b] if a != b => bandwidth(&end.reversed()),
        _ if end.leads => end.report(Test::Compute, 0, compute(end.effort)?),
        _ => Ok(()),
    }
}

pub fn sweep(end: &End<'_>) -> Result<()> {
    let doublings = match end.effort {
        Effort::Quick => 2,
        Effort::Full => 1,
    };
    for power in (WORD.ilog2()..=LARGEST.ilog2()).step_by(doublings) {
        let bytes = 1 << power;
        let (trip, rate) = (end.latency(bytes)?, end.message_rate(bytes)?);
        end.report(Test::LatencyBySize, bytes, trip)?;
        end.report(Test::BandwidthBySize, bytes, rate * bytes as f64)?;
        if end.agree((trip > LONGEST_TRIP).into())? != 0 {
            break;
        }
    }
    Ok(())
}

/// Steps per second of a chain of arithmetic, which shows a core that is slow, throttled or busy.
fn compute(effort: Effort) -> Result<f64> {
    let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let time = stopwatch::time(effort.budget(), Ok, |batch| {
        for stamp in batch.stamps() {
            black_box((0..STEPS).fold(black_box(stamp.serial), step));
        }
        Ok(())
    })?;
    Ok(f64::from(STEPS) / time)
}

impl<'a> End<'a> {
    /// `None` unless this rank is one of the two.
    pub fn of(world: &'a Comm, pair: Pair, effort: Effort) -> Option<Self> {
        let ranks = [2 * pair[0], 2 * pair[1] + 1];
        let side = ranks.iter().position(|&rank| rank == world.rank())?;
        Some(Self {
            world,
            pair,
            effort,
            peer: ranks[1 - side],
            leads: side == 0,
        })
    }

    fn reversed(&self) -> Self {
        Self {
            pair: [self.pair[1], self.pair[0]],
            leads: !self.leads,
            ..*self
        }
    }

    fn report(&self, test: Test, bytes: usize, value: f64) -> Result<()> {
        let figure = Line::Figure {
            test,
            pair: Some(self.pair),
            bytes: bytes as u64,
            value,
        };
        if self.leads { figure.print() } else { Ok(()) }
    }

    fn agree(&self, number: u64) -> Result<u64> {
        let mut number = [number];
        match self.leads {
            true => self.world.send(&number, self.peer, CONTROL)?,
            false => _ = self.world.receive(&mut number, self.peer, CONTROL)?,
        }
        Ok(number[0])
    }

    fn time(&self, run: impl FnMut(Batch) -> Result<()>) -> Result<f64> {
        stopwatch::time(self.effort.budget(), |count| self.agree(count), run)
            .with_context(|| format!("on {}, from rank {}", self.world.host_name(), self.peer))
    }

    /// Half a round trip, in seconds.
    fn latency(&self, bytes: usize) -> Result<f64> {
        let (world, peer) = (self.world, self.peer);
        let mut message = vec![0; bytes / WORD];
        let round_trip = self.time(|batch| {
            for stamp in batch.stamps() {
                for (stamp, sends) in [(stamp, self.leads), (stamp.part(1), !self.leads)] {
                    if sends {
                        stamp.write(&mut message);
                        world.send(&message, peer, DATA)?;
                    } else {
                        world.receive(&mut message, peer, DATA)?;
                        stamp.check(&message)?;
                    }
                }
            }
            Ok(())
        })?;
        Ok(round_trip / 2.0)
    }

    /// Messages per second in a stream from the leader.
    fn message_rate(&self, bytes: usize) -> Result<f64> {
        let (window, len) = ((WINDOW_BYTES / bytes).clamp(2, WINDOW), bytes / WORD);
        let (mut memory, mut stamps) = (vec![0; window * len], Vec::new());
        let time = self.time(|batch| {
            let mut left = batch.stamps().peekable();
            while left.peek().is_some() {
                stamps.clear();
                stamps.extend(left.by_ref().take(window));
                let messages = &mut memory[..stamps.len() * len];
                if self.leads {
                    (stamps.iter().zip(messages.chunks_mut(len)))
                        .for_each(|(stamp, message)| stamp.write(message));
                    self.send_all(messages, len)?;
                } else {
                    self.receive_all(messages, len)?;
                    (stamps.iter().zip(messages.chunks(len)))
                        .try_for_each(|(stamp, message)| stamp.check(message))?;
                }
            }
            // The clock stops when all has arrived, not when all has been buffered.
            self.reversed().agree(0).map(drop)
        })?;
        Ok(time.recip())
    }

    fn send_all(&self, messages: &[u64], len: usize) -> mpi::Result<()> {
        self.world.scope(|scope| {
            (messages.chunks(len)).try_for_each(|message| scope.send(message, self.peer, DATA))
        })
    }

    fn receive_all(&self, messages: &mut [u64], len: usize) -> mpi::Result<()> {
        self.world.scope(move |scope| {
            // Moved, not borrowed again, so that the parts can outlive this closure.
            { messages }
                .chunks_mut(len)
                .try_for_each(|message| scope.receive(message, self.peer, DATA).map(drop))
        })
    }
}
