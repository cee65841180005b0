//! A host's part in keeping a job going: it tells its ranks who has died, and finds its way back
//! into the tree when its parent is lost.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wire::Rank;
use wire::control::{Exchange, Order, To};
use wire::rank::{Fact, ToRank};

use super::Job;
use crate::carrier::Peer;
use crate::host::Host;

/// How long a host without a parent waits for another: for a few more above it to be found dead.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(15);
/// After a death, how often open lookups are made again.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Survival {
    dead: BTreeSet<Rank>,
    /// Whether the parent is the client, above which there is nobody.
    pub is_under_client: bool,
    /// Whether the parent's goodbye will not mean that the job is over.
    pub stays: bool,
    /// Who will be the parent once the present one is lost, and whether that is the client.
    foster: Option<(Peer, bool)>,
    orphaned_until: Option<Instant>,
    /// Who waits for which rank's fact. Question or answer may have been in a host that died.
    pub lookups: BTreeSet<(Rank, Rank, Fact)>,
    next_lookups: Option<Instant>,
}

impl Survival {
    pub fn deadline(&self) -> Option<Instant> {
        let lookups = self.next_lookups.filter(|_| !self.lookups.is_empty());
        link::earliest(self.orphaned_until, lookups)
    }

    /// Forgets the foster parent if it is `peer`, or in any case with `None`, and returns it.
    pub fn drop_foster(&mut self, peer: Option<Peer>) -> Option<Peer> {
        let is_meant = |(foster, _): &mut (Peer, bool)| peer.is_none_or(|peer| peer == *foster);
        self.foster.take_if(is_meant).map(|(foster, _)| foster)
    }
}

impl Job {
    /// Takes `peer` for a parent, but only once the present one is lost: `peer` may itself be the
    /// one that is cut off.
    pub fn on_adoption(&mut self, host: &mut Host, peer: Peer, by_client: bool) {
        if self.released || !self.plan.keep_going {
            return host.close(peer);
        }
        host.owners.insert(peer, self.key);
        let earlier = self.survival.foster.replace((peer, by_client));
        earlier.into_iter().for_each(|(peer, _)| host.close(peer));
        if self.survival.orphaned_until.is_some() {
            self.rejoin(host);
        }
    }

    /// Returns whether the job goes on here without the parent that it has just lost.
    pub(super) fn outlive_parent(&mut self, host: &mut Host, said_goodbye: bool) -> bool {
        let is_dismissed = said_goodbye && !std::mem::take(&mut self.survival.stays);
        if self.survival.foster.is_some() {
            self.rejoin(host);
        } else if self.plan.keep_going && !is_dismissed && !self.survival.is_under_client {
            self.survival.orphaned_until = Some(Instant::now() + ADOPTION_PATIENCE);
        } else {
            return false;
        }
        true
    }

    fn rejoin(&mut self, host: &mut Host) {
        if let Some((parent, is_client)) = self.survival.foster.take() {
            (self.survival.orphaned_until, self.survival.is_under_client) = (None, is_client);
            self.neighbours.parent = Some(parent);
            self.neighbours.await_parent(host, true);
            self.order(host, To::All, Order::Repeat);
        }
    }

    pub(super) fn bury(&mut self, ranks: Vec<Rank>) {
        for rank in ranks
            .into_iter()
            .filter(|&rank| self.survival.dead.insert(rank))
        {
            for seat in self.ranks.seats() {
                self.ranks.notes.tell(seat, &ToRank::Dead(rank));
            }
        }
        let Survival { dead, lookups, .. } = &mut self.survival;
        lookups.retain(|(asker, rank, _)| !dead.contains(asker) && !dead.contains(rank));
        self.survival.next_lookups = Some(Instant::now());
    }

    pub(super) fn survive(&mut self, host: &mut Host, now: Instant) {
        if self
            .survival
            .orphaned_until
            .take_if(|due| *due <= now)
            .is_some()
        {
            log::warn!("job {} has found no new parent", self.id());
            self.release(host);
        }
        if self.survival.next_lookups.is_some_and(|due| due <= now) {
            self.survival.next_lookups = Some(now + LOOKUP_INTERVAL);
            for (asker, rank, fact) in self.survival.lookups.clone() {
                self.send_to_rank(host, rank, Exchange::Lookup { asker, rank, fact });
            }
        }
    }
}
