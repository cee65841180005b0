//! Runs MPI programs on one machine or a cluster of mpiproxy daemons.

pub mod client;
