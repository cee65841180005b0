//! The first wait of a rank on a crowded host, where ranks take turns on the CPUs.
//!
//! After a switch of processes, each page of code or data that a rank touches costs a TLB miss. One
//! turn of the others mostly brings what it waits for, so it passes that on the spot, and goes through
//! the rounds of `wait` only if that was not enough.

use std::cell::Ref;
use std::future::poll_fn;
use std::task::Poll;

use channel::Board;
use wire::Rank;

use super::{Arrival, Home, Miss, Pattern, Runtime};
use crate::buffer::Buffer;

/// The last rank of a CPU to post watches the board for about as long as two switches would take.
const LAST_LOOKS: u32 = 160;

impl Runtime {
    /// Other threads would need the lock meanwhile, and other hosts a flush.
    #[inline(always)]
    fn may_pass_turn(&self) -> bool {
        !self.threads.are_allowed() && matches!(self.home, Home::Alone(_))
    }

    #[inline(always)]
    fn pass_turn(&self) {
        self.manners.even_out(&self.bell);
        rustix::thread::sched_yield();
    }

    /// Receives a short message that is next in its ring, or will be after one turn of the others.
    #[inline(never)]
    pub(super) fn receive_in_turn(&self, pattern: Pattern, into: &Buffer) -> Option<Arrival> {
        for may_pass in [self.may_pass_turn(), false] {
            match self.receive_at_once(pattern, into, 1, |arrival| arrival) {
                Err(Miss::NotYet) if may_pass => self.pass_turn(),
                outcome => return outcome.ok(),
            }
        }
        None
    }

    /// Posts `notice` on the host's board and waits for all its ranks to have done so, as a step of
    /// the blocking collective that has `context` and `tag`. The job must have no other host.
    #[inline(always)]
    pub async fn meet(&self, context: u64, tag: i32, notice: &Buffer) -> Ref<'_, Board> {
        let is_next_here = (self.board.borrow_mut()).post(notice.len(), |out| notice.read(0, out));
        let is_over = |_| {
            std::hint::spin_loop();
            self.board.borrow_mut().missing().is_none()
        };
        if self.may_pass_turn() && (is_next_here || !(0..LAST_LOOKS).any(is_over)) {
            self.pass_turn();
        }
        poll_fn(|_| {
            let Some(seat) = self.board.borrow_mut().missing() else {
                return Poll::Ready(self.board.borrow());
            };
            if self.witness.is_asked() {
                let (tag, peer) = (Some(tag), Rank::try_from(seat).ok());
                let source = peer;
                self.with_engine(|engine| {
                    engine.note_awaited(Pattern {
                        context,
                        source,
                        tag,
                        peer,
                    })
                });
            }
            Poll::Pending
        })
        .await
    }
}
