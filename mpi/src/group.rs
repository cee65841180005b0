//! Ordered sets of processes. Every operation is local, and takes time linear in its groups.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use wire::Rank;

use crate::{Result, ensure};

/// Distinct world ranks, in the order of their ranks in the group. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group(Rc<[Rank]>);

/// How two groups relate, from the closest to the furthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// The same members in another order.
    Similar,
    Unequal,
}

impl FromIterator<Rank> for Group {
    fn from_iter<I: IntoIterator<Item = Rank>>(members: I) -> Self {
        Self(members.into_iter().collect())
    }
}

impl Group {
    #[inline]
    pub fn members(&self) -> &Rc<[Rank]> {
        &self.0
    }

    #[inline]
    pub fn size(&self) -> u32 {
        u32::try_from(self.0.len()).expect("a group is no larger than the world")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rank in this group of the process with this world rank.
    pub fn rank_of(&self, member: Rank) -> Option<u32> {
        self.ranked()
            .find_map(|(other, rank)| (other == member).then_some(rank))
    }

    /// The world rank of the process with this rank in the group.
    #[inline]
    pub fn member(&self, rank: impl Into<i64>) -> Result<Rank> {
        let rank = rank.into();
        let member = usize::try_from(rank)
            .ok()
            .and_then(|index| self.0.get(index));
        member.copied().ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    fn no_such_rank(&self, rank: i64) -> crate::Error {
        match self.size() {
            0 => crate::error!(Rank, "there is no rank {rank}: the group is empty"),
            size => crate::error!(
                Rank,
                "there is no rank {rank}: ranks run from 0 to {}",
                size - 1
            ),
        }
    }

    /// Maps world ranks to ranks in this group.
    pub fn ranks(&self) -> HashMap<Rank, u32> {
        self.ranked().collect()
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self == other {
            Likeness::Identical
        } else if self.size() == other.size() && self.contains(other) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.difference(self).is_empty()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.difference(self).iter()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let others: HashSet<_> = other.iter().collect();
        self.iter()
            .filter(|member| others.contains(member))
            .collect()
    }

    pub fn difference(&self, other: &Self) -> Self {
        let others: HashSet<_> = other.iter().collect();
        self.iter()
            .filter(|member| !others.contains(member))
            .collect()
    }

    /// The processes with these ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut seen = HashSet::new();
        let member = |rank| {
            ensure!(seen.insert(rank), Rank, "rank {rank} is listed twice");
            self.member(rank)
        };
        ranks.into_iter().map(member).collect()
    }

    /// The processes in these `[first, last, stride]` ranges, in this order.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        for &[first, last, stride] in ranges {
            ensure!(
                stride != 0 && (first == last || (first < last) == (stride > 0)),
                Arg,
                "a stride of {stride} does not lead from rank {first} to rank {last}"
            );
        }
        self.include(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| first + step * stride)
        }))
    }

    pub fn iter(&self) -> impl Iterator<Item = Rank> {
        self.0.iter().copied()
    }

    fn ranked(&self) -> impl Iterator<Item = (Rank, u32)> {
        self.iter().zip(0..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Class;

    fn group<const N: usize>(members: [Rank; N]) -> Group {
        members.into_iter().collect()
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let (first, second) = (group([4, 2, 0]), group([0, 1, 4]));
        assert_eq!(first.union(&second), group([4, 2, 0, 1]));
        assert_eq!(first.intersection(&second), group([4, 0]));
        assert_eq!(first.difference(&second), group([2]));
        assert_eq!(first.compare(&second), Likeness::Unequal);
        assert_eq!(first.compare(&group([0, 2, 4])), Likeness::Similar);
    }

    #[test]
    fn ranges_run_both_ways_and_may_overshoot() {
        let picked = group([10, 11, 12, 13, 14]).include_ranges(&[[4, 0, -2], [1, 5, 7]]);
        assert_eq!(picked, Ok(group([14, 12, 10, 11])));
    }

    #[test]
    fn bad_ranges_are_refused_without_being_expanded() {
        let class = |range| group([0, 1]).include_ranges(&[range]).unwrap_err().class();
        assert_eq!(class([0, i32::MAX, 1]), Class::Rank);
        assert_eq!(class([0, 1, 0]), Class::Arg);
        assert_eq!(class([1, 0, 1]), Class::Arg);
    }
}
