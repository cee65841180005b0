//! Collectives that move data without changing it.

use std::ffi::c_void;

use mpi::buffer::Buffer;
use mpi::collective::{Blocks, Team};
use mpi::{Result, ensure};

use super::side::{Even, Mixed, Side, Varying};
use super::{Form, Rooted, SAME_BUFFERS, peers};
use crate::argument::{Array, Counts};
use crate::handle::{CommHandle, DatatypeHandle};
use crate::library::Library;

exports!("movement");

fn barrier(library: &'static Library, comm: CommHandle, form: Form) -> Result<()> {
    form.launch(library, library.comm(comm)?, async |call| {
        call.barrier().await
    })
}

fn bcast(
    library: &'static Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let rooted = Rooted::new(comm.team(), root)?;
    let data = match rooted.is_here() || rooted.takes_part() {
        true => Even(buf, count, datatype).buffer(library)?,
        false => Buffer::empty(),
    };
    match rooted {
        Rooted::Within { root, .. } => form.launch(library, comm, async move |call| {
            call.broadcast(root, &data).await
        }),
        Rooted::Across(root) => form.launch(library, comm, async move |call| {
            call.across()?.broadcast(root, &data).await
        }),
    }
}

fn gather(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Even(recvbuf, recvcount, recvtype),
    );
    to_root(library, send, receive, root, comm, form)
}

fn gatherv(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcounts: Counts,
    rdispls: Counts,
    recvtype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Varying(recvbuf, recvcounts, rdispls, recvtype),
    );
    to_root(library, send, receive, root, comm, form)
}

fn scatter(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Even(recvbuf, recvcount, recvtype),
    );
    from_root(library, send, receive, root, comm, form)
}

fn scatterv(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcounts: Counts,
    sdispls: Counts,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Varying(sendbuf, sendcounts, sdispls, sendtype),
        Even(recvbuf, recvcount, recvtype),
    );
    from_root(library, send, receive, root, comm, form)
}

fn allgather(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Even(recvbuf, recvcount, recvtype),
    );
    to_all(library, send, receive, comm, form)
}

fn allgatherv(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcounts: Counts,
    rdispls: Counts,
    recvtype: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Varying(recvbuf, recvcounts, rdispls, recvtype),
    );
    to_all(library, send, receive, comm, form)
}

fn alltoall(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Even(sendbuf, sendcount, sendtype),
        Even(recvbuf, recvcount, recvtype),
    );
    if matches!(form, Form::Blocking) && sendbuf != recvbuf {
        let comm = library.comm(comm)?;
        let blocks = |side: Even| side.plain_blocks(comm.team().size());
        if let (false, Some(from), Some(into)) = (comm.is_inter(), &blocks(send), &blocks(receive))
        {
            let call = comm.team().blocking_call();
            return library.runtime.block_on(call.alltoall(Some(from), into));
        }
    }
    between_all(library, send, receive, comm, form)
}

fn alltoallv(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcounts: Counts,
    sdispls: Counts,
    sendtype: DatatypeHandle,
    recvbuf: *mut c_void,
    recvcounts: Counts,
    rdispls: Counts,
    recvtype: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Varying(sendbuf, sendcounts, sdispls, sendtype),
        Varying(recvbuf, recvcounts, rdispls, recvtype),
    );
    between_all(library, send, receive, comm, form)
}

fn alltoallw(
    library: &'static Library,
    sendbuf: *mut c_void,
    sendcounts: Counts,
    sdispls: Counts,
    sendtypes: Array<DatatypeHandle>,
    recvbuf: *mut c_void,
    recvcounts: Counts,
    rdispls: Counts,
    recvtypes: Array<DatatypeHandle>,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (send, receive) = (
        Mixed(sendbuf, sendcounts, sdispls, sendtypes),
        Mixed(recvbuf, recvcounts, rdispls, recvtypes),
    );
    between_all(library, send, receive, comm, form)
}

