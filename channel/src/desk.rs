//! Where a rank shows its daemon what it is doing: running totals, and answers to questions.
//!
//! The rank writes all of it but the question. Nobody reads it until a user asks, so its cache
//! lines stay with the rank and keeping it current costs plain stores.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::alarm::Event;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::bell;
use crate::region::{Region, Span};

/// The longest answer.
pub const MAX_ANSWER: usize = 16 * 1024;
pub(crate) const SIZE: usize = size_of::<Contents>();

const WORD: usize = size_of::<u64>();
const BOOKMARKS: usize = 128;

/// The ways by which a rank sends.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Ring,
    Direct,
    Relay,
}

#[repr(C, align(4096))]
struct Contents {
    question: AtomicU32,
    /// Odd while the answer is being written.
    revision: AtomicU32,
    sent: [AtomicU64; 3],
    bookmarks: [[AtomicU64; 2]; BOOKMARKS],
    len: AtomicU64,
    answer: [AtomicU64; MAX_ANSWER / WORD],
}

/// One seat's desk, for the rank or for whoever looks at it.
#[derive(Clone, Debug)]
pub struct Desk {
    span: Span,
    region: Arc<Region>,
    seat: usize,
}

impl Desk {
    pub fn new(region: &Arc<Region>, seat: usize) -> Self {
        Self {
            span: region.span(region.layout().desk(seat)),
            region: Arc::clone(region),
            seat,
        }
    }

    #[inline]
    fn contents(&self) -> &Contents {
        // SAFETY: the layout gives a desk whole pages, and `span` keeps them mapped. It is all
        // atomics, so any bytes are valid and other processes may change them.
        unsafe { &*self.span.at(0, SIZE).cast() }
    }

    /// Adds to a total. Only one thread at a time may.
    #[inline]
    pub fn count(&self, way: Way, bytes: u64) {
        let total = &self.contents().sent[way as usize];
        total.store(total.load(Relaxed).wrapping_add(bytes), Relaxed);
    }

    pub fn sent(&self, way: Way) -> u64 {
        self.contents().sent[way as usize].load(Relaxed)
    }

    /// Notes the latest `value` for `key`, which is odd. It may displace another key.
    #[inline]
    pub fn bookmark(&self, key: u64, value: u64) {
        let slot = usize::from(key.to_le_bytes()[0] >> 1);
        let [own_key, own_value] = &self.contents().bookmarks[slot];
        own_key.store(key, Relaxed);
        own_value.store(value, Relaxed);
    }

    pub fn bookmarks(&self) -> impl Iterator<Item = (u64, u64)> {
        let slots = self.contents().bookmarks.iter();
        slots
            .map(|[key, value]| (key.load(Relaxed), value.load(Relaxed)))
            .filter(|(key, _)| *key != 0)
    }

    /// Removes what concerned only the seat's last program.
    pub fn clear(&self) {
        for [key, _] in &self.contents().bookmarks {
            key.store(0, Relaxed);
        }
        self.answer(&[]);
    }

    /// The number of the latest question; 0 before the first.
    #[inline]
    pub fn question(&self) -> u32 {
        // Acquire: pairs with `ask`, so that the rank then sees all that was sent before it.
        self.contents().question.load(Acquire)
    }

    /// Asks a new question, wakes the rank if it sleeps in MPI, and returns the question's number.
    pub fn ask(&self) -> u32 {
        // Release: pairs with `question`.
        let last = self.contents().question.fetch_add(1, Release);
        let seat = self.region.seat(self.seat);
        if let Some(bed) = seat.alarm.trip(Event::Message) {
            bell::wake(seat, bed);
        }
        last.wrapping_add(1)
    }

    /// Replaces the answer with one of at most [`MAX_ANSWER`] bytes.
    pub fn answer(&self, answer: &[u8]) {
        assert!(answer.len() <= MAX_ANSWER);
        let contents = self.contents();
        let writing = contents.revision.load(Relaxed) | 1;
        contents.revision.store(writing, Relaxed);
        // Pairs with the fence in `read_answer`: who sees a new word also sees the odd revision.
        fence(Release);
        contents.len.store(answer.len() as u64, Relaxed);
        for (word, bytes) in contents.answer.iter().zip(answer.chunks(WORD)) {
            let mut padded = [0; WORD];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_ne_bytes(padded), Relaxed);
        }
        // Release: pairs with the first load in `read_answer`.
        contents.revision.store(writing.wrapping_add(1), Release);
    }

    /// A copy of the latest answer, unless the rank is just replacing it.
    pub fn read_answer(&self) -> Option<Vec<u8>> {
        let contents = self.contents();
        // Acquire: pairs with the last store in `answer`.
        let revision = contents.revision.load(Acquire);
        let len = usize::try_from(contents.len.load(Relaxed)).ok()?;
        let words = contents.answer.get(..len.div_ceil(WORD))?.iter();
        let bytes = words.flat_map(|word| word.load(Relaxed).to_ne_bytes());
        let answer = bytes.take(len).collect();
        // Pairs with the fence in `answer`.
        fence(Acquire);
        (revision.is_multiple_of(2) && contents.revision.load(Relaxed) == revision)
            .then_some(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn desk() -> Desk {
        Desk::new(&Arc::new(Region::create(2, &[]).unwrap()), 1)
    }

    #[test]
    fn a_reader_never_gets_parts_of_two_answers() {
        let (desk, answer) = (desk(), |n: u8| vec![n; usize::from(n) * 61]);
        let theirs = desk.clone();
        let writer = std::thread::spawn(move || {
            let numbers = (0..=u8::MAX).cycle().take(20_000);
            numbers.for_each(|n| theirs.answer(&answer(n)));
        });
        while !writer.is_finished() {
            if let Some(read) = desk.read_answer() {
                assert!(read == answer(read.first().copied().unwrap_or(0)));
            }
        }
        assert_eq!(desk.read_answer(), Some(answer(31)));
    }

    #[test]
    fn a_scribbled_length_gives_no_answer() {
        let desk = desk();
        desk.contents().len.store(u64::MAX, Relaxed);
        assert_eq!(desk.read_answer(), None);
    }
}
