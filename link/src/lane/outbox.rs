//! The sending half of a lane: keeps each byte until it is acknowledged.

use std::collections::VecDeque;
use std::ops::Range;

use super::block::Block;
use super::{PREFIX, prefix};
use crate::Burst;
use crate::ranges::{Ranges, distance};

/// Offsets obey `acked <= sent <= written`.
#[derive(Default)]
pub struct Outbox {
    blocks: VecDeque<Block>,
    /// Everything below has arrived.
    acked: u64,
    /// Everything below has left at least once.
    sent: u64,
    written: u64,
    /// How far the peer's owner has read.
    read: u64,
    /// What has arrived beyond a gap.
    acked_ahead: Ranges,
    lost: Ranges,
}

impl Outbox {
    #[inline]
    pub fn has_room(&self, len: usize, window: usize) -> bool {
        // A peer may claim to have read what it never acknowledges; we still have to store it.
        distance(self.read.min(self.acked), self.written) + PREFIX + len <= window
    }

    /// Appends a message of at most [`crate::MAX_MESSAGE`] bytes, for the caller to fill.
    #[inline]
    pub fn push(&mut self, len: usize) -> &mut [u8] {
        if !self.blocks.back().is_some_and(|b| b.fits(PREFIX + len)) {
            self.blocks.push_back(Block::new(self.written));
        }
        self.written += (PREFIX + len) as u64;
        let block = self.blocks.back_mut().expect("one was just added");
        let (start, message) = block.extend(PREFIX + len).split_at_mut(PREFIX);
        start.copy_from_slice(&prefix(len));
        message
    }

    /// Appends `len` bytes that have left already, as the record in `burst`. Nothing may be due.
    pub fn push_sent(&mut self, len: usize, burst: Burst) {
        self.blocks
            .push_back(Block::sealed(self.written, len, burst));
        self.written += len as u64;
        self.sent = self.written;
    }

    /// Bytes that have never left.
    #[inline]
    pub fn unsent(&self) -> usize {
        distance(self.sent, self.written)
    }

    /// Bytes that have not arrived, as far as is known.
    #[inline]
    pub fn unacked(&self) -> usize {
        distance(self.acked, self.written)
    }

    /// The run of the stream that should leave next: the first that was lost, else what is new.
    pub fn due(&self) -> Range<u64> {
        self.lost.first().unwrap_or(self.sent..self.written)
    }

    /// Takes up to `max` bytes from the start of [`Self::due`], which must not be empty.
    /// `unseal` decrypts a record of [`Self::push_sent`] in place.
    pub fn take(&mut self, max: usize, unseal: impl FnOnce(&mut [u8])) -> &[u8] {
        let due = self.due();
        let index = self.blocks.partition_point(|b| b.end() <= due.start);
        let bytes = self.blocks[index].tail(due.start, unseal);
        let len = bytes.len().min(max).min(distance(due.start, due.end));
        let end = due.start + len as u64;
        self.lost.trim(end);
        self.sent = self.sent.max(end);
        &bytes[..len]
    }

    pub fn on_acked(&mut self, run: Range<u64>) {
        if run.start > self.acked {
            return self.acked_ahead.insert(run);
        }
        self.acked = self.acked.max(run.end);
        while let Some(ahead) = self.acked_ahead.first().filter(|a| a.start <= self.acked) {
            self.acked = self.acked.max(ahead.end);
            self.acked_ahead.trim(self.acked);
        }
        self.lost.trim(self.acked);
        while self.blocks.front().is_some_and(|b| b.end() <= self.acked) {
            self.blocks.pop_front();
        }
    }

    pub fn on_lost(&mut self, run: Range<u64>) {
        self.lost.insert(run.start.max(self.acked)..run.end);
    }

    /// Makes the oldest `len` unacknowledged bytes due again.
    pub fn repeat_oldest(&mut self, len: usize) {
        self.on_lost(self.acked..self.sent.min(self.acked + len as u64));
    }

    pub fn on_credit(&mut self, read: u64) {
        self.read = self.read.max(read);
    }
}
