//! Shared-memory rings between a job's ranks and their daemon.
//!
//! A daemon creates one [`Region`] per job. Each rank takes a seat in it through a [`Port`], and the
//! daemon takes the last one through a [`DaemonPort`]. Every ordered pair of seats has a ring.
//! Nothing read from the region chooses an address unchecked, so a rank that scribbles on it can
//! garble its own job's data and nothing else.
#![cfg_attr(
    loom,
    allow(dead_code, reason = "the models cover only rings and bells")
)]

mod alarm;
mod ring;

#[cfg(not(loom))]
mod bell;
#[cfg(not(loom))]
mod board;
#[cfg(not(loom))]
mod cache;
#[cfg(not(loom))]
mod contest;
#[cfg(not(loom))]
mod daemon_port;
#[cfg(not(loom))]
mod descriptor;
#[cfg(not(loom))]
mod desk;
#[cfg(not(loom))]
mod ends;
#[cfg(not(loom))]
mod layout;
#[cfg(not(loom))]
mod neighbour;
#[cfg(not(loom))]
mod pool;
#[cfg(not(loom))]
mod port;
#[cfg(not(loom))]
mod region;
#[cfg(not(loom))]
mod seat;
#[cfg(not(loom))]
mod stores;

pub use alarm::Awaited;
pub use ring::{CLAIMED, Corrupt, Head, ONE_LINE};
#[cfg(not(loom))]
pub use {
    bell::Bell,
    board::{Board, MAX_NOTICE},
    cache::hold_back_loads,
    contest::Contest,
    daemon_port::DaemonPort,
    descriptor::{receive_descriptor, send_descriptor},
    desk::{Desk, MAX_ANSWER, Way},
    neighbour::{Neighbour, allow_reads_by_descendants_of},
    port::{Port, SeatTaken},
    region::{Region, RegionError},
    seat::Phase,
    stores::Stores,
};

/// The most ranks of one job on one host.
pub const MAX_RANKS: usize = 128;
/// The longest message between a rank and its daemon.
pub const MAX_NOTE: usize = 16 * 1024;
/// The longest body that one message between ranks can have.
pub const MAX_BODY: usize = 32 * 1024;
/// A body of this length never waits for the pool. Longer ones may be cut to a multiple of it.
pub const MIN_BODY: usize = 2048;

/// The atomics in use: loom's in the models, else the real ones.
mod atomic {
    #[cfg(loom)]
    pub use loom::sync::atomic::*;
    #[cfg(not(loom))]
    pub use std::sync::atomic::*;
}
