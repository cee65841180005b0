//! How a client that did not start a host's jobs looks inside them, and steers them. Each [`Query`] gets one [`Reply`], and none waits for
//! a rank.

mod wait;

use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use wait::{
    Action, Communicator, Context, Difference, Operation, RankSet, TAG_RANGE, Unexpected, Wait,
};

use crate::Rank;
use crate::control::{Contact, Fault, HostIndex, JobId, MpiState, Status, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    Jobs,
    /// Where all of a job's hosts are.
    Hosts(JobId),
    Ranks(JobId),
    /// The same, and asks each rank anew what it waits for. Later replies bring the answers.
    Ask(JobId),
    /// How the host's datagrams have fared on the link that this comes by.
    Losses,
    /// What a detached job has left here, from this offset in its [`Entry`]s.
    Journal {
        job: JobId,
        offset: u64,
    },
    /// For one rank or all, wherever they run.
    Signal {
        job: JobId,
        rank: Option<Rank>,
        signal: i32,
    },
    /// Ends a job on all of its hosts.
    Terminate(JobId),
}

/// The lists are empty for a job that the host does not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Jobs(Vec<JobView>),
    Hosts(Vec<Contact>),
    Ranks(Vec<RankView>),
    Losses {
        sent: u64,
        lost: u64,
    },
    Journal(Option<Page>),
    /// The order is on its way.
    Passed,
}

/// A part of a detached job's journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// Encoded [`Entry`]s, of which the first and the last may be cut.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Set once the job is over, so that an empty page is the last. It holds the first failure.
    pub end: Option<Option<Fault>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// No bytes mean that the rank has closed the stream in the middle of a line.
    Output {
        rank: Rank,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Note(String),
}

/// One host's part in a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobView {
    pub id: JobId,
    pub size: u32,
    /// The programs and their arguments, with `:` between programs. Overlong ones are cut short.
    pub command: Vec<String>,
    pub age: Duration,
    /// Whether a client plays rank 0.
    pub has_master: bool,
    /// Which of the job's hosts this is, and how many it has.
    pub index: HostIndex,
    pub host: String,
    pub hosts: u32,
    /// The ranks here that have not exited.
    pub running: u32,
}

/// One rank. Its use of the host includes that of the processes that it has started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankView {
    pub rank: Rank,
    /// As whoever started the job wrote it.
    pub host: String,
    pub pid: Option<u32>,
    pub life: Life,
    /// How far it has come with our library. Other libraries leave it unused.
    pub mpi: MpiState,
    /// The CPU that it last ran on.
    pub core: Option<u32>,
    pub cpu_time: Duration,
    /// Resident, in bytes.
    pub memory: u64,
    pub sent: Sent,
    /// The number of the latest question to it, and its latest answer to any.
    pub question: u32,
    pub wait: Option<Wait>,
    /// The tag of the last collective that it began, for each [`Context::series`] in recent use.
    pub collectives: Vec<(Context, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Life {
    Starting,
    Running,
    Sleeping,
    /// In a sleep that signals do not end, as a rule for a disk or a file server.
    Blocked,
    Stopped,
    Exited(Status),
}

/// The bytes that a rank has sent, by the way that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sent {
    pub ring: u64,
    pub direct: u64,
    pub relay: u64,
}
