//! The runtime's system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr;

/// Runs `spawn` with all signals blocked. A thread that it starts inherits that, and so never runs
/// the program's handlers.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all`, and the first `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}

/// Asks for the shortest time slice, with which a waking thread preempts one that computes.
/// Kernels before 6.12 ignore it.
pub fn ask_for_short_turns() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    // SAFETY: zeros are a valid `sched_attr`, and both calls stay within its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of::<libc::sched_attr>();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler outlives the process's last use of it.
    unsafe { libc::atexit(handler) };
}

pub fn flush_streams() {
    // SAFETY: null means all of C's streams.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Ends the process. Exit handlers are skipped, since they may call MPI.
pub fn exit_at_once(code: i32) -> ! {
    // SAFETY: the call has no conditions.
    unsafe { libc::_exit(code) }
}
