//! A rank's connection to its job: what the rest of the library sends, receives and waits through.
//!
//! Everything above this module is single-threaded code. Under `MPI_THREAD_MULTIPLE` the C ABI holds
//! one lock around each call and lets the runtime drop it while waiting. The engine has a lock of
//! its own only in jobs on several hosts, where the [`deputy`] thread shares it.

mod boot;
mod deputy;
mod launcher;
mod manners;
mod os;
mod sleep;
pub mod testing;
mod threads;
mod turns;
mod wait;
mod witness;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::task::Poll;

use channel::{Bell, Board, Corrupt, Phase};
use wire::Rank;

pub use self::boot::AttachError;
use self::boot::Berth;
use self::manners::Manners;
pub use self::os::keep_freed_buffers;
use self::threads::Threads;
pub use self::threads::Unlock;
pub use self::witness::Nameplate;
use self::witness::Witness;
pub use self::world::World;
use crate::buffer::Buffer;
pub use crate::engine::{
    Arrival, Claimed, Envelope, Failure, Outcome, Pattern, SendMode, Ticket, WORLD_CONTEXT,
};
use crate::engine::{Engine, Miss};

/// For how many pauses of the CPU a blocking receive watches its sender's ring alone: a few microseconds.
const LOOKS: u32 = 128;
/// From this length on, glibc gives freed buffers back to the kernel.
const LONG_MESSAGE: usize = 128 << 10;

#[expect(
    clippy::large_enum_variant,
    reason = "one per process, and the fast path follows no pointer"
)]
enum Home {
    Alone(RefCell<Engine>),
    Shared(Arc<deputy::Shared>),
}

pub struct Runtime {
    world: World,
    home: Home,
    bell: Arc<Bell>,
    tasks: RefCell<VecDeque<wait::Task>>,
    /// Whether the future being polled has a caller waiting for it, and so may spin.
    is_blocking: Cell<bool>,
    threads: Threads,
    witness: Witness,
    manners: Manners,
    board: RefCell<Board>,
}

/// The process that has finalized a job on several hosts, and its engine.
static LEAVER: Mutex<Option<(u32, Arc<deputy::Shared>)>> = Mutex::new(None);

