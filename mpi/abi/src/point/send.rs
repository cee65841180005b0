//! Sends in each mode, blocking, non-blocking and persistent. A ready send is a standard one.

use std::ffi::c_void;

use mpi::Result;
use mpi::request::Request;
use mpi::runtime::SendMode;

use super::{Data, Outgoing, buffered};
use crate::argument::Out;
use crate::comm::Comm;
use crate::handle::{CommHandle, DatatypeHandle, RequestHandle};
use crate::library::Library;

exports!("send");

/// Writes the three forms of one mode, from the functions that start such a send for a caller who
/// stays until it is over, and for one who does not.
macro_rules! mode {
    ($stay:ident, $start:ident: $blocking:ident, $nonblocking:ident, $persistent:ident) => {
        #[inline(always)]
        fn $blocking(
            library: &'static Library,
            buf: *mut c_void,
            count: i64,
            datatype: DatatypeHandle,
            dest: i32,
            tag: i32,
            comm: CommHandle,
        ) -> Result<()> {
            let comm = library.comm(comm)?;
            let message = Outgoing::new(library, &comm, Data(buf, count, datatype), dest, tag)?;
            $stay(library, &comm, &message)?
                .wait(library.runtime)
                .result
        }

        #[inline(always)]
        fn $nonblocking(
            library: &'static Library,
            buf: *mut c_void,
            count: i64,
            datatype: DatatypeHandle,
            dest: i32,
            tag: i32,
            comm: CommHandle,
            request: Out<RequestHandle>,
        ) -> Result<()> {
            let (comm, request) = (library.comm(comm)?, request.cell()?);
            let message = Outgoing::new(library, &comm, Data(buf, count, datatype), dest, tag)?;
            let started = $start(library, &comm, &message)?;
            request.set(library.started(Some(comm), started)?);
            Ok(())
        }

        fn $persistent(
            library: &'static Library,
            buf: *mut c_void,
            count: i64,
            datatype: DatatypeHandle,
            dest: i32,
            tag: i32,
            comm: CommHandle,
            request: Out<RequestHandle>,
        ) -> Result<()> {
            let comm = library.comm(comm)?;
            let message = Outgoing::new(library, &comm, Data(buf, count, datatype), dest, tag)?;
            request.set_with(|| {
                library.persistent(comm.clone(), move || $start(library, &comm, &message))
            })
        }
    };
}

mode!(blocking, standard: send, isend, send_init);
mode!(synchronous, synchronous: ssend, issend, ssend_init);
mode!(copying, copying: bsend, ibsend, bsend_init);

#[inline(always)]
fn blocking(library: &Library, _: &Comm, message: &Outgoing) -> Result<Request> {
    Ok(message.start(library.runtime, SendMode::Blocking))
}

#[inline(always)]
fn standard(library: &Library, _: &Comm, message: &Outgoing) -> Result<Request> {
    Ok(message.start(library.runtime, SendMode::Standard))
}

fn synchronous(library: &Library, _: &Comm, message: &Outgoing) -> Result<Request> {
    Ok(message.start(library.runtime, SendMode::Synchronous))
}

fn copying(library: &Library, comm: &Comm, message: &Outgoing) -> Result<Request> {
    if let Some(route) = message.route {
        buffered::outbox(library, comm)?.send(route, &message.data)?;
    }
    Ok(Request::Done)
}
