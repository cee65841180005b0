//! Graph and distributed graph topologies.

use std::iter;

use mpi::topology::{Adjacency, Edge, Graph, Topology};
use mpi::{Result, ensure};

use super::Comm;
use super::creation::derive;
use super::group::rank_or_undefined;
use crate::argument::{Array, Out, int, length};
use crate::constants::*;
use crate::handle::{CommHandle, InfoHandle};
use crate::info;
use crate::library::Library;

exports!("graph");

fn topo_test(library: &Library, comm: CommHandle, kind: Out<i32>) -> Result<()> {
    kind.set(match library.comm(comm)?.topology() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

fn graph(nnodes: i32, ends: Array<i32>, edges: Array<i32>) -> Result<Graph> {
    let ends = ends.slice(length(nnodes, "nnodes")?)?;
    Graph::new(
        ends,
        edges.slice(length(ends.last().copied().unwrap_or(0), "ends")?)?,
    )
}

/// Stores no more than `room` values.
fn store(values: impl IntoIterator<Item = i32>, room: i32, out: Out<i32>) -> Result<()> {
    out.set_all(values.into_iter().take(length(room, "max")?))
}

fn graph_create(
    library: &Library,
    comm: CommHandle,
    nnodes: i32,
    ends: Array<i32>,
    edges: Array<i32>,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        comm.with_graph(graph(nnodes, ends, edges)?)
    })
}

fn graph_map(
    library: &Library,
    comm: CommHandle,
    nnodes: i32,
    ends: Array<i32>,
    edges: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    rank.set(rank_or_undefined(
        library
            .comm(comm)?
            .map(graph(nnodes, ends, edges)?.size())?,
    ))
}

fn graphdims_get(
    library: &Library,
    comm: CommHandle,
    nnodes: Out<i32>,
    nedges: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    nnodes.set(int(comm.graph()?.ends().len())?)?;
    nedges.set(int(comm.graph()?.edges().len())?)
}

fn graph_get(
    library: &Library,
    comm: CommHandle,
    maxends: i32,
    maxedges: i32,
    ends: Out<i32>,
    edges: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    store(comm.graph()?.ends().iter().copied(), maxends, ends)?;
    store(comm.graph()?.edges().iter().copied(), maxedges, edges)
}

fn graph_neighbors_count(
    library: &Library,
    comm: CommHandle,
    rank: i32,
    count: Out<i32>,
) -> Result<()> {
    count.set(int(library.comm(comm)?.graph()?.neighbors(rank)?.len())?)
}

fn graph_neighbors(
    library: &Library,
    comm: CommHandle,
    rank: i32,
    room: i32,
    neighbors: Out<i32>,
) -> Result<()> {
    store(
        library
            .comm(comm)?
            .graph()?
            .neighbors(rank)?
            .iter()
            .copied(),
        room,
        neighbors,
    )
}

fn edges(comm: &Comm, count: usize, ranks: Array<i32>, weights: Array<i32>) -> Result<Vec<Edge>> {
    let weights = match weights.address() {
        MPI_UNWEIGHTED => &[],
        address => {
            let is_given = count == 0 || address != MPI_WEIGHTS_EMPTY;
            ensure!(
                is_given,
                Arg,
                "MPI_WEIGHTS_EMPTY was given for {count} edges"
            );
            weights.slice(count)?
        }
    };
    let weighted = ranks
        .slice(count)?
        .iter()
        .zip(weights.iter().chain(iter::repeat(&1)));
    weighted
        .map(|(&rank, &weight)| comm.edge(rank, weight))
        .collect()
}

fn dist_graph_create(
    library: &Library,
    comm: CommHandle,
    n: i32,
    sources: Array<i32>,
    degrees: Array<i32>,
    destinations: Array<i32>,
    weights: Array<i32>,
    hints: InfoHandle,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        info::read(hints)?;
        let n = length(n, "n")?;
        let mut starts = Vec::new();
        for (&source, &degree) in sources.slice(n)?.iter().zip(degrees.slice(n)?) {
            starts.extend(iter::repeat_n(
                comm.edge(source, 0)?.rank,
                length(degree, "degrees")?,
            ));
        }
        let ends = edges(comm, starts.len(), destinations, weights)?;
        let edges: Vec<_> = starts.into_iter().zip(ends).collect();
        comm.with_edges(&edges, weights.address() != MPI_UNWEIGHTED)
    })
}

fn dist_graph_create_adjacent(
    library: &Library,
    comm: CommHandle,
    indegree: i32,
    sources: Array<i32>,
    source_weights: Array<i32>,
    outdegree: i32,
    destinations: Array<i32>,
    dest_weights: Array<i32>,
    hints: InfoHandle,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        info::read(hints)?;
        comm.with_adjacency(Adjacency {
            sources: edges(comm, length(indegree, "indegree")?, sources, source_weights)?,
            destinations: edges(
                comm,
                length(outdegree, "outdegree")?,
                destinations,
                dest_weights,
            )?,
            weighted: [source_weights, dest_weights].map(Array::address) != [MPI_UNWEIGHTED; 2],
        })
    })
}

fn dist_graph_neighbors_count(
    library: &Library,
    comm: CommHandle,
    indegree: Out<i32>,
    outdegree: Out<i32>,
    weighted: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let adjacency = comm.adjacency()?;
    indegree.set(int(adjacency.sources.len())?)?;
    outdegree.set(int(adjacency.destinations.len())?)?;
    weighted.set(adjacency.weighted.into())
}

fn dist_graph_neighbors(
    library: &Library,
    comm: CommHandle,
    max_indegree: i32,
    sources: Out<i32>,
    source_weights: Out<i32>,
    max_outdegree: i32,
    destinations: Out<i32>,
    dest_weights: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let adjacency = comm.adjacency()?;
    let store_side = |edges: &[Edge], room, ranks, weights: Out<i32>| {
        if adjacency.weighted && !matches!(weights.address(), MPI_UNWEIGHTED | MPI_WEIGHTS_EMPTY) {
            store(edges.iter().map(|edge| edge.weight), room, weights)?;
        }
        store(
            edges.iter().map(|edge| edge.rank.cast_signed()),
            room,
            ranks,
        )
    };
    store_side(&adjacency.sources, max_indegree, sources, source_weights)?;
    store_side(
        &adjacency.destinations,
        max_outdegree,
        destinations,
        dest_weights,
    )
}
