//! Runs MPI programs on one machine or a cluster of mpiproxy daemons.

pub mod bench;
pub mod client;
pub mod hosts;
pub mod inspect;
pub mod terminal;
pub mod text;
pub mod toolchain;
