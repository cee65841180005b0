//! The fast path of a receive, which makes no request and times its looks at the sender's ring.
//!
//! A look at a line that the sender is about to write costs both a trip between cores. So an answer
//! is awaited in a [hush](super::hush), and a stream is followed at a distance.

use channel::Corrupt;
use wire::Rank;

use super::paths::Route;
use super::{Arrival, Engine, Pattern};
use crate::buffer::Buffer;

/// This many receives in a row from one rank make a stream.
const LONG_STREAK: u32 = 16;
/// For this long, an end of a stream that has caught up with the other stays away.
pub const STREAM_PAUSES: u32 = 32;
/// A receiver that follows closer than this prefetches the sender's lines, which halves the pace of
/// both and so never ends by itself. It checks so rarely that falling behind costs a few percent at most.
const SAFE_LAG: usize = 32;
const RECEIVES_PER_CHECK: u32 = 4096;

/// Why the fast path of a receive has no message.
#[derive(Clone, Copy)]
pub enum Miss {
    /// Its sender's ring is empty, and nothing else needs doing.
    NotYet,
    /// It takes a request.
    Unsuited,
    Corrupt,
}

impl From<Corrupt> for Miss {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

impl Engine {
    /// Takes a message for `pattern` that has come already, or one in a single frame that is next in
    /// its sender's ring within `looks` pauses. It goes to `then`, since returning it would take a trip
    /// through memory, which stalls.
    #[inline(always)]
    pub fn receive_at_once<T>(
        &mut self,
        pattern: Pattern,
        into: &Buffer,
        looks: u32,
        then: impl Fn(Arrival) -> T,
    ) -> Result<T, Miss> {
        if self.protocol.has_waiting() {
            match self.protocol.receive_waiting(pattern, into) {
                Err(Miss::NotYet) => {}
                Err(miss) => return Err(miss),
                Ok(arrival) => {
                    self.protocol.transmit(&mut self.paths);
                    return Ok(then(arrival));
                }
            }
        }
        let Some((from, Route::Seat(seat))) =
            pattern.peer.map(|peer| (peer, self.paths.route(peer)))
        else {
            return Err(Miss::Unsuited);
        };
        let is_stream = std::mem::replace(&mut self.last_source, from) == from;
        self.streak = if is_stream {
            self.streak.wrapping_add(1)
        } else {
            0
        };
        if self.protocol.has_work() || self.protocol.has_posted() {
            return Err(Miss::Unsuited);
        }
        if looks > 1 {
            self.flush();
        }
        if self.streak % RECEIVES_PER_CHECK == RECEIVES_PER_CHECK - 1 {
            self.fall_behind(seat);
        }
        // A look that misses the cache would delay the sends that tend to follow a posted receive.
        self.watch_ring(
            (from, seat),
            pattern,
            into,
            looks.max(is_stream.into()),
            then,
        )
    }

    #[inline(always)]
    fn watch_ring<T>(
        &mut self,
        (from, seat): (Rank, u8),
        pattern: Pattern,
        into: &Buffer,
        looks: u32,
        then: impl Fn(Arrival) -> T,
    ) -> Result<T, Miss> {
        let awaits_answer = looks > 1 && self.paths.has_just_sent_to(seat);
        if awaits_answer {
            self.paths.keep_quiet(self.hush.pauses());
        }
        let mut waited = 0;
        while waited < looks {
            let mut is_empty = true;
            let arrival = self.paths.port.receive(
                seat.into(),
                #[inline(always)]
                |head, body| {
                    is_empty = false;
                    let arrival =
                        (self.protocol).receive_at_once(from, head, body, pattern, into)?;
                    Some(then(arrival))
                },
            )?;
            self.paths.expect_send();
            if !is_empty {
                if awaits_answer {
                    self.hush.note(waited);
                }
                if self.protocol.has_work() {
                    self.protocol.transmit(&mut self.paths);
                }
                return arrival.ok_or(Miss::Unsuited);
            }
            let pauses = if self.streak < LONG_STREAK {
                1
            } else {
                STREAM_PAUSES
            };
            pause(pauses);
            waited += pauses;
        }
        Err(Miss::NotYet)
    }

    #[cold]
    fn fall_behind(&mut self, seat: u8) {
        if !self.paths.port.lags_by(seat.into(), SAFE_LAG) {
            pause(6 * STREAM_PAUSES);
        }
    }
}

#[inline(always)]
pub fn pause(count: u32) {
    (0..count).for_each(|_| std::hint::spin_loop());
}
