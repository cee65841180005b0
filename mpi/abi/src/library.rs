//! Everything that the library knows between calls.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use mpi::group::Group;
use mpi::runtime::Runtime;
use mpi::{Result, error};

use crate::attribute::Attributes;
use crate::comm::{Comm, Comms};
use crate::constants::MPI_ERRORS_RETURN;
use crate::datatype::Datatypes;
use crate::environment::session::Session;
use crate::handle::*;
use crate::op::Ops;
use crate::point::{Attachment, Message};
use crate::request::{Arrivals, Operation};

/// Not `Sync`: one thread at a time uses it, by the program's promise or under the [lock].
///
/// [lock]: crate::lock
pub struct Library {
    pub runtime: &'static Runtime,
    /// How many sessions are open, counting the one of `MPI_Init`.
    users: Cell<usize>,
    pub comms: Comms,
    pub datatypes: Datatypes,
    pub ops: Ops,
    /// Each with the session that it descends from.
    pub groups: Table<GroupHandle, (Group, Option<Rc<Session>>)>,
    pub requests: Table<RequestHandle, Operation>,
    /// How many requests have been started.
    pub turns: Cell<u64>,
    pub arrivals: Arrivals,
    pub messages: Table<MessageHandle, Message>,
    pub sessions: Table<SessionHandle, Rc<Session>>,
    pub attributes: Attributes,
    /// The process's buffer for buffered sends.
    pub attachment: Attachment,
    /// The error handler of `MPI_FILE_NULL`.
    pub file_handler: Cell<ErrhandlerHandle>,
    /// Set by a failing call whose communicator is not among its arguments.
    pub culprit: Cell<Option<Rc<Comm>>>,
}

/// The library once it is made, and the same while it has users. Stores release what was made.
static MADE: AtomicPtr<Library> = AtomicPtr::new(ptr::null_mut());
static ACTIVE: AtomicPtr<Library> = AtomicPtr::new(ptr::null_mut());

impl Library {
    #[inline]
    pub fn active() -> Option<&'static Self> {
        // SAFETY: null or leaked, and used by one thread at a time.
        unsafe { ACTIVE.load(Acquire).as_ref() }
    }

    /// Adds a user. The caller holds the lock.
    pub fn open() -> Result<&'static Self> {
        // SAFETY: as in `active`.
        let library = match unsafe { MADE.load(Acquire).as_ref() } {
            Some(library) if library.users.get() == 0 => {
                library.runtime.resume();
                library
            }
            Some(library) => library,
            None => Box::leak(Box::new(Self::new()?)),
        };
        library.users.set(library.users.get() + 1);
        for pointer in [&MADE, &ACTIVE] {
            pointer.store(ptr::from_ref(library).cast_mut(), Release);
        }
        Ok(library)
    }

    /// Removes a user. The last one sees all messages off.
    pub fn close(&self) {
        if self.users.get() == 1 {
            self.attachment.close();
            self.runtime.quiesce();
        }
        // Another thread may have opened a session during those waits.
        match self.users.replace(self.users.get() - 1) {
            1 => ACTIVE.store(ptr::null_mut(), Release),
            _ => self.runtime.resume(),
        }
    }

    fn new() -> Result<Self> {
        Ok(Self {
            runtime: Runtime::attach().map_err(|cause| error!(Other, "{cause}"))?,
            users: Cell::new(0),
            comms: Default::default(),
            datatypes: Default::default(),
            ops: Default::default(),
            groups: Default::default(),
            requests: Default::default(),
            turns: Cell::new(0),
            arrivals: Default::default(),
            messages: Default::default(),
            sessions: Default::default(),
            attributes: Default::default(),
            attachment: Default::default(),
            file_handler: Cell::new(MPI_ERRORS_RETURN),
            culprit: Default::default(),
        })
    }
}
