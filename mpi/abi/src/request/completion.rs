//! Waiting for and testing one, any, some or all of a list of requests.

use std::cell::Cell;
use std::rc::Rc;

use mpi::{Error, Result, error};

use super::{Patience, Stage, request_count};
use crate::argument::{Array, Out, int};
use crate::comm::Comm;
use crate::constants::*;
use crate::environment::{code, handler};
use crate::handle::RequestHandle;
use crate::library::Library;
use crate::status::{CStatus, Report};

exports!("completion");

/// The requests of a call that ends them, or of one that only looks at them.
#[derive(Clone, Copy)]
enum List<'a> {
    Ending(&'a [Cell<RequestHandle>]),
    Looking(&'a [RequestHandle]),
}

impl<'a> List<'a> {
    #[inline]
    fn ending(count: i32, requests: &'a Out<RequestHandle>) -> Result<Self> {
        requests.cells(request_count(count)?).map(Self::Ending)
    }

    fn looking(count: i32, requests: &'a Array<RequestHandle>) -> Result<Self> {
        requests.slice(request_count(count)?).map(Self::Looking)
    }

    #[inline]
    fn len(self) -> usize {
        match self {
            Self::Ending(cells) => cells.len(),
            Self::Looking(handles) => handles.len(),
        }
    }

    #[inline]
    fn handle(self, index: usize) -> RequestHandle {
        match self {
            Self::Ending(cells) => cells[index].get(),
            Self::Looking(handles) => handles[index],
        }
    }

    #[inline]
    fn stage(self, library: &Library, index: usize) -> Result<Stage> {
        library.stage(self.handle(index))
    }

    #[inline(always)]
    fn report(self, library: &Library, index: usize) -> Result<Report> {
        match self {
            Self::Ending(cells) => library.finish(&cells[index]),
            Self::Looking(handles) => library.inspect(handles[index]),
        }
    }

    /// Finds the first complete request: `Some(None)` if none is active, `None` if all are pending.
    fn first_complete(
        self,
        library: &Library,
        patience: Patience,
    ) -> Result<Option<Option<usize>>> {
        let scan = || {
            let mut pending = false;
            for index in 0..self.len() {
                match self.stage(library, index)? {
                    Stage::Complete => return Ok(Some(Some(index))),
                    Stage::Pending => pending = true,
                    Stage::Inactive => {}
                }
            }
            Ok((!pending).then_some(None))
        };
        patience
            .until(library.runtime, || scan().transpose())
            .transpose()
    }

    /// The complete request that was started first, given the first in the list. Taking that one
    /// would starve the list's end, and hand a pool of receives its messages out of order.
    fn oldest_complete(self, library: &Library, first: usize) -> Result<usize> {
        let mut oldest = (library.turn(self.handle(first))?, first);
        for index in first + 1..self.len() {
            if oldest.0 == 0 {
                break;
            }
            if self.stage(library, index)? == Stage::Complete {
                oldest = oldest.min((library.turn(self.handle(index))?, index));
            }
        }
        Ok(oldest.1)
    }

    fn any(
        self,
        library: &Library,
        patience: Patience,
        position: Out<i32>,
        flag: &Cell<i32>,
        status: Out<CStatus>,
    ) -> Result<()> {
        position.set(MPI_UNDEFINED)?;
        let found = self.first_complete(library, patience)?;
        flag.set(found.is_some().into());
        match found {
            Some(Some(first)) => {
                let index = self.oldest_complete(library, first)?;
                position.set(int(index)?)?;
                self.report(library, index)?.store(status)
            }
            Some(None) => store_empty(status),
            None => Ok(()),
        }
    }

    fn some(
        self,
        library: &Library,
        patience: Patience,
        count: Out<i32>,
        indices: Out<i32>,
        statuses: Out<CStatus>,
    ) -> Result<()> {
        let (count, indices) = (count.cell()?, indices.cells(self.len())?);
        let found = self.first_complete(library, patience)?;
        let Some(Some(first)) = found else {
            count.set(if found.is_some() { MPI_UNDEFINED } else { 0 });
            return Ok(());
        };
        let mut reports = Reports::new(statuses.optional(self.len()));
        for index in first..self.len() {
            if self.stage(library, index)? == Stage::Complete {
                indices[reports.len].set(int(index)?);
                reports.push(library, index, self.report(library, index)?)?;
            }
        }
        count.set(int(reports.len)?);
        reports.result(library)
    }

    /// Waits for each in turn: progress on one is progress on all.
    #[inline(always)]
    fn all(self, library: &Library, statuses: Out<CStatus>) -> Result<()> {
        let mut reports = Reports::new(statuses.optional(self.len()));
        for index in 0..self.len() {
            if let Self::Ending(cells) = self
                && let Some(status) = library.finish_quickly(&cells[index])
            {
                reports.store(status);
                continue;
            }
            reports.push(library, index, self.report(library, index)?)?;
        }
        reports.result(library)
    }

    /// Whether none is pending, after at most one round of progress.
    fn is_over(self, library: &Library, flag: Out<i32>) -> Result<bool> {
        let mut next = 0;
        let mut scan = || {
            while next < self.len() && self.stage(library, next)? != Stage::Pending {
                next += 1;
            }
            Ok::<_, Error>((next == self.len()).then_some(()))
        };
        let over = Patience::Test
            .until(library.runtime, || scan().transpose())
            .transpose()?;
        flag.set(over.is_some().into())?;
        Ok(over.is_some())
    }

    fn test_one(self, library: &Library, flag: Out<i32>, status: Out<CStatus>) -> Result<()> {
        if self.stage(library, 0)? == Stage::Inactive {
            return flag.set(1).and(store_empty(status));
        }
        match self.is_over(library, flag)? {
            true => self.report(library, 0)?.store(status),
            false => Ok(()),
        }
    }

    fn test_all(self, library: &Library, flag: Out<i32>, statuses: Out<CStatus>) -> Result<()> {
        if self.is_over(library, flag)? {
            self.all(library, statuses)
        } else {
            Ok(())
        }
    }
}

/// Unlike other single statuses, an empty one has its error field set.
fn store_empty(status: Out<CStatus>) -> Result<()> {
    status
        .optional(1)
        .iter()
        .for_each(|cell| cell.set(CStatus::EMPTY));
    Ok(())
}

/// Fills an array of statuses, and remembers the first failure.
struct Reports<'a> {
    statuses: &'a [Cell<CStatus>],
    len: usize,
    failure: Option<Box<Failure>>,
}

