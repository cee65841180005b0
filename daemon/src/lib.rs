//! The daemon that starts MPI ranks and joins them.
//!
//! [`Daemon`] is the event loop. Each `job` is this host's part of a job's tree, and owns the
//! job's `ranks`, which a `keeper` process starts, and its [`files`], which workers handle.

pub mod carrier;
pub mod files;
pub mod folders;
mod host;
mod job;
mod keeper;
pub mod library;
mod options;
mod ranks;
mod server;
mod watch;
mod workers;

pub use job::FAILURE_GRACE;
pub use keeper::raise_file_limit;
pub use options::Options;
pub use server::{Daemon, Settings};
