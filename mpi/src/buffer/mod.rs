//! Memory that messages come from and go to, addressed by packed byte offset.
//!
//! The engine and the collectives see only [`Buffer`]s, and so stay safe Rust whatever the
//! program's memory looks like.
#![allow(unsafe_code)]

mod copy;

use std::ptr;

/// A handle to memory. Clones refer to the same bytes.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
}

// SAFETY: whoever makes a buffer promises that its memory is usable from any thread.
unsafe impl Send for Buffer {}

impl Buffer {
    /// Refers to `len` contiguous bytes.
    ///
    /// # Safety
    /// While the buffer or a clone is in use, the bytes must stay valid (and writable, if it is
    /// written to), and nothing else may write them.
    #[inline]
    pub unsafe fn from_raw(base: *mut u8, len: usize) -> Self {
        Self { base, len }
    }

    #[inline]
    pub fn empty() -> Self {
        Self {
            base: ptr::dangling_mut(),
            len: 0,
        }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the bytes are, if they are plain and contiguous.
    #[inline]
    pub fn address(&self) -> Option<usize> {
        Some(self.base.expose_provenance())
    }

    /// Fills `out` with the packed bytes from `offset` on.
    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        self.check(offset, out.len());
        // SAFETY: the range is within the buffer, and `out` is borrowed exclusively.
        unsafe { copy::bytes(self.base.add(offset), out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.check(offset, bytes.len());
        // SAFETY: the range is within the buffer, which no reference covers.
        unsafe { copy::bytes(bytes.as_ptr(), self.base.add(offset), bytes.len()) }
    }

    #[inline]
    fn check(&self, offset: usize, len: usize) {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "range outside the buffer"
        );
    }
}
