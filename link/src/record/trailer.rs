//! The end of a record's plaintext: what its data is, and what rides along with it.
//!
//! It comes last so that data keeps its alignment, and its own length is the very last byte.

use std::ops::Range;

use crate::Lane;

const CONTENT_MASK: u8 = 0b111;
const NOTHING: u8 = 4;
const PING: u8 = 5;
const UNRELIABLE: u8 = 6;
const GOODBYE: u8 = 7;
const URGENT: u8 = 1 << 3;
const HAS_ACK: u8 = 1 << 4;
const HAS_CREDIT: u8 = 1 << 5;

/// What a record's data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A piece of a lane's byte stream.
    Stream {
        lane: Lane,
        offset: u64,
    },
    /// None; the record only acknowledges.
    Nothing,
    /// None, but the record wants to be acknowledged.
    Ping,
    Unreliable,
    Goodbye,
}

impl Content {
    pub fn wants_ack(self) -> bool {
        matches!(self, Self::Stream { .. } | Self::Ping)
    }
}

/// Which records have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack<'a> {
    /// One more than the highest number.
    pub end: u64,
    /// How long ago that record came.
    pub delay_micros: u32,
    /// Going down from `end`: how many numbers to skip, then how many arrived, 16 bits each.
    pub steps: &'a [[u8; 4]],
}

impl Ack<'_> {
    pub const MAX_STEPS: usize = 24;

    /// The step from `top` down through `run`, or through as much of it as a step can hold.
    pub fn step(top: u64, run: &Range<u64>) -> Option<[u8; 4]> {
        let [a, b] = u16::try_from(top - run.end).ok()?.to_le_bytes();
        let [c, d] = (u16::try_from(run.end - run.start).unwrap_or(u16::MAX)).to_le_bytes();
        Some([a, b, c, d])
    }

    /// The runs of numbers that arrived, highest first.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.steps.iter().scan(self.end, |top, &[a, b, c, d]| {
            let end = top.checked_sub(u16::from_le_bytes([a, b]).into())?;
            *top = end.checked_sub(u16::from_le_bytes([c, d]).into())?;
            Some(*top..end)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trailer<'a> {
    pub content: Content,
    /// The sender will soon have to wait, so the acknowledgement should not.
    pub urgent: bool,
    pub ack: Option<Ack<'a>>,
    /// How far each lane's stream has been read.
    pub credit: Option<[u64; Lane::COUNT]>,
}

/// A trailer's bytes.
pub struct EncodedTrailer {
    bytes: [u8; Trailer::MAX_LEN],
    len: u8,
}

impl EncodedTrailer {
    fn put<const N: usize>(&mut self, field: [u8; N]) {
        self.bytes[self.len.into()..][..N].copy_from_slice(&field);
        self.len += u8::try_from(N).expect("fields are short");
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl<'a> Trailer<'a> {
    pub const MAX_LEN: usize = 1 + 8 + 8 * Lane::COUNT + 12 + 4 * Ack::MAX_STEPS + 1;

    pub fn bare(content: Content) -> Self {
        Self {
            content,
            urgent: false,
            ack: None,
            credit: None,
        }
    }

    pub fn encoded_len(&self) -> usize {
        let offset = matches!(self.content, Content::Stream { .. });
        2 + 8 * usize::from(offset)
            + self.credit.map_or(0, |_| 8 * Lane::COUNT)
            + self.ack.map_or(0, |ack| 12 + 4 * ack.steps.len())
    }

    pub fn encode(&self) -> EncodedTrailer {
        let mut out = EncodedTrailer {
            bytes: [0; Self::MAX_LEN],
            len: 1,
        };
        let mut flags = match self.content {
            Content::Stream { lane, offset } => {
                out.put(offset.to_le_bytes());
                lane as u8
            }
            Content::Nothing => NOTHING,
            Content::Ping => PING,
            Content::Unreliable => UNRELIABLE,
            Content::Goodbye => GOODBYE,
        };
        if self.urgent {
            flags |= URGENT;
        }
        if let Some(credit) = self.credit {
            flags |= HAS_CREDIT;
            for read in credit {
                out.put(read.to_le_bytes());
            }
        }
        if let Some(ack) = self.ack {
            flags |= HAS_ACK;
            out.put(ack.end.to_le_bytes());
            out.put(ack.delay_micros.to_le_bytes());
            for &step in ack.steps {
                out.put(step);
            }
        }
        out.bytes[0] = flags;
        out.put([out.len]);
        out
    }

    /// Splits a record's plaintext into its data and its trailer.
    pub fn parse(plain: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let (&len, rest) = plain.split_last()?;
        let (data, mut fields) = rest.split_at(rest.len().checked_sub(len.into())?);
        let [flags] = take(&mut fields)?;
        let mut trailer = Self::bare(match flags & CONTENT_MASK {
            NOTHING => Content::Nothing,
            PING => Content::Ping,
            UNRELIABLE => Content::Unreliable,
            GOODBYE => Content::Goodbye,
            lane => Content::Stream {
                lane: Lane::ALL[usize::from(lane)],
                offset: u64::from_le_bytes(take(&mut fields)?),
            },
        });
        trailer.urgent = flags & URGENT != 0;
        if flags & HAS_CREDIT != 0 {
            for read in trailer.credit.insert([0; Lane::COUNT]) {
                *read = u64::from_le_bytes(take(&mut fields)?);
            }
        }
        if flags & HAS_ACK != 0 {
            trailer.ack = Some(Ack {
                end: u64::from_le_bytes(take(&mut fields)?),
                delay_micros: u32::from_le_bytes(take(&mut fields)?),
                steps: fields.as_chunks().0,
            });
        }
        Some((data, trailer))
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailer_has_the_documented_layout() {
        let trailer = Trailer {
            content: Content::Stream {
                lane: Lane::Data,
                offset: 9,
            },
            urgent: true,
            ack: Some(Ack {
                end: 10,
                delay_micros: 3,
                steps: &[[0, 0, 2, 0], [1, 0, 4, 0]],
            }),
            credit: None,
        };
        let bytes =
            b"hi\x19\x09\0\0\0\0\0\0\0\x0a\0\0\0\0\0\0\0\x03\0\0\0\0\0\x02\0\x01\0\x04\0\x1d";
        assert_eq!(trailer.encode().as_bytes(), &bytes[2..]);
        assert_eq!(Trailer::parse(bytes), Some((&b"hi"[..], trailer)));
        assert!(trailer.ack.unwrap().runs().eq([8..10, 3..7]));
    }
}
