//! What follows a frame's head, as a carrier sees it.

use std::ops::Range;

use channel::Stores;

use crate::buffer::Buffer;

pub trait Body {
    fn len(&self) -> usize;
    /// Fills `out` with its start.
    fn copy_to(&self, out: &mut [u8], stores: Stores);
    /// All of it, if it lies in one piece.
    fn bytes(&self) -> Option<&[u8]>;
}

/// A range of a send's buffer.
pub struct Stretch<'a>(pub &'a Buffer, pub Range<usize>);

impl Body for Stretch<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.1.end - self.1.start
    }

    #[inline(always)]
    fn copy_to(&self, out: &mut [u8], stores: Stores) {
        self.0.read_with(stores, self.1.start, out);
    }

    #[inline(always)]
    fn bytes(&self) -> Option<&[u8]> {
        self.0.sent_bytes(self.1.start, self.len())
    }
}

impl Body for &[u8] {
    fn len(&self) -> usize {
        <[u8]>::len(self)
    }

    fn copy_to(&self, out: &mut [u8], _: Stores) {
        out.copy_from_slice(&self[..out.len()]);
    }

    fn bytes(&self) -> Option<&[u8]> {
        Some(self)
    }
}
