//! Requests for operations that the program carries out itself.

use std::cell::Cell;
use std::rc::Rc;

use mpi::{Result, error};

use super::Activity;
use crate::argument::Out;
use crate::callback::{Opaque, RequestFunctions};
use crate::handle::RequestHandle;
use crate::library::Library;
use crate::status::{CStatus, Report};

exports!("generalized");

pub struct Generalized {
    functions: RequestFunctions,
    complete: Cell<bool>,
    /// The program has freed it, but its handle must last until it is complete.
    abandoned: Cell<bool>,
}

impl Generalized {
    pub(super) fn is_complete(&self) -> bool {
        self.complete.get()
    }

    pub(super) fn query(&self) -> Report {
        let mut status = CStatus::EMPTY;
        let result = self.functions.query(&mut status);
        Report { status, result }
    }

    pub(super) fn finish(&self) -> Report {
        let report = self.query();
        Report {
            result: report.result.and(self.functions.free()),
            ..report
        }
    }

    pub(super) fn cancel(&self) -> Result<()> {
        self.functions.cancel(self.is_complete())
    }

    pub(super) fn abandon(&self, library: &Library, handle: RequestHandle) -> Result<()> {
        self.abandoned.set(true);
        self.free_if_over(library, handle)
    }

    fn free_if_over(&self, library: &Library, handle: RequestHandle) -> Result<()> {
        if self.is_complete() && self.abandoned.get() {
            library.requests.remove(handle)?;
            self.functions.free()?;
        }
        Ok(())
    }
}

fn grequest_start(
    library: &Library,
    query: Opaque,
    free: Opaque,
    cancel: Opaque,
    state: Opaque,
    request: Out<RequestHandle>,
) -> Result<()> {
    let generalized = Generalized {
        functions: RequestFunctions::new(query, free, cancel, state),
        complete: Cell::new(false),
        abandoned: Cell::new(false),
    };
    request.set_with(|| library.started(None, Activity::Generalized(Rc::new(generalized))))
}

fn grequest_complete(library: &Library, handle: RequestHandle) -> Result<()> {
    let request = library.generalized(handle)?;
    let request = request.ok_or_else(|| error!(Request, "the request is not a generalized one"))?;
    request.complete.set(true);
    request.free_if_over(library, handle)
}
