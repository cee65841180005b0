//! The queues that pair receives with messages, oldest first, as MPI's ordering rule demands.
//!
//! Most programs match at or near the front, where a plain list is fastest. A search that goes deep
//! moves the list into an index, so that no order of 10,000 messages takes quadratic time.

use std::collections::VecDeque;

use super::index::Index;
use crate::engine::message::{Envelope, Pattern};
use crate::engine::slab::Id;

/// Scanning this many entries costs about as much as one look in the index.
const MAX_SCAN: usize = 48;

/// An envelope or a pattern. No message has a wildcard's value as its source or tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    context: u64,
    source: u32,
    tag: i32,
}

impl Key {
    const ANY_SOURCE: u32 = u32::MAX;
    const ANY_TAG: i32 = i32::MIN;

    #[inline]
    fn accepts(self, message: Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Self::ANY_SOURCE)
            && (self.tag == message.tag || self.tag == Self::ANY_TAG)
    }

    /// Which wildcards a pattern has, one bit each.
    pub(super) fn shape(self) -> usize {
        usize::from(self.source == Self::ANY_SOURCE) | usize::from(self.tag == Self::ANY_TAG) << 1
    }

    /// The pattern of this shape that accepts the envelope.
    pub(super) fn widened(self, shape: usize) -> Self {
        Self {
            context: self.context,
            source: [self.source, Self::ANY_SOURCE][shape & 1],
            tag: [self.tag, Self::ANY_TAG][shape >> 1],
        }
    }
}

impl From<Envelope> for Key {
    #[inline]
    fn from(
        Envelope {
            context,
            source,
            tag,
        }: Envelope,
    ) -> Self {
        Self {
            context,
            source,
            tag,
        }
    }
}

impl From<Pattern> for Key {
    #[inline]
    fn from(pattern: Pattern) -> Self {
        Self {
            context: pattern.context,
            source: pattern.source.unwrap_or(Self::ANY_SOURCE),
            tag: pattern.tag.unwrap_or(Self::ANY_TAG),
        }
    }
}

/// Receives, searched by envelope.
pub type Posted = Queue<false>;
/// Messages, searched by pattern.
pub type Unexpected = Queue<true>;

#[derive(Clone, Copy)]
pub struct Entry {
    pub key: Key,
    pub id: Id,
}

#[derive(Clone, Copy)]
enum Place {
    Listed(usize),
    Indexed(usize),
}

/// An entry, and where it is until the queue is next used.
pub struct Found {
    place: Place,
    pub id: Id,
}

impl Found {
    #[inline(always)]
    fn new(place: Place, entry: &Entry) -> Self {
        Self {
            place,
            id: entry.id,
        }
    }
}

#[derive(Default)]
pub struct Queue<const MESSAGES: bool> {
    /// Younger than everything in the index.
    list: VecDeque<Entry>,
    index: Index<MESSAGES>,
}

impl<const MESSAGES: bool> Queue<MESSAGES> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.index.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, key: impl Into<Key>, id: Id) {
        self.list.push_back(Entry {
            key: key.into(),
            id,
        });
    }

    /// The oldest match.
    #[inline(always)]
    pub fn find(&mut self, key: impl Into<Key>) -> Option<Found> {
        let key = key.into();
        if self.index.is_empty() {
            let first = self.list.front()?;
            if Self::matches(first, key) {
                return Some(Found::new(Place::Listed(0), first));
            }
        }
        self.search(key)
    }

    /// Removes what was found last.
    #[inline(always)]
    pub fn remove(&mut self, Found { place, id }: Found) -> Id {
        match place {
            Place::Listed(0) => drop(self.list.pop_front()),
            Place::Listed(at) => drop(self.list.remove(at)),
            Place::Indexed(age) => self.index.remove(age),
        }
        id
    }

    /// Removes the oldest match.
    #[inline(always)]
    pub fn take(&mut self, key: impl Into<Key>) -> Option<Id> {
        let found = self.find(key)?;
        Some(self.remove(found))
    }

    /// Removes an entry whose id is `wanted`.
    pub fn take_where(&mut self, wanted: impl Fn(Id) -> bool) -> Option<Id> {
        let listed =
            (self.list.iter().enumerate()).map(|(at, entry)| Found::new(Place::Listed(at), entry));
        let indexed =
            (self.index.entries()).map(|(age, entry)| Found::new(Place::Indexed(age), &entry));
        let found = listed.chain(indexed).find(|found| wanted(found.id))?;
        Some(self.remove(found))
    }

    #[inline]
    fn matches(entry: &Entry, key: Key) -> bool {
        if MESSAGES {
            key.accepts(entry.key)
        } else {
            entry.key.accepts(key)
        }
    }

    #[inline(never)]
    fn search(&mut self, key: Key) -> Option<Found> {
        if let Some(found) = self.find_indexed(key) {
            return Some(found);
        }
        match self
            .list
            .iter()
            .take(MAX_SCAN)
            .position(|entry| Self::matches(entry, key))
        {
            Some(at) => Some(Found::new(Place::Listed(at), &self.list[at])),
            None if self.list.len() <= MAX_SCAN => None,
            None => {
                self.list.drain(..).for_each(|entry| self.index.push(entry));
                self.find_indexed(key)
            }
        }
    }

    #[inline(always)]
    fn find_indexed(&mut self, key: Key) -> Option<Found> {
        let (age, entry) = self.index.find(key)?;
        Some(Found::new(Place::Indexed(age), &entry))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deep_queues_match_as_a_plain_list_does(
            steps in vec((any::<bool>(), 0..3u64, weighted(0.8, 0..4u32), weighted(0.9, 0..40i32)), 3000),
        ) {
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::<(Pattern, Id)>::new(), Vec::<(Envelope, Id)>::new());
            for (id, (is_receive, context, source, tag)) in (0..).zip(steps) {
                // Context 0 has only receives and context 3 only messages, so both queues grow.
                if is_receive {
                    let pattern = Pattern { context, source, tag, peer: None };
                    let oldest = messages.iter().position(|(message, _)| pattern.accepts(*message));
                    prop_assert_eq!(unexpected.take(pattern), oldest.map(|at| messages.remove(at).1));
                    if oldest.is_none() {
                        posted.push(pattern, id);
                        receives.push((pattern, id));
                    }
                } else {
                    let envelope = Envelope { context: context + 1, source: source.unwrap_or(0), tag: tag.unwrap_or(0) };
                    let oldest = receives.iter().position(|(pattern, _)| pattern.accepts(envelope));
                    prop_assert_eq!(posted.take(envelope), oldest.map(|at| receives.remove(at).1));
                    if oldest.is_none() {
                        unexpected.push(envelope, id);
                        messages.push((envelope, id));
                    }
                }
            }
            prop_assert!(!posted.index.is_empty() && !unexpected.index.is_empty());
        }
    }
}
