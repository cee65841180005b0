//! The MPI library that ranks link: a safe core and a Rust API.

pub mod buffer;
pub mod buffered;
pub mod collective;
pub mod comm;
pub mod datatype;
mod engine;
pub mod group;
pub mod info;
mod net;
pub mod op;
pub mod request;
pub mod runtime;
pub mod topology;

pub mod error;

pub use error::{Class, Error, Result};
