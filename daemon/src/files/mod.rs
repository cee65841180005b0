//! Everything about a job that touches the disk: finding or receiving its programs, its staged
//! inputs and its results. The event loop leaves all of it to workers.

pub mod block;
mod cache;
mod command;
mod depot;
pub mod inspect;
mod stage;

pub use cache::{Cache, DEFAULT_CACHE_SIZE, fingerprint};
pub use command::belongs_to_host;
pub(crate) use command::is_runnable;
pub(crate) use depot::Depot;
pub use stage::inside;
