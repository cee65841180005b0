//! What a request handle stands for, from its start to its end.

mod arrivals;
mod completion;
mod generalized;

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use mpi::buffer::Buffer;
use mpi::request::Request;
use mpi::runtime::{Pattern, Runtime};
use mpi::{Result, ensure, error};

pub use self::arrivals::Arrivals;
use self::generalized::Generalized;
use crate::argument::Out;
use crate::comm::Comm;
use crate::constants::MPI_REQUEST_NULL;
use crate::handle::RequestHandle;
use crate::library::Library;
use crate::status::{CStatus, Report};

exports!("request");

/// Stands for every send that was complete as soon as it started, as most small ones are.
const DONE: RequestHandle = RequestHandle(0x1000);

pub struct Operation {
    activity: Activity,
    /// Whose handler hears of a failure.
    comm: Option<Rc<Comm>>,
    /// How many operations had been started before it.
    turn: u64,
    /// Starts a persistent request.
    start: Option<Rc<dyn Fn() -> Result<Activity>>>,
}

#[derive(Default)]
pub enum Activity {
    /// A persistent request between its rounds.
    #[default]
    Inactive,
    Running(Request),
    /// A receive from `MPI_PROC_NULL`, and any send that goes with it.
    FromNoProcess(Request),
    Generalized(Rc<Generalized>),
}

impl From<Request> for Activity {
    #[inline]
    fn from(request: Request) -> Self {
        Self::Running(request)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Inactive,
    Pending,
    Complete,
}

impl Activity {
    #[inline]
    fn stage(&self, runtime: &Runtime) -> Stage {
        let complete = match self {
            Self::Inactive => return Stage::Inactive,
            Self::Running(request) | Self::FromNoProcess(request) => {
                request.peek(runtime).is_some()
            }
            Self::Generalized(request) => request.is_complete(),
        };
        if complete {
            Stage::Complete
        } else {
            Stage::Pending
        }
    }

    /// Waits for its end. A generalized request must be complete already.
    #[inline(always)]
    pub fn wait(self, runtime: &Runtime) -> Report {
        match self {
            Self::Running(request) => request.wait(runtime).into(),
            other => other.wait_for_rare(runtime),
        }
    }

    fn wait_for_rare(self, runtime: &Runtime) -> Report {
        match self {
            Self::Inactive => CStatus::EMPTY.into(),
            Self::Running(request) => request.wait(runtime).into(),
            Self::FromNoProcess(request) => Report {
                status: CStatus::NO_PROCESS,
                result: request.wait(runtime).result,
            },
            Self::Generalized(request) => request.finish(),
        }
    }
}

/// Whether a call blocks until something has happened, or looks once.
#[derive(Clone, Copy)]
pub enum Patience {
    Wait,
    Test,
}

impl Patience {
    #[inline]
    pub fn until<T>(self, runtime: &Runtime, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready().or_else(|| match self {
            Self::Wait => Some(runtime.wait_until(ready)),
            Self::Test => {
                runtime.progress();
                ready()
            }
        })
    }
}

impl Library {
    /// A handle for an operation that is under way.
    #[inline(always)]
    pub fn started(
        &self,
        comm: Option<Rc<Comm>>,
        activity: impl Into<Activity>,
    ) -> Result<RequestHandle> {
        match activity.into() {
            Activity::Running(Request::Done) => Ok(DONE),
            activity => self.requests.insert(Operation {
                activity,
                comm,
                turn: self.next_turn(),
                start: None,
            }),
        }
    }

    /// A handle for a receive, if it can be completed at once.
    #[inline(always)]
    pub fn receive_at_once(&self, pattern: Pattern, into: &Buffer) -> Option<RequestHandle> {
        if !self.arrivals.has_room(self.turns.get()) {
            return None;
        }
        self.runtime.receive_from_stream(
            pattern,
            into,
            #[inline(always)]
            |arrival| self.arrivals.insert(self.next_turn(), arrival),
        )
    }

