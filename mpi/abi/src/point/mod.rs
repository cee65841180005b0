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
use mpi::request::Request;
use mpi::runtime::{Pattern, Runtime, SendMode};

use crate::argument::Out;
use crate::comm::Comm;
use crate::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL};
use crate::datatype;
use crate::handle::DatatypeHandle;
use crate::library::Library;
use crate::request::Activity;
use crate::status::CStatus;

/// A call's `buf`, `count` and `datatype`.
#[derive(Clone, Copy)]
struct Data(*mut c_void, i64, DatatypeHandle);

#[allow(unsafe_code)]
impl Data {
    fn buffer(self, library: &Library) -> Result<Buffer> {
        self.lend(library, |buffer| Ok(buffer.clone()))
    }

    /// Lends the buffer where it is made. Moving it, or a struct with it, takes wide loads of what
    /// narrow stores have just written, and those wait for every earlier store to a ring.
    #[inline(always)]
    fn lend<T>(self, library: &Library, work: impl FnOnce(&Buffer) -> Result<T>) -> Result<T> {
        let Self(buf, count, datatype) = self;
        let (plain, any);
        // SAFETY: the standard has the program keep this memory for us until the transfer is over.
        work(unsafe {
            if let Some(len) = datatype::plain_len(buf, count, datatype) {
                plain = Buffer::from_raw(buf.cast(), len);
                &plain
            } else {
                any = datatype::message(library, buf, count, datatype)?;
                &any
            }
        })
    }
}

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn route(comm: &Comm, dest: i32, tag: i32) -> Result<Option<Route>> {
    match dest {
        MPI_PROC_NULL => comm.route(0, tag).map(|_| None),
        _ => Ok(Some(comm.route(dest, tag)?)),
    }
}

#[inline(always)]
fn start_send(runtime: &Runtime, route: Option<Route>, data: &Buffer, mode: SendMode) -> Request {
    match route {
        Some(route) => Request::send(runtime, route, data, mode),
        None => Request::Done,
    }
}

#[inline(always)]
fn start_receive(runtime: &Runtime, pattern: Option<Pattern>, into: &Buffer) -> Activity {
    match pattern {
        Some(pattern) => Request::Transfer(runtime.receive(pattern, into)).into(),
        None => Activity::FromNoProcess(Request::Done),
    }
}

#[inline(always)]
fn receive(
    runtime: &Runtime,
    pattern: Option<Pattern>,
    into: &Buffer,
    status: Out<CStatus>,
) -> Result<()> {
    let store = |arrival| CStatus::from(arrival).store(status);
    if let Some(pattern) = pattern
        && runtime.receive_soon(pattern, into, store).is_some()
    {
        return Ok(());
    }
    start_receive(runtime, pattern, into)
        .wait(runtime)
        .store(status)
}

/// A checked send.
struct Outgoing {
    route: Option<Route>,
    data: Buffer,
}

impl Outgoing {
    #[inline(always)]
    fn new(library: &Library, comm: &Comm, data: Data, dest: i32, tag: i32) -> Result<Self> {
        Ok(Self {
            route: route(comm, dest, tag)?,
            data: data.buffer(library)?,
        })
    }

    #[inline(always)]
    fn start(&self, runtime: &Runtime, mode: SendMode) -> Request {
        start_send(runtime, self.route, &self.data, mode)
    }
}

/// A checked receive.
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

    fn start(&self, runtime: &Runtime) -> Activity {
        start_receive(runtime, self.pattern, &self.into)
    }
}

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn pattern(comm: &Comm, source: i32, tag: i32) -> Result<Option<Pattern>> {
    let tag = (tag != MPI_ANY_TAG).then_some(tag);
    match source {
        MPI_PROC_NULL => comm.pattern(None, tag).map(|_| None),
        MPI_ANY_SOURCE => comm.pattern(None, tag).map(Some),
        _ => comm.pattern(Some(source), tag).map(Some),
    }
}
