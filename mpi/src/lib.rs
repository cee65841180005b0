//! The MPI library that ranks link: a safe core and a Rust API.

pub mod buffer;
pub mod datatype;
pub mod op;

pub mod error;

pub use error::{Class, Error, Result};