    /// A handle for an operation that `MPI_Start` starts, any number of times.
    pub fn persistent<A: Into<Activity>>(
        &self,
        comm: Rc<Comm>,
        start: impl Fn() -> Result<A> + 'static,
    ) -> Result<RequestHandle> {
        self.requests.insert(Operation {
            activity: Activity::Inactive,
            comm: Some(comm),
            turn: 0,
            start: Some(Rc::new(move || start().map(A::into))),
        })
    }

    #[inline(always)]
    fn next_turn(&self) -> u64 {
        self.turns.replace(self.turns.get() + 1)
    }

    /// Lower for a request that was started earlier, and 0 for a send that was complete at once.
    fn turn(&self, handle: RequestHandle) -> Result<u64> {
        match self.arrivals.get(handle) {
            Some((turn, _)) => Ok(turn),
            None if handle == DONE => Ok(0),
            None => self.requests.with(handle, |operation| operation.turn),
        }
    }

    /// The status of a request that was complete from its start.
    #[inline(always)]
    fn born_complete(&self, handle: RequestHandle) -> Option<CStatus> {
        match handle {
            DONE => Some(CStatus::EMPTY),
            _ => self.arrivals.get(handle).map(|(_, arrival)| arrival.into()),
        }
    }

    /// The same, and frees the request.
    #[inline(always)]
    fn finish_at_once(&self, cell: &Cell<RequestHandle>) -> Option<CStatus> {
        let status = match cell.get() {
            DONE => CStatus::EMPTY,
            handle => self.arrivals.take(handle)?.into(),
        };
        cell.set(MPI_REQUEST_NULL);
        Some(status)
    }

    /// The same, also for a plain send or receive that has ended well since.
    #[inline(always)]
    fn finish_quickly(&self, cell: &Cell<RequestHandle>) -> Option<CStatus> {
        if let Some(status) = self.finish_at_once(cell) {
            return Some(status);
        }
        let arrival = self
            .requests
            .visit(cell.get(), |operation| match operation {
                Operation {
                    activity: Activity::Running(Request::Transfer(ticket)),
                    start: None,
                    ..
                } => self.runtime.collect_success(ticket),
                _ => None,
            })??;
        drop(self.requests.remove(cell.replace(MPI_REQUEST_NULL)));
        Some(arrival.into())
    }

    #[inline]
    fn stage(&self, handle: RequestHandle) -> Result<Stage> {
        match handle {
            MPI_REQUEST_NULL => Ok(Stage::Inactive),
            _ if self.born_complete(handle).is_some() => Ok(Stage::Complete),
            _ => self
                .requests
                .with(handle, |operation| operation.activity.stage(self.runtime)),
        }
    }

    /// Waits for the request in `cell`, and then frees it or, if it is persistent, makes it inactive.
    #[inline(always)]
    fn finish(&self, cell: &Cell<RequestHandle>) -> Result<Report> {
        let handle = cell.get();
        if handle == MPI_REQUEST_NULL {
            return Ok(CStatus::EMPTY.into());
        }
        if let Some(status) = self.finish_at_once(cell) {
            return Ok(status.into());
        }
        let (persistent, generalized) = self.requests.with(handle, |operation| {
            (
                operation.start.is_some(),
                matches!(operation.activity, Activity::Generalized(_)),
            )
        })?;
        if generalized || crate::lock::is_needed() {
            self.wait_in_place(handle);
        }
        let (activity, comm) = if persistent {
            let pause = |operation: &mut Operation| {
                (mem::take(&mut operation.activity), operation.comm.clone())
            };
            self.requests.with(handle, pause)?
        } else {
            let operation = self.requests.remove(handle)?;
            cell.set(MPI_REQUEST_NULL);
            (operation.activity, operation.comm)
        };
        let report = activity.wait(self.runtime);
        Ok(Report {
            result: self.blame(comm.as_ref(), report.result),
            ..report
        })
    }

