//! Receives that were complete as soon as they started, as most are in a stream.
//!
//! A request's turn gives both its slot and its handle, so that it costs no search for either.

use std::cell::Cell;

use mpi::runtime::Arrival;

use crate::handle::{RequestHandle, TABLE_END};

const SLOTS: usize = 1024;
/// Handles repeat after this many turns. They lie above those of tables, and still fit an `int`.
const HANDLES: u64 = 1 << 29;

/// A request's turn, and what has arrived.
type Slot = Cell<Option<(u64, Arrival)>>;

pub struct Arrivals(Box<[Slot; SLOTS]>);

impl Default for Arrivals {
    fn default() -> Self {
        Self(Box::new([const { Cell::new(None) }; SLOTS]))
    }
}

impl Arrivals {
    /// False while an older request has the slot of this turn.
    #[inline(always)]
    pub fn has_room(&self, turn: u64) -> bool {
        self.slot(handle_of(turn)).get().is_none()
    }

    #[inline(always)]
    pub fn insert(&self, turn: u64, arrival: Arrival) -> RequestHandle {
        let handle = handle_of(turn);
        self.slot(handle).set(Some((turn, arrival)));
        handle
    }

    /// Its turn and what has arrived, if `handle` is one of these.
    #[inline(always)]
    pub fn get(&self, handle: RequestHandle) -> Option<(u64, Arrival)> {
        let slot = (handle.0 >= TABLE_END).then(|| self.slot(handle))?;
        slot.get().filter(|(turn, _)| handle_of(*turn) == handle)
    }

    #[inline(always)]
    pub fn take(&self, handle: RequestHandle) -> Option<Arrival> {
        let (_, arrival) = self.get(handle)?;
        self.slot(handle).set(None);
        Some(arrival)
    }

    #[inline(always)]
    fn slot(&self, handle: RequestHandle) -> &Slot {
        &self.0[handle.0 % SLOTS]
    }
}

#[inline(always)]
fn handle_of(turn: u64) -> RequestHandle {
    RequestHandle(TABLE_END + (turn % HANDLES) as usize)
}
