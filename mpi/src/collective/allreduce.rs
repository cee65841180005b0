//! Reduction whose result goes to all ranks, with the same bits on each.

use super::KIB;
use super::blocks::segments;
use super::circle::{Circle, Pending, SHORT, Terrain};
use super::team::Call;
use crate::Result;
use crate::buffer::Buffer;
use crate::op::Reduction;

impl Call {
    /// Combines every member's `mine`, in rank order, into `out`, which may alias it.
    #[inline]
    pub async fn allreduce(&self, mine: &Buffer, out: &Buffer, op: &Reduction) -> Result<()> {
        let all = self.begin()?;
        if all.can_reduce_by_meeting(mine.len()) {
            all.allreduce_by_meeting(mine, out, op).await;
        } else if all.size() == 2 && (1..=SHORT).contains(&mine.len()) {
            all.swap_and_apply(mine, out, op).await;
        } else if self.hosts().is_none() && all.is_one_step(mine.len()) {
            all.swap_and_fold(0..all.size(), mine, out, op).await;
        } else {
            Box::pin(self.allreduce_in_segments(all, mine, out, op)).await;
        }
        self.end()
    }

    async fn allreduce_in_segments(
        &self,
        all: Circle<'_>,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        let tiers = self.hosts_for(op).map(|hosts| self.tiers(hosts, 0));
        for (offset, len) in segments(mine.len(), all.segment(), op.unit()) {
            let (mine, out) = (mine.slice(offset, len), out.slice(offset, len));
            let Some(tiers) = &tiers else {
                all.allreduce(&mine, &out, op).await;
                continue;
            };
            let ours = tiers.local.reduced(0, &mine, op).await;
            if let Some(leaders) = tiers.leaders {
                leaders.allreduce(&ours, &out, op).await;
            }
            tiers.local.broadcast(0, &out).await;
        }
    }
}

impl Circle<'_> {
    /// Whether it is best that every rank sends its `len` bytes to every other.
    #[inline]
    fn is_one_step(&self, len: usize) -> bool {
        match (self.terrain, self.size()) {
            (_, 1) => true,
            (Terrain::Network, 2) => len <= 256 * KIB,
            (_, 2) => len <= 16 * KIB,
            (Terrain::Network, 3) | (Terrain::Roomy, 3..=4) => len <= KIB,
            (Terrain::Crowded, 3..=8) => len <= 256,
            _ => false,
        }
    }

    async fn allreduce(&self, mine: &Buffer, out: &Buffer, op: &Reduction) {
        if self.is_one_step(mine.len()) {
            self.swap_and_fold(0..self.size(), mine, out, op).await;
        } else if self.is_worth_sharing(mine.len()) {
            let results = self.shares(out, op);
            let result = results.get(self.me);
            self.reduce_shares(&self.shares(mine, op), &result, op)
                .await;
            self.allgather_directly(&result, &results).await;
        } else if self.terrain == Terrain::Crowded {
            self.reduce_along_tree(0, mine, out, op).await;
            self.broadcast(0, out).await;
        } else {
            self.allreduce_by_doubling(mine, out, op).await;
        }
    }

    /// Pairs swap and combine, then pairs of pairs, and so on. To leave a power of two, the first
    /// few even ranks let their right neighbours stand in for them.
    async fn allreduce_by_doubling(&self, mine: &Buffer, out: &Buffer, op: &Reduction) {
        let (me, players) = (self.me, 1 << self.size().ilog2());
        let extra = self.size() - players;
        let (is_paired, mut ours) = (me < 2 * extra, mine);
        if is_paired && me % 2 == 0 {
            self.send(me + 1, mine).await;
            return self.receive(me + 1, out).await;
        } else if is_paired {
            self.combine(me - 1, mine, false, out, op).await;
            ours = out;
        }
        let player = if is_paired { me / 2 } else { me - extra };
        let rank = |player: usize| {
            if player < extra {
                2 * player + 1
            } else {
                player + extra
            }
        };
        for bit in (0..players.ilog2()).map(|level| 1 << level) {
            self.swap_and_fold(
                [player & !bit, player | bit].map(rank).into_iter(),
                ours,
                out,
                op,
            )
            .await;
            ours = out;
        }
        if is_paired {
            self.send(me - 1, out).await;
        }
    }

    /// The ranks in `order` all send to each other, and all combine in that order.
    #[inline]
    async fn swap_and_fold(
        &self,
        order: impl Iterator<Item = usize> + Clone,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        let mut pending = Pending::default();
        for rank in order.clone().filter(|rank| *rank != self.me) {
            self.start_send(rank, mine, &mut pending);
        }
        let spare = (!pending.is_empty() && out.aliases(mine)).then(|| Buffer::scratch(out.len()));
        self.fold(order, mine, spare.as_ref().unwrap_or(out), op)
            .await;
        self.finish(pending).await;
        if let Some(result) = spare {
            out.copy_from(&result);
        }
    }
}
