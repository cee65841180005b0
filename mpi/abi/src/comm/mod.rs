//! Communicators as C programs see them: with a name, hints, an error handler and attributes.

pub mod attribute;
mod cartesian;
mod creation;
mod graph;
mod group;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use mpi::comm::Communicator;
use mpi::group::{Group, Likeness};
use mpi::info::Info;
use mpi::{Result, ensure, error};

use crate::argument::{Out, Text, TextOut};
use crate::constants::*;
use crate::environment::session::Session;
use crate::handle::{CommHandle, ErrhandlerHandle, GroupHandle, InfoHandle, Table};
use crate::info;
use crate::library::Library;
use crate::point::Attachment;

exports!("comm");

/// The hints that a communicator remembers. It is right for a program whether they hold or not.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Requests share it, so that it outlives `MPI_Comm_free` while they need it.
pub struct Comm {
    core: Communicator,
    pub handle: Cell<CommHandle>,
    /// `None` until the program chooses one.
    pub handler: Cell<Option<ErrhandlerHandle>>,
    pub session: Option<Rc<Session>>,
    pub attachment: Attachment,
    name: RefCell<Vec<u8>>,
    assertions: Cell<[bool; ASSERTIONS.len()]>,
}

impl Deref for Comm {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.core
    }
}

impl Comm {
    fn new(
        core: Communicator,
        handler: Option<ErrhandlerHandle>,
        session: Option<Rc<Session>>,
    ) -> Self {
        Self {
            core,
            handle: Cell::new(MPI_COMM_NULL),
            handler: Cell::new(handler),
            session,
            attachment: Attachment::default(),
            name: RefCell::default(),
            assertions: Cell::default(),
        }
    }

    fn predefined(core: Communicator, handle: CommHandle, name: &str) -> Option<Rc<Self>> {
        core.team().set_name(name);
        let (handle, name) = (Cell::new(handle), RefCell::new(name.into()));
        Some(Rc::new(Self {
            handle,
            name,
            ..Self::new(core, None, None)
        }))
    }

    fn take_hints(&self, hints: &Info) {
        let mut assertions = self.assertions.get();
        for (holds, key) in assertions.iter_mut().zip(ASSERTIONS) {
            *holds = hints.get(key).map_or(*holds, |value| value == b"true");
        }
        self.assertions.set(assertions);
    }

    fn remote(&self) -> Result<&Group> {
        self.remote_group()
            .ok_or_else(|| error!(Comm, "the communicator is not an intercommunicator"))
    }
}

#[derive(Default)]
pub struct Comms {
    /// These two exist from `MPI_Init` to `MPI_Finalize`.
    world: RefCell<Option<Rc<Comm>>>,
    solitary: RefCell<Option<Rc<Comm>>>,
    made: Table<CommHandle, Rc<Comm>>,
}

impl Library {
    #[inline(always)]
    pub fn comm(&self, handle: CommHandle) -> Result<Rc<Comm>> {
        let predefined = match handle {
            MPI_COMM_WORLD => &self.comms.world,
            MPI_COMM_SELF => &self.comms.solitary,
            _ => return self.comms.made.get(handle),
        };
        predefined.borrow().clone().ok_or_else(no_world)
    }

    /// Sends a failure to the handler of `comm`, which is not among the call's arguments.
    #[inline(always)]
    pub fn blame<T>(&self, comm: Option<&Rc<Comm>>, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.culprit.set(comm.cloned());
        }
        result
    }

    pub fn open_world(&self) {
        let (world, solitary) = (
            Communicator::world(self.runtime),
            Communicator::solitary(self.runtime),
        );
        self.comms
            .world
            .replace(Comm::predefined(world, MPI_COMM_WORLD, "MPI_COMM_WORLD"));
        self.comms
            .solitary
            .replace(Comm::predefined(solitary, MPI_COMM_SELF, "MPI_COMM_SELF"));
    }

    /// Ends `MPI_COMM_WORLD` and `MPI_COMM_SELF`, together with the other ranks.
    pub fn close_world(&self) -> Result<()> {
        let world = self.comm(MPI_COMM_WORLD)?;
        // Libraries hang their clean-up on these attributes, and it may still communicate.
        for handle in [MPI_COMM_SELF, MPI_COMM_WORLD] {
            attribute::clear(self, handle)?;
            self.comm(handle)?.attachment.close();
        }
        world.finish_together();
        self.comms.world.take();
        self.comms.solitary.take();
        Ok(())
    }

    /// Frees the communicators that descend from `session`.
    pub fn close_comms(&self, session: &Rc<Session>) {
        let belongs = |comm: &Rc<Comm>| {
            comm.session
                .as_ref()
                .is_some_and(|own| Rc::ptr_eq(own, session))
        };
        for comm in self.comms.made.values().into_iter().filter(belongs) {
            // A delete callback may have freed it already, and nobody could act on a failure.
            let _ = self.free_comm(&comm);
        }
    }

    fn add_comm(&self, comm: Comm) -> Result<CommHandle> {
        let comm = Rc::new(comm);
        comm.handle.set(self.comms.made.insert(comm.clone())?);
        Ok(comm.handle.get())
    }

    /// A handle for what a call made from `parent`, or the null handle.
    fn adopt(&self, parent: &Comm, child: impl Into<Option<Communicator>>) -> Result<CommHandle> {
        child.into().map_or(Ok(MPI_COMM_NULL), |core| {
            self.add_comm(Comm::new(
                core,
                parent.handler.get(),
                parent.session.clone(),
            ))
        })
    }

    fn free_comm(&self, comm: &Comm) -> Result<()> {
        attribute::clear(self, comm.handle.get())?;
        comm.attachment.close();
        self.comms.made.remove(comm.handle.get()).map(drop)
    }
}

