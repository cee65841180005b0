//! Threads for slow work. They come when there is work and leave when there is none, so that a
//! job whose disk hangs holds up no other, and an idle daemon has only its loop.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError};
use mio::Waker;

const IDLE_TIME: Duration = Duration::from_secs(10);

type Work<T> = Box<dyn FnOnce() -> T + Send>;

pub struct Workers<T> {
    /// It has no capacity, so it takes work only when a thread is waiting.
    idle: (Sender<Work<T>>, Receiver<Work<T>>),
    finished: (Sender<T>, Receiver<T>),
    waker: Arc<Waker>,
}

impl<T: Send + 'static> Workers<T> {
    /// `waker` is woken for each result.
    pub fn new(waker: Arc<Waker>) -> Self {
        Self {
            idle: crossbeam_channel::bounded(0),
            finished: crossbeam_channel::unbounded(),
            waker,
        }
    }

    pub fn run(&self, work: impl FnOnce() -> T + Send + 'static) {
        let Err(TrySendError::Full(work)) = self.idle.0.try_send(Box::new(work)) else {
            return;
        };
        // Handed over through a channel, so that it can be taken back if no thread can be had.
        let (hand_over, first) = crossbeam_channel::bounded(1);
        let _ = hand_over.send(work);
        let (own_first, more) = (first.clone(), self.idle.1.clone());
        let (finished, waker) = (self.finished.0.clone(), Arc::clone(&self.waker));
        let spawned = thread::Builder::new().name("worker".into()).spawn(move || {
            let later = std::iter::from_fn(|| more.recv_timeout(IDLE_TIME).ok());
            for work in own_first.try_iter().chain(later) {
                let _ = finished.send(work());
                let _ = waker.wake();
            }
        });
        if spawned.is_err() {
            first.try_iter().for_each(|work| self.run_here(work));
        }
    }

    /// Does the work on this thread, which is sooner when nothing else could be waiting.
    pub fn run_here(&self, work: impl FnOnce() -> T) {
        let _ = self.finished.0.send(work());
    }

    pub fn has_finished(&self) -> bool {
        !self.finished.1.is_empty()
    }

    pub fn next_finished(&self) -> Option<T> {
        self.finished.1.try_recv().ok()
    }
}
