//! Buffers whose memory belongs to the library.

use std::alloc;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Backing, Buffer};

/// Owned bytes start on a cache line, which also suits every element type.
const ALIGNMENT: usize = 64;
/// How many scratch allocations a thread keeps, and how large they may be together. Fresh pages
/// cost several times as much as the copy that fills them.
const POOL_ENTRIES: usize = 8;
const POOL_BYTES: usize = 128 << 20;

thread_local! {
    /// Smallest first. An entry is free when no other buffer refers to it.
    static POOL: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug)]
pub(super) struct Allocation {
    start: NonNull<u8>,
    layout: alloc::Layout,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `try_zeroed` allocated it with this layout, and the last buffer is gone.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

impl Buffer {
    /// New zero bytes, or `None` if the system has no room for them.
    pub fn try_zeroed(len: usize) -> Option<Self> {
        // Aligning by hand keeps to `calloc`, which leaves untouched pages unmapped.
        let layout = alloc::Layout::array::<u8>(len.checked_add(ALIGNMENT)?).ok()?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self {
            base: start
                .as_ptr()
                .map_addr(|address| address.next_multiple_of(ALIGNMENT)),
            ..Self::backed_by(Backing::Owned(Allocation { start, layout }), len)
        })
    }

    pub fn zeroed(len: usize) -> Self {
        Self::try_zeroed(len).unwrap_or_else(|| panic!("out of memory for a buffer of {len} bytes"))
    }

    /// A copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let buffer = Self::zeroed(bytes.len());
        buffer.write(0, bytes);
        buffer
    }

    /// Bytes of no particular value, for a short while.
    pub fn scratch(len: usize) -> Self {
        if len > POOL_BYTES / 2 {
            return Self::zeroed(len);
        }
        // A thread that is ending has no pool.
        POOL.try_with(|pool| take(&mut pool.borrow_mut(), len))
            .unwrap_or_else(|_| Self::zeroed(len))
    }

    /// A packed copy in scratch memory.
    pub fn snapshot(&self) -> Self {
        let copy = Self::scratch(self.len);
        copy.copy_from(self);
        copy
    }
}

fn take(pool: &mut Vec<Buffer>, len: usize) -> Buffer {
    // Whoever dropped the last other handle did so under the engine's lock or on this thread,
    // which orders its use of the bytes before ours.
    let is_free = |entry: &Buffer| entry.backing.as_ref().map(Arc::strong_count) == Some(1);
    if let Some(entry) = pool.iter().find(|entry| entry.len >= len && is_free(entry)) {
        return entry.slice(0, len);
    }
    let fresh = Buffer::zeroed(len.next_power_of_two());
    while pool.len() >= POOL_ENTRIES
        || pool.iter().map(Buffer::len).sum::<usize>() + fresh.len > POOL_BYTES
    {
        pool.remove(0);
    }
    let scratch = fresh.slice(0, len);
    pool.insert(pool.partition_point(|entry| entry.len < fresh.len), fresh);
    scratch
}
