//! Point-to-point communication. Here: checking the arguments of each half of a transfer.

mod buffered;
mod exchange;
mod receive;
mod send;

pub use buffered::Attachment;
pub use receive::Message;

use std::ffi::c_void;

use mpi::Result;
use mpi::buffer::Buffer;
use mpi::comm::Route;
use mpi::request::{Completion, Request};
use mpi::runtime::{Pattern, Runtime, SendMode};

use crate::comm::Comm;
use crate::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL};
use crate::handle::DatatypeHandle;
use crate::library::Library;
use crate::request::Activity;
use crate::status::{CStatus, Report};

/// A call's `buf`, `count` and `datatype`.
#[derive(Clone, Copy)]
struct Data(*mut c_void, i64, DatatypeHandle);

impl Data {
    #[inline(always)]
    #[allow(unsafe_code)]
    fn buffer(self, library: &Library) -> Result<Buffer> {
        // SAFETY: the standard has the program keep this memory for us until the transfer is over.
        unsafe { crate::datatype::message(library, self.0, self.1, self.2) }
    }
}

/// A checked send. It has no route if it goes to `MPI_PROC_NULL`.
struct Outgoing {
    route: Option<Route>,
    data: Buffer,
}

impl Outgoing {
    #[inline(always)]
    fn new(library: &Library, comm: &Comm, data: Data, dest: i32, tag: i32) -> Result<Self> {
        let route = match dest {
            MPI_PROC_NULL => comm.route(0, tag).map(|_| None)?,
            _ => Some(comm.route(dest, tag)?),
        };
        Ok(Self {
            route,
            data: data.buffer(library)?,
        })
    }

    #[inline(always)]
    fn start(&self, runtime: &Runtime, mode: SendMode) -> Request {
        match self.route {
            Some(route) => Request::send(runtime, route, &self.data, mode),
            None => Request::Done,
        }
    }
}

/// A checked receive. It has no pattern if it comes from `MPI_PROC_NULL`.
struct Incoming {
    pattern: Option<Pattern>,
    into: Buffer,
}

impl Incoming {
    #[inline(always)]
    fn new(library: &Library, comm: &Comm, data: Data, source: i32, tag: i32) -> Result<Self> {
        Ok(Self {
            pattern: pattern(comm, source, tag)?,
            into: data.buffer(library)?,
        })
    }

    #[inline(always)]
    fn start(&self, runtime: &Runtime) -> Activity {
        match self.pattern {
            Some(pattern) => Request::Transfer(runtime.receive(pattern, &self.into)).into(),
            None => Activity::FromNoProcess(Request::Done),
        }
    }

    #[inline(always)]
    fn run(&self, runtime: &Runtime) -> Report {
        match self.pattern {
            Some(pattern) => Completion::from(runtime.receive_blocking(pattern, &self.into)).into(),
            None => CStatus::NO_PROCESS.into(),
        }
    }
}

#[inline(always)]
fn pattern(comm: &Comm, source: i32, tag: i32) -> Result<Option<Pattern>> {
    let tag = (tag != MPI_ANY_TAG).then_some(tag);
    match source {
        MPI_PROC_NULL => comm.pattern(None, tag).map(|_| None),
        MPI_ANY_SOURCE => comm.pattern(None, tag).map(Some),
        _ => comm.pattern(Some(source), tag).map(Some),
    }
}
