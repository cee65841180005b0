//! One world's keys and values, as one host knows them.

use std::collections::{BTreeSet, HashMap};

use crate::Bytes;

/// The longest key, as clients are told.
pub const MAX_KEY: usize = 64;
/// The longest value, as clients are told. MPICH 4 could not read a longer one.
pub const MAX_VALUE: usize = 1024;
/// The most memory that a store takes for what its host's processes put.
pub const MAX_STORE: usize = 256 << 20;

#[derive(Default)]
pub struct Store {
    values: HashMap<Bytes, Bytes>,
    /// What was put here since the last barrier.
    fresh: BTreeSet<Bytes>,
    size: usize,
}

impl Store {
    pub fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.values.get(key).cloned()
    }

    /// A key may be put again, since a rank's script may run one program after another.
    pub fn put(&mut self, key: Bytes, value: Bytes) -> Result<(), &'static str> {
        if key.len() > MAX_KEY {
            return Err("key too long");
        } else if value.len() > MAX_VALUE {
            return Err("value too long");
        } else if self.size >= MAX_STORE {
            return Err("store full");
        }
        self.fresh.insert(key.clone());
        self.insert(key, value);
        Ok(())
    }

    /// Stores what the other hosts need not be told.
    pub fn insert(&mut self, key: Bytes, value: Bytes) {
        let overhead = 4 * size_of::<Bytes>() + 2 * key.len();
        self.size += overhead + value.len();
        if let Some(old) = self.values.insert(key, value) {
            self.size -= overhead + old.len();
        }
    }

    /// This host's share of a barrier.
    pub fn take_fresh(&mut self) -> Bytes {
        let fresh = std::mem::take(&mut self.fresh);
        fresh.iter().fold(Vec::new(), |share, key| {
            postcard::to_extend(&(key, &self.values[key]), share).expect("bytes can be serialised")
        })
    }

    /// Takes in the shares of all hosts.
    pub fn merge(&mut self, mut shares: &[u8]) {
        while let Ok(((key, value), rest)) = postcard::take_from_bytes(shares) {
            self.insert(key, value);
            shares = rest;
        }
    }
}
