//! Gather and scatter, which take the same routes in opposite directions.
//!
//! Short blocks of another host travel as one bundle through its leader. Long ones go directly:
//! each byte crosses the network once either way, and bundling would only copy it again.

use super::KIB;
use super::blocks::Blocks;
use super::circle::{Circle, Pending};
use super::team::{Call, Hosts};
use crate::Result;
use crate::buffer::Buffer;

/// The longest block that is bundled.
const BUNDLED: usize = 8 * KIB;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    ToRoot,
    FromRoot,
}

impl Call {
    /// Stores each member's `mine` in its block at `root`. Other members' blocks are not used.
    pub async fn gather(&self, root: usize, mine: &Buffer, blocks: &Blocks) -> Result<()> {
        let all = self.begin()?;
        match self.hosts() {
            Some(hosts) => {
                Box::pin(self.in_bundles(all, hosts, Way::ToRoot, root, mine, blocks)).await
            }
            None if all.me == root => all.gather(mine, blocks).await,
            None => all.send(root, mine).await,
        }
        self.end()
    }

    /// Stores each of `root`'s blocks in that member's `mine`. Other members' blocks are not used.
    pub async fn scatter(&self, root: usize, blocks: &Blocks, mine: &Buffer) -> Result<()> {
        let all = self.begin()?;
        match self.hosts() {
            Some(hosts) => {
                Box::pin(self.in_bundles(all, hosts, Way::FromRoot, root, mine, blocks)).await
            }
            None if all.me == root => all.scatter(blocks, mine).await,
            None => all.receive(root, mine).await,
        }
        self.end()
    }

    async fn in_bundles(
        &self,
        all: Circle<'_>,
        hosts: &Hosts,
        way: Way,
        root: usize,
        mine: &Buffer,
        blocks: &Blocks,
    ) {
        let (here, top) = (hosts.host_of[all.me], hosts.host_of[root]);
        if all.me == root {
            all.keep_going(way, mine, &blocks.get(root));
            return all.as_parent(way, routes(hosts, root, blocks)).await;
        } else if here == top {
            return all.as_child(way, root, mine).await;
        }
        let local = self.tiers(hosts, root).local;
        let lengths = match blocks {
            Blocks::Even { .. } => vec![mine.len(); local.size()],
            Blocks::Listed(_) => local.lengths(mine.len()).await,
        };
        let is_bundled = mine.len() <= BUNDLED;
        if local.me == 0 {
            let lengths = lengths
                .iter()
                .map(|len| if *len <= BUNDLED { *len } else { 0 });
            let bundle = Buffer::scratch(lengths.clone().sum());
            let parts = Blocks::cut(&bundle, lengths);
            if way == Way::FromRoot {
                all.receive(root, &bundle).await;
            }
            if is_bundled {
                local.keep_going(way, mine, &parts.get(0));
            }
            local
                .as_parent(way, local.onwards().map(|rank| (rank, parts.get(rank))))
                .await;
            if way == Way::ToRoot {
                all.send(root, &bundle).await;
            }
        } else if is_bundled {
            local.as_child(way, 0, mine).await;
        }
        if !is_bundled {
            all.as_child(way, root, mine).await;
        }
    }
}

/// The root's messages: for each other host its bundle, then the blocks that go directly.
fn routes(hosts: &Hosts, root: usize, blocks: &Blocks) -> Vec<(usize, Buffer)> {
    let is_bundled = |member: &usize| {
        hosts.host_of[*member] != hosts.host_of[root] && blocks.get(*member).len() <= BUNDLED
    };
    let bundle = |members: &Vec<usize>| {
        let bundled = members.iter().copied().filter(is_bundled);
        (
            members[0],
            Buffer::chain(bundled.map(|member| blocks.get(member))),
        )
    };
    let direct = (0..hosts.host_of.len()).filter(|member| *member != root && !is_bundled(member));
    hosts
        .members
        .iter()
        .map(bundle)
        .chain(direct.map(|member| (member, blocks.get(member))))
        .collect()
}

impl Circle<'_> {
    /// The root's part of a gather; the others just send.
    pub(super) async fn gather(&self, mine: &Buffer, blocks: &Blocks) {
        self.keep(mine, &blocks.get(self.me));
        self.as_parent(
            Way::ToRoot,
            self.onwards().map(|from| (from, blocks.get(from))),
        )
        .await;
    }

    /// The root's part of a scatter; the others just receive.
    pub(super) async fn scatter(&self, blocks: &Blocks, mine: &Buffer) {
        let pending = self.start_sends(self.onwards().map(|to| (to, blocks.get(to))));
        self.keep(&blocks.get(self.me), mine);
        self.finish(pending).await;
    }

    /// Tells rank 0 the length of each rank's block.
    async fn lengths(&self, mine: usize) -> Vec<usize> {
        let mine = Buffer::from_bytes(&mine.to_ne_bytes());
        if self.me > 0 {
            self.send(0, &mine).await;
            return Vec::new();
        }
        let lengths = Buffer::scratch(self.size() * mine.len());
        self.gather(&mine, &Blocks::split(lengths.clone(), self.size()))
            .await;
        lengths
            .to_vec()
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(usize::from_ne_bytes)
            .collect()
    }

    async fn as_parent(&self, way: Way, children: impl IntoIterator<Item = (usize, Buffer)>) {
        match way {
            Way::ToRoot => self.receive_all(children, Pending::default()).await,
            Way::FromRoot => self.finish(self.start_sends(children)).await,
        }
    }

    async fn as_child(&self, way: Way, parent: usize, mine: &Buffer) {
        match way {
            Way::ToRoot => self.send(parent, mine).await,
            Way::FromRoot => self.receive(parent, mine).await,
        }
    }

    /// Passes this rank's own block the way that the others go.
    fn keep_going(&self, way: Way, mine: &Buffer, block: &Buffer) {
        match way {
            Way::ToRoot => self.keep(mine, block),
            Way::FromRoot => self.keep(block, mine),
        }
    }
}
