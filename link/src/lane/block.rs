//! Buffers for messages that await acknowledgement.
//!
//! All links of a process share the spare ones, last in, first out. So an idle link holds none,
//! and a busy one keeps writing to memory that is in the cache.

use std::sync::Mutex;

use super::PREFIX;
use crate::record::Header;
use crate::{Burst, MAX_MESSAGE};

const CAPACITY: usize = PREFIX + MAX_MESSAGE;
const MAX_SPARES: usize = 32;

static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Memory for a block or a burst.
pub fn spare() -> Vec<u8> {
    let spare = SPARES.lock().ok().and_then(|mut spares| spares.pop());
    spare.unwrap_or_else(|| Vec::with_capacity(Burst::MAX_LEN))
}

/// A stretch of a lane's stream that holds whole messages.
pub struct Block {
    start: u64,
    len: usize,
    /// Initialised only as far as it has ever been used, so small messages touch few pages.
    bytes: Vec<u8>,
    /// While `bytes` hold a record with the stretch as its data: the length of that record.
    sealed: Option<usize>,
}

impl Block {
    pub fn new(start: u64) -> Self {
        Self {
            start,
            len: 0,
            bytes: spare(),
            sealed: None,
        }
    }

    /// The `len` bytes from `start` on, as the one record of a burst that has left.
    pub fn sealed(start: u64, len: usize, burst: Burst) -> Self {
        Self {
            start,
            len,
            sealed: Some(burst.bytes().len()),
            bytes: burst.into_memory(),
        }
    }

    pub fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    pub fn fits(&self, len: usize) -> bool {
        self.sealed.is_none() && self.len + len <= CAPACITY
    }

    #[inline]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        self.len += len;
        if self.bytes.len() < self.len {
            self.bytes.resize(self.len, 0);
        }
        &mut self.bytes[self.len - len..self.len]
    }

    /// The bytes from stream offset `offset` on. `unseal` decrypts a record in place.
    pub fn tail(&mut self, offset: u64, unseal: impl FnOnce(&mut [u8])) -> &[u8] {
        if let Some(len) = self.sealed.take() {
            unseal(&mut self.bytes[..len]);
            (self.bytes).copy_within(Header::LEN..Header::LEN + self.len, 0);
        }
        &self.bytes[crate::ranges::distance(self.start, offset)..self.len]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Ok(mut spares) = SPARES.lock()
            && spares.len() < MAX_SPARES
        {
            spares.push(std::mem::take(&mut self.bytes));
        }
    }
}
