//! A ring's bytes in a region: a control block, then the lines.
#![allow(unsafe_code)]

use std::slice;

use super::{Head, LINE, PREFIX};
use crate::atomic::AtomicU64;
use crate::region::Span;
use crate::{cache, stores};

/// Its two lines make an aligned pair, so that no prefetch drags a record along with them.
#[repr(C, align(128))]
pub(crate) struct Control {
    head: AtomicU64,
    _own_line: [AtomicU64; 7],
    /// A token that the consumer puts up and either side may take.
    pub token: AtomicU64,
    /// Bits that the producer sets and the consumer reads. They guard no data.
    pub hints: AtomicU64,
    /// How long the consumer took over the last timed body of each class, in nanoseconds.
    pub copy_times: [AtomicU64; stores::CLASSES],
    /// Whether the producer has found that its longest bodies are best written past its cache.
    pub is_far: AtomicU64,
}

pub(crate) struct Memory {
    span: Span,
    lines: usize,
}

impl Memory {
    /// `span` starts on a page.
    pub fn new(span: Span) -> Self {
        Self {
            lines: (span.len() - size_of::<Control>()) / LINE,
            span,
        }
    }

    #[inline]
    pub fn lines(&self) -> usize {
        self.lines
    }

    #[inline]
    pub fn control(&self) -> &Control {
        // SAFETY: inside the span, aligned, and all atomics.
        unsafe { &*self.span.at(0, size_of::<Control>()).cast() }
    }

    #[inline]
    pub fn head(&self) -> &AtomicU64 {
        &self.control().head
    }

    #[inline]
    pub fn word(&self, line: usize) -> &AtomicU64 {
        // SAFETY: inside the span and aligned. Plain accesses to these bytes, as part of a body,
        // are ordered before or after this one by the ring's stamps and head.
        unsafe { &*self.record(line, 0).cast() }
    }

    #[inline(always)]
    pub fn write(&mut self, line: usize, head: Head, len: usize, fill: impl FnOnce(&mut [u8])) {
        let record = self.record(line, len);
        // SAFETY: inside the span and aligned. The lines are free, so the consumer reads none of
        // them but the first word, which is not written here.
        unsafe {
            fill(slice::from_raw_parts_mut(record.add(PREFIX), len));
            // Word by word: a wider load of `head` would wait for all earlier stores to the ring.
            for (index, word) in head.into_iter().enumerate() {
                record.cast::<u64>().add(1 + index).write_volatile(word);
            }
        }
    }

    #[inline(always)]
    pub fn read<T>(&self, line: usize, len: usize, look: impl FnOnce(Head, &[u8]) -> T) -> T {
        let record = self.record(line, len);
        // SAFETY: inside the span and aligned. Acquiring the stamp ordered an honest producer's
        // writes. A corrupt one can garble the body but chooses no address, and the head, which
        // callers parse, is a copy made once.
        unsafe {
            let head = record.add(size_of::<u64>()).cast::<Head>().read_volatile();
            look(head, slice::from_raw_parts(record.add(PREFIX), len))
        }
    }

    /// Hints that `line`, if there is one, is about to be written.
    #[inline]
    pub fn claim(&self, line: usize) {
        if line < self.lines {
            cache::claim(self.record(line, 0));
        }
    }

    /// The same for reading.
    #[inline]
    pub fn fetch(&self, line: usize) {
        if line < self.lines {
            cache::fetch(self.record(line, 0));
        }
    }

    #[inline]
    fn record(&self, line: usize, len: usize) -> *mut u8 {
        self.span
            .at(size_of::<Control>() + line * LINE, PREFIX + len)
    }
}
