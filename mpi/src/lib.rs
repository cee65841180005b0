//! The MPI library that ranks link: a safe core and a Rust API.

pub mod buffer;
pub mod collective;
pub mod datatype;
mod engine;
mod net;
pub mod op;
pub mod runtime;

pub mod error;

pub use error::{Class, Error, Result};
