//! A notice board for rounds in which every rank posts something that all the others read.
//!
//! That takes one write a rank where rings take one a pair. Each rank has two places and uses them
//! in turn: it cannot be two rounds ahead of a reader, whose own notice it needs in each.
#![allow(unsafe_code)]

use std::slice;
use std::sync::Arc;

use crate::alarm::Event;
use crate::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU64, fence};
use crate::region::{Region, Span};
use crate::{bell, cache};

/// The longest notice.
pub const MAX_NOTICE: usize = 16 * 1024;
/// A place is a word, with the round in its high bits and the length in the low, and room for a short
/// notice. Places lie side by side, since each page that a rank touches costs it a TLB miss a turn.
const PLACE: usize = 128;
const LEN_BITS: u32 = 16;
const WORD: usize = size_of::<u64>();
/// Where a place's longer notices go. The odd size keeps their lines out of each other's cache sets.
const ANNEX: usize = MAX_NOTICE + 3 * PLACE;
pub(crate) const SIZE_PER_RANK: usize = 2 * (PLACE + ANNEX);

pub struct Board {
    region: Arc<Region>,
    span: Span,
    seat: usize,
    round: u64,
    /// The seats below this one have posted in this round.
    seen: usize,
}

impl Board {
    pub(crate) fn new(region: Arc<Region>, seat: usize) -> Self {
        let mut board = Self {
            span: region.span(region.layout().board()),
            region,
            seat,
            round: 0,
            seen: 0,
        };
        // The seat's last program may have posted.
        let rounds = [0, 1].map(|round| board.word(seat, round).load(Relaxed) >> LEN_BITS);
        board.round = rounds[0].max(rounds[1]);
        board
    }

    /// Begins the next round with a notice of `len` bytes, which `fill` writes. True if a rank that
    /// was last seen on this one's CPU has yet to post.
    #[inline(always)]
    pub fn post(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        assert!(len <= MAX_NOTICE);
        (self.round, self.seen) = (self.round + 1, 0);
        // SAFETY: inside the span. Every reader of this place has posted since, and `missing`
        // has acquired that.
        fill(unsafe { slice::from_raw_parts_mut(self.bytes(self.seat, len), len) });
        // Release: pairs with `missing`.
        let word = self.round << LEN_BITS | len as u64;
        self.word(self.seat, self.round).store(word, Release);
        // Of ranks that post last together, at least one sees all notices, and all who sleep.
        fence(SeqCst);
        let cpu_of = |seat| self.region.seat(seat).cpu.load(Relaxed);
        let own = cpu_of(self.seat);
        // Those come first, as their lines are in this CPU's cache and nobody is about to write them.
        if (0..self.region.ranks()).any(|seat| cpu_of(seat) == own && !self.has_posted(seat)) {
            return true;
        }
        if self.missing().is_none() {
            for seat in (0..self.region.ranks()).map(|seat| self.region.seat(seat)) {
                if let Some(bed) = seat.alarm.trip_unfenced(Event::Message) {
                    bell::wake(seat, bed);
                }
            }
        }
        false
    }

    /// The first seat that has yet to post in this round.
    #[inline(always)]
    pub fn missing(&mut self) -> Option<usize> {
        let missing = (self.seen..self.region.ranks()).find(|&seat| !self.has_posted(seat));
        self.seen = missing.unwrap_or(self.region.ranks());
        if missing.is_none() {
            cache::claim(self.span.at(place(self.seat, self.round + 1) * PLACE, WORD));
        }
        missing
    }

    #[inline(always)]
    fn has_posted(&self, seat: usize) -> bool {
        // Acquire: pairs with `post`.
        self.word(seat, self.round).load(Acquire) >> LEN_BITS == self.round
    }

    /// What `seat` has posted in a round from which nobody is missing.
    #[inline]
    pub fn notice(&self, seat: usize) -> &[u8] {
        assert!(seat < self.seen);
        let [low, high, ..] = self.word(seat, self.round).load(Relaxed).to_le_bytes();
        let len = usize::from(u16::from_le_bytes([low, high])).min(MAX_NOTICE);
        // SAFETY: inside the span. An honest rank leaves it alone until we have posted again; a
        // corrupt one can garble the bytes but chooses no address.
        unsafe { slice::from_raw_parts(self.bytes(seat, len), len) }
    }

    #[inline]
    fn word(&self, seat: usize, round: u64) -> &AtomicU64 {
        // SAFETY: inside the span, aligned, and only ever used as an atomic.
        unsafe { &*self.span.at(place(seat, round) * PLACE, WORD).cast() }
    }

    #[inline]
    fn bytes(&self, seat: usize, len: usize) -> *mut u8 {
        let place = place(seat, self.round);
        let offset = match len <= PLACE - WORD {
            true => place * PLACE + WORD,
            false => 2 * self.region.ranks() * PLACE + place * ANNEX,
        };
        self.span.at(offset, len)
    }
}

/// The number of the place that `seat` uses in `round`.
#[inline]
fn place(seat: usize, round: u64) -> usize {
    2 * seat + usize::from(round % 2 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_reads_every_notice_of_its_own_round_also_in_a_later_program() {
        let region = Arc::new(Region::create(3, &[]).unwrap());
        let notice = |seat: u8, round: u8| vec![seat ^ round; usize::from(round) * 60];
        let play = |seat: u8| {
            for program in 0..8 {
                let mut board = Board::new(Arc::clone(&region), seat.into());
                for round in program..=u8::MAX {
                    let mine = notice(seat, round);
                    board.post(mine.len(), |out| out.copy_from_slice(&mine));
                    while board.missing().is_some() {
                        std::thread::yield_now();
                    }
                    assert!((0..3).all(|from| board.notice(from.into()) == notice(from, round)));
                }
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|seat| drop(scope.spawn(move || play(seat)))));
    }
}
