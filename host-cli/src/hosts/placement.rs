//! Decides which rank runs on which host.
//!
//! A list gives one round of slots. Ranks take them in order, and go round again when there are
//! more ranks than slots.

use std::collections::HashMap;

use super::{Entry, Host, Slots};

#[expect(clippy::cast_possible_truncation, reason = "the limit is small")]
const MAX_RANKS_PER_HOST: u32 = channel::MAX_RANKS as u32;

/// The distinct hosts of a job, numbered in order of first mention.
#[derive(Debug, Default)]
pub struct Roster {
    hosts: Vec<Host>,
    numbers: HashMap<(String, u16), usize>,
}

impl Roster {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut roster = Self::default();
        for Entry { host, .. } in entries {
            roster.numbers.entry(host.identity()).or_insert_with(|| {
                roster.hosts.push(host.clone());
                roster.hosts.len() - 1
            });
        }
        roster
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The number of a host that is in the roster.
    pub fn number(&self, host: &Host) -> usize {
        self.numbers[&host.identity()]
    }
}

/// The order in which ranks take slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// Deal ranks to the hosts in turn, instead of filling one after another.
    pub by_node: bool,
    /// Replaces every host's slot count.
    pub per_host: Option<u32>,
}

/// Where one rank runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Its number in the [`Roster`].
    pub host: usize,
    pub core: Option<u32>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CannotPlace {
    #[error(
        "cannot place {wanted} ranks: max_slots allows only {room}; \
         add a host or raise max_slots"
    )]
    OverMaxSlots { wanted: u32, room: usize },
    #[error(
        "cannot place more than {MAX_RANKS_PER_HOST} ranks of a job on {host}; \
         add a host or ask for fewer"
    )]
    HostFull { host: String },
}

/// Hands out the slots of one host list.
#[derive(Debug)]
pub struct Placer<'a> {
    roster: &'a Roster,
    round: Vec<Slot>,
    next: usize,
    max_slots: Vec<Option<u32>>,
    placed: Vec<u32>,
}

impl<'a> Placer<'a> {
    /// `roster` holds every host of `entries`, and `cpus` counts the usable CPUs of each.
    pub fn new(roster: &'a Roster, cpus: &[u32], entries: &[Entry], mapping: Mapping) -> Self {
        let hosts = roster.hosts.len();
        let numbers: Vec<_> = entries.iter().map(|e| roster.number(&e.host)).collect();
        let mut mentions = vec![0; hosts];
        let mut max_slots = vec![None; hosts];
        for (entry, &host) in entries.iter().zip(&numbers) {
            mentions[host] += 1;
            if let Some(most) = entry.max_slots {
                max_slots[host] = Some(most.saturating_add(max_slots[host].unwrap_or(0)));
            }
        }

        // Each slot goes with its position on its host, which is its turn when ranks are dealt.
        let mut round = Vec::new();
        let mut offered = vec![0; hosts];
        for (entry, &host) in entries.iter().zip(&numbers) {
            let (count, core) = match (mapping.per_host, entry.slots) {
                (Some(count), _) if offered[host] == 0 => (count, None),
                (Some(_), _) => continue,
                (None, Slots::Count(count)) => (count, None),
                (None, Slots::Core(core)) => (1, Some(core)),
                (None, Slots::Unstated) if mentions[host] > 1 => (1, None),
                (None, Slots::Unstated) => (cpus[host].max(1), None),
            };
            // A larger machine still takes what it can, but a count that was asked for is refused.
            let most = MAX_RANKS_PER_HOST + u32::from(mapping.per_host.is_some());
            for _ in 0..count.min(most - offered[host]) {
                round.push((offered[host], Slot { host, core }));
                offered[host] += 1;
            }
        }
        if mapping.by_node {
            round.sort_by_key(|&(turn, _)| turn);
        }

        Self {
            roster,
            round: round.into_iter().map(|(_, slot)| slot).collect(),
            next: 0,
            max_slots,
            placed: vec![0; hosts],
        }
    }

    /// How many ranks fill every slot once.
    pub fn slots(&self) -> u32 {
        u32::try_from(self.round.len()).unwrap_or(u32::MAX)
    }

