//! The ping-pong and allreduce of messages.c, on the Rust API: messages RANKS median WORK:SIZE...

use std::time::Instant;

use mpi::{Comm, Operation, Result};

const BATCHES: usize = 7;
const BATCH_SECONDS: f64 = 0.008;
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

struct Bench<'a> {
    world: &'a Comm,
    sent: Vec<u64>,
    received: Vec<u64>,
    round: u64,
}

fn seed(round: u64, from: u32) -> u64 {
    (round * 131 + u64::from(from) + 1).wrapping_mul(0xd134_2543_de82_ef95)
}

fn fill(words: &mut [u64], mut word: u64) {
    for slot in words {
        (*slot, word) = (word, word.wrapping_add(STEP));
    }
}

/// Checks the sum of `terms` messages: every word if `thorough`, else the first and the last.
fn check(words: &[u64], first: u64, terms: u64, thorough: bool) {
    let stride = if thorough {
        1
    } else {
        (words.len() - 1).max(1)
    };
    for index in (0..words.len()).step_by(stride) {
        let expected = first.wrapping_add(STEP.wrapping_mul(terms * index as u64));
        assert_eq!(words[index], expected, "wrong data");
    }
}

impl Bench<'_> {
    /// Does one round, and returns how many operations that was.
    fn round(&mut self, is_pingpong: bool, thorough: bool) -> Result<f64> {
        self.round += 1;
        let (rank, round) = (self.world.rank(), self.round);
        if !is_pingpong {
            fill(&mut self.sent, seed(round, rank));
            self.world.allreduce(&mut self.sent, Operation::Sum)?;
            check(
                &self.sent,
                seed(round, 0).wrapping_add(seed(round, 1)),
                2,
                thorough,
            );
            return Ok(1.0);
        }
        for turn in 0..2 {
            if turn == rank {
                fill(&mut self.sent, seed(round, rank));
                self.world.send(&self.sent, 1 - rank, 0)?;
            } else {
                self.world.receive(&mut self.received, turn, 0)?;
                check(&self.received, seed(round, turn), 1, thorough);
            }
        }
        Ok(2.0)
    }

    /// The slowest rank's seconds for `rounds`, and their operations.
    fn batch(&mut self, is_pingpong: bool, rounds: u32) -> Result<(f64, f64)> {
        self.world.barrier()?;
        let start = Instant::now();
        let operations = (0..rounds)
            .map(|_| self.round(is_pingpong, false))
            .sum::<Result<_>>()?;
        let mut seconds = [start.elapsed().as_secs_f64()];
        self.round(is_pingpong, true)?;
        self.world.allreduce(&mut seconds, Operation::Max)?;
        Ok((seconds[0], operations))
    }
}

fn main() -> Result<()> {
    mpi::run(|world| {
        assert_eq!(world.size(), 2);
        for argument in std::env::args().skip(3) {
            let (work, size) = argument.split_once(':').expect("WORK:SIZE");
            let words = vec![0; size.parse::<usize>().expect("a size") / 8];
            let (sent, received, is_pingpong) = (words.clone(), words, work == "pingpong");
            let mut bench = Bench {
                world,
                sent,
                received,
                round: 0,
            };
            let mut rounds = 1;
            bench.batch(is_pingpong, rounds)?;
            while bench.batch(is_pingpong, rounds)?.0 < BATCH_SECONDS / 2.0 {
                rounds *= 2;
            }
            let time = |_| {
                bench
                    .batch(is_pingpong, rounds)
                    .map(|(seconds, count)| seconds / count)
            };
            let mut times = (0..BATCHES).map(time).collect::<Result<Vec<_>>>()?;
            times.sort_by(f64::total_cmp);
            if world.rank() == 0 {
                println!("{argument} {:.4}", times[BATCHES / 2] * 1e6);
            }
        }
        Ok(())
    })
}
