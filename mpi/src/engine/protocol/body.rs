//! What follows a frame's head, as a carrier sees it.

use std::ops::Range;

use channel::Stores;

use crate::buffer::Buffer;

pub trait Body {
    fn len(&self) -> usize;
    /// Fills `out` with its start. For [`Stores::Bypassing`], `out` may go on to the end of a line.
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
        match stores {
            Stores::Cached => self.0.read(self.1.start, out),
            Stores::Bypassing => {
                self.0
                    .read_past_cache(self.1.start, self.len().min(out.len()), out)
            }
        }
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
        let len = self.len().min(out.len());
        out[..len].copy_from_slice(&self[..len]);
    }

    fn bytes(&self) -> Option<&[u8]> {
        Some(self)
    }
}
