//! The Process Management Interface, through which an MPI library learns of its job from a launcher.
//!
//! The daemon runs a [`Server`] for programs linked to MPICH, and an [`Exchange`] between hosts,
//! which its PMIx service shares. Our own library is a [`Client`] under other launchers. Nothing
//! here does I/O.
#![forbid(unsafe_code)]

pub mod client;
pub mod exchange;
mod message;
pub mod server;
mod world;

pub use client::Client;
pub use exchange::Exchange;
pub use message::{Dialect, MAX_MESSAGE, Malformed};
pub use server::Server;
pub use world::{Host, Place, Process, Rank, World};

/// Keys, values and arguments are not always UTF-8.
pub type Bytes = Vec<u8>;

/// The variable that holds the number of the inherited socket.
pub const FD_VARIABLE: &str = "PMI_FD";
pub const RANK_VARIABLE: &str = "PMI_RANK";
pub const SIZE_VARIABLE: &str = "PMI_SIZE";
