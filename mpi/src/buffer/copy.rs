//! The copies that `memmove` is slow at: tiny ones, rows, and long ones in two special cases.

use std::mem::MaybeUninit;
use std::ptr;

const PAGE: usize = 4096;
/// glibc leaves a copy of this length to vectors, and one a little longer to `rep movsb`.
const VECTOR_RUN: usize = 2048;

/// Like `ptr::copy`, without the call to `memmove` for up to 32 bytes.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes. Either may be null if `len` is 0.
#[inline(always)]
pub(super) unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm touches only the first `len` bytes.
    unsafe {
        match len {
            33.. if len > VECTOR_RUN
                && is_just_ahead(from.addr(), to.addr())
                && to.addr().abs_diff(from.addr()) >= len =>
            {
                in_runs(from, to, len)
            }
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

/// Whether `to` lies just ahead of `from` within a page. That is common with large blocks from
/// `malloc`, and makes AMD's `rep movsb` several times slower, in glibc and in the kernel.
#[inline(always)]
pub(crate) fn is_just_ahead(from: usize, to: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % PAGE))
}

#[inline(never)]
unsafe fn in_runs(from: *const u8, to: *mut u8, len: usize) {
    for at in (0..len).step_by(VECTOR_RUN) {
        // SAFETY: within the `len` bytes that the caller vouches for.
        unsafe { ptr::copy(from.add(at), to.add(at), VECTOR_RUN.min(len - at)) };
    }
}

/// Copies `from` to the start of `out` with stores that go straight to memory, and are ordered before
/// any later store. Where `out` has room, zeros fill up the last cache line.
#[cfg(target_arch = "x86_64")]
pub(super) fn past_cache(from: &[u8], out: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    #[repr(C, align(64))]
    struct Line([__m128i; 4]);

    let stream = |Line(line): &mut Line, bytes: &[u8; 64]| {
        // SAFETY: any 64 bytes make four vectors, and the fence below comes before anything else
        // can touch the line.
        unsafe {
            let vectors = bytes.as_ptr().cast::<[__m128i; 4]>().read_unaligned();
            (line.iter_mut().zip(vectors)).for_each(|(to, vector)| _mm_stream_si128(to, vector));
        }
    };
    // SAFETY: any bytes make a line.
    let (head, lines, tail) = unsafe { out.align_to_mut::<Line>() };
    let (start, rest) = from.split_at(head.len().min(from.len()));
    head[..start.len()].copy_from_slice(start);
    let (whole, end) = rest.as_chunks();
    let (lines, spare) = lines.split_at_mut(whole.len());
    (lines.iter_mut().zip(whole)).for_each(|(line, bytes)| stream(line, bytes));
    match spare.first_mut() {
        Some(line) => {
            let mut padded = [0; 64];
            padded[..end.len()].copy_from_slice(end);
            stream(line, &padded);
        }
        None => tail[..end.len()].copy_from_slice(end),
    }
    // SAFETY: every x86-64 processor has it.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn past_cache(from: &[u8], out: &mut [u8]) {
    out[..from.len()].copy_from_slice(from);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(len: usize) -> Vec<u8> {
        (0..len).map(|at| (at * at / 7).to_le_bytes()[0]).collect()
    }

    #[test]
    fn long_copies_are_exact_at_any_distance_also_when_they_overlap() {
        for len in [VECTOR_RUN + 1, 2 * PAGE, 9001] {
            for to in [0, 1, 16, 31, 32]
                .into_iter()
                .flat_map(|at| [at, PAGE + at, 3 * PAGE + at])
            {
                let (mut memory, mut expected) = (noise(6 * PAGE), noise(6 * PAGE));
                expected.copy_within(..len, to);
                let start = memory.as_mut_ptr();
                // SAFETY: both ranges are within `memory`.
                unsafe { bytes(start, start.add(to), len) };
                assert!(memory == expected, "{len} bytes to {to}");
            }
        }
    }

    #[test]
    fn a_copy_past_the_cache_is_exact_at_any_alignment() {
        let source = noise(300);
        for (at, len) in (0..64).flat_map(|at| [0, 1, 63, 64, 130, 299].map(|len| (at, len))) {
            let (mut out, mut expected) = ([0xaa; 400], [0xaa; 400]);
            expected[at..][..len].copy_from_slice(&source[1..][..len]);
            past_cache(&source[1..][..len], &mut out[at..][..len]);
            assert_eq!(out, expected);

            let mut roomy = [0xaa; 400];
            past_cache(&source[1..][..len], &mut roomy[at..]);
            assert_eq!(roomy[..at + len], expected[..at + len]);
        }
    }
}