impl Runtime {
    /// Joins the job that this process was started for; without one, makes a world of one.
    /// Call it once: `quiesce` and `resume` serve repeated initialization.
    pub fn attach() -> Result<&'static Self, AttachError> {
        let (world, engine, bell) = Berth::find()?.take()?;
        Self::start(world, engine, bell)
    }

    fn start(world: World, mut engine: Engine, bell: Bell) -> Result<&'static Self, AttachError> {
        let bell = Arc::new(bell);
        let witness = Witness::new(engine.desk());
        let home = if engine.remote().is_some() {
            os::at_exit(leave);
            Home::Shared(deputy::start(engine, Arc::clone(&bell))?)
        } else {
            Home::Alone(RefCell::new(engine))
        };
        let (tasks, is_blocking, threads, manners) = Default::default();
        Ok(Box::leak(Box::new(Self {
            board: RefCell::new(bell.board()),
            world,
            home,
            bell,
            tasks,
            is_blocking,
            threads,
            witness,
            manners,
        })))
    }

    #[inline]
    pub fn world(&self) -> &World {
        &self.world
    }

    #[inline(always)]
    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let (mut borrowed, mut locked);
        let engine: &mut Engine = match &self.home {
            Home::Alone(engine) => {
                borrowed = engine.borrow_mut();
                &mut borrowed
            }
            Home::Shared(shared) => {
                locked = shared.lock();
                if let Err(corrupt) = locked.enter() {
                    die(corrupt);
                }
                &mut locked
            }
        };
        work(engine)
    }

    #[inline(always)]
    fn with_sound_engine<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T, Corrupt>) -> T {
        self.with_engine(work)
            .unwrap_or_else(|corrupt| die(corrupt))
    }

    /// Starts a send to a world rank. `None` means that it is complete already.
    #[inline(always)]
    pub fn send(
        &self,
        to: Rank,
        envelope: Envelope,
        data: &Buffer,
        mode: SendMode,
    ) -> Option<Ticket> {
        prepare_for(data);
        let mode = match mode {
            // A sender that must wait its turn to run is no help to its receiver.
            SendMode::Blocking if self.world.crowded => SendMode::Standard,
            SendMode::Standard if self.is_blocking.get() && !self.world.crowded => {
                SendMode::Blocking
            }
            mode => mode,
        };
        self.with_engine(
            #[inline(always)]
            |engine| engine.send(to, envelope, data, mode),
        )
    }

    #[inline(always)]
    pub fn receive(&self, pattern: Pattern, into: &Buffer) -> Ticket {
        prepare_for(into);
        self.with_engine(
            #[inline(always)]
            |engine| engine.receive(pattern, into),
        )
    }

    #[inline]
    pub fn receive_blocking(&self, pattern: Pattern, into: &Buffer) -> Outcome {
        let outcome = self.receive_soon(pattern, into, Outcome::from);
        outcome.unwrap_or_else(|| self.wait(self.receive(pattern, into)))
    }

    /// Starts a receive, as a step of a collective. `None` means that it is complete already.
    #[inline(always)]
    pub fn receive_or_post(&self, pattern: Pattern, into: &Buffer) -> Option<Ticket> {
        let received = match self.is_blocking.get() {
            true => self.receive_soon(pattern, into, drop),
            false => self.receive_at_once(pattern, into, 1, drop).ok(),
        };
        received.is_none().then(|| self.receive(pattern, into))
    }

    /// Receives a short message that is next in its ring, or will be within microseconds, and tells
    /// `then`, which must not call the runtime.
    #[inline(always)]
    pub fn receive_soon<T>(
        &self,
        pattern: Pattern,
        into: &Buffer,
        then: impl Fn(Arrival) -> T,
    ) -> Option<T> {
        if self.world.crowded {
            return self.receive_in_turn(pattern, into).map(then);
        }
        let looks = if self.threads.has_company() { 1 } else { LOOKS };
        self.receive_at_once(pattern, into, looks, then).ok()
    }

    /// The same for one that is next in a stream, without waiting.
    #[inline(always)]
    pub fn receive_from_stream<T>(
        &self,
        pattern: Pattern,
        into: &Buffer,
        then: impl Fn(Arrival) -> T,
    ) -> Option<T> {
        self.receive_at_once(pattern, into, 0, then).ok()
    }

    #[inline(always)]
    fn receive_at_once<T>(
        &self,
        pattern: Pattern,
        into: &Buffer,
        looks: u32,
        then: impl Fn(Arrival) -> T,
    ) -> Result<T, Miss> {
        self.with_engine(
            #[inline(always)]
            |engine| match engine.receive_at_once(pattern, into, looks, then) {
                Err(Miss::Corrupt) => die(Corrupt),
                outcome => outcome,
            },
        )
    }

    /// How the operation ended, if it has. This makes no progress.
    #[inline]
    pub fn outcome(&self, ticket: &Ticket) -> Option<Outcome> {
        self.with_engine(|engine| engine.outcome(ticket))
    }

    /// Gives a ticket back. An unfinished operation goes on.
    #[inline]
    pub fn release(&self, ticket: Ticket) {
        self.with_engine(|engine| engine.release(ticket));
    }

    /// Whether there may be a long send that [`Self::attend`] would speed up.
    #[inline]
    pub fn wants_attendance(&self) -> bool {
        !self.world.crowded && self.with_engine(|engine| engine.has_unattended())
    }

    /// Promises to stay in MPI until the operation is over.
    pub fn attend(&self, ticket: &Ticket) {
        self.with_engine(|engine| engine.attend_to(ticket));
    }

    /// Cancels an operation unless it has been matched. Its outcome says which.
    pub fn cancel(&self, ticket: &Ticket) {
        self.with_engine(|engine| engine.cancel(ticket));
    }

    #[inline(always)]
    pub fn wait(&self, ticket: Ticket) -> Outcome {
        loop {
            match self.collect(&ticket) {
                Some(outcome) => return outcome,
                None => self.wait_for_end(&ticket),
            }
        }
    }

    /// Returns nothing, since a large value that passes through memory stalls its reader.
    #[inline(never)]
    fn wait_for_end(&self, ticket: &Ticket) {
        if self.wants_attendance() {
            self.attend(ticket);
        }
        self.wait_until(|| self.with_engine(|engine| engine.outcome(ticket).map(drop)));
    }

    /// As `outcome`, and if there is one, gives the ticket back.
    #[inline(always)]
    fn collect(&self, ticket: &Ticket) -> Option<Outcome> {
        self.with_engine(
            #[inline(always)]
            |engine| engine.collect(ticket),
        )
    }

    /// As `collect`, but only for an operation that has gone well, whose outcome is small.
    #[inline(always)]
    pub fn collect_success(&self, ticket: &Ticket) -> Option<Arrival> {
        self.with_engine(
            #[inline(always)]
            |engine| engine.collect_success(ticket),
        )
    }

    #[inline]
    pub async fn finished(&self, ticket: Ticket) -> Outcome {
        poll_fn(|_| self.collect(&ticket).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// The oldest waiting message for `pattern`. This makes no progress.
    pub fn probe(&self, pattern: Pattern) -> Option<crate::Result<Arrival>> {
        self.look(pattern, Engine::probe)
    }

    /// As `probe`, but sets the message aside for `receive_claimed`.
    pub fn claim(&self, pattern: Pattern) -> Option<crate::Result<(Claimed, Arrival)>> {
        self.look(pattern, Engine::claim)
    }

    /// What `find` finds, or else the death that makes it vain to look again.
    fn look<T>(
        &self,
        pattern: Pattern,
        find: impl FnOnce(&mut Engine, Pattern) -> Option<T>,
    ) -> Option<crate::Result<T>> {
        let is_member = |context, rank| self.witness.is_member(context, rank);
        self.with_engine(|engine| {
            let found = find(engine, pattern).map(Ok);
            found.or_else(|| {
                Some(Err(crate::Error::dead(
                    engine.death_for(pattern, is_member)?,
                )))
            })
        })
    }

    pub fn receive_claimed(&self, message: Claimed, into: &Buffer) -> Ticket {
        prepare_for(into);
        self.with_engine(|engine| engine.receive_claimed(message, into))
    }

    /// Lets several threads call, one at a time, under a lock that `unlock` can drop.
    pub fn allow_threads(&self, unlock: Unlock) {
        self.threads.unlock.set(Some(unlock));
    }

    /// Runs `work`, which must not touch the library's state, while other threads may call.
    #[inline]
    pub fn unlocked<T>(&self, work: impl FnOnce() -> T) -> T {
        self.threads.unlocked(work)
    }

    /// Waits until all that was sent is safe, after which the process may exit.
    pub fn quiesce(&self) {
        self.wait_until(|| self.with_engine(Engine::is_settled).then_some(()));
        self.with_engine(|engine| engine.set_phase(Phase::Finalized));
        self.set_leaver(true);
    }

    /// Undoes `quiesce`, for another session.
    pub fn resume(&self) {
        self.set_leaver(false);
        self.with_engine(|engine| {
            if engine.is_replaced() {
                die(channel::SeatTaken);
            }
            engine.set_phase(Phase::Active);
        });
    }

    fn set_leaver(&self, may_leave: bool) {
        if let Home::Shared(shared) = &self.home {
            let leaver = may_leave.then(|| (std::process::id(), Arc::clone(shared)));
            *LEAVER.lock().unwrap_or_else(PoisonError::into_inner) = leaver;
        }
    }

    /// Ends the whole job with `code`.
    pub fn abort(&self, code: i32) -> ! {
        // The streams go first, since the daemon may kill us as soon as it knows.
        os::flush_streams();
        self.bell.announce_abort(code);
        launcher::abort(code);
        os::exit_at_once(code)
    }
}

/// Waits for the first long message, so that the arrays that a program makes at its start lie
/// where they would without us.
#[inline(always)]
fn prepare_for(message: &Buffer) {
    static ONCE: Once = Once::new();
    if message.len() >= LONG_MESSAGE {
        ONCE.call_once(keep_freed_buffers);
    }
}

/// Runs at exit. A script may live on after its program, and the daemon would not see that go.
extern "C" fn leave() {
    if let Ok(leaver) = LEAVER.try_lock()
        && let Some((process, shared)) = &*leaver
        && *process == std::process::id()
    {
        let mut engine = shared.lock();
        if !engine.is_replaced() {
            engine.leave();
        }
    }
}

/// Ends this rank, and so the job, when no message can be trusted any more.
#[cold]
pub(crate) fn die(cause: impl std::fmt::Display) -> ! {
    eprintln!("mpiproxy: {cause}");
    os::flush_streams();
    launcher::abort(1);
    os::exit_at_once(1)
}
