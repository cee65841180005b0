//! Waiting when several of the program's threads are inside MPI.
//!
//! They take turns under one lock, which belongs to the C ABI. One sleeper watches the bell and the
//! others follow; whoever changes anything nudges them all.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};

/// Runs its argument without the library's lock.
pub type Unlock = fn(&mut dyn FnMut());

#[derive(Default)]
pub struct Threads {
    pub unlock: Cell<Option<Unlock>>,
    /// The name of the call that the running thread is in.
    pub call: Cell<&'static str>,
    /// Whether a thread has armed the bell.
    pub has_watcher: Cell<bool>,
    followers: Cell<usize>,
    /// The threads that are inside MPI but have dropped the lock.
    away: Cell<usize>,
    nudges: Mutex<u64>,
    nudged: Condvar,
}

impl Threads {
    #[inline]
    pub fn are_allowed(&self) -> bool {
        self.unlock.get().is_some()
    }

    /// Whether another thread is waiting inside MPI too.
    #[inline]
    pub fn has_company(&self) -> bool {
        self.away.get() > 0
    }

    #[inline]
    pub fn unlocked<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(unlock) = self.unlock.get() else {
            return work();
        };
        let (mut work, mut result) = (Some(work), None);
        let call = self.call.get();
        self.away.set(self.away.get() + 1);
        unlock(&mut || result = work.take().map(|work| work()));
        self.away.set(self.away.get() - 1);
        self.call.set(call);
        result.expect("the hook runs its argument once")
    }

    /// Sleeps until the next nudge.
    pub fn follow(&self) {
        let lock = || self.nudges.lock().unwrap_or_else(PoisonError::into_inner);
        let seen = *lock();
        self.followers.set(self.followers.get() + 1);
        self.unlocked(|| drop(self.nudged.wait_while(lock(), |nudges| *nudges == seen)));
        self.followers.set(self.followers.get() - 1);
    }

    #[inline]
    pub fn nudge_followers(&self) {
        if self.followers.get() > 0 {
            *self.nudges.lock().unwrap_or_else(PoisonError::into_inner) += 1;
            self.nudged.notify_all();
        }
    }
}
