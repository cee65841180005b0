//! The daemon that starts MPI ranks and joins them.
//!
//! [`Daemon`] is the event loop. Each `job` is this host's part of a job's tree, and owns the
//! job's `ranks`, which a `keeper` process starts, and its [`files`], which workers handle.
//! Clients that play rank 0 come through the `front` to the `master` desk, `plain` ones too.

pub mod carrier;
pub mod files;
pub mod folders;
mod front;
pub mod gauge;
mod host;
mod job;
mod journal;
mod keeper;
pub mod library;
pub mod lookout;
mod master;
mod memory;
mod options;
mod plain;
mod proc_stat;
mod ranks;
mod server;
mod stock;
pub mod supervisor;
mod watch;
mod workers;

pub use front::PlainAccess;
pub use keeper::raise_file_limit;
pub use master::DEFAULT_ABANDON_AFTER;
pub use memory::keep_freed_buffers;
pub use options::Options;
pub use server::{Daemon, Settings};
