//! A sender's pages for long bodies, shared among all its rings.
//!
//! Only the sender keeps accounts: a page is free again once the ring's consumer has passed the
//! record that names it.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::slice;

use crate::cache;
use crate::region::Span;
use crate::ring::Corrupt;

const PAGE: usize = 8 * 1024;
pub const SIZE: usize = Pages::BITS as usize * PAGE;
/// A receiver that is not reading leaves the other pages to the other receivers.
const MAX_PAGES_PER_RING: u32 = 48;

/// A set of pages, one bit each.
pub type Pages = u64;

/// The pages that one ring's unread records hold.
#[derive(Default)]
pub struct Loans {
    /// For each record, the ring's position after it.
    due: VecDeque<(u64, Pages)>,
    pages: Pages,
}

impl Loans {
    pub fn pages(&self) -> Pages {
        self.pages
    }

    pub fn may_grow(&self) -> bool {
        self.pages.count_ones() < MAX_PAGES_PER_RING
    }
}

/// The sender's side.
pub struct Pool {
    span: Span,
    free: Pages,
}

impl Pool {
    pub fn new(span: Span) -> Self {
        Self {
            span,
            free: Pages::MAX,
        }
    }

    /// The first page of a free run that holds `len` bytes, and the run.
    pub fn find(&self, len: usize) -> Option<(u8, Pages)> {
        let count = len.div_ceil(PAGE);
        let starts = (0..count).fold(Pages::MAX, |starts, shift| starts & self.free >> shift);
        let first = u8::try_from(starts.trailing_zeros())
            .ok()
            .filter(|_| starts != 0)?;
        Some((first, ((1 << count) - 1) << first))
    }

    /// The bytes of a run that `find` gave.
    pub fn bytes(&mut self, page: u8, len: usize) -> &mut [u8] {
        // SAFETY: inside the span, and free, so no consumer reads it.
        unsafe { slice::from_raw_parts_mut(self.span.at(usize::from(page) * PAGE, len), len) }
    }

    /// Starts to claim the lines for another body of `len` bytes. Longer ones are copied in a way
    /// that needs no claim.
    pub fn ready(&self, len: usize) {
        if let Some((page, _)) = self.find(len).filter(|_| len <= PAGE / 2) {
            let start = self.span.at(usize::from(page) * PAGE, len);
            (0..len)
                .step_by(64)
                .for_each(|at| cache::claim(start.wrapping_add(at)));
        }
    }

    /// Lends `pages` until the ring's consumer reaches `position`.
    pub fn lend(&mut self, loans: &mut Loans, position: u64, pages: Pages) {
        self.free &= !pages;
        loans.pages |= pages;
        loans.due.push_back((position, pages));
    }

    /// Takes back what a consumer at `consumed` is done with.
    pub fn reclaim(&mut self, loans: &mut Loans, consumed: u64) {
        while let Some((_, pages)) = loans.due.pop_front_if(|(due, _)| *due <= consumed) {
            self.free |= pages;
            loans.pages &= !pages;
        }
    }
}

/// The pages that hold `len` bytes from `first` on, as far as the pool has them.
pub fn run(first: u8, len: usize) -> Pages {
    let pages = usize::from(first)..usize::from(first) + len.div_ceil(PAGE);
    (pages.take_while(|&page| page < Pages::BITS as usize)).fold(0, |run, page| run | 1 << page)
}

/// A receiver's view of a body in the pool at `span`.
pub fn body(span: &Span, page: u8, len: usize) -> Result<&[u8], Corrupt> {
    let offset = usize::from(page) * PAGE;
    if len > SIZE || offset > SIZE - len {
        return Err(Corrupt);
    }
    // SAFETY: inside the span. Acquiring the record ordered an honest sender's writes; a corrupt
    // one can garble the bytes but chooses no address outside its pool.
    Ok(unsafe { slice::from_raw_parts(span.at(offset, len), len) })
}
