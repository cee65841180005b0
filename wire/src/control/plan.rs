//! A job as every one of its hosts gets it.
//!
//! Paths are `OsString`s because those travel byte for byte, and serde's paths must be UTF-8.

use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::num::ParseIntError;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HostIndex, Tree};
use crate::Rank;
use crate::rank::{Master, Place};

/// Names a job on all of its hosts. The client draws it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for JobId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// The request to take part in a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exec {
    /// The receiver, which is the first of these hosts, and those below it in the tree.
    pub span: Range<HostIndex>,
    pub plan: Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub id: JobId,
    /// The secret from which ranks derive their link keys.
    pub key: [u8; 32],
    pub hosts: Vec<Contact>,
    pub fan_out: u32,
    /// By rank.
    pub places: Vec<Place>,
    /// The ranks that the user pinned, and to which of the host's CPUs.
    pub pins: Vec<(Rank, u32)>,
    pub binding: Binding,
    pub programs: Vec<Program>,
    /// What all ranks inherit.
    pub environment: Vec<(OsString, OsString)>,
    /// The caller's directory, if it has one.
    pub directory: Option<OsString>,
    /// The programs and libraries that hosts may ask for.
    pub shipments: Vec<Shipment>,
    /// Whether ranks start in a fresh job directory, whose new content is brought back.
    pub staged: bool,
    /// What goes into each host's job directory, folders before their content. As files to ask
    /// for, they are numbered on from the shipments.
    pub inputs: Vec<Input>,
    pub stdin: Stdin,
    pub master: Option<Master>,
    /// Whether the client leaves once the ranks run, and the first host keeps their output.
    pub detach: bool,
    /// Whether the job outlives the death of a rank or a host.
    pub keep_going: bool,
    pub timeout: Option<Duration>,
    /// Whether hosts note what ranks ask through PMI and PMIx.
    pub trace_pmi: bool,
    /// How much each host may send before the client grants more.
    pub window: u32,
    /// How long a silent neighbour is waited for.
    pub dead_after: Duration,
}

/// How to find one of a job's hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// As the user wrote it.
    pub name: String,
    /// See [`HostInfo::instance`](super::HostInfo::instance).
    pub instance: u64,
    /// Where the client found it, and where it says it is.
    pub addresses: Vec<SocketAddr>,
}

/// How ranks without a core of their own are tied to CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// A rank starts on the least used core, and may then run on any.
    #[default]
    Soft,
    None,
    /// A rank stays on the least used core.
    Core,
}

/// Which ranks read the caller's standard input. The others read an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stdin {
    #[default]
    None,
    Rank(Rank),
    All,
}

impl Stdin {
    pub fn reaches(self, rank: Rank) -> bool {
        self == Self::All || self == Self::Rank(rank)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// As the user wrote it.
    pub command: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub directory: Option<OsString>,
    pub search_path: Vec<OsString>,
    /// The shipments that it consists of: the program, then its libraries. With none, the host
    /// looks for the command itself.
    pub files: Vec<u32>,
}

/// A program or a shared library on the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shipment {
    /// Absolute, and ending in the name by which the file is asked for.
    pub path: OsString,
    pub len: u64,
    /// BLAKE3 of the content.
    pub hash: [u8; 32],
    pub needs: Needs,
}

/// What a file asks of the host that runs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// ELF's `e_machine`.
    pub machine: Option<u16>,
    /// The dynamic loader, or what `#!` names.
    pub interpreter: Option<OsString>,
    /// The command that `#!/usr/bin/env` looks up.
    pub command: Option<OsString>,
    /// The newest glibc whose symbols it uses, as major and minor version.
    pub glibc: Option<(u32, u32)>,
    /// It is text without `#!`, which the shell runs.
    pub shell: bool,
    pub pmix: PmixUse,
}

/// Whether a program will call for PMIx, as far as its file shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PmixUse {
    /// It is linked to our library.
    Never,
    /// A script may run anything, and MPICH can be built for PMIx.
    #[default]
    Maybe,
    /// It is linked to Open MPI.
    Surely,
}

/// A staged file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Within the job directory.
    pub path: OsString,
    pub kind: InputKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKind {
    Folder,
    File { len: u64, executable: bool },
}

impl Exec {
    /// Checks every index, so that users of the plan need not.
    pub fn check(&self) -> Result<(), &'static str> {
        let Self { span, plan } = self;
        if span.is_empty() || span.end as usize > plan.hosts.len() || plan.fan_out == 0 {
            return Err("its tree does not fit its hosts");
        }
        let placed = |place: &Place| {
            (place.host as usize) < plan.hosts.len()
                && (place.program as usize) < plan.programs.len()
        };
        let mut started = plan.places.iter().skip(plan.master.is_some().into());
        if !started.all(placed) {
            return Err("a rank has no host or no program");
        }
        let mut files = plan.programs.iter().flat_map(|program| &program.files);
        if files.any(|&file| file as usize >= plan.shipments.len()) {
            return Err("a program's file is not listed");
        }
        Ok(())
    }
}

impl Plan {
    /// The client's view of the tree. A job that outlives its client hangs from its first host.
    pub fn root(&self) -> Tree {
        let fan_out = if self.outlives_client() {
            1
        } else {
            self.fan_out
        };
        Tree::root(self.host_count(), fan_out)
    }

    pub fn outlives_client(&self) -> bool {
        self.master.is_some() || self.detach
    }

    /// The ranks on a host, in the order of their seats.
    pub fn ranks_on(&self, host: HostIndex) -> impl Iterator<Item = (Rank, Place)> + '_ {
        (0..)
            .zip(self.places.iter().copied())
            .filter(move |(_, place)| place.host == host)
    }

    /// `None` for a rank that the job lacks or a client plays.
    pub fn host_of(&self, rank: Rank) -> Option<HostIndex> {
        let host = self.places.get(rank as usize)?.host;
        ((host as usize) < self.hosts.len()).then_some(host)
    }

    pub fn host_count(&self) -> u32 {
        u32::try_from(self.hosts.len()).expect("a message cannot hold 2^32 hosts")
    }

    pub fn size(&self) -> u32 {
        u32::try_from(self.places.len()).expect("a message cannot hold 2^32 ranks")
    }

    /// A host's name for messages.
    pub fn name(&self, host: HostIndex) -> &str {
        self.hosts
            .get(host as usize)
            .map_or("an unknown host", |host| &host.name)
    }
}
