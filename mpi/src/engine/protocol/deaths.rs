//! What becomes of operations when a rank dies in a job that keeps going.

use std::collections::BTreeSet;

use wire::Rank;

use super::Protocol;
use super::fetch::Copy;
use super::receive::Content;
use super::requests::State;
use crate::engine::message::{Failure, Pattern};

#[derive(Default)]
pub struct Deaths {
    ranks: BTreeSet<Rank>,
    /// Which death has interrupted a wildcard in which context.
    told: BTreeSet<(u64, Rank)>,
}

impl Protocol {
    #[inline]
    pub fn is_dead(&self, rank: Rank) -> bool {
        self.deaths.ranks.contains(&rank)
    }

    pub fn has_deaths(&self) -> bool {
        !self.deaths.ranks.is_empty()
    }

    /// Fails all that still needs `dead`, of which no more frames may be handled. Messages that
    /// have arrived whole can still be received.
    pub fn bury(&mut self, dead: Rank) {
        if !self.deaths.ranks.insert(dead) {
            return;
        }
        let peer = &mut self.peers[dead as usize];
        (peer.inflow, peer.outbox) = Default::default();
        self.backlog.retain(|&to| to != dead);
        self.copies
            .retain(|(Copy::Read { from: peer, .. } | Copy::Write(peer, _))| *peer != dead);
        for message in self
            .waiting
            .values_mut()
            .filter(|message| message.peer == dead)
        {
            if message.whole().is_none() {
                message.content = Content::Lost(message.arrival().len);
            }
        }
        let ids: Vec<_> = self.requests.ids().collect();
        for id in ids {
            let request = &self.requests[id];
            match request.state {
                State::Posted if request.label.peer == Some(dead) => {
                    self.posted.take_where(|posted| posted == id);
                }
                State::Sending { to: peer } | State::Receiving { from: peer } if peer == dead => {}
                _ => continue,
            }
            self.requests.fail(id, Failure::Dead(dead));
        }
    }

    /// The death that should end a wait for `pattern`. A wildcard may have been waiting for the
    /// dead or for the living, so each death among a context's members ends one such wait.
    pub fn death_for(
        &mut self,
        pattern: Pattern,
        is_member: impl Fn(u64, Rank) -> bool,
    ) -> Option<Rank> {
        let Deaths { ranks, told } = &mut self.deaths;
        let context = pattern.context;
        match pattern.peer {
            Some(peer) => ranks.get(&peer).copied(),
            None => (ranks.iter().copied())
                .find(|&dead| told.insert((context, dead)) && is_member(context, dead)),
        }
    }

    /// Fails the posted receives for which there is a [`Self::death_for`]. True if there were any.
    pub fn interrupt_receives(&mut self, is_member: impl Fn(u64, Rank) -> bool) -> bool {
        let is_posted = |&id: &_| self.requests[id].state == State::Posted;
        let posted: Vec<_> = self.requests.ids().filter(is_posted).collect();
        let mut any = false;
        for id in posted {
            if let Some(dead) = self.death_for(self.requests[id].label, &is_member) {
                self.posted.take_where(|posted| posted == id);
                self.requests.fail(id, Failure::Dead(dead));
                any = true;
            }
        }
        any
    }
}
