//! Groups.

use std::rc::Rc;

use mpi::Result;
use mpi::group::{Group, Likeness};

use crate::argument::{Array, Out, length};
use crate::constants::*;
use crate::environment::session::Session;
use crate::handle::GroupHandle;
use crate::library::Library;

exports!("group");

impl Library {
    pub fn add_group(&self, group: Group, session: Option<Rc<Session>>) -> Result<GroupHandle> {
        if group.is_empty() {
            Ok(MPI_GROUP_EMPTY)
        } else {
            self.groups.insert((group, session))
        }
    }

    pub fn group(&self, handle: GroupHandle) -> Result<Group> {
        match handle {
            MPI_GROUP_EMPTY => Ok(Group::default()),
            _ => self.groups.with(handle, |(group, _)| group.clone()),
        }
    }

    /// The session that a group descends from.
    pub(super) fn session_of(&self, handle: GroupHandle) -> Option<Rc<Session>> {
        self.groups.get(handle).ok()?.1
    }
}

pub(super) fn likeness(likeness: Likeness) -> i32 {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    }
}

pub(super) fn rank_or_undefined(rank: Option<u32>) -> i32 {
    rank.map_or(MPI_UNDEFINED, u32::cast_signed)
}

fn group_size(library: &Library, group: GroupHandle, size: Out<i32>) -> Result<()> {
    size.set(library.group(group)?.size().cast_signed())
}

fn group_rank(library: &Library, group: GroupHandle, rank: Out<i32>) -> Result<()> {
    rank.set(rank_or_undefined(
        library.group(group)?.rank_of(library.runtime.world().rank),
    ))
}

fn group_translate_ranks(
    library: &Library,
    from: GroupHandle,
    n: i32,
    ranks: Array<i32>,
    to: GroupHandle,
    translated: Out<i32>,
) -> Result<()> {
    let (from, to) = (library.group(from)?, library.group(to)?);
    // Programs often translate one rank at a time, for which a map would cost more than it saves.
    let map = (n > 16).then(|| to.ranks());
    let find = |member| {
        map.as_ref()
            .map_or_else(|| to.rank_of(member), |map| map.get(&member).copied())
    };
    let translate = |&rank| match rank {
        MPI_PROC_NULL => Ok(rank),
        _ => from.member(rank).map(find).map(rank_or_undefined),
    };
    let ranks: Result<Vec<_>> = ranks
        .slice(length(n, "n")?)?
        .iter()
        .map(translate)
        .collect();
    translated.set_all(ranks?)
}

fn group_compare(
    library: &Library,
    first: GroupHandle,
    second: GroupHandle,
    result: Out<i32>,
) -> Result<()> {
    result.set(likeness(
        library.group(first)?.compare(&library.group(second)?),
    ))
}

fn combine(
    library: &Library,
    [first, second]: [GroupHandle; 2],
    operation: fn(&Group, &Group) -> Group,
    new: Out<GroupHandle>,
) -> Result<()> {
    let group = operation(&library.group(first)?, &library.group(second)?);
    new.set_with(|| {
        library.add_group(
            group,
            library.session_of(first).or(library.session_of(second)),
        )
    })
}

fn group_union(
    library: &Library,
    first: GroupHandle,
    second: GroupHandle,
    new: Out<GroupHandle>,
) -> Result<()> {
    combine(library, [first, second], Group::union, new)
}

fn group_intersection(
    library: &Library,
    first: GroupHandle,
    second: GroupHandle,
    new: Out<GroupHandle>,
) -> Result<()> {
    combine(library, [first, second], Group::intersection, new)
}

fn group_difference(
    library: &Library,
    first: GroupHandle,
    second: GroupHandle,
    new: Out<GroupHandle>,
) -> Result<()> {
    combine(library, [first, second], Group::difference, new)
}

fn select(
    library: &Library,
    group: GroupHandle,
    new: Out<GroupHandle>,
    pick: impl FnOnce(&Group) -> Result<Group>,
) -> Result<()> {
    new.set_with(|| library.add_group(pick(&library.group(group)?)?, library.session_of(group)))
}

fn listed(group: &Group, n: i32, ranks: Array<i32>) -> Result<Group> {
    group.include(
        ranks
            .slice(length(n, "n")?)?
            .iter()
            .map(|&rank| rank.into()),
    )
}

fn in_ranges(group: &Group, n: i32, ranges: Array<[i32; 3]>) -> Result<Group> {
    group.include_ranges(ranges.slice(length(n, "n")?)?)
}

fn group_incl(
    library: &Library,
    group: GroupHandle,
    n: i32,
    ranks: Array<i32>,
    new: Out<GroupHandle>,
) -> Result<()> {
    select(library, group, new, |group| listed(group, n, ranks))
}

fn group_excl(
    library: &Library,
    group: GroupHandle,
    n: i32,
    ranks: Array<i32>,
    new: Out<GroupHandle>,
) -> Result<()> {
    select(library, group, new, |group| {
        Ok(group.difference(&listed(group, n, ranks)?))
    })
}

fn group_range_incl(
    library: &Library,
    group: GroupHandle,
    n: i32,
    ranges: Array<[i32; 3]>,
    new: Out<GroupHandle>,
) -> Result<()> {
    select(library, group, new, |group| in_ranges(group, n, ranges))
}

fn group_range_excl(
    library: &Library,
    group: GroupHandle,
    n: i32,
    ranges: Array<[i32; 3]>,
    new: Out<GroupHandle>,
) -> Result<()> {
    select(library, group, new, |group| {
        Ok(group.difference(&in_ranges(group, n, ranges)?))
    })
}

fn group_free(library: &Library, group: Out<GroupHandle>) -> Result<()> {
    // Constructors give out the empty group, so programs free it like any other.
    if group.get()? != MPI_GROUP_EMPTY {
        library.groups.remove(group.get()?)?;
    }
    group.set(MPI_GROUP_NULL)
}
