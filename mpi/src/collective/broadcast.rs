//! Broadcast.

use super::KIB;
use super::blocks::segments;
use super::circle::{Circle, Pending, Terrain};
use super::team::Call;
use super::tree::Tree;
use crate::Result;
use crate::buffer::Buffer;

/// A long broadcast passes from host to host in pieces of this size.
const SEGMENT: usize = 256 * KIB;

impl Call {
    /// Copies `root`'s `data` to all members.
    #[inline]
    pub async fn broadcast(&self, root: usize, data: &Buffer) -> Result<()> {
        let all = self.begin()?;
        if all.terrain == Terrain::Network && all.size() > 2 {
            Box::pin(self.broadcast_over_hosts(all, root, data)).await;
        } else {
            all.broadcast(root, data).await;
        }
        self.end()
    }

    /// As a step of a longer operation.
    pub(super) async fn spread(&self, root: usize, data: &Buffer) {
        Box::pin(self.broadcast(root, data))
            .await
            .unwrap_or_else(|error| self.fail(error));
    }

    async fn broadcast_over_hosts(&self, all: Circle<'_>, root: usize, data: &Buffer) {
        let tiers = self.hosts().map(|hosts| self.tiers(hosts, root));
        let (leaders, top) = tiers
            .as_ref()
            .map_or((Some(all), root), |tiers| (tiers.leaders, tiers.top));
        for (offset, len) in segments(data.len(), SEGMENT, 1) {
            let segment = data.slice(offset, len);
            match leaders {
                // In a line each host sends the data only once, and with enough segments all send at once.
                Some(leaders) if data.len() / SEGMENT >= leaders.size() / 2 => {
                    leaders.pass_along(top, &segment).await
                }
                Some(leaders) => leaders.broadcast(top, &segment).await,
                None => {}
            }
            if let Some(tiers) = &tiers {
                tiers.local.broadcast(tiers.head, &segment).await;
            }
        }
    }
}

impl Circle<'_> {
    /// The tree for moving `len` bytes from or to `root`.
    #[inline]
    pub(super) fn tree(&self, root: usize, len: usize) -> Tree {
        let radix = match self.terrain {
            Terrain::Crowded => self.size(),
            _ if len > 4 * KIB => 2,
            Terrain::Roomy => 8,
            Terrain::Network => 4,
        };
        Tree::new(self.size(), root, radix)
    }

    #[inline]
    pub(super) async fn broadcast(&self, root: usize, data: &Buffer) {
        let tree = self.tree(root, data.len());
        if let Some(parent) = tree.parent(self.me) {
            self.receive(parent, data).await;
        }
        let mut pending = Pending::default();
        tree.children(self.me)
            .for_each(|child| self.start_send(child, data, &mut pending));
        self.finish(pending).await;
    }

    async fn pass_along(&self, root: usize, data: &Buffer) {
        if let Some(previous) = self.backwards().next().filter(|_| self.me != root) {
            self.receive(previous, data).await;
        }
        if let Some(next) = self.onwards().next().filter(|next| *next != root) {
            self.send(next, data).await;
        }
    }
}
