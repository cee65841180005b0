//! How a waiting rank shares CPUs with the other ranks, and with strangers.
//!
//! The kernel balances load, and may well put two ranks that wait for each other on one CPU, where
//! each message costs a whole spin. And a yield to a stranger that computes costs milliseconds.

use std::cell::Cell;
use std::time::{Duration, Instant};

use channel::Bell;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The kernel may move a rank back, and a tug of war should cost little.
const MOVE_INTERVAL: Duration = Duration::from_millis(1);
/// A yield that takes this long has lost the CPU to a process that keeps it.
const COSTLY_YIELD: Duration = Duration::from_micros(500);
/// For this long afterwards the rank spins instead, and sleeps sooner.
const WARY_TIME: Duration = Duration::from_millis(20);
const WARY_SPIN_TIME: Duration = Duration::from_micros(300);

/// On a crowded host, a rank counts its neighbours once in this many yields.
const TURNS_PER_COUNT: u32 = 128;

#[derive(Default)]
pub struct Manners {
    last_move: Cell<Option<Instant>>,
    wary_until: Cell<Option<Instant>>,
    turns: Cell<u32>,
}

impl Manners {
    /// Ranks that outnumber the CPUs go at the pace of the fullest, and the kernel is slow to
    /// even out processes that keep yielding.
    #[inline(always)]
    pub fn even_out(&self, bell: &Bell) {
        let turn = self.turns.replace(self.turns.get().wrapping_add(1));
        if turn.is_multiple_of(TURNS_PER_COUNT) {
            move_to_emptier_cpu(bell);
        }
    }

    /// Lets others run, as far as that pays, in a wait that has lasted `waited`. False means that
    /// the rank should sleep.
    pub fn give_way(&self, bell: &Bell, waited: Duration, yield_now: impl FnOnce()) -> bool {
        let (now, cpu) = (Instant::now(), sched_getcpu());
        bell.note_cpu(cpu);
        if bell.others_cpus().any(|other| other == cpu) {
            if self
                .last_move
                .get()
                .is_none_or(|at| now > at + MOVE_INTERVAL)
            {
                self.last_move.set(Some(now));
                move_to_emptier_cpu(bell);
            }
        } else if self.wary_until.get().is_some_and(|until| now < until) {
            return waited < WARY_SPIN_TIME;
        }
        yield_now();
        if now.elapsed() > COSTLY_YIELD {
            self.wary_until.set(Some(Instant::now() + WARY_TIME));
        }
        true
    }
}

/// Moves this thread to a CPU that it may use and that has fewer other ranks, if there is one, and
/// leaves it free to go on.
#[cold]
fn move_to_emptier_cpu(bell: &Bell) -> Option<()> {
    let (allowed, own) = (sched_getaffinity(None).ok()?, sched_getcpu());
    bell.note_cpu(own);
    let mut counts = [0u8; CpuSet::MAX_CPU];
    for cpu in bell.others_cpus().filter(|&cpu| cpu < CpuSet::MAX_CPU) {
        counts[cpu] += 1;
    }
    let usable = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let usable = usable.take(allowed.count() as usize);
    let (here, mut emptier) = (*counts.get(own)?, CpuSet::new());
    let set = |&cpu: &usize| emptier.set(cpu);
    let likely = usable
        .filter(|&cpu| counts[cpu] < here)
        .inspect(set)
        .last()?;
    // Before the move, or the next rank to run here would follow.
    bell.note_cpu(likely);
    sched_setaffinity(None, &emptier).ok()?;
    bell.note_cpu(sched_getcpu());
    sched_setaffinity(None, &allowed).ok()
}
