//! Which hosts a survey measures when: rounds, in each of which a host is in at most one pair.

use super::{Effort, Pair};

/// Up to here pairs take turns, so that none disturbs another.
const FEW_HOSTS: u32 = 6;

pub fn survey(hosts: u32, effort: Effort) -> Vec<Vec<Pair>> {
    let most = match effort {
        Effort::Quick => 31,
        Effort::Full => 127,
    };
    let within = (0..hosts).map(|host| [host, host]).collect();
    let rounds = [within].into_iter().chain(tournament(hosts, most));
    match hosts {
        ..=FEW_HOSTS => rounds.flatten().map(|pair| vec![pair]).collect(),
        _ => rounds.collect(),
    }
}

/// A round-robin by the circle method, or `most` of its rounds, evenly spread.
fn tournament(hosts: u32, most: u32) -> impl Iterator<Item = Vec<Pair>> {
    // One seat stands outside the circle. With an odd number of hosts it is empty.
    let circle = hosts.next_multiple_of(2).saturating_sub(1);
    let played = circle.min(most);
    (0..played).map(move |number| {
        let turn = number * circle / played;
        let across = |step| [(turn + step) % circle, (turn + circle - step) % circle];
        ((1..=circle / 2).map(across).chain([[turn, circle]]))
            .map(|[a, b]| [a.min(b), a.max(b)])
            .filter(|&[_, last]| last < hosts)
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_pair_meets_once_and_no_host_is_in_two_at_a_time() {
        for hosts in [1, 2, 3, 6, 7, 8, 101, 128] {
            let rounds = survey(hosts, Effort::Full);

            for round in &rounds {
                let mut busy = HashSet::new();
                let mut is_free = |&[a, b]: &Pair| busy.insert(a) && (a == b || busy.insert(b));
                assert!(round.iter().all(&mut is_free), "{round:?}");
            }
            let mut pairs = rounds.concat();
            pairs.sort_unstable();
            let all = (0..hosts).flat_map(|a| (a..hosts).map(move |b| [a, b]));
            assert_eq!(pairs, all.collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_thousand_hosts_take_no_more_rounds_than_thirty_two() {
        let rounds = survey(1000, Effort::Quick);

        assert_eq!(rounds.len(), survey(32, Effort::Quick).len());
        assert!(rounds[1..].iter().all(|round| round.len() == 500));
    }
}
