//! Short collectives of a whole job on one crowded host, through the host's notice board.
//!
//! Such ranks take turns on the CPUs, so all that counts is that each needs only one short turn.

use channel::MAX_NOTICE;

use super::blocks::Blocks;
use super::circle::Circle;
use crate::buffer::Buffer;
use crate::op::Reduction;
use crate::runtime::Failure;

/// Every rank combines all operands, which pays up to this many bytes of them.
const MAX_OPERANDS: usize = 8192;

impl Circle<'_> {
    /// Whether the board can serve a call in which each rank posts `len` bytes.
    #[inline]
    pub(super) fn can_meet(&self, len: usize) -> bool {
        self.call.may_use_board && len <= MAX_NOTICE
    }

    #[inline]
    pub(super) fn can_reduce_by_meeting(&self, len: usize) -> bool {
        self.can_meet(len) && len * self.size() <= MAX_OPERANDS
    }

    /// Shows `read` each rank's notice in turn, once all have posted one as long as `mine`.
    #[inline]
    pub(super) async fn meet(&self, mine: &Buffer, mut read: impl FnMut(usize, &[u8])) {
        let roster = &self.call.roster;
        let board = (roster.runtime.meet(roster.context, self.call.tag, mine)).await;
        for rank in 0..self.size() {
            match board.notice(rank) {
                notice if notice.len() == mine.len() => read(rank, notice),
                notice => self.report(Failure::Truncated { sent: notice.len() }, mine.len()),
            }
        }
    }

    #[inline]
    pub(super) async fn allreduce_by_meeting(&self, mine: &Buffer, out: &Buffer, op: &Reduction) {
        let combine = |rank, notice: &[u8]| match rank {
            0 => out.write(0, notice),
            _ => (op.absorb(out, notice)).unwrap_or_else(|error| self.call.fail(error)),
        };
        self.meet(mine, combine).await;
    }

    /// `from` holds a block for each rank, as long as those of `into`.
    #[inline]
    pub(super) async fn alltoall_by_meeting(&self, from: &Buffer, into: &Buffer, each: usize) {
        let take = |rank, notice: &[u8]| into.write(rank * each, &notice[self.me * each..][..each]);
        self.meet(from, take).await;
    }

    #[inline]
    pub(super) async fn allgather_by_meeting(&self, mine: &Buffer, blocks: &Blocks) {
        self.meet(mine, |rank, notice| blocks.get(rank).write(0, notice))
            .await;
    }
}
