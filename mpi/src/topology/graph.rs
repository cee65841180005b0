//! Graphs that every process knows whole, and graphs of which each knows its own edges.

use std::rc::Rc;

use super::Topology;
use crate::buffer::Buffer;
use crate::comm::Communicator;
use crate::request::Request;
use crate::runtime::SendMode;
use crate::{Result, ensure, error};

/// The neighbours of every node, in the standard's form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    /// For each node, where its neighbours end in `edges`.
    ends: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    pub fn new(ends: &[i32], edges: &[i32]) -> Result<Self> {
        let rising = ends.is_sorted() && ends.first().is_none_or(|&end| end >= 0);
        let total = usize::try_from(ends.last().copied().unwrap_or(0));
        ensure!(
            rising && total == Ok(edges.len()),
            Arg,
            "the index must rise from zero"
        );
        for &node in edges {
            let exists = usize::try_from(node).is_ok_and(|node| node < ends.len());
            ensure!(
                exists,
                Rank,
                "an edge leads to node {node}, in a graph of {}",
                ends.len()
            );
        }
        Ok(Self {
            ends: ends.into(),
            edges: edges.into(),
        })
    }

    pub fn size(&self) -> u32 {
        u32::try_from(self.ends.len()).unwrap_or(u32::MAX)
    }

    pub fn ends(&self) -> &[i32] {
        &self.ends
    }

    pub fn edges(&self) -> &[i32] {
        &self.edges
    }

    pub fn neighbors(&self, rank: i32) -> Result<&[i32]> {
        let node = usize::try_from(rank)
            .ok()
            .filter(|&node| node < self.ends.len());
        let node = node.ok_or_else(|| error!(Rank, "the graph has no node {rank}"))?;
        let start = node
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        Ok(&self.edges[start as usize..self.ends[node] as usize])
    }
}

/// The far end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub rank: u32,
    pub weight: i32,
}

/// One process's edges in a distributed graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    pub weighted: bool,
}

impl Communicator {
    pub fn with_graph(&self, graph: Graph) -> Result<Option<Self>> {
        self.arranged(graph.size(), Topology::Graph(Rc::new(graph)))
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

    /// A checked edge to or from `rank`.
    pub fn edge(&self, rank: i32, weight: i32) -> Result<Edge> {
        self.group().member(rank)?;
        ensure!(weight >= 0, Arg, "weight {weight} is negative");
        Ok(Edge {
            rank: rank.cast_unsigned(),
            weight,
        })
    }

    /// A distributed graph in which each process gives its own edges.
    pub fn with_adjacency(&self, adjacency: Adjacency) -> Result<Self> {
        self.require_intra()?;
        Ok(self
            .duplicate()
            .with_topology(Topology::Distributed(Rc::new(adjacency))))
    }

    /// A distributed graph in which any process gives any edges, each after the rank it starts at.
    pub fn with_edges(&self, edges: &[(u32, Edge)], weighted: bool) -> Result<Self> {
        self.require_intra()?;
        let mut mail = vec![Vec::new(); self.size() as usize];
        for &(from, Edge { rank: to, weight }) in edges {
            let record = [from, to, weight.cast_unsigned()];
            for end in [Some(from), (to != from).then_some(to)]
                .into_iter()
                .flatten()
            {
                mail[end as usize].extend(bytemuck::bytes_of(&record));
            }
        }
        let comm = self.duplicate();
        let mut adjacency = Adjacency {
            weighted,
            ..Adjacency::default()
        };
        for record in comm.deliver(mail)?.chunks_exact(size_of::<[u32; 3]>()) {
            let [from, to, weight]: [u32; 3] = bytemuck::pod_read_unaligned(record);
            let edge = |rank| Edge {
                rank,
                weight: weight.cast_signed(),
            };
            adjacency
                .destinations
                .extend((from == self.rank()).then(|| edge(to)));
            adjacency
                .sources
                .extend((to == self.rank()).then(|| edge(from)));
        }
        Ok(comm.with_topology(Topology::Distributed(Rc::new(adjacency))))
    }

    pub fn adjacency(&self) -> Result<&Adjacency> {
        match self.topology() {
            Some(Topology::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(
                Topology,
                "the communicator has no distributed graph topology"
            )),
        }
    }

    /// Sends each rank its mail, and joins what the ranks sent here. On a new communicator these
    /// are the first messages between each pair, so they cannot be taken for the program's own.
    fn deliver(&self, mail: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        let runtime = self.runtime();
        let mut sends = Vec::new();
        for (bytes, rank) in mail.into_iter().zip(0u32..) {
            let (route, data) = (self.route(rank, 0)?, Buffer::from_bytes(&bytes));
            sends.push(Request::send(runtime, route, &data, SendMode::Standard));
        }
        let mut received = Vec::new();
        for rank in 0..self.size().cast_signed() {
            let pattern = self.pattern(Some(rank), Some(0))?;
            let (message, arrival) = runtime.wait_until(|| runtime.claim(pattern))?;
            let bytes = Buffer::zeroed(arrival.len);
            Request::Transfer(runtime.receive_claimed(message, &bytes))
                .wait(runtime)
                .result?;
            received.extend(bytes.to_vec());
        }
        sends
            .into_iter()
            .try_for_each(|send| send.wait(runtime).result)?;
        Ok(received)
    }
}
