//! The ranks that take part in a communicator's collectives, and where they run.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;

use wire::Rank;
use wire::inspect::TAG_RANGE;

use super::circle::{Circle, Terrain};
use crate::runtime::{Nameplate, Runtime, WORLD_CONTEXT};
use crate::{Error, Result, ensure};

/// The collective side of a communicator. Clones are the same team.
#[derive(Clone)]
pub struct Team(Rc<Roster>);

pub(super) struct Roster {
    pub runtime: &'static Runtime,
    pub context: u64,
    members: Rc<[Rank]>,
    pub me: usize,
    remote: Option<Rc<[Rank]>>,
    /// What lies between the ranks of this host.
    host_terrain: Terrain,
    calls: Cell<u32>,
    persistent_calls: Cell<u32>,
    background_calls: Cell<u32>,
    geography: OnceCell<Geography>,
    nameplate: Rc<Nameplate>,
}

struct Geography {
    terrain: Terrain,
    has_master: bool,
    /// Set if the team spans several hosts and some of them have several members.
    hosts: Option<Hosts>,
}

/// A team's members by host. Hosts are numbered in the order of their first members.
pub(super) struct Hosts {
    pub members: Vec<Vec<usize>>,
    pub host_of: Vec<usize>,
    /// Whether each host's members follow each other in the team.
    pub consecutive: bool,
    /// The world ranks of the members here, and of each host's first member.
    neighbours: Vec<Rank>,
    leaders: Vec<Rank>,
}

/// A team as two tiers of circles.
pub(super) struct Tiers<'a> {
    /// The members on this host.
    pub local: Circle<'a>,
    /// Which of them leads: the root if it is here, else the first.
    pub head: usize,
    /// The leaders of all hosts, if this rank is one.
    pub leaders: Option<Circle<'a>>,
    /// The root's host.
    pub top: usize,
}

/// One collective operation of a team. It may take any number of steps.
pub struct Call {
    pub(super) roster: Rc<Roster>,
    pub(super) tag: i32,
    /// The first thing that went wrong. The operation goes on, so that no other rank hangs.
    failure: Cell<Option<Error>>,
    /// A rank whose part is missing from what this one passes on, so that its receivers fail too.
    pub(super) spoiled_by: Cell<Option<Rank>>,
    pub(super) may_use_board: bool,
}

impl Team {
    /// The team of `members`, given as world ranks, in which this rank is number `me`.
    pub fn new(runtime: &'static Runtime, context: u64, members: Rc<[Rank]>, me: u32) -> Self {
        Self::with_remote(runtime, context, members, me, None)
    }

    /// One side of an intercommunicator. Both sides use the same `context`.
    pub fn inter(
        runtime: &'static Runtime,
        context: u64,
        local: Rc<[Rank]>,
        me: u32,
        remote: Rc<[Rank]>,
    ) -> Self {
        Self::with_remote(runtime, context, local, me, Some(remote))
    }

    fn with_remote(
        runtime: &'static Runtime,
        context: u64,
        members: Rc<[Rank]>,
        me: u32,
        remote: Option<Rc<[Rank]>>,
    ) -> Self {
        let (calls, persistent_calls, background_calls, geography) = Default::default();
        let (me, host_terrain) = (me as usize, Terrain::of_host(runtime.world().crowded));
        Self(Rc::new(Roster {
            nameplate: runtime.nameplate(context, &members, remote.as_ref()),
            runtime,
            context,
            members,
            me,
            remote,
            host_terrain,
            calls,
            persistent_calls,
            background_calls,
            geography,
        }))
    }

    /// Chooses algorithms as on such a host, whatever machine runs the test.
    #[cfg(test)]
    pub(super) fn with_crowding(mut self, crowded: bool) -> Self {
        Rc::get_mut(&mut self.0).expect("a new team").host_terrain = Terrain::of_host(crowded);
        self
    }

    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.0.runtime
    }

    #[inline]
    pub fn me(&self) -> usize {
        self.0.me
    }

    /// Sets what `mpihost why` calls the communicator.
    pub fn set_name(&self, name: &str) {
        self.0.nameplate.name.replace(name.to_owned());
    }

    /// The number of members on this side.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.members.len()
    }

    /// The number of members on the other side of an intercommunicator.
    #[inline]
    pub fn remote_size(&self) -> Option<usize> {
        self.0.remote.as_ref().map(|remote| remote.len())
    }

    /// The next collective operation. All members must make their calls in the same order.
    #[inline]
    pub fn call(&self) -> Call {
        let call = self.call_in(0, draw(&self.0.calls));
        self.0.runtime.note_collective(self.0.context, call.tag);
        call
    }

    /// The same for a caller that stays until it is over, as do all members then.
    #[inline]
    pub fn blocking_call(&self) -> Call {
        let world = self.0.runtime.world();
        let mut call = self.call();
        // There is one board, and only one communicator's blocking calls cannot overlap.
        call.may_use_board = self.0.context == WORLD_CONTEXT | 1
            && self.0.geography().terrain == Terrain::Crowded
            && !world.keep_going;
        call
    }

    /// The next non-blocking operation. These never match blocking ones, so they are counted apart,
    /// as other libraries do: programs exist whose ranks interleave the two kinds differently.
    pub fn background_call(&self) -> Call {
        let call = self.call_in(3, draw(&self.0.background_calls));
        self.0.runtime.note_collective(self.0.context, call.tag);
        call
    }

    /// The next persistent operation, whose tag no later call takes while it lives.
    pub fn persistent_call(&self) -> Call {
        self.call_in(1, draw(&self.0.persistent_calls))
    }

    /// An operation that members recognise by `name`, whatever its order.
    pub fn call_tagged(&self, name: u32) -> Call {
        self.call_in(2, name)
    }

    #[inline]
    fn call_in(&self, range: u32, number: u32) -> Call {
        let tag = (range * TAG_RANGE + number % TAG_RANGE).cast_signed();
        Call {
            roster: Rc::clone(&self.0),
            tag,
            failure: Cell::new(None),
            spoiled_by: Cell::new(None),
            may_use_board: false,
        }
    }
}

