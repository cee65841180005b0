//! The one lock that makes the library safe under `MPI_THREAD_MULTIPLE`.
//!
//! A call holds it except while it waits or calls the program. Below that level nobody takes it,
//! and a call pays for one plain load.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::library::Library;

static LOCK: Mutex<()> = Mutex::new(());
/// Set before the call that grants the level returns, which the program orders before other calls.
static NEEDED: AtomicBool = AtomicBool::new(false);
static WAITING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Has no destructor, so that programs can call MPI from their own exit handlers.
    static GUARD: Cell<Option<ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Makes every later call take the lock.
pub fn require() {
    NEEDED.store(true, Relaxed);
}

#[inline]
pub fn is_needed() -> bool {
    NEEDED.load(Relaxed)
}

/// Holds the lock for the length of a call.
pub struct Held(bool);

impl Held {
    #[inline]
    pub fn if_needed() -> Self {
        if is_needed() {
            Self::always()
        } else {
            Self(false)
        }
    }

    #[cold]
    pub fn always() -> Self {
        acquire();
        Self(true)
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if self.0 {
            leave();
        }
    }
}

#[cold]
fn leave() {
    // The call may have completed what a sleeping thread waits for.
    if let Some(library) = Library::active() {
        library.runtime.nudge();
    }
    release();
}

/// Runs `work` without the lock.
pub fn released<T>(work: impl FnOnce() -> T) -> T {
    let was_held = release();
    let result = work();
    if was_held {
        // A thread that polls would otherwise win the lock back before a parked one has woken.
        if WAITING.load(Relaxed) > 0 {
            std::thread::yield_now();
        }
        acquire();
    }
    result
}

fn acquire() {
    let guard = LOCK.try_lock().ok().unwrap_or_else(|| {
        WAITING.fetch_add(1, Relaxed);
        let guard = locked(&LOCK);
        WAITING.fetch_sub(1, Relaxed);
        guard
    });
    GUARD.set(Some(ManuallyDrop::new(guard)));
}

fn release() -> bool {
    GUARD.take().map(ManuallyDrop::into_inner).is_some()
}

/// Locks `mutex` even after a panic, which the program has been told of as `MPI_ERR_INTERN`.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
