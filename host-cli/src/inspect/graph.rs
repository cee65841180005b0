//! Finds the ranks that can never go on, and the cycles among them.
//!
//! A blocked rank goes on once *any* rank that it waits for acts. That errs towards "can go on", so
//! what is left is stuck for certain.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wire::Rank;
use wire::inspect::RankSet;

/// The ranks that can do nothing by themselves, each with those that could make it go on. A rank
/// that has exited has none. All other ranks are free to act.
pub type Waits = BTreeMap<Rank, RankSet>;

/// Keeps the ranks that no free rank can reach.
pub fn stuck(mut waits: Waits) -> Waits {
    // Ranks that wait for the same set, as wildcard receives do, count once.
    let mut waiters = HashMap::<RankSet, Vec<Rank>>::new();
    for (&rank, peers) in &waits {
        waiters.entry(peers.clone()).or_default().push(rank);
    }
    let (sets, mut waiters): (Vec<_>, Vec<_>) = waiters.into_iter().unzip();

    let mut sets_with = HashMap::<Rank, Vec<usize>>::new();
    let mut opened = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        // This ends at the first free rank, so a set of any size takes no more steps than `waits`.
        if set.iter().all(|peer| waits.contains_key(&peer)) {
            set.iter()
                .for_each(|peer| sets_with.entry(peer).or_default().push(index));
        } else {
            opened.push(index);
        }
    }
    while let Some(index) = opened.pop() {
        for rank in std::mem::take(&mut waiters[index]) {
            waits.remove(&rank);
            opened.extend(sets_with.remove(&rank).unwrap_or_default());
        }
    }
    waits
}

/// Disjoint cycles among `stuck` ranks, each from its lowest rank.
pub fn cycles(stuck: &Waits) -> Vec<Vec<Rank>> {
    let is_waiting = |rank: &Rank| stuck.get(rank).is_some_and(|peers| !peers.is_empty());
    let next = |rank: &Rank| {
        let peers = stuck.get(rank)?;
        let only_itself = peers.iter().eq([*rank]);
        (peers.iter()).find(|peer| (peer != rank || only_itself) && is_waiting(peer))
    };
    let (mut seen, mut cycles) = (BTreeSet::new(), Vec::new());
    for &start in stuck.keys() {
        let walk = std::iter::successors(Some(start), next);
        let mut path: Vec<_> = walk.take_while(|&rank| seen.insert(rank)).collect();
        let end = path.last().and_then(next);
        if let Some(entry) = path.iter().position(|&rank| Some(rank) == end) {
            let mut cycle = path.split_off(entry);
            let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at]);
            cycle.rotate_left(lowest.unwrap_or(0));
            cycles.push(cycle);
        }
    }
    cycles.sort();
    cycles
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn waits(edges: &[(Rank, &[Rank])]) -> Waits {
        let entry = |(rank, peers): &(Rank, &[Rank])| (*rank, peers.iter().copied().collect());
        edges.iter().map(entry).collect()
    }

    #[test]
    fn a_cycle_is_named_without_the_ranks_that_hang_from_it() {
        let stuck = stuck(waits(&[
            (0, &[3]),
            (1, &[2]),
            (2, &[3]),
            (3, &[1]),
            (4, &[4]),
        ]));

        assert_eq!(stuck.len(), 5);
        assert_eq!(cycles(&stuck), [vec![1, 2, 3], vec![4]]);
    }

    #[test]
    fn one_free_sender_is_enough_for_a_wildcard() {
        assert!(stuck(waits(&[(0, &[0, 1, 2]), (1, &[0])])).is_empty());
    }

    #[test]
    fn waiting_for_a_rank_that_has_exited_is_no_cycle() {
        let stuck = stuck(waits(&[(0, &[0, 1]), (1, &[])]));

        assert_eq!(stuck.len(), 2);
        assert!(cycles(&stuck).is_empty());
    }

    #[test]
    fn a_chain_of_100_000_ranks_is_freed_by_its_last() {
        let chain = (0..100_000).map(|rank| (rank, RankSet::from_iter([rank + 1])));
        assert!(stuck(chain.collect()).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn stuck_ranks_are_those_left_after_freeing_one_at_a_time(
            edges in btree_map(0..9u32, vec(0..9u32, 0..3), 5..9),
        ) {
            let all: Waits = edges.into_iter().map(|(rank, peers)| (rank, peers.into_iter().collect())).collect();
            let mut left = all.clone();
            for _ in 0..9 {
                let before = left.clone();
                left.retain(|_, peers| peers.iter().all(|peer| before.contains_key(&peer)));
            }

            prop_assert_eq!(&stuck(all), &left);
            for cycle in cycles(&left) {
                for (rank, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                    prop_assert!(left[rank].contains(*next));
                }
            }
        }
    }
}
