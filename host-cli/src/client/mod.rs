//! The client library: connects to daemons, runs a job on them and brings back its output.
//!
//! ```no_run
//! use mpihost::client::{Cluster, Job, Placement, Program};
//!
//! let program = Program { command: "./ping".into(), ..Program::default() };
//! let ranks = vec![Placement { host: 0, program: 0, core: None }; 4];
//! let outcome = Cluster::embedded()?.run(&Job::new(vec![program], ranks))?;
//! assert_eq!(outcome.status, 0);
//! # Ok::<(), mpihost::client::Error>(())
//! ```

mod attach;
mod cluster;
mod console;
mod error;
mod input;
mod job;
mod libraries;
mod manifest;
mod merge;
mod outcome;
mod plan;
pub mod rank_zero;
mod results;
mod run;
mod shipper;
mod signals;

pub use attach::attach;
pub(crate) use cluster::GOODBYE_PATIENCE;
pub use cluster::{Cluster, Connection, HostState, probe};
pub use error::Error;
pub use job::{DEFAULT_FAN_OUT, Host, Job, Output, Placement, Program};
pub use outcome::{CLOSED_PIPE_STATUS, Outcome};
pub use wire::control::{Binding, HostInfo, JobId, Stdin};
