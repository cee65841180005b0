//! The daemon that starts MPI ranks and joins them.

pub mod folders;
pub mod library;
