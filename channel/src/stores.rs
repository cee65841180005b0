//! Whether a sender writes long bodies through its cache or past it, chosen for each receiver.
//!
//! Between cores that share a cache, passing through it is twice as fast. Between dies it is half as
//! fast, since each line is fetched from the other core twice. A hypervisor hides which is the case
//! and changes it, so now and then both ends time their copy of one body.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Instant;

use crate::MAX_BODY;
use crate::contest::Contest;
use crate::ring::{Memory, Producer};

/// A shorter body is through the cache before a store has reached memory.
const LENGTHS: RangeInclusive<usize> = 3 << 10..=MAX_BODY;
/// Lengths that share a power of two are timed together, and shorter ones along with this.
const FIRST_CLASS: usize = 4 << 10;
pub const CLASSES: usize = (MAX_BODY / FIRST_CLASS).ilog2() as usize + 1;
const SENDS_PER_TRIAL: u64 = 16;
/// At first, one trial follows another.
const FIRST_SENDS: u64 = 128;
const RETRIAL: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Cached,
    /// Straight to memory. The writer fences them.
    Bypassing,
}

impl Stores {
    /// How much room to fill for `len` bytes. Part of a line would go through the cache after all,
    /// and cost a trip between cores.
    #[inline]
    pub(crate) fn room(self, len: usize) -> usize {
        match self {
            Self::Cached => len,
            Self::Bypassing => len.next_multiple_of(64),
        }
    }
}

/// `None` where there is no choice. On aarch64 such stores are a hint that most cores ignore.
#[inline]
fn class(len: usize) -> Option<usize> {
    (cfg!(target_arch = "x86_64") && LENGTHS.contains(&len))
        .then(|| (len / FIRST_CLASS).max(1).ilog2() as usize)
}

/// How to write one body.
#[derive(Clone, Copy)]
pub struct Plan {
    pub stores: Stores,
    pub is_timed: bool,
}

const UNTIMED: Plan = Plan {
    stores: Stores::Cached,
    is_timed: false,
};

/// A body whose receiver has yet to say how long it took.
#[derive(Clone, Copy)]
struct Trial {
    stores: Stores,
    len: usize,
    seconds: f64,
    /// The ring's position after it.
    end: u64,
}

#[derive(Clone, Copy)]
struct Class {
    contest: Contest<Stores>,
    sends: u64,
    next: Plan,
    trial: Option<Trial>,
}

/// A sender's knowledge of one receiver.
pub struct Planner([Class; CLASSES]);

impl Default for Planner {
    fn default() -> Self {
        let class = Class {
            contest: Contest::new([Stores::Cached, Stores::Bypassing], RETRIAL),
            sends: 0,
            next: UNTIMED,
            trial: None,
        };
        Self([class; CLASSES])
    }
}

impl Planner {
    #[inline]
    pub fn plan(&self, len: usize) -> Plan {
        class(len).map_or(UNTIMED, |class| self.0[class].next)
    }

    /// Follows the push of a body, and plans the next. `began` is when a timed one's copy did.
    pub fn on_sent(&mut self, len: usize, began: Option<Instant>, ring: &mut Producer) {
        let Some(index) = class(len) else {
            return;
        };
        let class = &mut self.0[index];
        if let Some(began) = began {
            // The copy is not over while its stores are in flight.
            fence(SeqCst);
            class.trial = Some(Trial {
                stores: class.next.stores,
                len,
                seconds: began.elapsed().as_secs_f64(),
                end: ring.position(),
            });
        }
        class.sends += 1;
        let is_due = class.sends < FIRST_SENDS || class.sends.is_multiple_of(SENDS_PER_TRIAL);
        if let Some(trial) = (class.trial).take_if(|trial| is_due && trial.end <= ring.consumed()) {
            // Relaxed: `consumed` has acquired it. A corrupt time can only slow this ring down.
            let control = ring.memory().control();
            let nanos = control.copy_times[index].load(Relaxed);
            let seconds = trial.seconds + nanos as f64 / 1e9;
            class.contest.note(trial.stores, seconds / trial.len as f64);
            if index == CLASSES - 1 {
                let is_far = class.contest.best() == Stores::Bypassing;
                control.is_far.store(is_far.into(), Relaxed);
            }
        }
        let is_timed = is_due && class.trial.is_none();
        let stores = match is_timed {
            true => class.contest.next_trial(),
            false => class.contest.best(),
        };
        class.next = Plan { stores, is_timed };
    }
}

/// Tells the sender how long its timed body took to copy. Call it before the record is dropped.
#[cold]
pub fn report(ring: &Memory, len: usize, began: Instant) {
    if let Some(class) = class(len) {
        let nanos = began.elapsed().as_nanos().try_into().unwrap_or(u64::MAX);
        ring.control().copy_times[class].store(nanos, Relaxed);
    }
}
