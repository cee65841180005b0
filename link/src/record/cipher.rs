//! Seals and opens records. A record's number is its nonce and also selects its key, so keys
//! change without any exchange.

use super::aead::{Aead, is_aegis_sound};
use super::{Header, Label, OVERHEAD};

/// A key seals 2^23 records: the strictest limit of RFC 9001, 6.6, and far within both ciphers' own.
const GENERATION_SHIFT: u32 = 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cipher {
    Aegis128X2,
    ChaCha20Poly1305,
}

impl Cipher {
    /// Whether this CPU has the instructions without which AEGIS is slow and leaks by its timing, and
    /// they work.
    pub fn has_fast_aes() -> bool {
        #[cfg(target_arch = "x86_64")]
        let is_offered = is_x86_feature_detected!("aes") && is_x86_feature_detected!("avx");
        #[cfg(target_arch = "aarch64")]
        let is_offered = std::arch::is_aarch64_feature_detected!("aes");
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let is_offered = false;
        is_offered && is_aegis_sound()
    }

    /// The cipher to use with a peer that has told us its own [`Self::has_fast_aes`].
    pub fn agree(peer_has_fast_aes: bool) -> Self {
        if peer_has_fast_aes && Self::has_fast_aes() {
            Self::Aegis128X2
        } else {
            Self::ChaCha20Poly1305
        }
    }
}

/// What protects one direction of a link. No secret may ever serve a second link.
#[derive(Clone, Copy)]
pub struct Direction {
    pub label: Label,
    pub secret: [u8; 32],
}

/// What two ends have agreed, by handshake or by derivation.
pub struct Session {
    pub cipher: Cipher,
    pub outgoing: Direction,
    pub incoming: Direction,
}

struct Key {
    generation: u64,
    aead: Aead,
}

impl Key {
    fn new(cipher: Cipher, direction: &Direction, generation: u64) -> Self {
        let bytes = blake3::keyed_hash(&direction.secret, &generation.to_le_bytes());
        Self {
            generation,
            aead: Aead::new(cipher, bytes.as_bytes()),
        }
    }

    fn open<'a>(&self, number: u64, record: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, body) = record.split_at_mut(Header::LEN);
        self.aead.open(number, header, body)
    }
}

/// Numbers and seals outgoing records.
pub struct Sealer {
    cipher: Cipher,
    direction: Direction,
    key: Key,
    next: u64,
}

impl Sealer {
    pub fn new(session: &Session) -> Self {
        Self {
            cipher: session.cipher,
            direction: session.outgoing,
            key: Key::new(session.cipher, &session.outgoing, 0),
            next: 0,
        }
    }

    /// The number that the next record gets.
    pub fn next_number(&self) -> u64 {
        self.next
    }

    /// Fills `record`, which is [`OVERHEAD`] longer than its `parts` together.
    pub fn seal(&mut self, parts: &[&[u8]], record: &mut [u8]) {
        debug_assert_eq!(
            record.len(),
            OVERHEAD + parts.iter().map(|part| part.len()).sum::<usize>()
        );
        let number = self.next;
        self.next += 1;
        if number >> GENERATION_SHIFT != self.key.generation {
            self.key = Key::new(self.cipher, &self.direction, number >> GENERATION_SHIFT);
        }
        let header = Header {
            label: self.direction.label,
            number,
            len: u16::try_from(record.len()).expect("a record fits a burst"),
        }
        .to_bytes();
        let (head, body) = record.split_at_mut(Header::LEN);
        head.copy_from_slice(&header);
        (self.key.aead).seal(number, &header, parts, body);
    }

    /// Undoes [`Self::seal`], but for the header and the tag.
    #[cold]
    pub fn unseal(&self, record: &mut [u8]) {
        let number = Header::parse(record).expect("we have made it").number;
        let key = Key::new(self.cipher, &self.direction, number >> GENERATION_SHIFT);
        key.open(number, record).expect("we have sealed it");
    }
}

/// Authenticates and decrypts incoming records.
pub struct Opener {
    cipher: Cipher,
    direction: Direction,
    key: Key,
}

impl Opener {
    pub fn new(session: &Session) -> Self {
        Self {
            cipher: session.cipher,
            direction: session.incoming,
            key: Key::new(session.cipher, &session.incoming, 0),
        }
    }

    /// Decrypts in place, and returns data and trailer if the peer sealed them.
    pub fn open<'a>(&mut self, header: Header, record: &'a mut [u8]) -> Option<&'a [u8]> {
        if header.label != self.direction.label || usize::from(header.len) != record.len() {
            return None;
        }
        let generation = header.number >> GENERATION_SHIFT;
        if generation == self.key.generation {
            return self.key.open(header.number, record);
        }
        let key = Key::new(self.cipher, &self.direction, generation);
        let plain = key.open(header.number, record)?;
        if generation > self.key.generation {
            self.key = key;
        }
        Some(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn keys_change_at_the_limit_and_stragglers_still_open() {
        for cipher in [Cipher::Aegis128X2, Cipher::ChaCha20Poly1305] {
            let direction = Direction {
                label: Label::new(Kind::ToRank, 1),
                secret: [7; 32],
            };
            let session = Session {
                cipher,
                outgoing: direction,
                incoming: direction,
            };
            let (mut sealer, mut opener) = (Sealer::new(&session), Opener::new(&session));
            sealer.next = (1 << GENERATION_SHIFT) - 1;
            let [old, new] = [(); 2].map(|()| {
                let mut record = [0; OVERHEAD + 4];
                sealer.seal(&[b"abc", b"d"], &mut record);
                record
            });
            assert!(
                opener
                    .key
                    .open(1 << GENERATION_SHIFT, &mut { new })
                    .is_none()
            );
            for mut record in [new, old] {
                let mut kept = record;
                sealer.unseal(&mut kept);
                assert_eq!(kept[Header::LEN..][..4], *b"abcd");
                let header = Header::parse(&record).unwrap();
                assert_eq!(opener.open(header, &mut record), Some(&b"abcd"[..]));
                assert_eq!(opener.key.generation, 1);
            }
        }
    }
}