struct Failure {
    error: Error,
    culprit: Option<Rc<Comm>>,
}

impl<'a> Reports<'a> {
    #[inline]
    fn new(statuses: &'a [Cell<CStatus>]) -> Self {
        Self {
            statuses,
            len: 0,
            failure: None,
        }
    }

    #[inline(always)]
    fn push(&mut self, library: &Library, index: usize, report: Report) -> Result<()> {
        let Report { mut status, result } = report;
        status.error = match result {
            Ok(()) => MPI_SUCCESS,
            Err(error) => self.note(library, index, error)?,
        };
        self.store(status);
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, status: CStatus) {
        if let Some(cell) = self.statuses.get(self.len) {
            cell.set(status);
        }
        self.len += 1;
    }

    /// Fails at once if the error will end the job: the other requests may never complete.
    #[cold]
    fn note(&mut self, library: &Library, index: usize, error: Error) -> Result<i32> {
        let culprit = library.culprit.take();
        if handler::is_fatal(library, culprit.clone()) {
            return library.blame(culprit.as_ref(), Err(error));
        }
        let code = code::record(&format!("request {index}"), &error);
        let error = error!(InStatus, "request {index} failed: {error}");
        self.failure
            .get_or_insert(Box::new(Failure { error, culprit }));
        Ok(code)
    }

    #[inline]
    fn result(self, library: &Library) -> Result<()> {
        self.failure.map_or(Ok(()), |failure| {
            library.blame(failure.culprit.as_ref(), Err(failure.error))
        })
    }
}

#[inline(always)]
fn wait(library: &Library, request: Out<RequestHandle>, status: Out<CStatus>) -> Result<()> {
    let request = request.cell()?;
    if request.get() == MPI_REQUEST_NULL {
        return store_empty(status);
    }
    library.finish(request)?.store(status)
}

fn test(
    library: &Library,
    request: Out<RequestHandle>,
    flag: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    List::ending(1, &request)?.test_one(library, flag, status)
}

fn request_get_status(
    library: &Library,
    request: RequestHandle,
    flag: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    List::Looking(&[request]).test_one(library, flag, status)
}

#[inline(always)]
fn waitall(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    statuses: Out<CStatus>,
) -> Result<()> {
    if library.runtime.wants_attendance() {
        for cell in requests.cells(request_count(count)?)? {
            library.attend(cell.get());
        }
    }
    List::ending(count, &requests)?.all(library, statuses)
}

fn testall(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    flag: Out<i32>,
    statuses: Out<CStatus>,
) -> Result<()> {
    List::ending(count, &requests)?.test_all(library, flag, statuses)
}

fn request_get_status_all(
    library: &Library,
    count: i32,
    requests: Array<RequestHandle>,
    flag: Out<i32>,
    statuses: Out<CStatus>,
) -> Result<()> {
    List::looking(count, &requests)?.test_all(library, flag, statuses)
}

fn waitany(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    position: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    List::ending(count, &requests)?.any(library, Patience::Wait, position, &Cell::new(0), status)
}

fn testany(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    position: Out<i32>,
    flag: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    List::ending(count, &requests)?.any(library, Patience::Test, position, flag.cell()?, status)
}

fn request_get_status_any(
    library: &Library,
    count: i32,
    requests: Array<RequestHandle>,
    position: Out<i32>,
    flag: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    List::looking(count, &requests)?.any(library, Patience::Test, position, flag.cell()?, status)
}

fn waitsome(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    outcount: Out<i32>,
    indices: Out<i32>,
    statuses: Out<CStatus>,
) -> Result<()> {
    List::ending(count, &requests)?.some(library, Patience::Wait, outcount, indices, statuses)
}

fn testsome(
    library: &Library,
    count: i32,
    requests: Out<RequestHandle>,
    outcount: Out<i32>,
    indices: Out<i32>,
    statuses: Out<CStatus>,
) -> Result<()> {
    List::ending(count, &requests)?.some(library, Patience::Test, outcount, indices, statuses)
}

fn request_get_status_some(
    library: &Library,
    count: i32,
    requests: Array<RequestHandle>,
    outcount: Out<i32>,
    indices: Out<i32>,
    statuses: Out<CStatus>,
) -> Result<()> {
    List::looking(count, &requests)?.some(library, Patience::Test, outcount, indices, statuses)
}
