//! The word through which a sleeper asks to be woken. The system calls are in `bell`.
//!
//! The sleeper sets its alarm, looks for work once more, then sleeps. A waker makes work, then
//! looks at the alarm. With a fence on both sides one of them sees the other.

use crate::atomic::Ordering::{Relaxed, SeqCst};
use crate::atomic::{AtomicU32, fence};

const MESSAGES: u32 = 1;
const ROOM: u32 = 2;
const ON_SOCKET: u32 = 4;

/// What a sleeper wants to be woken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Messages,
    /// Also for room in a ring that it writes to.
    MessagesOrRoom,
}

/// What a waker has made.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Event {
    Message = MESSAGES,
    Room = ROOM,
}

/// What a sleeper blocks in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bed {
    Futex,
    Socket,
}

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Alarm(pub AtomicU32);

impl Alarm {
    pub fn set(&self, awaited: Awaited, bed: Bed) {
        let room = if awaited == Awaited::MessagesOrRoom {
            ROOM
        } else {
            0
        };
        let socket = if bed == Bed::Socket { ON_SOCKET } else { 0 };
        self.0.store(MESSAGES | room | socket, Relaxed);
        // Pairs with the fence in `trip`: the look for work must not pass the store.
        fence(SeqCst);
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    /// Clears the alarm if it was set for `event`, and says where to wake its owner.
    pub fn trip(&self, event: Event) -> Option<Bed> {
        // Pairs with the fence in `set`.
        fence(SeqCst);
        self.trip_unfenced(event)
    }

    /// As `trip`, but may miss an alarm that is set while the waker's last store is in flight.
    ///
    /// The fence would make each send wait for its cache line to cross cores. Ranks go without, and
    /// their sleeps start short and lengthen, so a miss delays a message but never loses it.
    #[inline]
    pub fn trip_unfenced(&self, event: Event) -> Option<Bed> {
        if self.0.load(Relaxed) & event as u32 == 0 {
            return None;
        }
        match self.0.swap(0, Relaxed) {
            0 => None,
            word if word & ON_SOCKET == 0 => Some(Bed::Futex),
            _ => Some(Bed::Socket),
        }
    }
}
