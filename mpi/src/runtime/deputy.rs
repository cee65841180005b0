//! The thread that acknowledges, retransmits and flushes while the program is outside MPI.
//!
//! Only jobs on several hosts have one. It sleeps on a timer that the program's thread keeps pushing
//! back (see `engine::remote`), and runs the engine from when that expires until the program returns.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use channel::{Bell, Corrupt};
use rustix::event::{PollFd, PollFlags};

use super::{os, sleep};
use crate::engine::{Engine, Watch};

/// An engine that the program's thread and the deputy take turns at.
pub struct Shared {
    engine: Mutex<Engine>,
    /// The program's thread sleeps inside MPI, and must be the one to see what wakes it.
    /// The engine's lock orders it.
    pub is_watched: AtomicBool,
}

impl Shared {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Engine> {
        // A panic has been reported where it happened, and the job is ending.
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Starts the deputy for an engine that has a network.
pub fn start(engine: Engine, bell: Arc<Bell>) -> io::Result<Arc<Shared>> {
    let shared = Arc::new(Shared {
        engine: Mutex::new(engine),
        is_watched: AtomicBool::new(false),
    });
    let theirs = Arc::clone(&shared);
    let thread = std::thread::Builder::new().name("mpi-deputy".into());
    os::without_signals(|| {
        thread.spawn(move || {
            os::ask_for_short_turns();
            if let Err(corrupt) = serve(&theirs, &bell) {
                super::die(corrupt);
            }
        })
    })?;
    Ok(shared)
}

fn serve(shared: &Shared, bell: &Bell) -> Result<(), Corrupt> {
    let mut nap = sleep::Nap::default();
    loop {
        let mut engine = shared.lock();
        if engine.is_replaced() {
            return Ok(());
        }
        let remote = engine.remote().expect("a deputy has a network");
        remote.check_timer();
        let timer = remote.timer();
        if remote.is_attended() || shared.is_watched.load(Relaxed) {
            drop(engine);
            nap = sleep::Nap::default();
            // It fails only when interrupted.
            let _ = rustix::event::poll(&mut [PollFd::new(&timer, PollFlags::IN)], None);
            continue;
        }

        let awaited = engine.awaited();
        bell.arm(awaited);
        let moved = engine.progress_unattended()?;
        let Watch {
            mut sockets,
            deadline,
        } = engine.watch();
        let is_idle = !moved && engine.awaited() == awaited;
        drop(engine);
        if is_idle {
            sockets.push(timer);
            nap.take(bell, &Watch { sockets, deadline });
        } else {
            nap = sleep::Nap::default();
            // The lock is not fair, and the program's thread may be waiting for it.
            std::thread::yield_now();
        }
    }
}