#[inline]
fn draw(counter: &Cell<u32>) -> u32 {
    counter.replace(counter.get().wrapping_add(1))
}

impl Roster {
    #[inline]
    fn geography(&self) -> &Geography {
        self.geography.get_or_init(|| self.survey())
    }

    fn survey(&self) -> Geography {
        let world = self.runtime.world();
        let mut numbers = HashMap::new();
        let (mut members, mut host_of) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (index, rank) in self.members.iter().enumerate() {
            let host = *numbers.entry(world.host_of(*rank)).or_insert(members.len());
            members.resize_with(members.len().max(host + 1), Vec::new);
            members[host].push(index);
            host_of.push(host);
        }
        let mut everyone = self
            .members
            .iter()
            .chain(self.remote.iter().flat_map(|remote| remote.iter()));
        Geography {
            terrain: if members.len() > 1 {
                Terrain::Network
            } else {
                self.host_terrain
            },
            has_master: world.master.is_some() && everyone.any(|rank| *rank == 0),
            hosts: (members.len() > 1 && members.len() < host_of.len()).then(|| Hosts {
                consecutive: host_of.is_sorted(),
                neighbours: members[host_of[self.me]]
                    .iter()
                    .map(|index| self.members[*index])
                    .collect(),
                leaders: members.iter().map(|host| self.members[host[0]]).collect(),
                members,
                host_of,
            }),
        }
    }
}

impl Clone for Call {
    fn clone(&self) -> Self {
        Self {
            roster: Rc::clone(&self.roster),
            tag: self.tag,
            failure: Cell::new(None),
            spoiled_by: Cell::new(None),
            may_use_board: false,
        }
    }
}

impl Call {
    /// The members on this side, if all of them can take part.
    #[inline]
    pub(super) fn begin(&self) -> Result<Circle<'_>> {
        let geography = self.roster.geography();
        ensure!(
            !geography.has_master,
            UnsupportedOperation,
            "a collective operation needs rank 0, which in this job is a client that can only send \
             and receive; use MPI_Send and MPI_Recv with rank 0, or start the job without a master"
        );
        Ok(Circle::new(
            self,
            &self.roster.members,
            self.roster.me,
            geography.terrain,
        ))
    }

    #[inline]
    pub(super) fn end(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[cold]
    pub(super) fn fail(&self, error: Error) {
        self.failure.set(self.failure.take().or(Some(error)));
    }

    /// The other side of an intercommunicator. This rank has no place in that circle.
    #[inline]
    pub(super) fn remote(&self) -> Option<Circle<'_>> {
        let ranks = self.roster.remote.as_deref()?;
        Some(Circle::new(self, ranks, usize::MAX, Terrain::Network))
    }

    #[inline]
    pub(super) fn hosts(&self) -> Option<&Hosts> {
        self.roster.geography().hosts.as_ref()
    }

    /// Splits the team so that `root` leads its host.
    pub(super) fn tiers<'a>(&'a self, hosts: &'a Hosts, root: usize) -> Tiers<'a> {
        let Roster {
            members,
            me,
            host_terrain,
            ..
        } = &*self.roster;
        let (here, top) = (hosts.host_of[*me], hosts.host_of[root]);
        let seat = |member: usize| hosts.members[here].binary_search(&member).unwrap_or(0);
        let local = Circle::new(self, &hosts.neighbours, seat(*me), *host_terrain);
        let leaders =
            Circle::new(self, &hosts.leaders, here, Terrain::Network).replacing(top, members[root]);
        let head = seat(root);
        Tiers {
            local,
            head,
            leaders: (local.me == head).then_some(leaders),
            top,
        }
    }
}
