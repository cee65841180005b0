//! What to run and where: the description that [`Cluster::run`](super::Cluster::run) takes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use wire::control::{Binding, Stdin};

/// How many children a node of the control tree has, unless a job says otherwise.
pub const DEFAULT_FAN_OUT: u32 = 16;

/// A daemon to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    /// The host as the user wrote it, for messages.
    pub name: String,
    /// A name to resolve, or an address without brackets.
    pub address: String,
    pub port: u16,
}

/// One program of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// A path, which is shipped to hosts that lack it, or a bare name, which each host looks up.
    pub command: OsString,
    pub args: Vec<OsString>,
    /// Set on top of [`Job::environment`], on every host. Later entries win.
    pub env: Vec<(OsString, OsString)>,
    /// Where ranks start, which every host must have. By default they start in the caller's
    /// directory, or at home on a host that lacks it.
    pub directory: Option<PathBuf>,
    /// Searched for a bare name before `PATH`.
    pub search_path: Vec<PathBuf>,
}

/// Where one rank runs, and what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// An index into the cluster's hosts.
    pub host: usize,
    /// An index into [`Job::programs`].
    pub program: usize,
    /// Pins the rank to this one of the host's usable CPUs, modulo their number.
    pub core: Option<u32>,
}

/// What becomes of the ranks' output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Starts each line with `[RANK] `.
    pub tag: bool,
    /// Sends standard output to files instead. `%r` stands for the rank, `%h` for its host and
    /// `%%` for a percent sign. Missing folders are made.
    pub stdout_pattern: Option<PathBuf>,
    /// The same for standard error. It may name the same files.
    pub stderr_pattern: Option<PathBuf>,
}

/// A whole job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub programs: Vec<Program>,
    /// One entry for each rank that is started, from rank 0, or from rank 1 with a master.
    pub ranks: Vec<Placement>,
    /// What all ranks inherit. Other hosts keep their own `HOME`, `DISPLAY` and the like.
    pub environment: Vec<(OsString, OsString)>,
    pub binding: Binding,
    pub stdin: Stdin,
    pub output: Output,
    /// Ends the job once it has run this long.
    pub timeout: Option<Duration>,
    /// Files and folders to copy into a fresh job directory on each host, where ranks then start.
    pub stage: Vec<PathBuf>,
    /// The most children of a node in the control tree.
    pub fan_out: u32,
    /// Leaves rank 0 to clients that send and receive; the job outlives the call that starts it.
    pub master: bool,
    /// Returns once all ranks run. The first host keeps their output for [`attach`](super::attach).
    pub detach: bool,
    /// Goes on when a rank or a host dies.
    pub keep_going: bool,
    /// Shows what ranks ask through PMI and PMIx, on standard error.
    pub trace_pmi: bool,
    /// Takes over the process's signals, to pass them on to the ranks.
    pub forward_signals: bool,
}

impl Job {
    /// A job with the caller's environment, whose rank 0 reads the caller's input.
    pub fn new(programs: Vec<Program>, ranks: Vec<Placement>) -> Self {
        Self {
            programs,
            ranks,
            environment: std::env::vars_os().collect(),
            binding: Binding::default(),
            stdin: Stdin::Rank(0),
            output: Output::default(),
            timeout: None,
            stage: Vec::new(),
            fan_out: DEFAULT_FAN_OUT,
            master: false,
            detach: false,
            keep_going: false,
            trace_pmi: false,
            forward_signals: false,
        }
    }
}
