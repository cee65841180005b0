//! The data in transit between one worker and rank 0. Both directions are bounded.

use std::collections::{HashMap, VecDeque};

use bytes::{Buf, BytesMut};
use wire::rank::{MAX_MASTER_DATA, MasterData};

/// How much may wait in each direction before the sender has to.
pub const CAPACITY: usize = 16 << 20;
/// Charged for each message or tag, so that empty ones are bounded too.
const BOOKKEEPING: usize = 128;

/// What rank 0 has sent and the worker's ring has not yet taken.
#[derive(Default)]
pub struct ToWorker {
    bytes: BytesMut,
    messages: VecDeque<Message>,
}

struct Message {
    tag: i32,
    /// How many of its bytes are queued.
    len: usize,
    complete: bool,
}

impl ToWorker {
    /// How much of [`CAPACITY`] is used.
    pub fn load(&self) -> usize {
        self.bytes.len() + self.messages.len() * BOOKKEEPING
    }

    pub fn push(&mut self, MasterData { tag, last, bytes }: MasterData<'_>) {
        self.bytes.extend_from_slice(bytes);
        match self.messages.back_mut() {
            Some(open) if !open.complete && open.tag == tag => {
                open.len += bytes.len();
                open.complete = last;
            }
            _ => self.messages.push_back(Message {
                tag,
                len: bytes.len(),
                complete: last,
            }),
        }
    }

    /// Offers pieces to `deliver` until it refuses one or none is left.
    pub fn drain(&mut self, mut deliver: impl FnMut(MasterData<'_>) -> bool) {
        while let Some(message) = self.messages.front_mut() {
            let len = message.len.min(MAX_MASTER_DATA);
            let last = message.complete && len == message.len;
            if !deliver(MasterData {
                tag: message.tag,
                last,
                bytes: &self.bytes[..len],
            }) {
                return;
            }
            self.bytes.advance(len);
            message.len -= len;
            if message.len == 0 {
                self.messages.pop_front();
            }
        }
    }
}

/// What the worker has sent and rank 0 has not yet taken: one stream of bytes for each tag.
#[derive(Default)]
pub struct FromWorker {
    streams: HashMap<i32, BytesMut>,
    len: usize,
}

impl FromWorker {
    /// Whether the worker must wait, given that Recv requests are waiting for `wanted` bytes.
    pub fn is_full(&self, wanted: usize) -> bool {
        self.len + self.streams.len() * BOOKKEEPING >= CAPACITY + wanted
    }

    pub fn push(&mut self, data: MasterData<'_>) {
        if !data.bytes.is_empty() {
            self.streams
                .entry(data.tag)
                .or_default()
                .extend_from_slice(data.bytes);
            self.len += data.bytes.len();
        }
    }

    pub fn stream(&self, tag: i32) -> &[u8] {
        self.streams.get(&tag).map_or(&[], |stream| stream)
    }

    /// Removes the first `len` bytes of a stream.
    pub fn take(&mut self, tag: i32, len: usize) {
        if let Some(stream) = self.streams.get_mut(&tag) {
            stream.advance(len);
            self.len -= len;
            if stream.is_empty() {
                self.streams.remove(&tag);
            }
        }
    }
}
