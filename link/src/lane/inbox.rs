//! The receiving half of a lane: puts pieces in order and cuts them into messages.
//!
//! A message that arrives in order and in one record is lent out from there, without a copy.

use std::collections::BTreeMap;

use super::PREFIX;
use crate::Rejected;
use crate::ranges::distance;

/// What keeping a piece costs beyond its bytes.
const PIECE_COST: usize = 64;

#[derive(Default)]
pub struct Inbox {
    /// Everything below has arrived.
    received: u64,
    /// How far the owner has read.
    read: u64,
    /// The start of a message whose end is yet to come, with its prefix.
    partial: Vec<u8>,
    /// Pieces beyond a gap, by offset. They may overlap.
    early: BTreeMap<u64, Vec<u8>>,
    early_cost: usize,
}

impl Inbox {
    pub fn read(&self) -> u64 {
        self.read
    }

    /// Notes that the owner is done with a message of `len` bytes.
    #[inline]
    pub fn release(&mut self, len: usize) {
        self.read += (PREFIX + len) as u64;
    }

    /// Takes a piece of the stream. `deliver` returns whether it is done with the message.
    #[inline]
    pub fn receive(
        &mut self,
        offset: u64,
        piece: &[u8],
        window: usize,
        mut deliver: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Rejected> {
        if offset.saturating_add(piece.len() as u64) > self.read + window as u64 {
            return Err(Rejected::Violation);
        }
        if offset > self.received {
            return self.keep(offset, piece, window);
        }
        self.advance(offset, piece, &mut deliver);
        while let Some(entry) = self
            .early
            .first_entry()
            .filter(|e| *e.key() <= self.received)
        {
            let (offset, piece) = entry.remove_entry();
            self.early_cost -= PIECE_COST + piece.len();
            self.advance(offset, &piece, &mut deliver);
        }
        Ok(())
    }

    fn keep(&mut self, offset: u64, piece: &[u8], window: usize) -> Result<(), Rejected> {
        let old = self.early.get(&offset).map_or(0, |p| PIECE_COST + p.len());
        let new = PIECE_COST + piece.len();
        if new > old {
            if self.early_cost + new > 2 * window {
                return Err(Rejected::NoRoom);
            }
            self.early_cost += new - old;
            self.early.insert(offset, piece.to_vec());
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, offset: u64, piece: &[u8], deliver: &mut impl FnMut(&[u8]) -> bool) {
        let mut fresh = piece.get(distance(offset, self.received)..).unwrap_or(&[]);
        self.received += fresh.len() as u64;
        while !fresh.is_empty() {
            let message = if self.partial.is_empty()
                && let Some((whole, rest)) = fresh.split_at_checked(framed_len(fresh))
            {
                fresh = rest;
                whole
            } else {
                let missing = framed_len(&self.partial) - self.partial.len();
                let (head, rest) = fresh.split_at(missing.min(fresh.len()));
                fresh = rest;
                self.partial.extend_from_slice(head);
                if self.partial.len() < framed_len(&self.partial) {
                    continue;
                }
                &self.partial
            };
            if deliver(&message[PREFIX..]) {
                self.read += message.len() as u64;
            }
            self.partial.clear();
        }
    }
}

/// How long the message that starts `bytes` is with its prefix, as far as they tell.
#[inline]
fn framed_len(bytes: &[u8]) -> usize {
    PREFIX
        + bytes
            .first_chunk()
            .map_or(0, |&len| usize::from(u16::from_le_bytes(len)))
}
