//! The API for Rust programs: typed slices in, `Result` out, and no `unsafe` on the caller's side.
//!
//! Its own `unsafe` is all of one kind: a slice is lent to the engine, and the call or the
//! [`Scope`] that borrowed it does not end until the engine has let go.
#![allow(unsafe_code)]

mod collectives;
mod combine;
mod messages;
mod scope;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use bytemuck::{Pod, Zeroable};

pub use self::combine::{Combine, Number};
pub use self::messages::Status;
pub use self::scope::{Receiving, Scope};
use crate::buffer::Buffer;
use crate::comm::Communicator;
pub use crate::op::Operation;
use crate::runtime::Runtime;
use crate::{Error, Result, ensure, error};

/// Joins the job, runs `program` on all of its ranks, and waits for the others to finish.
///
/// Started without `mpihost exec`, the program is a job of one rank. If `program` fails, this
/// returns at once, and the job ends when the process does.
///
/// ```
/// fn main() -> mpi::Result<()> {
///     mpi::run(|world| {
///         let mut total = [world.rank() + 1];
///         world.allreduce(&mut total, mpi::Operation::Sum)?;
///         assert_eq!(total[0], (1..=world.size()).sum());
///         Ok(())
///     })
/// }
/// ```
pub fn run<T, E: From<Error>>(program: impl FnOnce(&Comm) -> Result<T, E>) -> Result<T, E> {
    let runtime = attach()?;
    let world = Comm(Communicator::world(runtime));
    let value = program(&world)?;
    world.enter("MPI_Finalize");
    world.0.finish_together();
    runtime.quiesce();
    Ok(value)
}

fn attach() -> Result<&'static Runtime> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    ensure!(
        !HAS_RUN.swap(true, Relaxed),
        Other,
        "a process can call `run` only once"
    );
    Runtime::attach().map_err(|cause| error!(Other, "{cause}"))
}

/// A communicator: ranks numbered from 0, whose messages reach only each other.
///
/// It stays on the thread that called [`run`]. Other threads are free to compute.
pub struct Comm(Communicator);

impl Comm {
    /// This process's number.
    pub fn rank(&self) -> u32 {
        self.0.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.0.size()
    }

    /// This rank's host, as the command line named it.
    pub fn host_name(&self) -> &str {
        &self.0.runtime().world().host_name
    }

    /// The same ranks, with messages of their own. All ranks must call it.
    pub fn duplicate(&self) -> Self {
        Self(self.0.duplicate())
    }

    /// The ranks that give the same `color`, numbered in the order of their `key`s, then of their
    /// ranks here. All ranks must call it.
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        self.enter("MPI_Comm_split");
        Ok(Self(
            self.0
                .split(Some(color), key)?
                .expect("a rank has its own colour"),
        ))
    }

    /// Ends the whole job, with `code` as its exit status.
    pub fn abort(&self, code: i32) -> ! {
        self.0.runtime().abort(code)
    }

    /// Notes what this rank is doing, under its name in the standard, for `mpihost why`.
    #[inline]
    fn enter(&self, call: &'static str) -> &'static Runtime {
        self.0.runtime().enter(call);
        self.0.runtime()
    }
}

/// # Safety
/// The buffer must only be read, and only while `data` stays borrowed.
#[inline]
unsafe fn lend<T: Pod>(data: &[T]) -> Buffer {
    // SAFETY: passed on from the caller. A `Pod` has no padding.
    unsafe { Buffer::from_raw(data.as_ptr().cast_mut().cast(), size_of_val(data)) }
}

/// # Safety
/// The buffer must be used only while `data` stays borrowed and untouched.
#[inline]
unsafe fn lend_mut<T: Pod>(data: &mut [T]) -> Buffer {
    // SAFETY: passed on from the caller. Any bytes make a valid `Pod`.
    unsafe { Buffer::from_raw(data.as_mut_ptr().cast(), size_of_val(data)) }
}
