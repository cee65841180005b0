//! Reductions whose result goes to one rank, or in blocks to each.

use std::iter::once;

use super::KIB;
use super::blocks::{Blocks, segments};
use super::circle::{Circle, Terrain};
use super::team::{Call, Hosts};
use crate::Result;
use crate::buffer::Buffer;
use crate::op::Reduction;

impl Call {
    /// Combines every member's `mine`, in rank order, into `root`'s `out`, which may alias its
    /// `mine`. Other members' `out` is not used.
    #[inline]
    pub async fn reduce(
        &self,
        root: usize,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) -> Result<()> {
        let all = self.begin()?;
        if self.hosts().is_none() && mine.len() <= 4 * KIB {
            all.reduce_along_tree(root, mine, out, op).await;
        } else {
            Box::pin(self.reduce_in_segments(all, root, mine, out, op)).await;
        }
        self.end()
    }

    /// As a step of a longer operation. Returns the result on member 0, and nothing elsewhere.
    pub(super) async fn reduced(&self, all: Circle<'_>, mine: &Buffer, op: &Reduction) -> Buffer {
        let out = Buffer::scratch(if all.me == 0 { mine.len() } else { 0 });
        Box::pin(self.reduce_in_segments(all, 0, mine, &out, op)).await;
        out
    }

    /// The hosts, if `op` may combine each one's operands first.
    #[inline]
    pub(super) fn hosts_for(&self, op: &Reduction) -> Option<&Hosts> {
        self.hosts()
            .filter(|hosts| hosts.consecutive || op.is_commutative())
    }

    async fn reduce_in_segments(
        &self,
        all: Circle<'_>,
        root: usize,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        let tiers = self.hosts_for(op).map(|hosts| self.tiers(hosts, root));
        for (offset, len) in segments(mine.len(), all.segment(), op.unit()) {
            let mine = mine.slice(offset, len);
            let out = if all.me == root {
                out.slice(offset, len)
            } else {
                Buffer::empty()
            };
            let Some(tiers) = &tiers else {
                all.reduce(root, &mine, &out, op).await;
                continue;
            };
            let ours = tiers.local.reduced(tiers.head, &mine, op).await;
            if let Some(leaders) = tiers.leaders {
                leaders.reduce(tiers.top, &ours, &out, op).await;
            }
        }
    }

    /// Combines every member's `mine`, and gives each member its block of the result. `out` may
    /// overlap the blocks only `in_place`.
    pub async fn reduce_scatter(
        &self,
        mine: &Blocks,
        out: &Buffer,
        in_place: bool,
        op: &Reduction,
    ) -> Result<()> {
        let all = self.begin()?;
        let spare = in_place.then(|| Buffer::scratch(out.len()));
        let result = spare.as_ref().unwrap_or(out);
        match self.hosts_for(op) {
            Some(hosts) => Box::pin(self.reduce_scatter_in_tiers(hosts, mine, result, op)).await,
            None => all.reduce_scatter(mine, result, op).await,
        }
        out.copy_from(result);
        self.end()
    }

    async fn reduce_scatter_in_tiers(
        &self,
        hosts: &Hosts,
        mine: &Blocks,
        out: &Buffer,
        op: &Reduction,
    ) {
        let tiers = self.tiers(hosts, 0);
        let ours = tiers.local.reduced(0, &mine.whole(), op).await;
        let Some(leaders) = tiers.leaders else {
            return tiers.local.receive(0, out).await;
        };
        let ours = if tiers.local.size() == 1 {
            mine.clone()
        } else {
            mine.shaped(ours)
        };
        let by_host = ours.grouped(&hosts.members);
        let result = Buffer::scratch(by_host.get(leaders.me).len());
        leaders.reduce_scatter(&by_host, &result, op).await;
        let lengths = hosts.members[leaders.me]
            .iter()
            .map(|member| mine.get(*member).len());
        tiers
            .local
            .scatter(&Blocks::cut(&result, lengths), out)
            .await;
    }
}

