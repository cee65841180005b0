//! Collectives on intercommunicators: what one side gives, the other gets.
//!
//! Data for a whole side goes to its member 0, which passes it on.

use super::blocks::Blocks;
use super::circle::{Circle, Pending};
use super::team::Call;
use crate::Result;
use crate::buffer::Buffer;
use crate::op::Reduction;

/// Where the root of a collective on an intercommunicator is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// It is this rank.
    Here,
    /// It is another member of this side, so this rank has no part.
    Beside,
    Remote(usize),
}

/// A call on an intercommunicator. Its operations mirror those of [`Call`].
pub struct Across<'a> {
    call: &'a Call,
    local: Circle<'a>,
    remote: Circle<'a>,
}

impl Call {
    /// # Panics
    /// Unless the team is one side of an intercommunicator.
    pub fn across(&self) -> Result<Across<'_>> {
        Ok(Across {
            call: self,
            local: self.begin()?,
            remote: self.remote().expect("an intercommunicator"),
        })
    }
}

impl Across<'_> {
    pub async fn broadcast(&self, root: Root, data: &Buffer) -> Result<()> {
        match root {
            Root::Here => self.remote.send(0, data).await,
            Root::Beside => {}
            Root::Remote(root) => {
                if self.local.me == 0 {
                    self.remote.receive(root, data).await;
                }
                self.call.spread(0, data).await;
            }
        }
        self.call.end()
    }

    pub async fn gather(&self, root: Root, mine: &Buffer, blocks: &Blocks) -> Result<()> {
        match root {
            Root::Here => {
                self.remote
                    .receive_all(self.each_remote(blocks), Pending::default())
                    .await
            }
            Root::Beside => {}
            Root::Remote(root) => self.remote.send(root, mine).await,
        }
        self.call.end()
    }

    pub async fn scatter(&self, root: Root, blocks: &Blocks, mine: &Buffer) -> Result<()> {
        match root {
            Root::Here => {
                self.remote
                    .finish(self.remote.start_sends(self.each_remote(blocks)))
                    .await
            }
            Root::Beside => {}
            Root::Remote(root) => self.remote.receive(root, mine).await,
        }
        self.call.end()
    }

    pub async fn allgather(&self, mine: &Buffer, blocks: &Blocks) -> Result<()> {
        let pending = self.remote.start_sends([(0, mine.clone())]);
        self.remote
            .receive_all(
                self.each_remote(blocks).filter(|_| self.local.me == 0),
                pending,
            )
            .await;
        self.call.spread(0, &blocks.whole()).await;
        self.call.end()
    }

    pub async fn alltoall(&self, from: &Blocks, into: &Blocks) -> Result<()> {
        let mut pending = self.remote.start_sends(self.each_remote(from));
        self.each_remote(into)
            .for_each(|(rank, block)| self.remote.start_receive(rank, &block, &mut pending));
        self.remote.finish(pending).await;
        self.call.end()
    }

    pub async fn reduce(
        &self,
        root: Root,
        mine: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) -> Result<()> {
        match root {
            Root::Here => self.remote.receive(0, out).await,
            Root::Beside => {}
            Root::Remote(root) => {
                self.remote
                    .send(root, &self.call.reduced(self.local, mine, op).await)
                    .await
            }
        }
        self.call.end()
    }

    pub async fn allreduce(&self, mine: &Buffer, out: &Buffer, op: &Reduction) -> Result<()> {
        let ours = self.call.reduced(self.local, mine, op).await;
        if self.local.me == 0 {
            self.remote.swap(0, &ours, out).await;
        }
        self.call.spread(0, out).await;
        self.call.end()
    }

    /// The blocks of `mine` also give the lengths of this side's results.
    pub async fn reduce_scatter(&self, mine: &Blocks, out: &Buffer, op: &Reduction) -> Result<()> {
        let ours = self.call.reduced(self.local, &mine.whole(), op).await;
        if self.local.me == 0 {
            let theirs = Buffer::scratch(mine.total());
            self.remote.swap(0, &ours, &theirs).await;
            self.local.scatter(&mine.shaped(theirs), out).await;
        } else {
            self.local.receive(0, out).await;
        }
        self.call.end()
    }

    fn each_remote(&self, blocks: &Blocks) -> impl Iterator<Item = (usize, Buffer)> {
        (0..self.remote.size()).map(|rank| (rank, blocks.get(rank)))
    }
}
