//! How far apart the first two CPUs are. A hypervisor changes that every so often, and with it every
//! time between ranks, so only times from one spell can be compared.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::race::median;

const BATCHES: u32 = 9;
const TRIPS: u32 = 1000;
/// Spells differ threefold, and probes within one by a third.
const SPELL_FACTOR: f64 = 1.8;

/// The microseconds that a word takes from one CPU to the other, in a bare loop.
#[derive(Clone, Copy)]
pub struct Distance(pub f64);

impl Distance {
    /// Zero with only one CPU.
    pub fn probe() -> Self {
        let allowed = sched_getaffinity(None).expect("a thread may ask for its own CPUs");
        let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let (Some(first), Some(second)) = (cpus.next(), cpus.next()) else {
            return Self(0.0);
        };
        let count = AtomicU32::new(0);
        std::thread::scope(|scope| {
            scope.spawn(|| bounce(&count, 0, first));
            let other = scope.spawn(|| bounce(&count, 1, second));
            Self(other.join().expect("it does not panic"))
        })
    }

    pub fn is_like(self, other: Self) -> bool {
        self.0.max(other.0) <= SPELL_FACTOR * self.0.min(other.0)
    }
}

/// Takes every other turn at counting, from `side` on.
fn bounce(count: &AtomicU32, side: u32, cpu: usize) -> f64 {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).expect("the CPU is allowed");
    median((0..BATCHES).map(|batch| {
        let start = Instant::now();
        for turn in (batch * TRIPS + side..(batch + 1) * TRIPS).step_by(2) {
            while count.load(Relaxed) != turn {
                std::hint::spin_loop();
            }
            count.store(turn + 1, Relaxed);
        }
        start.elapsed().as_secs_f64() * 1e6 / f64::from(TRIPS)
    }))
}
