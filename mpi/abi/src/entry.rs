//! What every call passes through: the lock, a stop for panics, and the error handlers.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mpi::{Error, Result, error};

use crate::constants::MPI_SUCCESS;
use crate::environment::{handler, lifecycle};
use crate::handle::{CommHandle, ErrhandlerHandle, SessionHandle};
use crate::library::Library;
use crate::lock::Held;

/// Whose error handler hears of a call's failure.
#[derive(Clone, Copy)]
pub enum Subject {
    None,
    Comm(CommHandle),
    Session(SessionHandle),
    File,
    /// The handler for an object that the call is making.
    Errhandler(ErrhandlerHandle),
}

/// Runs a call that needs the library, as part of its exported symbol.
#[inline(always)]
pub fn fast(
    name: &'static str,
    subject: Subject,
    body: impl FnOnce(&'static Library) -> Result<()>,
) -> i32 {
    let _held = Held::if_needed();
    let result = match Library::active() {
        Some(library) => {
            library.runtime.enter(name);
            contain(
                #[inline(always)]
                || body(library),
            )
        }
        None => Err(lifecycle::inactive()),
    };
    match result {
        Ok(()) => MPI_SUCCESS,
        Err(error) => handler::raise(name, subject, error),
    }
}

/// The same in one shared copy, which keeps hundreds of symbols small.
#[inline(never)]
pub fn call(
    name: &'static str,
    subject: Subject,
    body: &dyn Fn(&'static Library) -> Result<()>,
) -> i32 {
    fast(name, subject, body)
}

/// Runs a call that any thread may make at any time.
#[inline(never)]
pub fn anytime(name: &'static str, subject: Subject, body: &dyn Fn() -> Result<()>) -> i32 {
    match contain(body) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => {
            let _held = Held::if_needed();
            handler::raise(name, subject, error)
        }
    }
}

#[inline(always)]
fn contain(body: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(internal(&*panic)))
}

#[cold]
fn internal(panic: &(dyn Any + Send)) -> Error {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    let message = panic.downcast_ref::<&str>().copied().or_else(owned);
    error!(
        Intern,
        "a bug in mpiproxy: {}",
        message.unwrap_or("it panicked")
    )
}
