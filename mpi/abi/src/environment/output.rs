//! Keeps what a rank prints from waiting in C's buffer, where a crash would lose it.
//!
//! A rank's standard output is a pipe to its launcher, which stdio would fill for 4 KiB before
//! writing anything.
#![allow(unsafe_code)]

use std::sync::Once;

use rustix::fs::{FileType, fstat};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    /// The size of a stream's buffer: 0 before its first use, and 1 if it is unbuffered.
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// As much as the kernel writes to a pipe in one piece.
const BUFFER_LEN: usize = libc::PIPE_BUF;

/// Has standard output written line by line, unless the program has asked for more or less than
/// that, or it goes to a file.
pub fn write_by_lines() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let kind = fstat(rustix::stdio::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        if !matches!(kind, Ok(FileType::Fifo | FileType::Socket)) {
            return;
        }
        // SAFETY: `stdout` is the C library's open stream, and its new buffer is never freed.
        unsafe {
            let len = __fbufsize(stdout);
            if len == 1 || len > libc::BUFSIZ as usize {
                return;
            }
            libc::fflush(stdout);
            // Given no new buffer, glibc would let `puts` fill up one that is already in use.
            let buffer = vec![0; BUFFER_LEN].leak();
            libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, BUFFER_LEN);
        }
    });
}