impl Circle<'_> {
    /// How much of a long reduction is done at a time: on a host, what stays in the caches.
    pub(super) fn segment(&self) -> usize {
        match self.terrain {
            Terrain::Network => 4096 * KIB,
            Terrain::Roomy | Terrain::Crowded => 256 * KIB * self.size(),
        }
    }

    /// Whether `len` bytes are enough to give each rank a share to reduce.
    pub(super) fn is_worth_sharing(&self, len: usize) -> bool {
        let least = match self.terrain {
            Terrain::Roomy => KIB,
            Terrain::Crowded | Terrain::Network => 8 * KIB,
        };
        len >= least * self.size()
    }

    /// `whole` in one share for each rank.
    pub(super) fn shares(&self, whole: &Buffer, op: &Reduction) -> Blocks {
        let each = whole
            .len()
            .div_ceil(self.size())
            .next_multiple_of(64)
            .next_multiple_of(op.unit());
        let lengths =
            (0..self.size()).map(|rank| each.min(whole.len().saturating_sub(rank * each)));
        Blocks::cut(whole, lengths)
    }

    /// Returns the result on `root`, and nothing elsewhere.
    pub(super) async fn reduced(&self, root: usize, mine: &Buffer, op: &Reduction) -> Buffer {
        if self.size() == 1 {
            return mine.clone();
        }
        let out = Buffer::scratch(if self.me == root { mine.len() } else { 0 });
        self.reduce(root, mine, &out, op).await;
        out
    }

    pub(super) async fn reduce(&self, root: usize, mine: &Buffer, out: &Buffer, op: &Reduction) {
        // Sharing the work gains nothing with one sender, or with ranks that take turns.
        if self.size() <= 2
            || self.terrain == Terrain::Crowded
            || !self.is_worth_sharing(mine.len() / 4)
        {
            return self.reduce_along_tree(root, mine, out, op).await;
        }
        let shares = self.shares(mine, op);
        let result = Buffer::scratch(shares.get(self.me).len());
        self.reduce_shares(&shares, &result, op).await;
        if self.me == root {
            self.gather(&result, &self.shares(out, op)).await;
        } else {
            self.send(root, &result).await;
        }
    }

    #[inline]
    pub(super) async fn reduce_along_tree(
        &self,
        root: usize,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        let tree = self.tree(root, mine.len());
        let (parent, height) = (tree.parent(self.me), tree.height(self.me));
        let spare = (parent.is_some() && height > 0).then(|| Buffer::scratch(mine.len()));
        let (out, mut ours) = (spare.as_ref().unwrap_or(out), mine);
        for level in 0..height {
            self.fold(tree.family(self.me, level), ours, out, op).await;
            ours = out;
        }
        match parent {
            Some(parent) => self.send(parent, ours).await,
            None => out.copy_from(ours),
        }
    }

    async fn reduce_scatter(&self, mine: &Blocks, out: &Buffer, op: &Reduction) {
        if self.size() <= 8 || self.is_worth_sharing(mine.total()) {
            return self.reduce_shares(mine, out, op).await;
        }
        Box::pin(async {
            match self.reduced(0, &mine.whole(), op).await {
                result if self.me == 0 => self.scatter(&mine.shaped(result), out).await,
                _ => self.receive(0, out).await,
            }
        })
        .await;
    }

    /// Sends each rank its share, and combines all of this rank's into `out`, which may alias it.
    pub(super) async fn reduce_shares(&self, shares: &Blocks, out: &Buffer, op: &Reduction) {
        let pending = self.start_sends(self.onwards().map(|to| (to, shares.get(to))));
        let mine = shares.get(self.me);
        if op.is_commutative() {
            self.fold(once(self.me).chain(self.backwards()), &mine, out, op)
                .await;
        } else {
            Box::pin(self.fold(0..self.size(), &mine, out, op)).await;
        }
        self.finish(pending).await;
    }

    /// Combines the operands of the ranks in `order`, this one among them, from left to right.
    /// The others send theirs. `out` may alias `mine`.
    #[inline]
    pub(super) async fn fold(
        &self,
        order: impl Iterator<Item = usize>,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        let mut order = order.peekable();
        let (mut mine, mut so_far, saved) = (mine, mine, std::cell::OnceCell::new());
        if let Some(first) = order.next().filter(|first| *first != self.me) {
            if order.next_if_eq(&self.me).is_some() {
                self.combine(first, mine, false, out, op).await;
            } else {
                if out.aliases(mine) {
                    mine = saved.get_or_init(|| mine.snapshot());
                }
                self.receive(first, out).await;
            }
            so_far = out;
        }
        for rank in order {
            if rank == self.me {
                self.apply(so_far, mine, out, op);
            } else {
                self.combine(rank, so_far, true, out, op).await;
            }
            so_far = out;
        }
        out.copy_from(so_far);
    }
}
