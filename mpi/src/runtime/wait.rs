//! Making progress until something has happened, and running collectives meanwhile.
//!
//! A collective is a future. There are no wakers: each round of progress polls them all.

use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::sleep::{Nap, Patience, Step};
use super::{Home, Runtime};
use crate::engine::Engine;

pub type Task = Pin<Box<dyn Future<Output = ()>>>;

#[inline]
fn poll_once<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

impl Runtime {
    /// One round of progress, for a call that must not wait.
    pub fn progress(&self) {
        if self.advance() {
            return;
        }
        if self.witness.is_asked() {
            self.testify(None, &mut || false);
        }
        // A program that polls in a loop would otherwise keep its peers off the CPU.
        if self.world.crowded {
            self.unlocked(std::thread::yield_now);
        }
    }

    /// Makes progress until `ready` has a value.
    #[inline(always)]
    pub fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        ready().unwrap_or_else(|| self.wait_on(ready))
    }

    #[inline(never)]
    fn wait_on<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut patience = Patience::default();
        loop {
            let must_share = self.world.crowded || self.threads.has_company();
            let step = match self.advance() {
                true => Step::Renew,
                false => patience.next(must_share),
            };
            match step {
                Step::Renew => patience.renew(),
                Step::Spin => self.unlocked(std::hint::spin_loop),
                Step::Yield if self.give_way(must_share, patience.waited) => {}
                Step::Yield | Step::Sleep => {
                    let mut value = None;
                    let is_ready = &mut || {
                        value = ready();
                        value.is_some()
                    };
                    if self.witness.is_asked() {
                        self.testify(Some(patience.began()), is_ready);
                    } else if self.sleep_unless(&mut patience.nap, is_ready) {
                        patience.renew();
                    }
                    if let Some(value) = value {
                        return value;
                    }
                }
            }
            if let Some(value) = ready() {
                return value;
            }
        }
    }

    /// Lets others run. False if there is a question to answer, or sleeping would be better.
    #[inline(never)]
    fn give_way(&self, must_share: bool, waited: Duration) -> bool {
        let yield_now = || self.unlocked(std::thread::yield_now);
        if self.witness.is_asked() {
            return false;
        }
        if !must_share {
            return self.manners.give_way(&self.bell, waited, yield_now);
        }
        if self.world.crowded {
            self.manners.even_out(&self.bell);
        }
        yield_now();
        true
    }

    #[inline]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait_until(|| {
            let was_blocking = self.is_blocking.replace(true);
            let value = poll_once(future.as_mut());
            self.is_blocking.set(was_blocking);
            value
        })
    }

    /// Starts `task`, which later progress finishes.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.run(Box::pin(task));
    }

    /// Polls a task, and keeps it unless it has finished. True if it has.
    fn run(&self, mut task: Task) -> bool {
        let is_finished = poll_once(task.as_mut()).is_some();
        if !is_finished {
            self.tasks.borrow_mut().push_back(task);
        }
        is_finished
    }

    /// Moves messages and tasks. True if anything moved.
    #[inline]
    pub(super) fn advance(&self) -> bool {
        let mut moved = self.with_sound_engine(Engine::progress);
        if !self.tasks.borrow().is_empty() {
            moved |= self.run_tasks();
        }
        if self.world.keep_going && !moved {
            let is_member = |context, rank| self.witness.is_member(context, rank);
            moved = self.with_engine(|engine| engine.interrupt_receives(is_member));
        }
        if moved {
            self.nudge();
        }
        moved
    }

    fn run_tasks(&self) -> bool {
        let count = self.tasks.borrow().len();
        // A task is out of the list while it runs, since it may call the program, and that MPI.
        let next = || self.tasks.borrow_mut().pop_front();
        std::iter::from_fn(next)
            .take(count)
            .fold(false, |any, task| self.run(task) | any)
    }

    /// Sleeps, unless a last look finds that something has moved or `is_ready`; then returns true.
    #[cold]
    fn sleep_unless(&self, nap: &mut Nap, is_ready: &mut dyn FnMut() -> bool) -> bool {
        if self.threads.has_watcher.get() {
            // Another thread may have had the lock, and news, since our last look.
            let has_news = is_ready();
            if !has_news && self.threads.has_watcher.get() {
                self.threads.follow();
            }
            return has_news;
        }
        self.set_watching(true);
        let awaited = self.with_engine(|engine| engine.awaited());
        self.bell.arm(awaited);
        let has_news = self.advance() | is_ready();
        let (watch, now_awaited) = self.with_engine(|engine| (engine.watch(), engine.awaited()));
        if !has_news && awaited == now_awaited && !self.witness.is_asked() {
            self.unlocked(|| nap.take(&self.bell, &watch));
        }
        self.bell.disarm();
        self.set_watching(false);
        // One of them may have to watch next.
        self.threads.nudge_followers();
        has_news
    }

    fn set_watching(&self, is_watching: bool) {
        self.threads.has_watcher.set(is_watching);
        if let Home::Shared(shared) = &self.home {
            shared.is_watched.store(is_watching, Relaxed);
            // This call may be the program's last for long, so the timer must be running.
            self.with_engine(|_| ());
        }
    }

    /// Wakes the program's other threads that sleep in MPI, so that they look again.
    #[inline]
    pub fn nudge(&self) {
        if self.threads.are_allowed() {
            if self.threads.has_watcher.get() {
                self.bell.ring();
            }
            self.threads.nudge_followers();
        }
    }
}
