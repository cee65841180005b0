//! Joining two groups in an intercommunicator, and merging one again.

use wire::Rank;

use super::{Communicator, Context};
use crate::group::Group;
use crate::runtime::Runtime;
use crate::{Result, ensure, error};

/// What two leaders tell each other: a fresh context, and the members of their group.
type Introduction = (u64, Vec<Rank>);

impl Communicator {
    /// Joins this group to another. `peer` and `remote_leader` matter only at the rank `leader`:
    /// a communicator that it shares with the other group's leader, and that leader's rank there.
    pub fn connect(
        &self,
        leader: i32,
        peer: Result<&Self>,
        remote_leader: i32,
        tag: i32,
    ) -> Result<Self> {
        self.require_intra()?;
        super::check_tag(tag)?;
        let rendezvous = peer.and_then(|peer| {
            Ok((
                peer.context.derive(("leaders", tag)),
                peer.peers.member(remote_leader)?,
            ))
        });
        self.join_through(leader, rendezvous)
    }

    /// An intercommunicator that has no parent, or `None` if `remote` is empty. `remote`, a group
    /// and its leader, matters only at the local `leader`. `tag` tells concurrent calls apart.
    pub fn from_groups(
        runtime: &'static Runtime,
        local: Group,
        leader: i32,
        remote: Result<(Group, i32)>,
        tag: &[u8],
    ) -> Result<Option<Self>> {
        let outsider = || error!(Group, "this process is not in the local group");
        let local = Self::from_group(runtime, local, tag)?.ok_or_else(outsider)?;
        local.group.member(leader)?;
        let is_alone = remote.as_ref().is_ok_and(|(group, _)| group.is_empty());
        if local.share(leader.cast_unsigned(), &is_alone)? {
            return Ok(None);
        }
        let place = Context::WORLD.derive(("leaders of orphans", tag));
        let rendezvous = remote.and_then(|(group, leader)| Ok((place, group.member(leader)?)));
        local.join_through(leader, rendezvous).map(Some)
    }

    /// The rank `leader` meets the other group's leader, a world rank, and tells its own group.
    fn join_through(&self, leader: i32, rendezvous: Result<(Context, Rank)>) -> Result<Self> {
        let leads = self.group.member(leader)? == self.runtime.world().rank;
        let met = leads.then(|| rendezvous.and_then(|(place, other)| self.meet(place, other)));
        // A leader that failed still answers its group, which would otherwise wait for ever.
        let answer = self.share(leader.cast_unsigned(), &met.clone().and_then(Result::ok))?;
        met.transpose()?;
        let (context, remote) = answer
            .ok_or_else(|| error!(Other, "the local leader could not reach the remote one"))?;
        self.joining(
            Context(context),
            self.group.clone(),
            Group::from_iter(remote),
        )
    }

    fn meet(&self, place: Context, other: Rank) -> Result<Introduction> {
        let me = self.runtime.world().rank;
        ensure!(
            self.group.rank_of(other).is_none(),
            Rank,
            "the remote leader is in the local group"
        );
        let leaders = self.joining(place, Group::from_iter([me]), Group::from_iter([other]))?;
        let ours = Context::fresh(me).0;
        let (theirs, members): Introduction = leaders.swap(&(ours, &self.group.members()[..]))?;
        Ok((ours ^ theirs, members))
    }

    /// Both groups as one. The group that passes `high` goes last.
    pub fn merge(&self, high: bool) -> Result<Self> {
        ensure!(
            self.inter,
            Comm,
            "the communicator is not an intercommunicator"
        );
        // Where both chose alike, both find the same order from their first members.
        let we_go_last = (high, self.group.members()) > (self.swap(&high)?, self.peers.members());
        let group = match we_go_last {
            true => self.peers.union(&self.group),
            false => self.group.union(&self.peers),
        };
        Ok(self.child(group, None).expect("we are in the local group"))
    }

    fn joining(&self, context: Context, local: Group, remote: Group) -> Result<Self> {
        ensure!(
            local.intersection(&remote).is_empty(),
            Group,
            "the two groups overlap"
        );
        Ok(Self::new(self.runtime, context, local, Some(remote)).expect("each group has a leader"))
    }
}
