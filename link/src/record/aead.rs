//! One AEAD key of either cipher, behind the two calls that records need.

use aegis::aegis128x2::Aegis128X2;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use super::Cipher;

pub const TAG_LEN: usize = 16;
/// From this length on, sparing the copy repays the 0.1 µs that AEGIS takes to seal in parts.
const LONG: usize = 8 << 10;

pub enum Aead {
    Aegis([u8; 16]),
    ChaCha(Box<LessSafeKey>),
}

impl Aead {
    /// The key is as much of `secret` as the cipher takes.
    pub fn new(cipher: Cipher, secret: &[u8; 32]) -> Self {
        match cipher {
            Cipher::Aegis128X2 => Self::Aegis(*secret.first_chunk().expect("half of it")),
            Cipher::ChaCha20Poly1305 => {
                let key = UnboundKey::new(&CHACHA20_POLY1305, secret).expect("its own length");
                Self::ChaCha(Box::new(LessSafeKey::new(key)))
            }
        }
    }

    /// Fills `out` with the ciphertext of all `parts`, then the tag.
    #[inline]
    pub fn seal(&self, number: u64, header: &[u8], parts: &[&[u8]], out: &mut [u8]) {
        let (text, tag) = out.split_last_chunk_mut().expect("room for the tag");
        let is_long = text.len() >= LONG;
        let mut rest = &mut *text;
        let places = parts.iter().map(|&part| {
            let place = rest.split_off_mut(..part.len());
            (part, place.expect("room for each part"))
        });
        if let Self::Aegis(key) = self
            && is_long
        {
            let mut encryptor = aegis(key, number).encryptor(header);
            places.for_each(|(part, place)| encryptor.update(part, place));
            *tag = encryptor.finalize();
            return;
        }
        places.for_each(|(part, place)| place.copy_from_slice(part));
        match self {
            Self::Aegis(key) => *tag = aegis(key, number).encrypt_in_place(text, header),
            Self::ChaCha(key) => {
                let nonce = Nonce::assume_unique_for_key(nonce(number));
                let sealed = key.seal_in_place_separate_tag(nonce, Aad::from(header), text);
                tag.copy_from_slice(sealed.expect("a record is short").as_ref());
            }
        }
    }

    /// Decrypts in place, and returns the text if its tag is right.
    #[inline]
    pub fn open<'a>(&self, number: u64, header: &[u8], body: &'a mut [u8]) -> Option<&'a [u8]> {
        match self {
            Self::Aegis(key) => {
                let (text, tag) = body.split_last_chunk_mut()?;
                let opened = aegis(key, number).decrypt_in_place(text, tag, header);
                opened.is_ok().then_some(text)
            }
            Self::ChaCha(key) => {
                let nonce = Nonce::assume_unique_for_key(nonce(number));
                Some(key.open_in_place(nonce, Aad::from(header), body).ok()?)
            }
        }
    }
}

/// Whether this CPU gets the first test vector of AEGIS's specification right. QEMU 7.2 does not: it
/// offers AES on 256 bits, and miscomputes it.
pub fn is_aegis_sound() -> bool {
    const KEY: u128 = 0x0001_0203_0405_0607_0809_0a0b_0c0d_0e0f;
    const NONCE: u128 = 0x1011_1213_1415_1617_1819_1a1b_1c1d_1e1f;
    const TAG: u128 = 0x6311_7dc5_7756_e402_819a_82e1_3eca_8379;
    let cipher = Aegis128X2::new(&KEY.to_be_bytes(), &NONCE.to_be_bytes());
    cipher.encrypt_in_place(&mut [], &[]) == TAG.to_be_bytes()
}

fn aegis(key: &[u8; 16], number: u64) -> Aegis128X2<TAG_LEN> {
    Aegis128X2::new(key, &nonce(number))
}

/// Zeros, then the record's number.
fn nonce<const LEN: usize>(number: u64) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes[LEN - size_of::<u64>()..].copy_from_slice(&number.to_le_bytes());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_of_aegis_passes_on_a_sound_cpu() {
        assert!(is_aegis_sound());
    }

    #[test]
    fn a_record_of_any_length_opens_unless_something_in_it_has_changed() {
        let mut random = fastrand::Rng::with_seed(1);
        for cipher in [Cipher::Aegis128X2, Cipher::ChaCha20Poly1305] {
            let aead = Aead::new(cipher, &[7; 32]);
            for len in [0, 1, 1401, LONG - 23, LONG - 22, LONG + 33, 64_900] {
                let text: Vec<u8> = (0..len + 22).map(|_| random.u8(..)).collect();
                let mut record = vec![0; text.len() + TAG_LEN];
                aead.seal(3, b"header", &[&text[..len], &text[len..]], &mut record);
                let mut damaged = record.clone();
                damaged[random.usize(..record.len())] ^= 1;

                assert_ne!(record[..text.len()], text);
                assert_eq!(aead.open(3, b"header", &mut damaged), None);
                assert_eq!(aead.open(4, b"header", &mut record.clone()), None);
                assert_eq!(aead.open(3, b"Header", &mut record.clone()), None);
                assert_eq!(aead.open(3, b"header", &mut record), Some(&text[..]));
            }
        }
    }
}
