//! Collectives among a rank's neighbours in a topology.

use std::ffi::c_void;

use mpi::Result;
use mpi::buffer::Buffer;
use mpi::collective::Blocks;

use super::Form;
use super::side::{Even, Mixed, Side, Varying};
use crate::argument::{Array, Counts};
use crate::handle::{CommHandle, DatatypeHandle};
use crate::library::Library;

exports!("neighbors");

fn neighbor_allgather(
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
    same_to_each(library, send, receive, comm, form)
}

fn neighbor_allgatherv(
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
    same_to_each(library, send, receive, comm, form)
}

fn neighbor_alltoall(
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
    own_to_each(library, send, receive, comm, form)
}

fn neighbor_alltoallv(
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
    own_to_each(library, send, receive, comm, form)
}

fn neighbor_alltoallw(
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
    own_to_each(library, send, receive, comm, form)
}

fn same_to_each(
    library: &'static Library,
    send: Even,
    receive: impl Side,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let copies = |count| match count {
        0 => Ok(Blocks::Listed(Vec::new())),
        _ => Ok(Blocks::Listed(vec![send.buffer(library)?; count])),
    };
    exchange(library, copies, receive, comm, form)
}

fn own_to_each<S: Side>(
    library: &'static Library,
    send: S,
    receive: S,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    exchange(
        library,
        |count| send.blocks(library, count),
        receive,
        comm,
        form,
    )
}

/// `outgoing` gives the blocks for a number of destinations.
fn exchange(
    library: &'static Library,
    outgoing: impl FnOnce(usize) -> Result<Blocks>,
    receive: impl Side,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let neighbors = comm.neighbors()?;
    let (sources, destinations) = (&neighbors.sources, &neighbors.destinations);
    let sends = addressed(destinations, &outgoing(destinations.len())?, false);
    // Where a periodic dimension has one or two ranks, both neighbours in it are the same rank. What
    // that rank sends downwards, which it sends first, must arrive as coming from above.
    let receives = addressed(
        sources,
        &receive.blocks(library, sources.len())?,
        neighbors.cartesian,
    );
    form.launch(library, comm, async move |call| {
        call.exchange(&sends, &receives).await
    })
}

/// Each block with its neighbour, where there is one.
fn addressed(neighbors: &[Option<u32>], blocks: &Blocks, swap_pairs: bool) -> Vec<(usize, Buffer)> {
    let order = (0..neighbors.len()).map(|index| index ^ usize::from(swap_pairs));
    order
        .filter_map(|index| Some((neighbors[index]? as usize, blocks.get(index))))
        .collect()
}
