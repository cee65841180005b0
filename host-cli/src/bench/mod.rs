//! Measures a cluster, judges the figures, and presents them.
//!
//! The ranks' side is [`mpiproxy::gauge`]. Everything here but `measure` works on [`Results`] alone,
//! so saved ones can be shown and compared later.

mod compare;
mod findings;
mod measure;
mod page;
mod results;
mod sheet;
mod tables;
#[cfg(test)]
mod tests;
mod text;

pub use compare::{Baseline, Comparison};
pub use measure::{Bench, Target};
pub use mpiproxy::gauge::Effort;
pub use page::html;
pub use results::Results;
pub use sheet::csv;
pub use text::text;
