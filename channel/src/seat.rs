//! What a region holds about each of its processes.

use crate::alarm::Alarm;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64};

/// How far the program in a seat has come. The daemon reads it to judge an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// No MPI program has started here.
    Fresh,
    Active,
    Finalized,
    Aborted(i32),
}

impl Phase {
    fn encode(self) -> u64 {
        match self {
            Self::Fresh => 0,
            Self::Active => 1,
            Self::Finalized => 2,
            Self::Aborted(code) => 3 | u64::from(code.cast_unsigned()) << 32,
        }
    }

    fn decode(word: u64) -> Self {
        match word & 3 {
            0 => Self::Fresh,
            1 => Self::Active,
            2 => Self::Finalized,
            _ => Self::Aborted(((word >> 32) as u32).cast_signed()),
        }
    }
}

/// Written rarely, so that every sender can keep it cached.
#[repr(C, align(128))]
pub(crate) struct Seat {
    pub alarm: Alarm,
    epoch: AtomicU32,
    /// Names the socket that wakes this seat.
    pub bell_name: AtomicU64,
    /// A bit for each rank that has sent here. Other rings are never polled, so never touched.
    senders: [AtomicU64; 2],
    phase: AtomicU64,
    pub pid: AtomicU32,
    /// One more than the CPU on which the rank last waited; 0 before then.
    pub cpu: AtomicU32,
    /// `pid` means this process only to those in the same namespace. Zero if unknown.
    pub pid_namespace: AtomicU64,
}

impl Seat {
    pub fn phase(&self) -> Phase {
        // Acquire: pairs with `set_phase`.
        Phase::decode(self.phase.load(Acquire))
    }

    pub fn set_phase(&self, phase: Phase) {
        // Release: the seat's next program reads the rings as this one left them.
        self.phase.store(phase.encode(), Release);
    }

    /// Takes the seat unless a program is active in it, and returns the new epoch.
    pub fn take(&self) -> Option<u32> {
        let vacant = |word| matches!(Phase::decode(word), Phase::Fresh | Phase::Finalized);
        // Acquire: pairs with the last program's `set_phase`.
        self.phase
            .fetch_update(AcqRel, Acquire, |word| {
                vacant(word).then_some(Phase::Active.encode())
            })
            .ok()?;
        Some(self.epoch.fetch_add(1, Relaxed).wrapping_add(1))
    }

    pub fn epoch(&self) -> u32 {
        self.epoch.load(Relaxed)
    }

    pub fn add_sender(&self, seat: usize) {
        self.senders[seat / 64].fetch_or(1 << (seat % 64), Relaxed);
    }

    #[inline]
    pub fn senders(&self) -> u128 {
        let [low, high] = &self.senders;
        u128::from(low.load(Relaxed)) | u128::from(high.load(Relaxed)) << 64
    }
}
