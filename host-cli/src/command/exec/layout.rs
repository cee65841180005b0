//! Gives each of a job's programs its hosts, and then its ranks.

use anyhow::Result;
use mpihost::client::Placement;
use mpihost::hosts::placement::{Mapping, Placer, Roster};
use mpihost::hosts::{Entry, Host, Slots};

use super::Arguments;
use crate::command::Usage;

/// The hosts of a job, before their CPUs are known.
pub struct Layout {
    pub roster: Roster,
    /// Whether the embedded daemon serves, as the only host.
    pub is_local: bool,
    lists: Vec<Vec<Entry>>,
    shares: Vec<Share>,
    mapping: Mapping,
}

/// What one program gets.
struct Share {
    /// An index into the lists. Programs with the same list take its slots one after another.
    list: usize,
    ranks: Option<u32>,
}

impl Layout {
    pub fn new(programs: &[Arguments]) -> Result<Self> {
        let first = &programs[0];
        let catalogue = first.hosts.catalogue()?;
        let mut named: Vec<&[String]> = Vec::new();
        let mut shares = Vec::new();
        for program in programs {
            // Without a host file, the first program's -H also serves those that give none.
            let own = match &program.hosts.hosts[..] {
                [] if first.hosts.hostfile.is_none() => &first.hosts.hosts,
                own => own,
            };
            let list = named.iter().position(|other| *other == own);
            let list = list.unwrap_or_else(|| {
                named.push(own);
                named.len() - 1
            });
            let ranks = program.program.np;
            shares.push(Share { list, ranks });
        }

        let lists = named.iter().map(|values| catalogue.choose(values));
        let lists: Vec<_> = lists.collect::<Result<_>>()?;
        let is_local = lists.iter().any(Option::is_none);
        if is_local && lists.len() > 1 {
            return Err(Usage("give -H to the first program too, or a host file".into()).into());
        }
        let this_machine = || vec![Entry::bare(Host::named("localhost"))];
        let lists = lists.into_iter().map(|l| l.unwrap_or_else(this_machine));
        let lists: Vec<_> = lists.collect();

        let mut mapping = first.job.map_by.unwrap_or_default();
        mapping.per_host = first.job.ppn.or(mapping.per_host);
        Ok(Self {
            roster: Roster::of(lists.iter().flatten()),
            is_local,
            lists,
            shares,
            mapping,
        })
    }

    /// Whether the placement depends on the hosts' CPUs.
    pub fn needs_cpus(&self) -> bool {
        let is_bare = |entry: &Entry| entry.slots == Slots::Unstated;
        let has_bare_host = |list: &Vec<Entry>| {
            let mut counts = vec![(0, false); self.roster.hosts().len()];
            for entry in list {
                let (mentions, bare) = &mut counts[self.roster.number(&entry.host)];
                (*mentions, *bare) = (*mentions + 1, is_bare(entry));
            }
            counts.contains(&(1, true))
        };
        self.mapping.per_host.is_none() && self.lists.iter().any(has_bare_host)
    }

    /// Places every rank, given the usable CPUs of each host of the roster.
    pub fn place(&self, cpus: &[u32]) -> Result<Vec<Placement>> {
        let placer = |list: &Vec<Entry>| Placer::new(&self.roster, cpus, list, self.mapping);
        let mut placers: Vec<_> = self.lists.iter().map(placer).collect();
        let mut ranks = Vec::new();
        for (program, share) in self.shares.iter().enumerate() {
            let placer = &mut placers[share.list];
            let is_alone = self.shares.len() == 1;
            let default = if is_alone { placer.slots() } else { 1 };
            let slots = placer.place(share.ranks.unwrap_or(default))?;
            ranks.extend(slots.iter().map(|slot| Placement {
                host: slot.host,
                program,
                core: slot.core,
            }));
        }
        Ok(ranks)
    }
}
