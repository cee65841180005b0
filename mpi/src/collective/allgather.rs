//! Gather to all.

use super::KIB;
use super::blocks::Blocks;
use super::circle::{Circle, Pending, Terrain};
use super::team::{Call, Hosts};
use crate::Result;
use crate::buffer::Buffer;

impl Call {
    /// Stores each member's `mine` in its block on all members. `mine` may be that block.
    pub async fn allgather(&self, mine: &Buffer, blocks: &Blocks) -> Result<()> {
        let all = self.begin()?;
        match self.hosts() {
            Some(hosts) => Box::pin(self.allgather_in_tiers(hosts, mine, blocks)).await,
            None if matches!(*blocks, Blocks::Even { each, .. } if each == mine.len() && all.can_meet(each)) =>
            {
                all.allgather_by_meeting(mine, blocks).await;
            }
            None => all.allgather(mine, blocks).await,
        }
        self.end()
    }

    async fn allgather_in_tiers(&self, hosts: &Hosts, mine: &Buffer, blocks: &Blocks) {
        let tiers = self.tiers(hosts, 0);
        if let Some(leaders) = tiers.leaders {
            let ours = hosts.members[leaders.me]
                .iter()
                .map(|member| blocks.get(*member));
            tiers
                .local
                .gather(mine, &Blocks::Listed(ours.collect()))
                .await;
            let by_host = blocks.grouped(&hosts.members);
            leaders.allgather(&by_host.get(leaders.me), &by_host).await;
        } else {
            tiers.local.send(0, mine).await;
        }
        tiers.local.broadcast(0, &blocks.whole()).await;
    }
}

impl Circle<'_> {
    async fn allgather(&self, mine: &Buffer, blocks: &Blocks) {
        // Short blocks of many ranks take fewer messages by way of one of them.
        let (few, long) = match self.terrain {
            Terrain::Roomy => (16, KIB),
            Terrain::Crowded => (8, 16 * KIB),
            Terrain::Network => (4, 2 * KIB),
        };
        if self.size() <= few || blocks.total() >= long * self.size() {
            return self.allgather_directly(mine, blocks).await;
        }
        Box::pin(async {
            match self.me {
                0 => self.gather(mine, blocks).await,
                _ => self.send(0, mine).await,
            }
            self.broadcast(0, &blocks.whole()).await;
        })
        .await;
    }

    pub(super) async fn allgather_directly(&self, mine: &Buffer, blocks: &Blocks) {
        let mut pending = Pending::default();
        self.onwards()
            .for_each(|to| self.start_send(to, mine, &mut pending));
        self.keep(mine, &blocks.get(self.me));
        self.receive_all(
            self.backwards().map(|from| (from, blocks.get(from))),
            pending,
        )
        .await;
    }
}
