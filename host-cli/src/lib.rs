//! Runs MPI programs on one machine or a cluster of mpiproxy daemons.

pub mod client;
pub mod hosts;
pub mod text;
pub mod toolchain;
