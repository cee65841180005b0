//! Memory that messages come from and go to, addressed by packed byte offset.
//!
//! The engine and the collectives see only [`Buffer`]s, and so stay safe Rust whatever the
//! program's memory looks like.
#![allow(unsafe_code)]

mod combine;
mod copy;
mod layout;
mod owned;

use std::ptr;
use std::sync::Arc;

pub(crate) use combine::Kernel;
pub(crate) use copy::is_just_ahead;
pub(crate) use layout::Layout;

use combine::Sink;
use layout::{PACK, UNPACK};
use owned::Allocation;

/// How much passes through the stack at a time between two buffers that are both scattered.
const STAGE: usize = 4096;

/// A handle to memory. Clones and slices refer to the same bytes.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The first byte if the buffer is plain, else the origin of its elements.
    base: *mut u8,
    len: usize,
    /// How many of the backing's packed bytes come before this buffer. 0 if the buffer is plain.
    skip: usize,
    backing: Option<Arc<Backing>>,
}

#[derive(Debug)]
enum Backing {
    /// Keeps plain bytes alive.
    Owned(#[expect(dead_code, reason = "held for its destructor")] Allocation),
    /// Elements of one layout, `stride` bytes apart.
    Elements {
        layout: Layout,
        stride: isize,
    },
    /// Buffers end to end, each with the packed offset at which it ends.
    Chain(Vec<(usize, Buffer)>),
    Sink(Sink),
}

// SAFETY: whoever makes a buffer promises that its memory is usable from any thread.
unsafe impl Send for Backing {}
// SAFETY: a backing never changes; only the memory that it points to does.
unsafe impl Sync for Backing {}
// SAFETY: as for `Backing`.
unsafe impl Send for Buffer {}

/// The shape of an array whose elements are not plain bytes, shared by all buffers of a datatype.
#[derive(Clone, Debug)]
pub(crate) struct Elements(Arc<Backing>);

impl Elements {
    pub(crate) fn new(layout: Layout, stride: isize) -> Self {
        Self(Arc::new(Backing::Elements { layout, stride }))
    }
}

impl Buffer {
    /// Refers to `len` contiguous bytes.
    ///
    /// # Safety
    /// While the buffer or a clone is in use, the bytes must stay valid (and writable, if it is
    /// written to), and nothing else may write them.
    #[inline]
    pub unsafe fn from_raw(base: *mut u8, len: usize) -> Self {
        Self {
            base,
            len,
            skip: 0,
            backing: None,
        }
    }

    /// Refers to the first `len` packed bytes of the array at `origin`.
    ///
    /// # Safety
    /// As for [`Buffer::from_raw`], for every byte that the elements cover.
    pub(crate) unsafe fn from_elements(origin: *mut u8, len: usize, elements: &Elements) -> Self {
        Self {
            base: origin,
            len,
            skip: 0,
            backing: Some(elements.0.clone()),
        }
    }

    #[inline]
    pub fn empty() -> Self {
        Self {
            base: ptr::dangling_mut(),
            len: 0,
            skip: 0,
            backing: None,
        }
    }

    /// Joins buffers end to end, without moving their bytes.
    pub fn chain(buffers: impl IntoIterator<Item = Self>) -> Self {
        let mut links: Vec<(usize, Self)> = Vec::new();
        let mut len = 0;
        for buffer in buffers.into_iter().filter(|buffer| !buffer.is_empty()) {
            len += buffer.len;
            match links.last_mut() {
                Some((end, last)) if last.is_followed_by(&buffer) => {
                    last.len += buffer.len;
                    *end = len;
                }
                _ => links.push((len, buffer)),
            }
        }
        if links.len() > 1 {
            return Self::backed_by(Backing::Chain(links), len);
        }
        links.pop().map_or_else(Self::empty, |(_, only)| only)
    }

    fn backed_by(backing: Backing, len: usize) -> Self {
        Self {
            base: ptr::null_mut(),
            len,
            skip: 0,
            backing: Some(Arc::new(backing)),
        }
    }

    fn is_followed_by(&self, next: &Self) -> bool {
        let backing = |buffer: &Self| buffer.backing.as_ref().map(Arc::as_ptr);
        backing(self) == backing(next)
            && match self.plain() {
                Some(start) => start.wrapping_add(self.len) == next.base,
                None => self.base == next.base && self.skip + self.len == next.skip,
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
        self.plain().map(|start| start.expose_provenance())
    }

    #[inline]
    pub(crate) fn plain(&self) -> Option<*mut u8> {
        matches!(self.backing.as_deref(), None | Some(Backing::Owned(_))).then_some(self.base)
    }

    /// Whether both begin with the same byte, as the two sides of an in-place operation do.
    #[inline]
    pub fn aliases(&self, other: &Self) -> bool {
        let backing = |buffer: &Self| buffer.backing.as_ref().map(Arc::as_ptr);
        self.base == other.base && self.skip == other.skip && backing(self) == backing(other)
    }

    /// The `len` packed bytes from `offset` on.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        self.check(offset, len);
        let (base, skip) = match self.plain() {
            Some(start) => (start.wrapping_add(offset), 0),
            None => (self.base, self.skip + offset),
        };
        Self {
            base,
            len,
            skip,
            backing: self.backing.clone(),
        }
    }

