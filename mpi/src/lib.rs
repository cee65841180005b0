//! The MPI library that ranks link: a safe core and a Rust API.

pub mod buffer;
