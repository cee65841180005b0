//! The processes that were started together, and where they run.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::Bytes;

/// A host's position in its job.
pub type Host = u32;
/// A process's number in its world.
pub type Rank = u32;
/// A process's number in its job. Spawned processes are numbered on from the first world's ranks.
pub type Process = u32;

/// MPICH 4 reads a whole reply into 1024 bytes.
const MAX_MAPPING: usize = 960;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub host: Host,
    /// `MPI_APPNUM`.
    pub program: u32,
}

/// One `MPI_COMM_WORLD`. A job starts with one, and each spawn adds another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct World {
    /// PMI's key-value space and PMIx's namespace. MPICH names shared memory after it.
    pub name: String,
    /// Its rank 0.
    pub first: Process,
    /// By rank.
    pub places: Vec<Place>,
    /// The process that spawned it.
    pub parent: Option<Process>,
    /// What its key-value space holds from the start.
    pub preset: Vec<(Bytes, Bytes)>,
}

impl World {
    /// A job's first world. No other job may have the same `job` name.
    pub fn first(job: &str, places: Vec<Place>) -> Self {
        Self {
            name: Self::name_of(job, 0),
            first: 0,
            places,
            parent: None,
            preset: Vec::new(),
        }
    }

    /// Open MPI takes what follows the `@` for the world's number within its family.
    pub(crate) fn name_of(job: &str, index: usize) -> String {
        format!("{job}@{}", index + 1)
    }

    pub fn size(&self) -> u32 {
        u32::try_from(self.places.len()).expect("ranks are numbered by u32")
    }

    pub fn rank_of(&self, process: Process) -> Option<Rank> {
        (process.checked_sub(self.first)).filter(|&rank| rank < self.size())
    }

    pub fn ranks_on(&self, host: Host) -> impl Iterator<Item = Rank> + '_ {
        let ranks = (0..).zip(&self.places);
        ranks.filter_map(move |(rank, place)| (place.host == host).then_some(rank))
    }

    /// In rising order.
    pub fn hosts(&self) -> Vec<Host> {
        let hosts: BTreeSet<Host> = self.places.iter().map(|place| place.host).collect();
        hosts.into_iter().collect()
    }

    /// Each rank's host, renumbered from 0 in order of appearance, as PMI has it.
    pub fn nodes(&self) -> Vec<u32> {
        let mut numbers = HashMap::new();
        let node = |place: &Place| {
            let next = u32::try_from(numbers.len()).expect("hosts are numbered by u32");
            *numbers.entry(place.host).or_insert(next)
        };
        self.places.iter().map(node).collect()
    }

    /// `PMI_process_mapping`, unless it is too long even as a pattern that repeats.
    pub fn mapping(&self) -> Option<String> {
        let nodes = self.nodes();
        let repeats = |&period: &usize| nodes[period..].iter().zip(&nodes).all(|(a, b)| a == b);
        vector(&nodes).or_else(|| vector(&nodes[..(1..nodes.len()).find(repeats)?]))
    }
}

/// Blocks of first node, number of nodes, and ranks on each.
fn vector(nodes: &[u32]) -> Option<String> {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in nodes.chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => {
                *count += 1;
            }
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let block = |(first, count, each)| format!(",({first},{count},{each})");
    let blocks: String = blocks.into_iter().map(block).collect();
    Some(format!("(vector{blocks})")).filter(|vector| vector.len() <= MAX_MAPPING)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(hosts: impl IntoIterator<Item = Host>) -> Option<String> {
        let places = hosts.into_iter().map(|host| Place { host, program: 0 });
        World::first("job", places.collect()).mapping()
    }

    #[test]
    fn block_cyclic_and_uneven_layouts_have_their_mappings() {
        let cases: [(&[Host], &str); 6] = [
            (&[0, 0, 1, 1], "(vector,(0,2,2))"),
            (&[0, 1, 0, 1], "(vector,(0,2,1),(0,2,1))"),
            (&[0, 0, 1, 1, 2, 2, 2, 2], "(vector,(0,2,2),(2,1,4))"),
            (&[0, 1, 2, 0, 1], "(vector,(0,3,1),(0,2,1))"),
            (&[0, 1, 1, 0], "(vector,(0,1,1),(1,1,2),(0,1,1))"),
            (&[7, 7, 3, 3], "(vector,(0,2,2))"),
        ];
        for (hosts, expected) in cases {
            assert_eq!(mapping(hosts.iter().copied()).unwrap(), expected);
        }
    }

    #[test]
    fn a_long_cyclic_layout_is_given_as_its_pattern() {
        let hosts = (0..128 * 1000 - 5).map(|rank| rank % 1000);
        assert_eq!(mapping(hosts).unwrap(), "(vector,(0,1000,1))");
    }

    #[test]
    fn a_long_layout_without_a_pattern_has_no_mapping() {
        let hosts = (0..400).flat_map(|host| vec![host; 1 + host as usize % 2]);
        assert_eq!(mapping(hosts), None);
    }
}
