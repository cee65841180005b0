//! A ring's bytes under loom, whose atomics and cells cannot live in a mapping.
//!
//! As in a mapping, a body that spans lines overwrites their first words.
#![allow(unsafe_code)]

use std::sync::Arc;

use loom::cell::UnsafeCell;

use super::{Head, LINE, PREFIX};
use crate::atomic::{AtomicU64, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();

struct Line {
    word: AtomicU64,
    rest: UnsafeCell<[u8; LINE - WORD]>,
}

#[derive(Clone)]
pub(crate) struct Memory(Arc<(AtomicU64, Vec<Line>)>);

// SAFETY: loom reports any access to a cell that the atomics do not order.
unsafe impl Send for Memory {}

impl Memory {
    pub fn new(lines: usize) -> Self {
        let line = |_| Line {
            word: AtomicU64::new(0),
            rest: UnsafeCell::new([0; LINE - WORD]),
        };
        Self(Arc::new((
            AtomicU64::new(0),
            (0..lines).map(line).collect(),
        )))
    }

    pub fn lines(&self) -> usize {
        self.0.1.len()
    }

    pub fn head(&self) -> &AtomicU64 {
        &self.0.0
    }

    pub fn word(&self, line: usize) -> &AtomicU64 {
        &self.0.1[line].word
    }

    pub fn claim(&self, _line: usize) {}

    pub fn fetch(&self, _line: usize) {}

    pub fn write(&mut self, first: usize, head: Head, len: usize, fill: impl FnOnce(&mut [u8])) {
        let mut record = vec![0; (PREFIX + len).next_multiple_of(LINE)];
        record[WORD..PREFIX].copy_from_slice(head.map(u64::to_le_bytes).as_flattened());
        fill(&mut record[PREFIX..][..len]);
        for (index, (bytes, line)) in record.chunks(LINE).zip(&self.0.1[first..]).enumerate() {
            let (word, rest) = bytes.split_first_chunk().unwrap();
            if index > 0 {
                line.word.store(u64::from_le_bytes(*word), Relaxed);
            }
            // SAFETY: loom checks the access.
            line.rest
                .with_mut(|cell| unsafe { (*cell).copy_from_slice(rest) });
        }
    }

    pub fn read<T>(&self, first: usize, len: usize, look: impl FnOnce(Head, &[u8]) -> T) -> T {
        let mut record = Vec::new();
        for line in &self.0.1[first..][..(PREFIX + len).div_ceil(LINE)] {
            record.extend(line.word.load(Relaxed).to_le_bytes());
            // SAFETY: loom checks the access.
            record.extend(line.rest.with(|cell| unsafe { *cell }));
        }
        let words = record[WORD..].as_chunks().0;
        look(
            [0, 1, 2].map(|index| u64::from_le_bytes(words[index])),
            &record[PREFIX..][..len],
        )
    }
}
