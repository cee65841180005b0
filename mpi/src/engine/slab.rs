//! Values under small numbers that can travel in frames.

use std::ops::{Index, IndexMut};

pub type Id = u32;

pub struct Slab<T> {
    slots: Vec<Option<T>>,
    vacant: Vec<Id>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
        }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id {
        self.insert_with(|| value)
    }

    /// Makes the value in its slot, which spares a move.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Id {
        let id = self.vacant.pop().unwrap_or_else(|| self.grow());
        // The slot is vacant; `forget` spares the fast path the code that would drop it.
        let slot = &mut self.slots[id as usize];
        std::mem::forget(slot.take());
        *slot = Some(make());
        id
    }

    #[cold]
    fn grow(&mut self) -> Id {
        self.slots.push(None);
        Id::try_from(self.slots.len() - 1).expect("fewer than 2^32 operations at once")
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> T {
        self.vacant.push(id);
        self.slots[id as usize].take().expect("a live id")
    }

    /// Drops a value where it lies, which is cheaper than moving it out.
    #[inline]
    pub fn discard(&mut self, id: Id) {
        self.vacant.push(id);
        self.slots[id as usize] = None;
    }

    /// For an id that came from a peer.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.slots.get(id as usize)?.as_ref()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        (0..)
            .zip(&self.slots)
            .filter_map(|(id, slot)| slot.as_ref().map(|_| id))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        self.get(id).expect("a live id")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.slots[id as usize].as_mut().expect("a live id")
    }
}
