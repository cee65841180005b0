//! Copies whose length is known only at run time and is often tiny.

use std::ptr;

/// Like `ptr::copy`, without the call to `memmove` for up to 32 bytes.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes. Either may be null if `len` is 0.
#[inline(always)]
pub(super) unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm touches only the first `len` bytes.
    unsafe {
        match len {
            33.. => ptr::copy(from, to, len),
            16.. => both_ends::<u128>(from, to, len),
            8.. => both_ends::<u64>(from, to, len),
            4.. => both_ends::<u32>(from, to, len),
            2.. => both_ends::<u16>(from, to, len),
            1 => to.write(from.read()),
            0 => {}
        }
    }
}

/// Copies between one and two `T`s' worth of bytes as two words that may overlap.
#[inline(always)]
unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: both words lie within the `len` bytes that the caller vouches for.
    unsafe {
        let head = from.cast::<T>().read_unaligned();
        let tail = from.add(last).cast::<T>().read_unaligned();
        to.cast::<T>().write_unaligned(head);
        to.add(last).cast::<T>().write_unaligned(tail);
    }
}
