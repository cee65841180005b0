//! The messages that mpihost, daemons and ranks exchange. No I/O.
#![forbid(unsafe_code)]

pub mod control;
pub mod header;
pub mod inspect;
pub mod master;
pub mod rank;

/// A process's number in its job's world communicator.
pub type Rank = u32;

/// The UDP port that daemons listen on unless told otherwise.
pub const DEFAULT_PORT: u16 = 6660;
