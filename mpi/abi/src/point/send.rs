//! Sends in each mode, blocking, non-blocking and persistent. A ready send is a standard one.

use std::ffi::c_void;

use mpi::Result;
use mpi::buffer::Buffer;
use mpi::comm::Route;
use mpi::request::Request;
use mpi::runtime::SendMode;

use super::{Data, Outgoing, buffered, route, start_send};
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
            let route = route(&comm, dest, tag)?;
            let started = Data(buf, count, datatype).lend(
                library,
                #[inline(always)]
                |data| $stay(library, &comm, route, data),
            )?;
            started.wait(library.runtime).result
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
            let route = route(&comm, dest, tag)?;
            let started = Data(buf, count, datatype).lend(
                library,
                #[inline(always)]
                |data| $start(library, &comm, route, data),
            )?;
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
            let own = comm.clone();
            let start = move || $start(library, &own, message.route, &message.data);
            request.set_with(|| library.persistent(comm, start))
        }
    };
}

mode!(blocking, standard: send, isend, send_init);
mode!(synchronous, synchronous: ssend, issend, ssend_init);
mode!(copying, copying: bsend, ibsend, bsend_init);

#[inline(always)]
fn blocking(library: &Library, _: &Comm, route: Option<Route>, data: &Buffer) -> Result<Request> {
    Ok(start_send(library.runtime, route, data, SendMode::Blocking))
}

#[inline(always)]
fn standard(library: &Library, _: &Comm, route: Option<Route>, data: &Buffer) -> Result<Request> {
    Ok(start_send(library.runtime, route, data, SendMode::Standard))
}

fn synchronous(
    library: &Library,
    _: &Comm,
    route: Option<Route>,
    data: &Buffer,
) -> Result<Request> {
    Ok(start_send(
        library.runtime,
        route,
        data,
        SendMode::Synchronous,
    ))
}

fn copying(library: &Library, comm: &Comm, route: Option<Route>, data: &Buffer) -> Result<Request> {
    if let Some(route) = route {
        buffered::outbox(library, comm)?.send(route, data)?;
    }
    Ok(Request::Done)
}
