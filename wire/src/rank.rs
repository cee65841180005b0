//! What a daemon tells the ranks that it starts, and what they say to each other afterwards.
//!
//! A daemon carries its own copy of the library, so both ends are always one build and these
//! messages need no version.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Rank;

/// The variable that holds the job's id, as `mpihost ps` lists it.
pub const JOB_VARIABLE: &str = "MPIPROXY_JOB";
/// The variable that holds a rank's number.
pub const RANK_VARIABLE: &str = "MPIPROXY_RANK";
/// The variable that holds the number of ranks in the job.
pub const SIZE_VARIABLE: &str = "MPIPROXY_SIZE";
/// The variable that holds a rank's position among its host's ranks, which is its seat in the region.
pub const LOCAL_RANK_VARIABLE: &str = "MPIPROXY_LOCAL_RANK";
/// The variable that holds a path to the job's region. A path, unlike an inherited descriptor,
/// survives wrappers that close what they do not know.
pub const REGION_VARIABLE: &str = "MPIPROXY_REGION";

/// The most data in one [`MasterData`].
pub const MAX_MASTER_DATA: usize = 8192;

/// What every rank on a host needs to know of its job. The daemon stores it in the region.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobInfo {
    pub size: u32,
    /// Where each rank runs, by rank. A host's ranks take their seats in this order.
    /// Empty under [`Master::Plain`], whose ranks join one at a time and reach only rank 0.
    pub places: Vec<Place>,
    /// The index of this host.
    pub host: u32,
    /// This host as the user wrote it.
    pub host_name: String,
    /// Set when a client plays rank 0 through Send and Recv.
    pub master: Option<Master>,
    /// Whether ranks hear of each other's deaths rather than end with them.
    pub keep_going: bool,
    /// The job's random secret, from which ranks derive their link keys.
    pub key: [u8; 32],
    /// The address that ranks bind: the daemon's own, so that they listen no wider than it does.
    pub bind: IpAddr,
    /// Addresses of this host that ranks elsewhere may try.
    pub addresses: Vec<IpAddr>,
    /// How many CPUs the host's ranks share.
    pub cpus: u32,
    /// The process whose descendants may read a rank's memory.
    pub keeper: u32,
}

/// Where one rank runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The index of its host, or [`Place::CLIENT`].
    pub host: u32,
    /// Which of the job's programs it runs: `MPI_APPNUM`.
    pub program: u32,
}

impl Place {
    /// The host of a rank 0 that a client plays.
    pub const CLIENT: u32 = u32::MAX;
}

/// How the client that plays rank 0 reaches the daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Master {
    Keyed,
    Plain,
}

/// Counts the programs that have taken one seat, from 1: a rank's shell may run several in turn.
pub type Epoch = u32;

/// Something that one rank makes known and others wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    /// How to reach the program: its addresses and its share of the link keys.
    Card(Epoch),
    /// The program has ended and will acknowledge nothing more. The daemon also takes this as
    /// published, with no value, once the rank has exited or has published a later card.
    Left(Epoch),
}

/// A piece of a message between a rank and the client that plays rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MasterData<'a> {
    pub tag: i32,
    /// Whether the message ends here. A plain client's data is one endless message.
    pub last: bool,
    pub bytes: &'a [u8],
}

/// What a rank says to its daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromRank<'a> {
    Publish {
        fact: Fact,
        value: &'a [u8],
    },
    /// Answered by one [`ToRank::Found`], whenever `rank` has published `fact`.
    Lookup {
        rank: Rank,
        fact: Fact,
    },
    /// A sealed datagram for a rank on another host. It may be dropped, like any datagram.
    Relay {
        to: Rank,
        datagram: &'a [u8],
    },
    #[serde(borrow)]
    Master(MasterData<'a>),
}

/// What a daemon says to one of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToRank<'a> {
    Found {
        rank: Rank,
        fact: Fact,
        value: &'a [u8],
    },
    Relayed {
        datagram: &'a [u8],
    },
    Dead(Rank),
    #[serde(borrow)]
    Master(MasterData<'a>),
}
