//! Copies whose length is known only at run time and is often tiny.

use std::mem::MaybeUninit;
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
            1 => ptr::copy(from, to, 1),
            0 => {}
        }
    }
}

/// Copies `rows` runs of `width` bytes. Each side is a start and the step from row to row.
///
/// # Safety
/// As for [`bytes`], for each row.
pub(super) unsafe fn rows(from: (*mut u8, isize), to: (*mut u8, isize), width: usize, rows: usize) {
    #[inline(always)]
    fn each_row(
        (mut from, from_step): (*mut u8, isize),
        (mut to, to_step): (*mut u8, isize),
        rows: usize,
        copy: impl Fn(*mut u8, *mut u8),
    ) {
        for _ in 0..rows {
            copy(from, to);
            (from, to) = (from.wrapping_offset(from_step), to.wrapping_offset(to_step));
        }
    }
    // The width is looked at once, so that each loop is a load and a store or two.
    // SAFETY: each arm touches only the first `width` bytes of a row.
    unsafe {
        match width {
            1 => each_row(from, to, rows, |from, to| ptr::copy(from, to, 1)),
            2 => each_row(from, to, rows, |from, to| ptr::copy(from, to, 2)),
            4 => each_row(from, to, rows, |from, to| ptr::copy(from, to, 4)),
            8 => each_row(from, to, rows, |from, to| ptr::copy(from, to, 8)),
            16 => each_row(from, to, rows, |from, to| ptr::copy(from, to, 16)),
            5..8 => each_row(from, to, rows, |from, to| both_ends::<u32>(from, to, width)),
            9..16 => each_row(from, to, rows, |from, to| both_ends::<u64>(from, to, width)),
            17..=32 => each_row(from, to, rows, |from, to| {
                both_ends::<u128>(from, to, width)
            }),
            33..=64 => each_row(from, to, rows, |from, to| {
                both_ends::<[u128; 2]>(from, to, width)
            }),
            65..=128 => each_row(from, to, rows, |from, to| {
                both_ends::<[u128; 4]>(from, to, width)
            }),
            _ => each_row(from, to, rows, |from, to| ptr::copy(from, to, width)),
        }
    }
}

/// Copies between one and two `T`s' worth of bytes as two words that may overlap.
#[inline(always)]
unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: both words lie within the `len` bytes that the caller vouches for.
    unsafe {
        let head = from.cast::<MaybeUninit<T>>().read_unaligned();
        let tail = from.add(last).cast::<MaybeUninit<T>>().read_unaligned();
        to.cast::<MaybeUninit<T>>().write_unaligned(head);
        to.add(last).cast::<MaybeUninit<T>>().write_unaligned(tail);
    }
}
