//! Receives and probes.

use std::ffi::c_void;
use std::rc::Rc;

use mpi::Result;
use mpi::request::Request;
use mpi::runtime::{Arrival, Claimed};

use super::{Data, Incoming, pattern, receive, start_receive};
use crate::argument::Out;
use crate::comm::Comm;
use crate::constants::{MPI_MESSAGE_NO_PROC, MPI_MESSAGE_NULL};
use crate::handle::{CommHandle, DatatypeHandle, MessageHandle, RequestHandle};
use crate::library::Library;
use crate::request::{Activity, Patience};
use crate::status::CStatus;

exports!("receive");

/// What a matched probe took out of reach of other receives.
pub struct Message {
    claimed: Claimed,
    comm: Rc<Comm>,
}

#[inline(always)]
fn recv(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let pattern = pattern(&comm, source, tag)?;
    Data(buf, count, datatype).lend(
        library,
        #[inline(always)]
        |into| receive(library.runtime, pattern, into, status),
    )
}

#[inline(always)]
fn irecv(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    let (comm, request) = (library.comm(comm)?, request.cell()?);
    let (runtime, pattern) = (library.runtime, pattern(&comm, source, tag)?);
    request.set(Data(buf, count, datatype).lend(
        library,
        #[inline(always)]
        |into| {
            if let Some(pattern) = pattern
                && let Some(handle) = library.receive_at_once(pattern, into)
            {
                return Ok(handle);
            }
            library.started(Some(comm), start_receive(runtime, pattern, into))
        },
    )?);
    Ok(())
}

fn recv_init(
    library: &'static Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let message = Incoming::new(library, &comm, Data(buf, count, datatype), source, tag)?;
    request.set_with(|| library.persistent(comm, move || Ok(message.start(library.runtime))))
}

fn probe(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
) -> Result<()> {
    look(library, source, tag, comm, status, Patience::Wait).map(drop)
}

fn iprobe(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    flag: Out<i32>,
    status: Out<CStatus>,
) -> Result<()> {
    flag.set_with(|| Ok(look(library, source, tag, comm, status, Patience::Test)?.into()))
}

fn look(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
    patience: Patience,
) -> Result<bool> {
    let runtime = library.runtime;
    let found = match pattern(&*library.comm(comm)?, source, tag)? {
        Some(pattern) => patience
            .until(runtime, || runtime.probe(pattern))
            .transpose()?
            .map(CStatus::from),
        None => Some(CStatus::NO_PROCESS),
    };
    Ok(found.map(|found| found.store(status)).is_some())
}

fn mprobe(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    message: Out<MessageHandle>,
    status: Out<CStatus>,
) -> Result<()> {
    message.set_with(|| claim(library, source, tag, comm, status, Patience::Wait))
}

fn improbe(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    flag: Out<i32>,
    message: Out<MessageHandle>,
    status: Out<CStatus>,
) -> Result<()> {
    flag.set_with(|| {
        message.set_with(|| claim(library, source, tag, comm, status, Patience::Test))?;
        Ok((message.get()? != MPI_MESSAGE_NULL).into())
    })
}

fn claim(
    library: &Library,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
    patience: Patience,
) -> Result<MessageHandle> {
    let (runtime, comm) = (library.runtime, library.comm(comm)?);
    let Some(pattern) = pattern(&comm, source, tag)? else {
        CStatus::NO_PROCESS.store(status);
        return Ok(MPI_MESSAGE_NO_PROC);
    };
    let keep = |(claimed, arrival): (Claimed, Arrival)| {
        CStatus::from(arrival).store(status);
        library.messages.insert(Message { claimed, comm })
    };
    patience
        .until(runtime, || runtime.claim(pattern))
        .transpose()?
        .map_or(Ok(MPI_MESSAGE_NULL), keep)
}

fn mrecv(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    message: Out<MessageHandle>,
    status: Out<CStatus>,
) -> Result<()> {
    let (comm, activity) = accept(library, Data(buf, count, datatype), message)?;
    library.blame(comm.as_ref(), activity.wait(library.runtime).store(status))
}

fn imrecv(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    message: Out<MessageHandle>,
    request: Out<RequestHandle>,
) -> Result<()> {
    request.set_with(|| {
        let (comm, activity) = accept(library, Data(buf, count, datatype), message)?;
        library.started(comm, activity)
    })
}

fn accept(
    library: &Library,
    data: Data,
    message: Out<MessageHandle>,
) -> Result<(Option<Rc<Comm>>, Activity)> {
    let handle = message.get()?;
    if handle == MPI_MESSAGE_NO_PROC {
        message.set(MPI_MESSAGE_NULL)?;
        return Ok((None, Activity::FromNoProcess(Request::Done)));
    }
    let comm = library
        .messages
        .with(handle, |message| message.comm.clone())?;
    let into = library.blame(Some(&comm), data.buffer(library))?;
    let ticket = library
        .runtime
        .receive_claimed(library.messages.remove(handle)?.claimed, &into);
    message.set(MPI_MESSAGE_NULL)?;
    Ok((Some(comm), Request::Transfer(ticket).into()))
}
