//! The daemon's side of a region. Nothing here blocks, and nothing trusts the ranks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use crate::ends::Ends;
use crate::{Awaited, Bell, Corrupt, Region};

/// Carries notes of up to [`crate::MAX_NOTE`] bytes to and from each seat.
///
/// Its descriptor becomes readable once per [`DaemonPort::arm`], and whenever a rank aborts. So on
/// each event: arm, then receive until nothing is left and retry what did not fit.
pub struct DaemonPort {
    ends: Ends,
    bell: Bell,
}

impl DaemonPort {
    /// The port starts armed for messages.
    pub fn new(region: Arc<Region>) -> io::Result<Self> {
        let seat = region.ranks();
        let bell = Bell::on_socket(Arc::clone(&region), seat)?;
        bell.arm(Awaited::Messages);
        Ok(Self {
            ends: Ends::new(region, seat),
            bell,
        })
    }

    pub fn region(&self) -> &Region {
        &self.ends.region
    }

    /// Asks for an event at the next note, or also when a rank next makes room.
    pub fn arm(&self, awaited: Awaited) {
        self.bell.arm(awaited);
    }

    /// Sends `note` to `seat`, if there is room.
    pub fn send(&mut self, seat: usize, note: &[u8]) -> bool {
        self.ends.send_note(seat, note)
    }

    /// Replaces `note` with the oldest one from `seat`, if there is one.
    pub fn receive_from(&mut self, seat: usize, note: &mut Vec<u8>) -> Result<bool, Corrupt> {
        Ok(self.ends.senders() >> seat & 1 == 1 && self.ends.receive_note(seat, note)?)
    }
}

impl AsFd for DaemonPort {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell
            .socket()
            .expect("the daemon's bell is on a socket")
    }
}