#[cold]
fn no_world() -> mpi::Error {
    error!(
        Comm,
        "MPI_COMM_WORLD and MPI_COMM_SELF exist only between MPI_Init and MPI_Finalize"
    )
}

fn comm_size(library: &Library, comm: CommHandle, size: Out<i32>) -> Result<()> {
    size.set(library.comm(comm)?.size().cast_signed())
}

fn comm_rank(library: &Library, comm: CommHandle, rank: Out<i32>) -> Result<()> {
    rank.set(library.comm(comm)?.rank().cast_signed())
}

fn comm_group(library: &Library, comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    let comm = library.comm(comm)?;
    group.set_with(|| library.add_group(comm.group().clone(), comm.session.clone()))
}

fn comm_test_inter(library: &Library, comm: CommHandle, flag: Out<i32>) -> Result<()> {
    flag.set(library.comm(comm)?.is_inter().into())
}

fn comm_remote_size(library: &Library, comm: CommHandle, size: Out<i32>) -> Result<()> {
    size.set(library.comm(comm)?.remote()?.size().cast_signed())
}

fn comm_remote_group(library: &Library, comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    let comm = library.comm(comm)?;
    group.set_with(|| library.add_group(comm.remote()?.clone(), comm.session.clone()))
}

fn comm_compare(
    library: &Library,
    comm: CommHandle,
    other: CommHandle,
    result: Out<i32>,
) -> Result<()> {
    result.set(match library.comm(comm)?.compare(&*library.comm(other)?) {
        Likeness::Identical if comm != other => MPI_CONGRUENT,
        likeness => group::likeness(likeness),
    })
}

fn comm_get_name(library: &Library, comm: CommHandle, name: TextOut, len: Out<i32>) -> Result<()> {
    len.set(match comm {
        MPI_COMM_NULL => name.set(b"MPI_COMM_NULL", MPI_MAX_OBJECT_NAME)?,
        _ => name.set(&library.comm(comm)?.name.borrow(), MPI_MAX_OBJECT_NAME)?,
    })
}

fn comm_set_name(library: &Library, comm: CommHandle, name: Text) -> Result<()> {
    let (comm, name) = (library.comm(comm)?, name.get()?.trim_ascii_end());
    comm.team().set_name(&String::from_utf8_lossy(name));
    comm.name.replace(name.into());
    Ok(())
}

fn comm_get_info(library: &Library, comm: CommHandle, used: Out<InfoHandle>) -> Result<()> {
    let values = library
        .comm(comm)?
        .assertions
        .get()
        .map(|holds| if holds { "true" } else { "false" });
    let hints = ASSERTIONS
        .into_iter()
        .zip(values)
        .chain([info::MEMORY_KINDS]);
    used.set_with(|| info::add(Info::of(hints)))
}

fn comm_set_info(library: &Library, comm: CommHandle, hints: InfoHandle) -> Result<()> {
    library.comm(comm)?.take_hints(&info::read(hints)?);
    Ok(())
}

fn comm_get_parent(_: &Library, parent: Out<CommHandle>) -> Result<()> {
    parent.set(MPI_COMM_NULL)
}

fn comm_free(library: &Library, handle: Out<CommHandle>) -> Result<()> {
    free(library, handle, |_| Ok(()))
}

fn comm_disconnect(library: &Library, handle: Out<CommHandle>) -> Result<()> {
    free(library, handle, |comm| {
        library.runtime.block_on(comm.team().call().barrier())
    })
}

fn free(
    library: &Library,
    handle: Out<CommHandle>,
    first: impl FnOnce(&Comm) -> Result<()>,
) -> Result<()> {
    let comm = library.comm(handle.get()?)?;
    let free = || {
        let predefined = matches!(comm.handle.get(), MPI_COMM_WORLD | MPI_COMM_SELF);
        ensure!(
            !predefined,
            Comm,
            "a predefined communicator cannot be freed"
        );
        first(&comm)?;
        library.free_comm(&comm)
    };
    library.blame(Some(&comm), free())?;
    handle.set(MPI_COMM_NULL)
}