    /// Places the next `wanted` ranks.
    pub fn place(&mut self, wanted: u32) -> Result<Vec<Slot>, CannotPlace> {
        let mut slots = Vec::new();
        for _ in 0..wanted {
            let slot = self.next_slot().ok_or(CannotPlace::OverMaxSlots {
                wanted,
                room: slots.len(),
            })?;
            self.placed[slot.host] += 1;
            if self.placed[slot.host] > MAX_RANKS_PER_HOST {
                let host = self.roster.hosts[slot.host].name.clone();
                return Err(CannotPlace::HostFull { host });
            }
            slots.push(slot);
        }
        Ok(slots)
    }

    fn next_slot(&mut self) -> Option<Slot> {
        for _ in 0..self.round.len() {
            let slot = self.round[self.next];
            self.next = (self.next + 1) % self.round.len();
            if self.max_slots[slot.host].is_none_or(|most| self.placed[slot.host] < most) {
                return Some(slot);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::parse_list;

    const BY_SLOT: Mapping = Mapping {
        by_node: false,
        per_host: None,
    };
    const BY_NODE: Mapping = Mapping {
        by_node: true,
        per_host: None,
    };

    /// Each rank's host and core, on hosts that have 4 CPUs.
    fn place(list: &str, mapping: Mapping, ranks: Option<u32>) -> Result<String, CannotPlace> {
        let entries = parse_list(list).unwrap();
        let roster = Roster::of(&entries);
        let cpus = vec![4; roster.hosts().len()];
        let mut placer = Placer::new(&roster, &cpus, &entries, mapping);
        let describe = |slot: &Slot| {
            let core = slot.core.map(|core| core.to_string()).unwrap_or_default();
            format!("{}{core}", roster.hosts()[slot.host].name)
        };
        let slots = placer.place(ranks.unwrap_or(placer.slots()))?;
        Ok(slots.iter().map(describe).collect())
    }

    #[test]
    fn a_bare_host_has_a_slot_for_each_cpu() {
        assert_eq!(place("a,b:1", BY_SLOT, None).unwrap(), "aaaab");
    }

    #[test]
    fn repeats_add_up_in_the_order_given() {
        assert_eq!(place("a,A,a", BY_SLOT, None).unwrap(), "aaa");
        assert_eq!(place("a:2,b:1,a slots=1", BY_SLOT, None).unwrap(), "aaba");
    }

    #[test]
    fn more_ranks_than_slots_go_round_again() {
        assert_eq!(place("a:2,b:1", BY_SLOT, Some(7)).unwrap(), "aabaaba");
    }

    #[test]
    fn by_node_deals_until_a_host_is_full() {
        assert_eq!(place("a:3,b:1,c:2", BY_NODE, None).unwrap(), "abcaca");
    }

    #[test]
    fn ranks_per_host_replace_the_slots() {
        let two_each = Mapping {
            per_host: Some(2),
            ..BY_SLOT
        };
        assert_eq!(place("a:8,b:1,a", two_each, None).unwrap(), "aabb");
    }

    #[test]
    fn each_pinned_line_is_one_rank() {
        let list = "a:6660:1,b:6660:0,a:6660:0";
        assert_eq!(place(list, BY_SLOT, None).unwrap(), "a1b0a0");
    }

    #[test]
    fn max_slots_turns_extra_ranks_to_other_hosts() {
        let list = "a slots=1 max_slots=2,b:1";
        assert_eq!(place(list, BY_SLOT, Some(6)).unwrap(), "ababbb");
        assert_eq!(
            place("a max_slots=2", BY_SLOT, Some(3)),
            Err(CannotPlace::OverMaxSlots { wanted: 3, room: 2 })
        );
    }

    #[test]
    fn a_host_takes_128_ranks_and_no_more() {
        assert_eq!(place("a:256,b:1", BY_SLOT, None).unwrap().len(), 129);
        assert_eq!(
            place("a", BY_SLOT, Some(u32::MAX)),
            Err(CannotPlace::HostFull { host: "a".into() })
        );
    }
}
