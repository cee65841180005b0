//! Gathering the hosts' shares of each fence, at the first of its hosts.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::{Bytes, Host};

#[derive(Default)]
pub struct Fences {
    /// A host may run ahead, since PMIx's fences need not block.
    arrived: HashMap<Bytes, BTreeMap<Host, VecDeque<Bytes>>>,
    completed: u64,
}

impl Fences {
    /// If `from` was the last of `hosts`, returns all their data and the count of fences so far.
    pub fn arrive(
        &mut self,
        id: &Bytes,
        hosts: &[Host],
        from: Host,
        data: Bytes,
    ) -> Option<(Bytes, u64)> {
        let arrived = self.arrived.entry(id.clone()).or_default();
        arrived.entry(from).or_default().push_back(data);
        if arrived.len() < hosts.len() {
            return None;
        }
        let shares: Vec<Bytes> = arrived.values_mut().flat_map(VecDeque::pop_front).collect();
        arrived.retain(|_, shares| !shares.is_empty());
        if arrived.is_empty() {
            self.arrived.remove(id);
        }
        self.completed += 1;
        Some((shares.concat(), self.completed))
    }
}
