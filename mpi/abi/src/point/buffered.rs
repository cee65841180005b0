//! Attaching buffers for buffered sends, to the process, a session or a communicator.
//!
//! The program's buffer only sets a budget. The copies live on the heap, where they cannot
//! fragment it, so a message never needs `MPI_BSEND_OVERHEAD`.

use std::cell::RefCell;
use std::ffi::c_void;
use std::future::poll_fn;
use std::ptr;
use std::rc::Rc;
use std::task::Poll;

use mpi::buffered::Outbox;
use mpi::request::Request;
use mpi::{Result, ensure, error};

use crate::argument::{CountOut, Out, length};
use crate::comm::Comm;
use crate::constants::MPI_BUFFER_AUTOMATIC;
use crate::handle::{CommHandle, RequestHandle, SessionHandle};
use crate::library::Library;

exports!("buffered");

/// The place for one buffer.
#[derive(Default)]
pub struct Attachment(RefCell<Option<Attached>>);

struct Attached {
    address: *mut c_void,
    size: i64,
    outbox: Rc<Outbox>,
}

impl Attachment {
    fn attach(&self, library: &Library, address: *mut c_void, size: i64) -> Result<()> {
        ensure!(
            self.outbox().is_none(),
            Buffer,
            "a buffer is attached already; detach it first"
        );
        let (size, capacity) = match address.addr() {
            MPI_BUFFER_AUTOMATIC => (0, usize::MAX),
            _ => (size, length(size, "size")?),
        };
        ensure!(
            size == 0 || !address.is_null(),
            Buffer,
            "the buffer is a null pointer"
        );
        let outbox = Rc::new(Outbox::new(library.runtime, capacity));
        self.0.replace(Some(Attached {
            address,
            size,
            outbox,
        }));
        Ok(())
    }

    fn detach(&self, address: Out<*mut c_void>, size: CountOut) -> Result<()> {
        let describe = |attached: &Attached| (attached.address, attached.size);
        let attached = self
            .0
            .borrow()
            .as_ref()
            .map_or((ptr::null_mut(), 0), describe);
        address.set(attached.0)?;
        size.set_or_undefined(attached.1)?;
        self.close();
        Ok(())
    }

    /// Detaches the buffer, if there is one, once its messages have left.
    pub fn close(&self) {
        if let Some(attached) = self.0.take() {
            attached.outbox.flush();
        }
    }

    fn flush(&self) -> Result<()> {
        self.outbox().inspect(|outbox| outbox.flush());
        Ok(())
    }

    fn start_flush(&self, library: &Library, request: Out<RequestHandle>) -> Result<()> {
        let marked = self.outbox().map(|outbox| (outbox.mark(), outbox));
        let flushed = poll_fn(move |_| match &marked {
            Some((mark, outbox)) if !outbox.has_sent(*mark) => Poll::Pending,
            _ => Poll::Ready(Ok(())),
        });
        request.set_with(|| library.started(None, Request::spawn(library.runtime, flushed)))
    }

    fn outbox(&self) -> Option<Rc<Outbox>> {
        self.0
            .borrow()
            .as_ref()
            .map(|attached| attached.outbox.clone())
    }
}

/// The nearest buffer to `comm`.
pub fn outbox(library: &Library, comm: &Comm) -> Result<Rc<Outbox>> {
    let of_session = || comm.session.as_ref()?.attachment.outbox();
    let outbox = comm
        .attachment
        .outbox()
        .or_else(of_session)
        .or_else(|| library.attachment.outbox());
    outbox.ok_or_else(|| {
        error!(
            Buffer,
            "no buffer is attached; call MPI_Buffer_attach first"
        )
    })
}

fn buffer_attach(library: &Library, buffer: *mut c_void, size: i64) -> Result<()> {
    library.attachment.attach(library, buffer, size)
}

fn buffer_detach(library: &Library, buffer: Out<*mut c_void>, size: CountOut) -> Result<()> {
    library.attachment.detach(buffer, size)
}

fn buffer_flush(library: &Library) -> Result<()> {
    library.attachment.flush()
}

fn buffer_iflush(library: &Library, request: Out<RequestHandle>) -> Result<()> {
    library.attachment.start_flush(library, request)
}

fn comm_attach_buffer(
    library: &Library,
    comm: CommHandle,
    buffer: *mut c_void,
    size: i64,
) -> Result<()> {
    library.comm(comm)?.attachment.attach(library, buffer, size)
}

fn comm_detach_buffer(
    library: &Library,
    comm: CommHandle,
    buffer: Out<*mut c_void>,
    size: CountOut,
) -> Result<()> {
    library.comm(comm)?.attachment.detach(buffer, size)
}

fn comm_flush_buffer(library: &Library, comm: CommHandle) -> Result<()> {
    library.comm(comm)?.attachment.flush()
}

fn comm_iflush_buffer(
    library: &Library,
    comm: CommHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    library.comm(comm)?.attachment.start_flush(library, request)
}

fn session_attach_buffer(
    library: &Library,
    session: SessionHandle,
    buffer: *mut c_void,
    size: i64,
) -> Result<()> {
    library
        .sessions
        .get(session)?
        .attachment
        .attach(library, buffer, size)
}

fn session_detach_buffer(
    library: &Library,
    session: SessionHandle,
    buffer: Out<*mut c_void>,
    size: CountOut,
) -> Result<()> {
    library
        .sessions
        .get(session)?
        .attachment
        .detach(buffer, size)
}

fn session_flush_buffer(library: &Library, session: SessionHandle) -> Result<()> {
    library.sessions.get(session)?.attachment.flush()
}

fn session_iflush_buffer(
    library: &Library,
    session: SessionHandle,
    request: Out<RequestHandle>,
) -> Result<()> {
    library
        .sessions
        .get(session)?
        .attachment
        .start_flush(library, request)
}
