//! Records: the sealed units in which everything travels once both ends have keys.
//!
//! A record is a clear [`Header`], then the ciphertext of its data and its [`Trailer`], then the
//! AEAD tag. Integers are little-endian.

mod aead;
mod burst;
mod cipher;
mod trailer;

pub use burst::{Assembler, Burst};
pub use cipher::{Cipher, Direction, Opener, Sealer, Session};
pub use trailer::{Ack, Content, Trailer};

/// What sealing adds to data and trailer.
pub const OVERHEAD: usize = Header::LEN + aead::TAG_LEN;

/// The first byte of a datagram. FreeNOS's plain operations take 0 to 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Hello = 0x10,
    Welcome = 0x11,
    Refusal = 0x12,
    ToResponder = 0x13,
    ToInitiator = 0x14,
    ToRank = 0x15,
}

/// The first eight bytes of a datagram: its [`Kind`], and 56 bits that tell its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u64);

impl Label {
    /// Keeps the low 56 bits of `id`.
    pub fn new(kind: Kind, id: u64) -> Self {
        Self(id << 8 | kind as u64)
    }

    pub fn of(datagram: &[u8]) -> Option<Self> {
        Some(Self(u64::from_le_bytes(*datagram.first_chunk()?)))
    }

    pub fn kind(self) -> Option<Kind> {
        use Kind::*;
        [ToRank, ToResponder, ToInitiator, Hello, Welcome, Refusal]
            .into_iter()
            .find(|&kind| kind as u8 == self.to_bytes()[0])
    }

    pub fn id(self) -> u64 {
        self.0 >> 8
    }

    /// The same link under another kind.
    pub fn with(self, kind: Kind) -> Self {
        Self::new(kind, self.id())
    }

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }
}

/// The clear, authenticated start of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub label: Label,
    /// Counts the sender's records, in 48 bits. It is the nonce, so it is never used twice.
    pub number: u64,
    /// The length of the whole record.
    pub len: u16,
}

impl Header {
    pub const LEN: usize = 16;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = u64::from_le_bytes(*bytes.get(8..)?.first_chunk()?);
        let header = Self {
            label: Label::of(bytes)?,
            number: word >> 16,
            len: (word & 0xffff) as u16,
        };
        (usize::from(header.len) > OVERHEAD).then_some(header)
    }

    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let word = self.number << 16 | u64::from(self.len);
        (u128::from(word) << 64 | u128::from(self.label.0)).to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn header_has_the_documented_layout() {
        let header = Header {
            label: Label::new(Kind::ToRank, 0x0007_0605_0403_0201),
            number: 0x0102,
            len: 1448,
        };
        let bytes = [0x15, 1, 2, 3, 4, 5, 6, 7, 0xa8, 5, 2, 1, 0, 0, 0, 0];
        assert_eq!(header.to_bytes(), bytes);
        assert_eq!(Header::parse(&bytes), Some(header));
    }
}
