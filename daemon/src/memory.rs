//! Tells `malloc` when freed memory is worth keeping: while streams and files flow, and not after.
#![allow(unsafe_code)]

pub use mpi::runtime::keep_freed_buffers;

/// Gives freed memory back to the kernel.
pub(crate) fn release_freed_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches no memory that is in use, and takes `malloc`'s locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
