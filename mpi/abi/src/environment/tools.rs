//! The tool information interface, with no variables, events or categories, as the standard allows.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mpi::Result;

use crate::argument::Out;
use crate::constants::*;

exports!("tools");

static USERS: AtomicUsize = AtomicUsize::new(0);
/// Every session is empty, so one handle serves for all.
const SESSION: usize = 1;

fn answer(code: i32) -> i32 {
    if USERS.load(Relaxed) == 0 {
        MPI_T_ERR_NOT_INITIALIZED
    } else {
        code
    }
}

fn stored(result: Result<()>) -> i32 {
    answer(result.map_or(MPI_T_ERR_INVALID, |()| MPI_SUCCESS))
}

fn t_init_thread(required: i32, provided: Out<i32>) -> i32 {
    USERS.fetch_add(1, Relaxed);
    stored(provided.set(required))
}

fn t_finalize() -> i32 {
    let left = USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1));
    left.map_or(MPI_T_ERR_NOT_INITIALIZED, |_| MPI_SUCCESS)
}

fn none(count: Out<i32>) -> i32 {
    stored(count.set(0))
}

fn t_pvar_session_create(session: Out<usize>) -> i32 {
    stored(session.set(SESSION))
}

fn t_pvar_session_free(session: Out<usize>) -> i32 {
    match session.get() {
        Ok(SESSION) => stored(session.set(MPI_T_PVAR_SESSION_NULL)),
        _ => answer(MPI_T_ERR_INVALID_SESSION),
    }
}

fn every_variable(session: usize, handle: usize) -> i32 {
    answer(match (session, handle) {
        (SESSION, MPI_T_PVAR_ALL_HANDLES) => MPI_SUCCESS,
        (SESSION, _) => MPI_T_ERR_INVALID_HANDLE,
        _ => MPI_T_ERR_INVALID_SESSION,
    })
}

fn no_such_name() -> i32 {
    answer(MPI_T_ERR_INVALID_NAME)
}

fn no_such_index() -> i32 {
    answer(MPI_T_ERR_INVALID_INDEX)
}

fn no_such_handle() -> i32 {
    answer(MPI_T_ERR_INVALID_HANDLE)
}