    /// Fills `out` with the packed bytes from `offset` on.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        self.check(offset, out.len());
        // SAFETY: the range is within the buffer, and `out` is borrowed exclusively.
        unsafe { self.transfer::<PACK>(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Reads `len` bytes to the start of `out`, past the cache if the buffer is plain. What is left
    /// of `out` may become zero.
    #[inline(never)]
    pub(crate) fn read_past_cache(&self, offset: usize, len: usize, out: &mut [u8]) {
        match self.sent_bytes(offset, len) {
            Some(bytes) => copy::past_cache(bytes, out),
            None => self.read(offset, &mut out[..len]),
        }
    }

    /// The `len` bytes from `offset` on of a buffer that is being sent, if they are plain.
    #[inline(always)]
    pub(crate) fn sent_bytes(&self, offset: usize, len: usize) -> Option<&[u8]> {
        self.check(offset, len);
        let start = self.plain().filter(|_| len > 0)?;
        // SAFETY: the range is within the buffer, which nobody writes until its send is over.
        Some(unsafe { std::slice::from_raw_parts(start.add(offset), len) })
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.check(offset, bytes.len());
        // SAFETY: the range is within the buffer, and unpacking only reads `bytes`.
        unsafe { self.transfer::<UNPACK>(offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Stores all of `source` at the start of this buffer, unless it is there already.
    #[inline]
    pub fn copy_from(&self, source: &Self) {
        self.check(0, source.len);
        if self.aliases(source) {
            return;
        }
        match (source.plain(), self.plain()) {
            // SAFETY: `source.len` bytes are within both buffers.
            (Some(from), _) => unsafe { self.transfer::<UNPACK>(0, from, source.len) },
            // SAFETY: likewise.
            (_, Some(to)) => unsafe { source.transfer::<PACK>(0, to, source.len) },
            (None, None) => self.copy_in_stages(source),
        }
    }

    fn copy_in_stages(&self, source: &Self) {
        let mut stage = [0; STAGE];
        for offset in (0..source.len).step_by(STAGE) {
            let stage = &mut stage[..STAGE.min(source.len - offset)];
            source.read(offset, stage);
            self.write(offset, stage);
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    #[inline]
    fn check(&self, offset: usize, len: usize) {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "range outside the buffer"
        );
    }

    /// Moves `len` bytes between this buffer, from `offset` on, and `packed`.
    ///
    /// # Safety
    /// The range must be within the buffer, and `packed` valid for `len` bytes.
    #[inline(always)]
    unsafe fn transfer<const WAY: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.plain() {
                Some(start) => layout::run::<WAY>(start.wrapping_add(offset), packed, len),
                None => self.transfer_scattered::<WAY>(self.skip + offset, packed, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn transfer_scattered<const WAY: bool>(&self, skip: usize, packed: *mut u8, len: usize) {
        match self.backing.as_deref() {
            _ if len == 0 => {}
            // SAFETY: the buffer's maker vouched for the elements, and the caller for `packed`.
            Some(Backing::Elements { layout, stride }) => unsafe {
                layout.transfer_array::<WAY>(self.base, *stride, skip, packed, len);
            },
            Some(Backing::Chain(links)) => {
                let mut done = 0;
                let first = links.partition_point(|(end, _)| *end <= skip);
                for (end, link) in links[first..]
                    .iter()
                    .take_while(|(end, link)| end - link.len < skip + len)
                {
                    let left = end - (skip + done);
                    let step = left.min(len - done);
                    // SAFETY: `step` fits both what is left of the link and of `packed`.
                    unsafe { link.transfer::<WAY>(link.len - left, packed.add(done), step) };
                    done += step;
                }
            }
            Some(Backing::Sink(sink)) => {
                assert!(WAY == UNPACK, "a sink cannot be read");
                // SAFETY: the caller vouches for `packed`.
                sink.absorb(skip, &unsafe { Self::from_raw(packed, len) });
            }
            None | Some(Backing::Owned(_)) => unreachable!("the buffer is plain"),
        }
    }
}
