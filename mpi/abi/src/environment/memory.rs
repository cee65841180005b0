//! `MPI_Alloc_mem`. Any memory is as good for messages, so this is the C library's allocator.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use mpi::{Result, ensure};

use super::info;
use crate::argument::{Out, length};
use crate::handle::InfoHandle;
use crate::library::Library;

exports!("memory");

const CACHE_LINE: usize = 64;

fn alloc_mem(_: &Library, size: i64, hints: InfoHandle, base: Out<*mut c_void>) -> Result<()> {
    let (size, hints) = (length(size, "size")?, info::read(hints)?);
    let wanted = hints.get("mpi_minimum_memory_alignment");
    let wanted = wanted.and_then(|text| str::from_utf8(text).ok()?.trim().parse::<usize>().ok());
    let alignment = wanted
        .filter(|bytes| bytes.is_power_of_two())
        .unwrap_or(0)
        .max(CACHE_LINE);
    base.set_with(|| {
        let mut memory = ptr::null_mut();
        // SAFETY: `memory` is ours to write, and the alignment is a power of two above a pointer's.
        let failure = unsafe { libc::posix_memalign(&mut memory, alignment, size.max(1)) };
        ensure!(failure == 0, NoMem, "cannot allocate {size} bytes");
        Ok(memory)
    })
}

fn free_mem(_: &Library, base: *mut c_void) -> Result<()> {
    // SAFETY: the standard has the program pass what `MPI_Alloc_mem` gave it, once.
    unsafe { libc::free(base) };
    Ok(())
}
