//! Exchanges in which each pair of ranks has a block of its own: among all, and among neighbours.

use super::KIB;
use super::blocks::Blocks;
use super::circle::Circle;
use super::team::{Call, Hosts};
use crate::Result;
use crate::buffer::Buffer;

/// Blocks up to this length cross the network in one message for each pair of hosts.
const BUNDLED: usize = 512;
/// An exchange in place copies at most this much aside at once, or else one block.
const COPIED_ASIDE: usize = 256 * KIB;

impl Call {
    /// Stores each member's block for this one in that member's block of `into`. Without `from`,
    /// the blocks of `into` are sent and replaced.
    #[inline]
    pub async fn alltoall(&self, from: Option<&Blocks>, into: &Blocks) -> Result<()> {
        let all = self.begin()?;
        match (self.hosts(), from, into) {
            (_, _, Blocks::Even { whole, each })
                if all.can_meet(whole.len())
                    && from.is_none_or(|from| from.total() == whole.len()) =>
            {
                all.alltoall_by_meeting(&from.unwrap_or(into).whole(), whole, *each)
                    .await;
            }
            (
                Some(hosts),
                _,
                Blocks::Even {
                    each: ..=BUNDLED, ..
                },
            ) => {
                Box::pin(self.alltoall_in_tiers(hosts, from.unwrap_or(into), into)).await;
            }
            (_, Some(from), _) => all.alltoall(from, into).await,
            (_, None, _) => Box::pin(all.alltoall_in_place(into)).await,
        }
        self.end()
    }

    async fn alltoall_in_tiers(&self, hosts: &Hosts, from: &Blocks, into: &Blocks) {
        let tiers = self.tiers(hosts, 0);
        let (local, size) = (tiers.local, hosts.host_of.len());
        let Some(leaders) = tiers.leaders else {
            local.send(0, &from.whole()).await;
            return local.receive(0, &into.whole()).await;
        };
        // Each has a row for every rank here, with a block for every member.
        let [outgoing, incoming] = [(); 2].map(|()| Buffer::scratch(local.size() * into.total()));
        let rows = |table: &Buffer| Blocks::split(table.clone(), local.size());
        let each = into.total() / size;
        let cell = |table: &Buffer, row: usize, member: usize| {
            table.slice((row * size + member) * each, each)
        };
        let sent_to = |members: &Vec<usize>| {
            let pairs =
                (0..local.size()).flat_map(|row| members.iter().map(move |member| (row, *member)));
            Buffer::chain(pairs.map(|(row, member)| cell(&outgoing, row, member)))
        };
        let received_from = |members: &Vec<usize>| {
            let pairs = members
                .iter()
                .flat_map(|member| (0..local.size()).map(move |row| (row, *member)));
            Buffer::chain(pairs.map(|(row, member)| cell(&incoming, row, member)))
        };
        let sends = Blocks::Listed(hosts.members.iter().map(sent_to).collect());
        let receives = Blocks::Listed(hosts.members.iter().map(received_from).collect());

        local.gather(&from.whole(), &rows(&outgoing)).await;
        leaders.alltoall(&sends, &receives).await;
        local.scatter(&rows(&incoming), &into.whole()).await;
    }

    /// Sends and receives the listed blocks. Those between two members match in the order listed.
    pub async fn exchange(
        &self,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<()> {
        let all = self.begin()?;
        all.receive_all(
            receives.iter().cloned(),
            all.start_sends(sends.iter().cloned()),
        )
        .await;
        self.end()
    }
}

impl Circle<'_> {
    async fn alltoall(&self, from: &Blocks, into: &Blocks) {
        let pending = self.start_sends(self.onwards().map(|to| (to, from.get(to))));
        self.keep(&from.get(self.me), &into.get(self.me));
        self.receive_all(self.backwards().map(|rank| (rank, into.get(rank))), pending)
            .await;
    }

    /// Ranks may differ in which way they take: one that posts everything at once suits any order.
    async fn alltoall_in_place(&self, blocks: &Blocks) {
        if blocks.total() <= COPIED_ASIDE {
            let copies = blocks.shaped(blocks.whole().snapshot());
            let mut pending = self.start_sends(self.onwards().map(|to| (to, copies.get(to))));
            self.backwards()
                .for_each(|from| self.start_receive(from, &blocks.get(from), &mut pending));
            return self.finish(pending).await;
        }
        // In each round, the two ranks whose numbers add up to it swap.
        let peers = (0..self.size()).map(|round| (round + self.size() - self.me) % self.size());
        for peer in peers.filter(|peer| *peer != self.me) {
            let block = blocks.get(peer);
            self.swap(peer, &block.snapshot(), &block).await;
        }
    }
}
