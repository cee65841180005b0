//! Virtual topologies. Ranks are never reordered: the launcher has placed them already.

mod cartesian;
mod graph;

pub use cartesian::{Axis, Cartesian, balance_dimensions};
pub use graph::{Adjacency, Edge, Graph};

use std::rc::Rc;

use crate::comm::Communicator;
use crate::{Result, ensure, error};

#[derive(Clone, Debug)]
pub enum Topology {
    Cartesian(Rc<Cartesian>),
    Graph(Rc<Graph>),
    Distributed(Rc<Adjacency>),
}

/// Whom a neighbourhood collective hears from and talks to. `None` is past the edge of a grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbors {
    pub sources: Vec<Option<u32>>,
    pub destinations: Vec<Option<u32>>,
    /// Whether they come in pairs, below and above along each axis.
    pub cartesian: bool,
}

impl Communicator {
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_ref()
    }

    pub fn neighbors(&self) -> Result<Neighbors> {
        let both_ways = |ranks: Vec<_>, cartesian| Neighbors {
            sources: ranks.clone(),
            destinations: ranks,
            cartesian,
        };
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(both_ways(grid.neighbors(self.rank()), true)),
            Some(Topology::Graph(graph)) => {
                let neighbors = graph.neighbors(self.rank().cast_signed())?;
                Ok(both_ways(
                    neighbors
                        .iter()
                        .map(|rank| Some(rank.cast_unsigned()))
                        .collect(),
                    false,
                ))
            }
            Some(Topology::Distributed(edges)) => Ok(Neighbors {
                sources: ranks(&edges.sources),
                destinations: ranks(&edges.destinations),
                cartesian: false,
            }),
            None => Err(error!(Topology, "the communicator has no topology")),
        }
    }

    /// This process's rank in a topology of `nodes` processes, if it gets one.
    pub fn map(&self, nodes: u32) -> Result<Option<u32>> {
        self.require_intra()?;
        let size = self.size();
        ensure!(
            nodes <= size,
            Arg,
            "the topology has {nodes} processes, the communicator {size}"
        );
        Ok((self.rank() < nodes).then_some(self.rank()))
    }

    /// The first `nodes` ranks, arranged in `topology`.
    fn arranged(&self, nodes: u32, topology: Topology) -> Result<Option<Self>> {
        self.map(nodes)?;
        let group = self.group().iter().take(nodes as usize).collect();
        Ok(self
            .child(group, None)
            .map(|comm| comm.with_topology(topology)))
    }

    fn with_topology(mut self, topology: Topology) -> Self {
        self.topology = Some(topology);
        self
    }
}
