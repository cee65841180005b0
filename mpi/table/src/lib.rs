//! The table of MPI functions and constants, and the header made from it.

mod class;

pub use class::Class;
