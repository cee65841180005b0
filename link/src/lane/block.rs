//! Buffers for messages that await acknowledgement.
//!
//! All links of a process share the spare ones, last in, first out. So an idle link holds none,
//! and a busy one keeps writing to memory that is in the cache.

use std::sync::Mutex;

use super::PREFIX;
use crate::MAX_MESSAGE;

const CAPACITY: usize = PREFIX + MAX_MESSAGE;
const MAX_SPARES: usize = 32;

static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// A stretch of a lane's stream that holds whole messages.
pub struct Block {
    start: u64,
    len: usize,
    /// Initialised only as far as it has ever been used, so small messages touch few pages.
    bytes: Vec<u8>,
}

impl Block {
    pub fn new(start: u64) -> Self {
        let spare = SPARES.lock().ok().and_then(|mut spares| spares.pop());
        Self {
            start,
            len: 0,
            bytes: spare.unwrap_or_else(|| Vec::with_capacity(CAPACITY)),
        }
    }

    pub fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    pub fn fits(&self, len: usize) -> bool {
        self.len + len <= CAPACITY
    }

    #[inline]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        self.len += len;
        if self.bytes.len() < self.len {
            self.bytes.resize(self.len, 0);
        }
        &mut self.bytes[self.len - len..self.len]
    }

    /// The bytes from stream offset `offset` on.
    pub fn tail(&self, offset: u64) -> &[u8] {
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
