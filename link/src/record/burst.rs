//! Records as datagrams: a [`Burst`] on the way out, an [`Assembler`] on the way in.
//!
//! A record that spans datagrams has a header only in the first. The others are bare ciphertext,
//! so a burst that arrives in one piece is opened where it lies. If one of them is lost or out of
//! order, the record fails to open and counts as lost.

use std::net::SocketAddr;

use super::{Header, Label};
use crate::MAX_DATAGRAM;

/// Datagrams for one system call: all of one size, but for the last, which may be shorter.
pub struct Burst {
    /// Initialised only as far as it has ever been used, so short bursts touch few pages.
    bytes: Vec<u8>,
    len: usize,
    segment: usize,
}

impl Default for Burst {
    fn default() -> Self {
        Self::reusing(Vec::with_capacity(Self::MAX_LEN), MAX_DATAGRAM)
    }
}

impl Burst {
    /// The most whole datagrams within the 64 KiB that the kernel takes at once.
    pub(crate) const MAX_LEN: usize = 45 * MAX_DATAGRAM;
    /// The kernel's `UDP_MAX_SEGMENTS` before Linux 6.9.
    const MAX_DATAGRAMS: usize = 64;

    /// An empty burst in the memory of `bytes`.
    pub(crate) fn reusing(bytes: Vec<u8>, segment: usize) -> Self {
        Self {
            bytes,
            len: 0,
            segment,
        }
    }

    /// Its memory, which starts with its datagrams.
    pub(crate) fn into_memory(self) -> Vec<u8> {
        self.bytes
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The size of each datagram.
    pub fn segment(&self) -> usize {
        self.segment
    }

    pub fn datagrams(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes().chunks(self.segment)
    }

    /// Becomes one datagram.
    pub fn set(&mut self, datagram: &[u8]) {
        self.begin(datagram.len());
        self.extend(datagram.len()).copy_from_slice(datagram);
    }

    pub(crate) fn begin(&mut self, segment: usize) {
        self.len = 0;
        self.segment = segment;
    }

    /// How many bytes can follow: none after a short datagram.
    pub(crate) fn room(&self) -> usize {
        if !self.len.is_multiple_of(self.segment) {
            return 0;
        }
        Self::capacity(self.segment) - self.len
    }

    pub(crate) fn capacity(segment: usize) -> usize {
        Self::MAX_LEN.min(Self::MAX_DATAGRAMS * segment)
    }

    pub(crate) fn extend(&mut self, len: usize) -> &mut [u8] {
        self.len += len;
        if self.bytes.len() < self.len {
            self.bytes.resize(self.len, 0);
        }
        &mut self.bytes[self.len - len..self.len]
    }
}

/// Finds the records in what a socket receives.
#[derive(Default)]
pub struct Assembler {
    /// Finished ones stay for their buffers' sake.
    partials: Vec<Partial>,
    evictions: usize,
}

struct Partial {
    from: SocketAddr,
    bytes: Vec<u8>,
    missing: usize,
}

impl Assembler {
    /// How many senders can be in mid-record at once. Any more lose records, and so shrink them.
    const MAX_PARTIALS: usize = 32;

    /// Whether `bytes` are exactly one record, which needs no assembling.
    pub fn is_one_record(bytes: &[u8], is_ours: impl Fn(Label) -> bool) -> bool {
        Header::parse(bytes).is_some_and(|h| is_ours(h.label) && usize::from(h.len) == bytes.len())
    }

    /// The likely size of the datagrams in `bytes`, for a read that does not tell it. A wrong guess
    /// can lose records, and nothing worse.
    pub fn guess_segment(bytes: &[u8], is_ours: impl Fn(Label) -> bool) -> usize {
        let header = Header::parse(bytes).filter(|header| is_ours(header.label));
        header.map_or(MAX_DATAGRAM, |header| MAX_DATAGRAM.min(header.len.into()))
    }

    /// Passes on each record that `bytes`, a run of datagrams of size `segment`, completes.
    /// `is_ours` tells a header from ciphertext, so it must reject nearly all random labels.
    pub fn feed(
        &mut self,
        from: SocketAddr,
        mut bytes: &mut [u8],
        segment: usize,
        is_ours: impl Fn(Label) -> bool,
        mut found: impl FnMut(&mut [u8]),
    ) {
        let starts = |bytes: &[u8]| Header::parse(bytes).filter(|header| is_ours(header.label));
        while !bytes.is_empty() {
            let mut used = segment.min(bytes.len());
            if let Some(header) = starts(bytes) {
                let len = usize::from(header.len);
                // If the record lost a datagram, the next one may start within its length.
                let whole = bytes.get(..len).is_some_and(|record| {
                    len == bytes.len()
                        || record.chunks(segment).skip(1).all(|d| starts(d).is_none())
                });
                if whole {
                    used = used.max(len);
                    found(&mut bytes[..len]);
                } else {
                    self.start(from, len, &bytes[..used]);
                }
            } else if let Some(record) = self.resume(from, &bytes[..used]) {
                found(record);
            }
            bytes = &mut bytes[used..];
        }
    }

    fn start(&mut self, from: SocketAddr, len: usize, datagram: &[u8]) {
        let own = self.partials.iter().position(|p| p.from == from);
        let index = own.or_else(|| self.partials.iter().position(|p| p.missing == 0));
        let index = index.unwrap_or_else(|| {
            if self.partials.len() == Self::MAX_PARTIALS {
                self.evictions += 1;
                return self.evictions % Self::MAX_PARTIALS;
            }
            self.partials.push(Partial {
                from,
                bytes: Vec::new(),
                missing: 0,
            });
            self.partials.len() - 1
        });
        let partial = &mut self.partials[index];
        partial.from = from;
        partial.missing = len - datagram.len();
        partial.bytes.clear();
        partial.bytes.extend_from_slice(datagram);
    }

    fn resume(&mut self, from: SocketAddr, datagram: &[u8]) -> Option<&mut [u8]> {
        let partial = self.partials.iter_mut().find(|p| p.from == from)?;
        partial.missing = partial.missing.checked_sub(datagram.len())?;
        partial.bytes.extend_from_slice(datagram);
        (partial.missing == 0).then_some(&mut partial.bytes)
    }
}
