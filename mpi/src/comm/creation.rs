//! Making communicators from communicators and from groups.
//!
//! Each call is collective, and gives `None` to a process that the result leaves out.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Communicator, Context, check_tag};
use crate::group::Group;
use crate::runtime::Runtime;
use crate::{Result, ensure, error};

impl Communicator {
    /// The same groups and topology. Sends nothing, so it never blocks.
    pub fn duplicate(&self) -> Self {
        let copy = self.child(self.group.clone(), self.remote_group().cloned());
        Self {
            topology: self.topology.clone(),
            ..copy.expect("its members are ours")
        }
    }

    /// A communicator of `group`, a part of the local group.
    pub fn create(&self, group: Group) -> Result<Option<Self>> {
        self.require_part(&group)?;
        let remote = self
            .inter
            .then(|| self.swap(&group.members()[..]))
            .transpose()?;
        Ok(self.child(group, remote.map(Vec::into_iter).map(Group::from_iter)))
    }

    /// Like [`create`](Self::create), but only the members of `group` take part.
    pub fn create_group(&self, group: Group, tag: i32) -> Result<Option<Self>> {
        self.require_intra()?;
        self.require_part(&group)?;
        check_tag(tag)?;
        Self::convene(self.runtime, self.context.derive(("group", tag)), group)
    }

    /// A communicator of `group` that has no parent. `tag` tells concurrent calls apart.
    pub fn from_group(runtime: &'static Runtime, group: Group, tag: &[u8]) -> Result<Option<Self>> {
        Self::convene(runtime, Context::WORLD.derive(("orphan", tag)), group)
    }

    /// One communicator for each colour, ranked by `key` and then by rank here.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        const NO_COLOR: i64 = -1;
        let own = [color.map_or(NO_COLOR, i64::from), key.into()];
        let call = self.team.blocking_call();
        let choices = self
            .runtime
            .block_on(call.share_all(bytemuck::bytes_of(&own)))?;
        let matching = |group: &Group, choices: &[u8]| {
            let choices = choices.chunks_exact(size_of_val(&own));
            let choices = choices.map(bytemuck::pod_read_unaligned::<[i64; 2]>);
            let mut members: Vec<_> = choices.zip(group.iter()).collect();
            members.retain(|([color, _], _)| *color == own[0] && *color != NO_COLOR);
            members.sort_by_key(|([_, key], _)| *key);
            members
                .into_iter()
                .map(|(_, member)| member)
                .collect::<Group>()
        };
        let remote = self
            .inter
            .then(|| self.swap::<Vec<u8>>(&choices))
            .transpose()?;
        let remote = remote.map(|choices| matching(&self.peers, &choices));
        Ok(self.child(matching(&self.group, &choices), remote))
    }

    /// The host of this process, as a colour for [`split`](Self::split).
    pub fn host(&self) -> u32 {
        let world = self.runtime.world();
        world.host_of(world.rank)
    }

    /// Whether the local group spans several hosts.
    pub fn spans_hosts(&self) -> bool {
        let world = self.runtime.world();
        self.group
            .iter()
            .any(|member| world.host_of(member) != self.host())
    }

    /// Disjoint groups that come from one call share a context, and never hear from each other.
    pub(crate) fn child(&self, group: Group, remote: Option<Group>) -> Option<Self> {
        let number = self.children.replace(self.children.get() + 1);
        Self::new(
            self.runtime,
            self.context.derive(("child", number)),
            group,
            remote,
        )
    }

    /// The members meet at `place`, which earlier calls may have used too, and there the first of
    /// them hands out a fresh context.
    fn convene(runtime: &'static Runtime, place: Context, group: Group) -> Result<Option<Self>> {
        let place = place.derive(&group.members()[..]);
        let Some(meeting) = Self::new(runtime, place, group, None) else {
            return Ok(None);
        };
        let context = meeting.share(0, &Context::fresh(runtime.world().rank).0)?;
        Ok(Self::new(runtime, Context(context), meeting.group, None))
    }

    /// The value of the local rank `root`.
    pub(super) fn share<T: Serialize + DeserializeOwned>(&self, root: u32, value: &T) -> Result<T> {
        decode(
            &self
                .runtime
                .block_on(self.team.call().share(root, encode(value)))?,
        )
    }

    /// The value of the remote group's rank 0.
    pub(super) fn swap<T: DeserializeOwned>(&self, value: &(impl Serialize + ?Sized)) -> Result<T> {
        decode(
            &self
                .runtime
                .block_on(self.team.call().swap(encode(value)))?,
        )
    }

    fn require_part(&self, group: &Group) -> Result<()> {
        ensure!(
            self.group.contains(group),
            Group,
            "the group has members outside the communicator"
        );
        Ok(())
    }
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| {
        error!(
            NotSame,
            "the ranks are not all making the same collective call"
        )
    })
}
