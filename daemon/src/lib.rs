//! The daemon that starts MPI ranks and joins them.
