//! The client library: connects to daemons, runs a job on them and brings back its output.

mod job;

pub use job::{Binding, DEFAULT_FAN_OUT, Host, Job, Output, Placement, Program, Stdin};
