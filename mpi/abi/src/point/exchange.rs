//! A send and a receive in one call.

use std::ffi::c_void;

use mpi::Result;
use mpi::request::Request;
use mpi::runtime::{Runtime, SendMode};

use super::{Data, Incoming, Outgoing};
use crate::argument::Out;
use crate::handle::{CommHandle, DatatypeHandle, RequestHandle};
use crate::library::Library;
use crate::request::Activity;
use crate::status::CStatus;

exports!("exchange");

struct Exchange(Outgoing, Incoming);

impl Exchange {
    /// Sends a copy, so that the receive may overwrite the original.
    fn replacing(mut self) -> Self {
        self.0.data = self.0.data.snapshot();
        self
    }

    /// The send starts first, since the peer is waiting for it.
    #[inline(always)]
    fn run(&self, runtime: &Runtime, status: Out<CStatus>) -> Result<()> {
        let send = self.0.start(runtime, SendMode::Blocking);
        let received = super::receive(runtime, self.1.pattern, &self.1.into, status);
        received.and(send.wait(runtime).result)
    }

    fn start(&self, runtime: &Runtime) -> Activity {
        match (
            self.0.start(runtime, SendMode::Standard),
            self.1.start(runtime),
        ) {
            (Request::Transfer(send), Activity::Running(Request::Transfer(receive))) => {
                Request::Exchange { send, receive }.into()
            }
            (send @ Request::Transfer(_), _) => Activity::FromNoProcess(send),
            (_, receive) => receive,
        }
    }
}

#[inline(always)]
fn sendrecv(
    library: &Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    dest: i32,
    sendtag: i32,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let send = Outgoing::new(
        library,
        &comm,
        Data(sendbuf, sendcount, sendtype),
        dest,
        sendtag,
    )?;
    let receive = Incoming::new(
        library,
        &comm,
        Data(recvbuf, recvcount, recvtype),
        source,
        recvtag,
    )?;
    Exchange(send, receive).run(library.runtime, status)
}

fn isendrecv(
    library: &Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    dest: i32,
    sendtag: i32,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let send = Outgoing::new(
        library,
        &comm,
        Data(sendbuf, sendcount, sendtype),
        dest,
        sendtag,
    )?;
    let receive = Incoming::new(
        library,
        &comm,
        Data(recvbuf, recvcount, recvtype),
        source,
        recvtag,
    )?;
    request.set_with(|| library.started(Some(comm), Exchange(send, receive).start(library.runtime)))
}

fn sendrecv_replace(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    status: Out<CStatus>,
) -> Result<()> {
    let (comm, data) = (library.comm(comm)?, Data(buf, count, datatype));
    let send = Outgoing::new(library, &comm, data, dest, sendtag)?;
    let receive = Incoming::new(library, &comm, data, source, recvtag)?;
    Exchange(send, receive)
        .replacing()
        .run(library.runtime, status)
}

fn isendrecv_replace(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    let (comm, data) = (library.comm(comm)?, Data(buf, count, datatype));
    let send = Outgoing::new(library, &comm, data, dest, sendtag)?;
    let receive = Incoming::new(library, &comm, data, source, recvtag)?;
    let exchange = Exchange(send, receive).replacing();
    request.set_with(|| library.started(Some(comm), exchange.start(library.runtime)))
}
