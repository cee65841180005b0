//! The MPI library that ranks link: a safe core and a Rust API.
//!
//! A Rust program starts at [`run`] and works through a [`Comm`]. The hidden modules are the core,
//! which the C ABI shares, and which may change in any release.

mod api;
#[doc(hidden)]
pub mod buffer;
#[doc(hidden)]
pub mod buffered;
#[doc(hidden)]
pub mod collective;
#[doc(hidden)]
pub mod comm;
#[doc(hidden)]
pub mod datatype;
mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod group;
#[doc(hidden)]
pub mod info;
mod net;
#[doc(hidden)]
pub mod op;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod runtime;
#[doc(hidden)]
pub mod topology;

pub use api::{Combine, Comm, Number, Operation, Pod, Receiving, Scope, Status, Zeroable, run};
pub use error::{Class, Error, Result};
