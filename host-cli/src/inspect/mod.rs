//! Looks inside a cluster: its hosts, their jobs and ranks, and why a job hangs.
//!
//! An [`Observer`] asks each daemon directly, not along a job's tree, so it needs nothing from the
//! client that started the job and works however that is doing.

mod clues;
mod diagnosis;
mod explain;
mod graph;
mod observer;
mod overdue;
mod steering;
mod survey;
#[cfg(test)]
mod tests;

pub use clues::{Collective, Message, NearMiss, Wanted};
pub use diagnosis::{Diagnosis, Operation, RankState, State, Verdict};
pub use observer::Observer;
pub(crate) use overdue::Inquest;
pub use survey::{Health, RankUsage, Running};
