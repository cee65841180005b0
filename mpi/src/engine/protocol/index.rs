//! Finds the oldest match among many receives or messages, in constant time.
//!
//! Entries with one pattern form a chain, oldest first. A message belongs to a chain for each shape
//! of pattern, but is filed under a shape only once somebody searches with it.

use rustc_hash::FxHashMap;

use super::matching::{Entry, Key};

const SHAPES: usize = 4;
/// Ages are stored small, so that more of a large index stays in the cache.
type Age = u32;
const END: Age = Age::MAX;

struct Node {
    /// `None` once removed. Chains lose it when a search comes by.
    entry: Option<Entry>,
    next: [Age; SHAPES],
}

#[derive(Default)]
pub struct Index<const MESSAGES: bool> {
    /// By age.
    nodes: Vec<Node>,
    live: usize,
    /// By shape: the first and last age of each pattern, and how many nodes have been filed.
    chains: [FxHashMap<Key, (Age, Age)>; SHAPES],
    filed: [usize; SHAPES],
}

impl<const MESSAGES: bool> Index<MESSAGES> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub fn push(&mut self, entry: Entry) {
        self.live += 1;
        self.nodes.push(Node {
            entry: Some(entry),
            next: [END; SHAPES],
        });
        if !MESSAGES {
            self.file(self.nodes.len() - 1, entry.key.shape());
        }
    }

    /// With their ages, which hold until the next removal.
    pub fn entries(&self) -> impl Iterator<Item = (usize, Entry)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(age, node)| Some((age, node.entry?)))
    }

    pub fn find(&mut self, key: Key) -> Option<(usize, Entry)> {
        if self.is_empty() {
            return None;
        }
        let age = if MESSAGES {
            let shape = key.shape();
            let unfiled = std::mem::replace(&mut self.filed[shape], self.nodes.len());
            (unfiled..self.nodes.len()).for_each(|age| self.file(age, shape));
            self.first(key, shape)
        } else {
            let first = |shape| self.first(key.widened(shape), shape);
            (0..SHAPES).filter_map(first).min()
        }?;
        Some((age, self.nodes[age].entry?))
    }

    pub fn remove(&mut self, age: usize) {
        self.nodes[age].entry = None;
        self.live -= 1;
        // Starting anew sheds the removed nodes, at a cost that their removals have paid for.
        if self.live * 8 < self.nodes.len() {
            let entries: Vec<_> = self.entries().collect();
            self.chains.iter_mut().for_each(FxHashMap::clear);
            self.nodes.clear();
            (self.live, self.filed) = Default::default();
            entries.into_iter().for_each(|(_, entry)| self.push(entry));
        }
    }

    fn file(&mut self, age: usize, shape: usize) {
        if let Some(Entry { key, .. }) = self.nodes[age].entry {
            let chain = self.chains[shape].entry(key.widened(shape));
            let age = Age::try_from(age).expect("memory runs out first");
            let (_, last) = chain.or_insert((age, age));
            if *last != age {
                self.nodes[std::mem::replace(last, age) as usize].next[shape] = age;
            }
        }
    }

    fn first(&mut self, pattern: Key, shape: usize) -> Option<usize> {
        let (first, _) = self.chains[shape].get_mut(&pattern)?;
        while self.nodes[*first as usize].entry.is_none() {
            *first = Some(self.nodes[*first as usize].next[shape]).filter(|&next| next != END)?;
        }
        Some(*first as usize)
    }
}
