//! The job's worlds, between PMIx's names for processes and the exchange's numbers.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};

use pmi::exchange::Question;
use pmi::{Bytes, Host, Process, Rank, World};
use serde::{Deserialize, Serialize};

/// Stands for all ranks of a world.
pub const EVERY_RANK: Rank = u32::MAX - 1;

/// A process, or a whole world, as PMIx names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    pub world: String,
    pub rank: Rank,
}

#[derive(Default)]
pub struct Worlds(RwLock<Vec<Arc<World>>>);

impl Worlds {
    pub fn add(&self, world: Arc<World>) {
        (self.0.write().unwrap_or_else(PoisonError::into_inner)).push(world);
    }

    fn find(&self, is_wanted: impl Fn(&World) -> bool) -> Option<Arc<World>> {
        let worlds = self.0.read().unwrap_or_else(PoisonError::into_inner);
        worlds.iter().find(|world| is_wanted(world)).cloned()
    }

    pub fn named(&self, name: &str) -> Option<Arc<World>> {
        self.find(|world| world.name == name)
    }

    /// The size of the first world.
    pub fn universe(&self) -> u32 {
        self.find(|_| true).map_or(0, |world| world.size())
    }

    pub fn locate(&self, member: &Member) -> Option<(Process, Host)> {
        let world = self.named(&member.world)?;
        let place = world.places.get(member.rank as usize)?;
        Some((world.first + member.rank, place.host))
    }

    pub fn member(&self, process: Process) -> Option<Member> {
        let world = self.find(|world| world.rank_of(process).is_some())?;
        Some(Member {
            world: world.name.clone(),
            rank: process - world.first,
        })
    }

    /// A fence over the hosts of `members`. `purpose` keeps it apart from others over the same.
    pub fn fence(&self, purpose: &str, members: &[Member], data: Bytes) -> Option<Question> {
        let (mut hosts, mut id) = (BTreeSet::new(), BTreeSet::new());
        for member in members {
            let world = self.named(&member.world)?;
            match member.rank {
                EVERY_RANK => hosts.extend(world.hosts()),
                rank => drop(hosts.insert(world.places.get(rank as usize)?.host)),
            }
            id.insert((world.first, member.rank));
        }
        Some(Question::Fence {
            id: postcard::to_stdvec(&(purpose, id)).ok()?,
            hosts: hosts.into_iter().collect(),
            data,
        })
    }
}

#[cfg(test)]
mod tests {
    use pmi::Place;

    use super::*;

    #[test]
    fn a_fence_joins_its_members_hosts_in_whatever_order_they_are_named() {
        let worlds = Worlds::default();
        let places = [2, 0, 1].map(|host| Place { host, program: 0 });
        worlds.add(Arc::new(World::first("job", places.into())));
        let fence = |ranks: &[Rank]| {
            let member = |&rank| Member {
                world: "job@1".into(),
                rank,
            };
            worlds.fence(
                "fence",
                &ranks.iter().map(member).collect::<Vec<_>>(),
                Vec::new(),
            )
        };

        assert_eq!(fence(&[0, 2]), fence(&[2, 0]));
        assert!(matches!(fence(&[0, 2]), Some(Question::Fence { hosts, .. }) if hosts == [1, 2]));
        assert!(
            matches!(fence(&[EVERY_RANK]), Some(Question::Fence { hosts, .. }) if hosts == [0, 1, 2])
        );
        assert_eq!(fence(&[3]), None);
    }
}
