//! Collective operations, each written once as an `async fn` of [`Call`].
//!
//! Blocking on the future gives the blocking form, spawning it the non-blocking one, and making it
//! again the persistent one. Algorithms work on a `Circle` of ranks. A team on several hosts is
//! split in two tiers of circles, one within each host and one of the hosts' leaders, so that data
//! crosses the network once per host. What is chosen, and the order in which operands meet, depend
//! only on sizes and on where ranks run, never on timing: results repeat bit for bit.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod bytes;
mod circle;
mod gather;
mod inter;
mod meeting;
mod reduce;
mod scan;
mod team;
#[cfg(test)]
mod tests;
mod tree;

pub use blocks::Blocks;
pub use inter::{Across, Root};
pub use team::{Call, Team};

const KIB: usize = 1024;
