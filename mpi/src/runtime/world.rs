//! The job as one rank sees it.

use wire::Rank;
use wire::rank::{JobInfo, Master};

#[derive(Clone, Debug)]
pub struct World {
    pub rank: Rank,
    pub size: u32,
    pub host_name: String,
    /// Which of the job's programs this rank runs.
    pub program: u32,
    /// Set when a client plays rank 0.
    pub master: Option<Master>,
    /// Whether this host has more ranks than CPUs, so that each waits its turn to run.
    pub crowded: bool,
    /// Whether the job outlives a rank's death.
    pub keep_going: bool,
    pub(super) hosts: Vec<u32>,
}

impl World {
    pub(super) fn new(job: &JobInfo, rank: Rank, ranks_here: usize) -> Self {
        Self {
            rank,
            size: job.size,
            host_name: job.host_name.clone(),
            program: job
                .places
                .get(rank as usize)
                .map_or(0, |place| place.program),
            master: job.master,
            crowded: ranks_here > job.cpus as usize,
            keep_going: job.keep_going,
            hosts: job.places.iter().map(|place| place.host).collect(),
        }
    }

    /// A number that is the same for ranks that share memory, and differs for others.
    pub fn host_of(&self, rank: Rank) -> u32 {
        // A plain client's ranks know of no neighbours.
        self.hosts.get(rank as usize).copied().unwrap_or(rank)
    }
}
