//! The calls that make communicators.

use mpi::comm::Communicator;
use mpi::request::Request;
use mpi::{Result, ensure, error};

use super::{Comm, attribute};
use crate::argument::{Out, Text};
use crate::constants::*;
use crate::environment::handler::{self, Kind};
use crate::environment::session::ProcessSet;
use crate::handle::{CommHandle, ErrhandlerHandle, GroupHandle, InfoHandle, RequestHandle};
use crate::info;
use crate::library::Library;

exports!("creation");

const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// Stores in `new` what `make` makes from `parent`.
pub(super) fn derive<C: Into<Option<Communicator>>>(
    library: &Library,
    parent: CommHandle,
    new: Out<CommHandle>,
    make: impl FnOnce(&Comm) -> Result<C>,
) -> Result<()> {
    let parent = library.comm(parent)?;
    new.set(MPI_COMM_NULL)?;
    new.set(library.adopt(&parent, make(&parent)?)?)
}

fn comm_dup(library: &Library, comm: CommHandle, new: Out<CommHandle>) -> Result<()> {
    comm_dup_with_info(library, comm, MPI_INFO_NULL, new)
}

fn comm_dup_with_info(
    library: &Library,
    comm: CommHandle,
    hints: InfoHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    let hints = info::read(hints)?;
    derive(library, comm, new, |comm| Ok(comm.duplicate()))?;
    let copy = library.comm(new.get()?)?;
    copy.take_hints(&hints);
    attribute::copy(library, comm, copy.handle.get()).or_else(|error| {
        library.comms.made.remove(copy.handle.get())?;
        new.set(MPI_COMM_NULL).and(Err(error))
    })
}

fn comm_idup(
    library: &Library,
    comm: CommHandle,
    new: Out<CommHandle>,
    request: Out<RequestHandle>,
) -> Result<()> {
    comm_idup_with_info(library, comm, MPI_INFO_NULL, new, request)
}

fn comm_idup_with_info(
    library: &Library,
    comm: CommHandle,
    hints: InfoHandle,
    new: Out<CommHandle>,
    request: Out<RequestHandle>,
) -> Result<()> {
    request.set_with(|| {
        comm_dup_with_info(library, comm, hints, new)?;
        library.started(None, Request::Done)
    })
}

fn comm_create(
    library: &Library,
    comm: CommHandle,
    group: GroupHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        comm.create(library.group(group)?)
    })
}

fn comm_create_group(
    library: &Library,
    comm: CommHandle,
    group: GroupHandle,
    tag: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        comm.create_group(library.group(group)?, tag)
    })
}

fn comm_split(
    library: &Library,
    comm: CommHandle,
    color: i32,
    key: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        ensure!(
            color >= 0 || color == MPI_UNDEFINED,
            Arg,
            "colour {color} is negative"
        );
        comm.split(color.try_into().ok(), key)
    })
}

/// The host is the one hardware resource that the library knows of.
fn comm_split_type(
    library: &Library,
    comm: CommHandle,
    kind: i32,
    key: i32,
    hints: InfoHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        let (handle, hints) = (hints, info::read(hints)?);
        let names_host = matches!(
            hints.get(RESOURCE_KEY),
            Some(b"mpi_shared_memory" | b"host")
        );
        let set = hints
            .get("mpi_pset_name")
            .and_then(|name| ProcessSet::named(name).ok());
        let color = match (kind, set) {
            (MPI_COMM_TYPE_RESOURCE_GUIDED, Some(ProcessSet::World)) => Some(0),
            (MPI_COMM_TYPE_RESOURCE_GUIDED, Some(ProcessSet::Solitary)) => Some(comm.rank()),
            (MPI_COMM_TYPE_RESOURCE_GUIDED | MPI_COMM_TYPE_HW_GUIDED, _) => {
                names_host.then(|| comm.host())
            }
            (MPI_COMM_TYPE_HW_UNGUIDED, _) => comm.spans_hosts().then(|| comm.host()),
            (MPI_COMM_TYPE_SHARED, _) => Some(comm.host()),
            (MPI_UNDEFINED, _) => None,
            _ => return Err(error!(Arg, "{kind} is not a split type")),
        };
        // The standard has an unguided split say which resource it chose.
        if kind == MPI_COMM_TYPE_HW_UNGUIDED && color.is_some() {
            info::report(handle, RESOURCE_KEY, "host")?;
        }
        comm.split(color, key)
    })
}

fn intercomm_create(
    library: &Library,
    comm: CommHandle,
    local_leader: i32,
    peer: CommHandle,
    remote_leader: i32,
    tag: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    let peer = library.comm(peer);
    let peer = peer.as_ref().map(|peer| &peer.core).map_err(Clone::clone);
    derive(library, comm, new, |comm| {
        comm.connect(local_leader, peer, remote_leader, tag)
    })
}

fn intercomm_merge(
    library: &Library,
    comm: CommHandle,
    high: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| comm.merge(high != 0))
}

fn comm_create_from_group(
    library: &Library,
    group: GroupHandle,
    tag: Text,
    hints: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    found(library, group, hints, errhandler, new, || {
        Communicator::from_group(library.runtime, library.group(group)?, tag.get()?)
    })
}

fn intercomm_create_from_groups(
    library: &Library,
    local: GroupHandle,
    local_leader: i32,
    remote: GroupHandle,
    remote_leader: i32,
    tag: Text,
    hints: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: Out<CommHandle>,
) -> Result<()> {
    found(library, local, hints, errhandler, new, || {
        let local = library.group(local)?;
        if local.is_empty() {
            return Ok(None);
        }
        let remote = library.group(remote).map(|group| (group, remote_leader));
        Communicator::from_groups(library.runtime, local, local_leader, remote, tag.get()?)
    })
}

/// Stores in `new` a communicator that has no parent, and so belongs to the session of `group`.
fn found(
    library: &Library,
    group: GroupHandle,
    hints: InfoHandle,
    errhandler: ErrhandlerHandle,
    new: Out<CommHandle>,
    make: impl FnOnce() -> Result<Option<Communicator>>,
) -> Result<()> {
    let (hints, handler) = (
        info::read(hints)?,
        handler::initial(errhandler, Kind::Comm)?,
    );
    new.set(MPI_COMM_NULL)?;
    let Some(core) = make()? else { return Ok(()) };
    let comm = Comm::new(core, Some(handler), library.session_of(group));
    comm.take_hints(&hints);
    new.set(library.add_comm(comm)?)
}
