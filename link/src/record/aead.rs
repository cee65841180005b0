//! One AEAD key, served by whichever library is the faster on this CPU. Both give the same bytes.
//!
//! ring wins on short records, and is twice as fast where VAES comes without AVX-512. AWS-LC is
//! twice as fast on long records where it comes with it.

use ring::aead::{AES_128_GCM, Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use super::Cipher;

pub const TAG_LEN: usize = 16;
/// From this length on, AVX-512 makes up for AWS-LC's slower start.
#[cfg(target_arch = "x86_64")]
const LONG: usize = 1024;

pub struct Aead {
    key: LessSafeKey,
    #[cfg(target_arch = "x86_64")]
    wide_key: Option<wide::Key>,
}

impl Aead {
    /// The key is as much of `secret` as the cipher takes.
    pub fn new(cipher: Cipher, secret: &[u8; 32]) -> Self {
        let algorithm = match cipher {
            Cipher::Aes128Gcm => &AES_128_GCM,
            Cipher::ChaCha20Poly1305 => &CHACHA20_POLY1305,
        };
        let bytes = &secret[..algorithm.key_len()];
        Self {
            key: LessSafeKey::new(UnboundKey::new(algorithm, bytes).expect("its own length")),
            #[cfg(target_arch = "x86_64")]
            wide_key: (cipher == Cipher::Aes128Gcm && wide::is_fast())
                .then(|| wide::Key::new(bytes)),
        }
    }

    /// Fills `out` with the ciphertext of both `parts`, then the tag.
    pub fn seal(&self, nonce: [u8; 12], header: &[u8], parts: [&[u8]; 2], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(key) = self.wide_key.as_ref().filter(|_| out.len() >= LONG) {
            return key.seal(nonce, header, parts, out);
        }
        let (text, tag) = out.split_at_mut(out.len() - TAG_LEN);
        let (first, second) = text.split_at_mut(parts[0].len());
        first.copy_from_slice(parts[0]);
        second.copy_from_slice(parts[1]);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let sealed = (self.key).seal_in_place_separate_tag(nonce, Aad::from(header), text);
        tag.copy_from_slice(sealed.expect("a record is short").as_ref());
    }

    /// Decrypts in place, and returns the text if its tag is right.
    pub fn open<'a>(&self, nonce: [u8; 12], header: &[u8], body: &'a mut [u8]) -> Option<&'a [u8]> {
        #[cfg(target_arch = "x86_64")]
        if let Some(key) = self.wide_key.as_ref().filter(|_| body.len() >= LONG) {
            return key.open(nonce, header, body);
        }
        let nonce = Nonce::assume_unique_for_key(nonce);
        Some(
            self.key
                .open_in_place(nonce, Aad::from(header), body)
                .ok()?,
        )
    }
}

/// The same for AES-128-GCM by AWS-LC.
#[cfg(target_arch = "x86_64")]
mod wide {
    use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

    pub fn is_fast() -> bool {
        is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("vaes")
    }

    pub struct Key(LessSafeKey);

    impl Key {
        pub fn new(bytes: &[u8]) -> Self {
            let key = UnboundKey::new(&AES_128_GCM, bytes).expect("its own length");
            Self(LessSafeKey::new(key))
        }

        pub fn seal(&self, nonce: [u8; 12], header: &[u8], parts: [&[u8]; 2], out: &mut [u8]) {
            let (nonce, header) = (Nonce::assume_unique_for_key(nonce), Aad::from(header));
            let (first, rest) = out.split_at_mut(parts[0].len());
            (self.0)
                .seal_out_of_place_scatter(nonce, header, parts[0], first, parts[1], rest)
                .expect("the lengths add up");
        }

        pub fn open<'a>(
            &self,
            nonce: [u8; 12],
            header: &[u8],
            body: &'a mut [u8],
        ) -> Option<&'a [u8]> {
            let nonce = Nonce::assume_unique_for_key(nonce);
            Some(self.0.open_in_place(nonce, Aad::from(header), body).ok()?)
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn each_library_opens_what_the_other_seals_and_refuses_damage() {
        let secret = [7; 32];
        let both = [None, Some(wide::Key::new(&secret[..16]))].map(|wide_key| Aead {
            wide_key,
            ..Aead::new(Cipher::Aes128Gcm, &secret)
        });
        let mut random = fastrand::Rng::with_seed(1);
        for len in [0, 1, LONG - 1, LONG, 1401, 64_000] {
            let text: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
            let parts = text.split_at(len - len.min(22)).into();
            let records = both.each_ref().map(|aead| {
                let mut record = vec![0; len + TAG_LEN];
                aead.seal([3; 12], b"header", parts, &mut record);
                record
            });
            assert_eq!(records[0], records[1]);
            for (aead, mut record) in both.iter().zip(records) {
                assert_eq!(aead.open([3; 12], b"Header", &mut record.clone()), None);
                assert_eq!(aead.open([3; 12], b"header", &mut record), Some(&text[..]));
            }
        }
    }
}