fn to_root(
    library: &'static Library,
    send: Even,
    receive: impl Side,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    match rooted_buffers(library, comm.team(), root, send, receive)? {
        (Rooted::Within { root, .. }, mine, blocks) => {
            form.launch(library, comm, async move |call| {
                call.gather(root, &mine, &blocks).await
            })
        }
        (Rooted::Across(root), mine, blocks) => form.launch(library, comm, async move |call| {
            call.across()?.gather(root, &mine, &blocks).await
        }),
    }
}

fn from_root(
    library: &'static Library,
    send: impl Side,
    receive: Even,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    match rooted_buffers(library, comm.team(), root, receive, send)? {
        (Rooted::Within { root, .. }, mine, blocks) => {
            form.launch(library, comm, async move |call| {
                call.scatter(root, &blocks, &mine).await
            })
        }
        (Rooted::Across(root), mine, blocks) => form.launch(library, comm, async move |call| {
            call.across()?.scatter(root, &blocks, &mine).await
        }),
    }
}

/// Reads only those arguments of a gather or scatter that matter on this rank.
#[inline]
fn rooted_buffers(
    library: &Library,
    team: &Team,
    root: i32,
    mine: Even,
    all: impl Side,
) -> Result<(Rooted, Buffer, Blocks)> {
    let rooted = Rooted::new(team, root)?;
    let blocks = all.blocks(library, if rooted.is_here() { peers(team) } else { 0 })?;
    let mine = match rooted {
        Rooted::Within {
            root,
            is_here: true,
        } if mine.memory().is_in_place() => blocks.get(root),
        Rooted::Within {
            root,
            is_here: true,
        } => apart(mine.buffer(library)?, &blocks.get(root))?,
        _ if rooted.takes_part() => mine.buffer(library)?,
        _ => Buffer::empty(),
    };
    Ok((rooted, mine, blocks))
}

fn to_all(
    library: &'static Library,
    send: Even,
    receive: impl Side,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let blocks = receive.blocks(library, peers(comm.team()))?;
    if comm.is_inter() {
        let mine = send.buffer(library)?;
        return form.launch(library, comm, async move |call| {
            call.across()?.allgather(&mine, &blocks).await
        });
    }
    let mine = if send.memory().is_in_place() {
        blocks.get(comm.team().me())
    } else {
        apart(send.buffer(library)?, &blocks.get(comm.team().me()))?
    };
    form.launch(library, comm, async move |call| {
        call.allgather(&mine, &blocks).await
    })
}

fn between_all<S: Side>(
    library: &'static Library,
    send: S,
    receive: S,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let ranks = peers(comm.team());
    let into = receive.blocks(library, ranks)?;
    if comm.is_inter() {
        let from = send.blocks(library, ranks)?;
        return form.launch(library, comm, async move |call| {
            call.across()?.alltoall(&from, &into).await
        });
    }
    let from = (!send.memory().is_in_place())
        .then(|| send.blocks(library, ranks))
        .transpose()?;
    if let Some(from) = &from
        && send.memory().is_same(receive.memory())
    {
        // Listed blocks may well lie apart in one buffer, and one's own may stay where it is.
        let mut others = (0..ranks).filter(|&rank| rank != comm.team().me());
        let overlaps = matches!(into, Blocks::Even { each: 1.., .. })
            || others.any(|rank| coincide(&from.get(rank), &into.get(rank)));
        ensure!(!overlaps, Buffer, "{SAME_BUFFERS}");
    }
    form.launch(library, comm, async move |call| {
        call.alltoall(from.as_ref(), &into).await
    })
}

/// This rank's own block, unless it is at `place` among all ranks' blocks already.
#[inline]
fn apart(mine: Buffer, place: &Buffer) -> Result<Buffer> {
    ensure!(!coincide(&mine, place), Buffer, "{SAME_BUFFERS}");
    Ok(mine)
}

#[inline]
fn coincide(first: &Buffer, second: &Buffer) -> bool {
    let is_plain_data = |buffer: &Buffer| buffer.address().is_some() && !buffer.is_empty();
    first.address() == second.address() && is_plain_data(first) && is_plain_data(second)
}
