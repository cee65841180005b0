//! `MPI_Init`, `MPI_Finalize` and `MPI_Abort`.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::{self, ThreadId};

use mpi::{Error, Result, ensure, error};

use super::output;
use crate::argument::Out;
use crate::constants::*;
use crate::handle::CommHandle;
use crate::library::Library;
use crate::lock::{self, Held};

exports!("lifecycle");

/// The thread that called `MPI_Init`, and the level that it was granted.
static INITIALIZED: OnceLock<(ThreadId, i32)> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

pub const THREAD_LEVELS: [(i32, &str); 4] = [
    (MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// Why a call that needs the library cannot have it.
#[cold]
pub fn inactive() -> Error {
    match FINALIZED.load(Acquire) {
        true => error!(Other, "called after MPI_Finalize"),
        false => error!(Other, "called before MPI_Init, and outside any session"),
    }
}

/// Opens the library at a thread level. The caller holds the lock.
pub fn open(level: i32) -> Result<&'static Library> {
    let library = Library::open()?;
    output::write_by_lines();
    if level == MPI_THREAD_MULTIPLE {
        library.runtime.allow_threads(|work| lock::released(work));
        lock::require();
    }
    Ok(library)
}

/// Ends the whole job.
pub fn end_job(code: i32) -> ! {
    match Library::active() {
        Some(library) => library.runtime.abort(code),
        None => std::process::exit(code),
    }
}

fn init(_argc: Out<i32>, _argv: Out<*const *const c_char>) -> Result<()> {
    start(MPI_THREAD_SINGLE).map(drop)
}

fn init_thread(
    _argc: Out<i32>,
    _argv: Out<*const *const c_char>,
    required: i32,
    provided: Out<i32>,
) -> Result<()> {
    let level = start(required)?;
    provided
        .optional(1)
        .iter()
        .for_each(|provided| provided.set(level));
    Ok(())
}

fn start(required: i32) -> Result<i32> {
    let _held = Held::always();
    ensure!(
        INITIALIZED.get().is_none(),
        Other,
        "a process can call MPI_Init only once; sessions can be repeated"
    );
    let mut levels = THREAD_LEVELS.into_iter().map(|(level, _)| level);
    let level = levels
        .find(|&level| level >= required)
        .unwrap_or(MPI_THREAD_MULTIPLE);
    open(level)?.open_world();
    INITIALIZED.get_or_init(|| (thread::current().id(), level));
    Ok(level)
}

fn finalize(library: &Library) -> Result<()> {
    library.close_world()?;
    library.close();
    FINALIZED.store(true, Release);
    Ok(())
}

fn initialized(flag: Out<i32>) -> Result<()> {
    flag.set(INITIALIZED.get().is_some().into())
}

fn finalized(flag: Out<i32>) -> Result<()> {
    flag.set(FINALIZED.load(Acquire).into())
}

fn query_thread(provided: Out<i32>) -> Result<()> {
    let of_sessions = if lock::is_needed() {
        MPI_THREAD_MULTIPLE
    } else {
        MPI_THREAD_SERIALIZED
    };
    provided.set(INITIALIZED.get().map_or(of_sessions, |&(_, level)| level))
}

fn is_thread_main(flag: Out<i32>) -> Result<()> {
    flag.set(
        INITIALIZED
            .get()
            .is_some_and(|&(main, _)| main == thread::current().id())
            .into(),
    )
}

fn abort(_: CommHandle, code: i32) -> Result<()> {
    end_job(code)
}
