//! Copies straight between two ranks' memory, for messages too long to be worth two copies.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::process::{PTracer, Pid};

use crate::atomic::Ordering::Relaxed;
use crate::seat::Seat;

/// The kernel cuts one call at 2 GiB.
const MAX_CALL: usize = 1 << 30;

/// Lets the job's other ranks reach this process's memory where Yama would forbid it.
pub fn allow_reads_by_descendants_of(keeper: u32) {
    if let Some(keeper) = Pid::from_raw(keeper.cast_signed()) {
        // Fails on kernels without Yama, which need no permission.
        let _ = rustix::process::set_ptracer(PTracer::ProcessID(keeper));
    }
}

/// Says which process sits in `seat`. The seat's first message publishes it.
pub(crate) fn introduce(seat: &Seat) {
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
    seat.pid.store(std::process::id(), Relaxed);
    seat.pid_namespace.store(namespace, Relaxed);
}

/// Another rank's process.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour(libc::pid_t);

impl Neighbour {
    /// In another PID namespace the same number is another process, whose bytes would pass for data.
    pub(crate) fn new(own: &Seat, other: &Seat) -> Option<Self> {
        let namespace = own.pid_namespace.load(Relaxed);
        (namespace != 0 && namespace == other.pid_namespace.load(Relaxed))
            .then(|| Self(other.pid.load(Relaxed).cast_signed()))
    }

    /// Copies `len` bytes from its address `theirs` to `ours`. A short copy is an error.
    ///
    /// # Safety
    /// `ours` is the address of `len` bytes that the caller may write.
    pub unsafe fn read(self, theirs: usize, ours: usize, len: usize) -> io::Result<()> {
        // SAFETY: the kernel checks their side, and the caller vouches for ours.
        in_calls(theirs, ours, len, |theirs, ours| unsafe {
            libc::process_vm_readv(self.0, ours, 1, theirs, 1, 0)
        })
    }

    /// Copies `len` bytes from `ours` to its address `theirs`. A short copy is an error.
    ///
    /// # Safety
    /// The neighbour has asked for `len` bytes at `theirs`, and does not use them meanwhile.
    pub unsafe fn write(self, theirs: usize, ours: usize, len: usize) -> io::Result<()> {
        // SAFETY: the kernel checks our side, and the caller vouches for theirs.
        in_calls(theirs, ours, len, |theirs, ours| unsafe {
            libc::process_vm_writev(self.0, ours, 1, theirs, 1, 0)
        })
    }
}

fn in_calls(
    theirs: usize,
    ours: usize,
    len: usize,
    call: impl Fn(&libc::iovec, &libc::iovec) -> isize,
) -> io::Result<()> {
    for offset in (0..len).step_by(MAX_CALL) {
        let iov_len = MAX_CALL.min(len - offset);
        let part = |start: usize| libc::iovec {
            iov_base: start.wrapping_add(offset) as *mut _,
            iov_len,
        };
        let copied = usize::try_from(call(&part(theirs), &part(ours)));
        if copied.map_err(|_| io::Error::last_os_error())? < iov_len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}
