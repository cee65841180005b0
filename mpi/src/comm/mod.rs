//! Communicators: a group, or two, with traffic of their own.

mod context;
mod creation;
mod inter;

use std::cell::Cell;

use wire::Rank;

use self::context::Context;
use crate::collective::Team;
use crate::group::{Group, Likeness};
use crate::runtime::{Envelope, Pattern, Runtime};
use crate::topology::Topology;
use crate::{Result, ensure};

pub struct Communicator {
    runtime: &'static Runtime,
    context: Context,
    rank: u32,
    group: Group,
    /// Whom point-to-point ranks name: the group itself, or an intercommunicator's remote group.
    peers: Group,
    inter: bool,
    team: Team,
    /// Counts the calls that made communicators from this one, which all members make in one order.
    children: Cell<u64>,
    pub(crate) topology: Option<Topology>,
}

/// Where a message goes, and what it is matched by there.
#[derive(Clone, Copy)]
pub struct Route {
    pub to: Rank,
    pub envelope: Envelope,
}

impl Communicator {
    /// All ranks of the job. A process makes it once.
    pub fn world(runtime: &'static Runtime) -> Self {
        let everyone = (0..runtime.world().size).collect();
        Self::new(runtime, Context::WORLD, everyone, None).expect("a rank is in its world")
    }

    /// This process alone.
    pub fn solitary(runtime: &'static Runtime) -> Self {
        let me = runtime.world().rank;
        Self::new(runtime, Context::fresh(me), Group::from_iter([me]), None)
            .expect("a rank is in its own group")
    }

    /// `None` if this process is not in `group`, or `remote` is empty.
    fn new(
        runtime: &'static Runtime,
        context: Context,
        group: Group,
        remote: Option<Group>,
    ) -> Option<Self> {
        let rank = group.rank_of(runtime.world().rank)?;
        let (collective, members) = (context.collective(), group.members().clone());
        let team = match &remote {
            None => Team::new(runtime, collective, members, rank),
            Some(remote) if remote.is_empty() => return None,
            Some(remote) => {
                Team::inter(runtime, collective, members, rank, remote.members().clone())
            }
        };
        Some(Self {
            runtime,
            context,
            rank,
            inter: remote.is_some(),
            peers: remote.unwrap_or_else(|| group.clone()),
            group,
            team,
            children: Cell::new(0),
            topology: None,
        })
    }

    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    #[inline]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group.size()
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.inter
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.inter.then_some(&self.peers)
    }

    /// What its collectives run on.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// The world's last call: waits until every living rank has made it. With a master nobody waits.
    pub fn finish_together(&self) {
        if self.runtime.world().master.is_none() {
            // Out of sequence, so that it never stands in for a collective that this rank has skipped.
            let last = self.team.call_tagged(0);
            // With `--keep-going` some ranks may be dead, which must not fail the survivors.
            let _ = self.runtime.block_on(last.barrier());
        }
    }

    /// How its groups relate to those of `other`.
    pub fn compare(&self, other: &Self) -> Likeness {
        match self.inter == other.inter {
            true => self
                .group
                .compare(&other.group)
                .max(self.peers.compare(&other.peers)),
            false => Likeness::Unequal,
        }
    }

    /// Addresses a message to the rank `destination`.
    #[inline(always)]
    pub fn route(&self, destination: impl Into<i64>, tag: i32) -> Result<Route> {
        check_tag(tag)?;
        let envelope = Envelope {
            context: self.context.0,
            source: self.rank,
            tag,
        };
        Ok(Route {
            to: self.peers.member(destination)?,
            envelope,
        })
    }

    /// What a receive or a probe matches. `None` is a wildcard.
    #[inline(always)]
    pub fn pattern(&self, source: Option<i32>, tag: Option<i32>) -> Result<Pattern> {
        tag.map_or(Ok(()), check_tag)?;
        let peer = source.map(|source| self.peers.member(source)).transpose()?;
        Ok(Pattern {
            context: self.context.0,
            source: source.map(i32::cast_unsigned),
            tag,
            peer,
        })
    }

    pub(crate) fn require_intra(&self) -> Result<()> {
        ensure!(
            !self.inter,
            Comm,
            "the call does not take an intercommunicator"
        );
        Ok(())
    }
}

#[inline]
fn check_tag(tag: i32) -> Result<()> {
    if tag < 0 {
        Err(negative_tag(tag))
    } else {
        Ok(())
    }
}

#[cold]
fn negative_tag(tag: i32) -> crate::Error {
    crate::error!(Tag, "tag {tag} is negative")
}
