//! The runtime's system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::{io, ptr};

/// By this section a daemon knows a program that has this crate built in, and opens no PMIx port.
#[unsafe(link_section = ".mpiproxy")]
pub static MARK: u8 = 1;

/// Makes glibc reuse freed blocks of up to 8 MiB, as it does once it has seen one that long. Else it
/// gives each message's buffer back to the kernel, and faulting in the next takes many times longer
/// than the message. Unlike `mallopt`, this yields to the program's own settings.
pub fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
}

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

/// Takes over an inherited socket, and keeps it from the programs that this one runs.
pub fn adopt_socket(fd: RawFd) -> io::Result<OwnedFd> {
    let mut kind = 0;
    let mut len = libc::socklen_t::try_from(size_of::<i32>()).expect("four");
    // SAFETY: the first call fails unless `fd` is an open socket, and writes only an int. The
    // launcher has left that socket to the MPI library.
    unsafe {
        if libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_TYPE,
            ptr::from_mut::<i32>(&mut kind).cast(),
            &mut len,
        ) != 0
        {
            return Err(io::Error::last_os_error());
        }
        libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(fd))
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