    /// Promises to wait for the request, if it is one.
    #[inline(never)]
    fn attend(&self, handle: RequestHandle) {
        self.requests.visit(handle, |operation| {
            if let Activity::Running(Request::Transfer(ticket)) = &operation.activity {
                self.runtime.attend(ticket);
            }
        });
    }

    /// Leaves the request in its table meanwhile, where another thread can cancel or complete it.
    #[inline(never)]
    fn wait_in_place(&self, handle: RequestHandle) {
        let over = || (self.stage(handle) != Ok(Stage::Pending)).then_some(());
        Patience::Wait.until(self.runtime, over);
    }

    /// The report of a request that is not pending, which stays as it is.
    fn inspect(&self, handle: RequestHandle) -> Result<Report> {
        if handle == MPI_REQUEST_NULL {
            return Ok(CStatus::EMPTY.into());
        }
        if let Some(status) = self.born_complete(handle) {
            return Ok(status.into());
        }
        if let Some(request) = self.generalized(handle)? {
            return Ok(request.query());
        }
        self.requests.with(handle, |operation| {
            let report = match &operation.activity {
                Activity::Running(request) => request.peek(self.runtime).map(Report::from),
                Activity::FromNoProcess(_) => Some(CStatus::NO_PROCESS.into()),
                _ => None,
            };
            let report = report.unwrap_or(CStatus::EMPTY.into());
            Report {
                result: self.blame(operation.comm.as_ref(), report.result),
                ..report
            }
        })
    }

    fn generalized(&self, handle: RequestHandle) -> Result<Option<Rc<Generalized>>> {
        self.requests
            .with(handle, |operation| match &operation.activity {
                Activity::Generalized(request) => Some(request.clone()),
                _ => None,
            })
    }
}

/// The number of requests in an array.
#[inline]
fn request_count(count: i32) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(Count, "the number of requests is negative: {count}"))
}

fn start(library: &Library, request: Out<RequestHandle>) -> Result<()> {
    startall(library, 1, request)
}

fn startall(library: &Library, count: i32, requests: Out<RequestHandle>) -> Result<()> {
    for handle in requests.cells(request_count(count)?)?.iter().map(Cell::get) {
        ensure!(
            library.born_complete(handle).is_none(),
            Request,
            "the request is not persistent"
        );
        let (start, comm) = library.requests.with(handle, |operation| {
            let inactive = matches!(operation.activity, Activity::Inactive);
            (
                operation.start.clone().filter(|_| inactive),
                operation.comm.clone(),
            )
        })?;
        let start =
            start.ok_or_else(|| error!(Request, "the request is active, or not persistent"));
        let activity = library.blame(comm.as_ref(), start.and_then(|start| start()))?;
        library.requests.with(handle, |operation| {
            operation.activity = activity;
            operation.turn = library.next_turn();
        })?;
    }
    Ok(())
}

fn cancel(library: &Library, request: Out<RequestHandle>) -> Result<()> {
    let handle = request.get()?;
    if library.born_complete(handle).is_some() {
        return Ok(());
    }
    if let Some(request) = library.generalized(handle)? {
        return request.cancel();
    }
    // A send to oneself that has arrived is cancelled on the spot, and programs count on that.
    library.runtime.progress();
    library.requests.with(handle, |operation| {
        if let Activity::Running(request) = &operation.activity {
            request.cancel(library.runtime);
        }
    })
}

fn request_free(library: &Library, request: Out<RequestHandle>) -> Result<()> {
    let handle = request.get()?;
    if library.finish_at_once(request.cell()?).is_some() {
        return Ok(());
    }
    let generalized = library.generalized(handle)?;
    request.set(MPI_REQUEST_NULL)?;
    if let Some(request) = generalized {
        return request.abandon(library, handle);
    }
    if let Activity::Running(request) | Activity::FromNoProcess(request) =
        library.requests.remove(handle)?.activity
    {
        request.release(library.runtime);
    }
    Ok(())
}
