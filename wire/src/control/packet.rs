//! What travels along a job's tree: the client's orders, the hosts' reports, and what hosts
//! exchange.

use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HostIndex, Lane, To};
use crate::Rank;
use crate::rank::Fact;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    pub to: To,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Order(Order),
    Report(Origin, Report),
    Exchange(Exchange),
}

/// Who made a report, and how many it had made before on the same lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub host: HostIndex,
    pub number: u64,
}

/// What hosts are told to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The next piece of a file that the host asked for.
    Store {
        file: u32,
        block: Block,
    },
    /// Every host is ready. A job's only host does not wait for this.
    Start,
    /// The next piece of standard input; an empty one is its end.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The client has disposed of this much output since the start; see [`credit_cost`].
    Credit(u64),
    /// For one rank's process group, or for each.
    Signal {
        rank: Option<Rank>,
        signal: i32,
    },
    /// Stop the ranks and all their descendants.
    Suspend,
    Resume,
    /// Signal the ranks and all their descendants, and kill what is left after `grace`.
    End {
        signal: i32,
        grace: Duration,
    },
    /// Say [`Report::UsesMpi`] as soon as it is true.
    WatchForMpi(Usage),
    /// The client has stored the results, so the job directory can go.
    Collected,
    /// For the first host: take the client's place when it leaves.
    Detach,
    /// These ranks have died, and the job goes on without them.
    Dead(Vec<Rank>),
    /// This many of the host's reports have arrived on each lane, and need not be kept.
    Heard([u64; 2]),
    /// A host above has died, perhaps with reports in it: send those that are kept again.
    Repeat,
    /// The parent is about to leave a job that goes on: wait for another.
    Stay,
}

/// In what sense some rank of a host uses MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    Ever,
    /// It has initialised and not finalized, and so may wait for other ranks.
    Now,
}

/// What hosts tell the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// The files that the host lacks, in rising order. Every host says this once.
    Wants(Vec<u32>),
    /// The host has written more blocks of them, whose [`credit_cost`] adds up to this.
    Stored(u64),
    /// The ranks can start, in this job directory if inputs were staged.
    Ready {
        directory: Option<OsString>,
    },
    /// Something that the user should know.
    Note(String),
    Started,
    Detached,
    Suspended,
    /// Whole lines, unless a line is overlong or has been waiting for its end.
    Output {
        rank: Rank,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The rank has closed a stream in the middle of a line.
    Unterminated {
        rank: Rank,
        stream: Stream,
    },
    /// The rank's pipe has taken more pieces of input, whose [`credit_cost`] adds up to `bytes`.
    InputTaken {
        rank: Rank,
        bytes: u64,
    },
    /// The rank takes no more input.
    InputClosed {
        rank: Rank,
    },
    Exited {
        rank: Rank,
        exit: Exit,
    },
    Aborted {
        rank: Rank,
        code: i32,
    },
    UsesMpi(Usage),
    /// The host cannot go on with the job.
    Failed(Fault),
    /// Another client asked for the job's end.
    Terminated,
    /// A child has stopped answering, or answers again.
    Silent {
        span: Range<HostIndex>,
        silent: bool,
    },
    /// The host has obeyed [`Order::Repeat`], and may have missed other orders.
    Rejoined,
    /// A child is gone, and so are the hosts below it unless the job keeps going.
    Lost {
        span: Range<HostIndex>,
        why: String,
    },
    /// A piece of a file that ranks left in the job directory. Pieces and files come in order.
    Result {
        path: OsString,
        executable: bool,
        block: Block,
    },
    /// The last report on the control lane that bears on the outcome: no process is left.
    Done,
    /// The last report on the bulk lane. `kept` says that some results could not be sent.
    Drained {
        kept: bool,
    },
}

/// What hosts ask of each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exchange {
    /// A piece of a message between the hosts' PMI and PMIx services.
    Pmi {
        from: HostIndex,
        is_last: bool,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Lookup {
        asker: Rank,
        rank: Rank,
        fact: Fact,
    },
    Found {
        asker: Rank,
        rank: Rank,
        fact: Fact,
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
}

/// A piece of a file, as an LZ4 block unless that is no shorter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// The length when expanded. It is compressed if `bytes` has another.
    pub len: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Why a host cannot run a job, and the exit status that suits it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{text}")]
pub struct Fault {
    pub status: u8,
    pub text: String,
}

impl Fault {
    pub fn new(text: impl ToString) -> Self {
        Self {
            status: 1,
            text: text.to_string(),
        }
    }

    /// With the status that a shell gives when a program is there but cannot be run.
    pub fn unrunnable(text: impl ToString) -> Self {
        Self {
            status: 126,
            ..Self::new(text)
        }
    }

    /// With the status that a shell gives when a program is missing.
    pub fn missing(text: impl ToString) -> Self {
        Self {
            status: 127,
            ..Self::new(text)
        }
    }
}

/// How a rank ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub status: Status,
    pub mpi: MpiState,
    /// Whether it still lived when its host began to end the job.
    pub was_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(u8),
    Signal(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MpiState {
    Unused,
    Active,
    Finalized,
}

/// What a packet with `len` bytes of a stream takes from that stream's window. The surcharge bounds
/// the memory of many small ones.
pub fn credit_cost(len: usize) -> u64 {
    len as u64 + 128
}

impl Body {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Order(Order::Store { .. } | Order::Input(_)) => Lane::Bulk,
            Self::Report(_, report) => report.lane(),
            _ => Lane::Control,
        }
    }
}

impl Report {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Output { .. }
            | Self::Unterminated { .. }
            | Self::Result { .. }
            | Self::Drained { .. } => Lane::Bulk,
            _ => Lane::Control,
        }
    }
}
