//! Serves what ranks ask of their daemon: facts about other ranks, and a way for datagrams to
//! ranks that they cannot reach themselves.

use wire::Rank;
use wire::control::{Body, Exchange, Fault, Packet, Report, To};
use wire::rank::{FromRank, ToRank};

use super::Job;
use crate::host::Host;
use crate::keeper::Seat;
use crate::ranks::Notes;

/// How many notes one seat may have served in one turn of the loop.
const NOTES_PER_TURN: usize = 64;

impl Job {
    pub(super) fn take_notes(&mut self, host: &mut Host) {
        let mut note = Vec::new();
        let mut more = false;
        for seat in self.ranks.seats() {
            match self.take_notes_from(host, seat, &mut note, false) {
                Ok(left) => more |= left,
                Err(fault) => {
                    self.has_notes = false;
                    return self.report(host, Report::Failed(fault));
                }
            }
        }
        self.has_notes = more;
    }

    /// Returns whether the seat may have more. A rank that has `exited` cannot be made to wait.
    pub(super) fn take_notes_from(
        &mut self,
        host: &mut Host,
        seat: Seat,
        note: &mut Vec<u8>,
        exited: bool,
    ) -> Result<bool, Fault> {
        let own = self.ranks.rank_in(seat);
        for _ in 0..NOTES_PER_TURN {
            if self.plan.master.is_some() && !exited && !host.desk.has_room(self.id(), own) {
                self.awaits_desk = true;
                return Ok(false);
            }
            if !self.ranks.notes.receive(seat, note)? {
                return Ok(false);
            }
            match postcard::from_bytes(note).map_err(|_| Notes::corrupt())? {
                FromRank::Publish { fact, value } => {
                    let answers = self.facts.publish(own, fact, value);
                    self.answer(host, answers);
                }
                FromRank::Lookup { rank, fact } => {
                    self.ranks.notes.count_lookup(self.plan.size())?;
                    if self.plan.keep_going {
                        self.survival.lookups.insert((own, rank, fact));
                    }
                    self.send_to_rank(
                        host,
                        rank,
                        Exchange::Lookup {
                            asker: own,
                            rank,
                            fact,
                        },
                    );
                }
                FromRank::Relay { to, datagram } => self.relay(host, to, datagram, true),
                FromRank::Master(data) => host.desk.store(self.id(), own, data),
            }
        }
        Ok(true)
    }

    /// Delivers a datagram or passes it on. `ours` says that a rank of this host sent it.
    pub fn relay(&mut self, host: &mut Host, to: Rank, datagram: &[u8], ours: bool) {
        if let Some(seat) = self.ranks.seat_of(to) {
            self.ranks.notes.offer(seat, &ToRank::Relayed { datagram });
        } else if let Some(behind) = self.plan.host_of(to) {
            self.neighbours.relay(host, behind, to, datagram, ours);
        }
    }

    pub(super) fn on_exchange(&mut self, host: &mut Host, exchange: Exchange) {
        match exchange {
            Exchange::Pmi {
                from,
                is_last,
                bytes,
            } => self.ranks.stock.on_piece(from, bytes, is_last),
            Exchange::Lookup { asker, rank, fact } => {
                let answer = self.facts.look_up(asker, rank, fact);
                self.answer(host, answer);
            }
            Exchange::Found {
                asker,
                rank,
                fact,
                value,
            } => {
                let is_open = self.survival.lookups.remove(&(asker, rank, fact));
                if let Some(seat) = self.ranks.seat_of(asker)
                    && (is_open || !self.plan.keep_going)
                {
                    let value = &value;
                    self.ranks
                        .notes
                        .answer(seat, &ToRank::Found { rank, fact, value });
                }
            }
        }
    }

    pub(super) fn answer(&mut self, host: &mut Host, answers: impl IntoIterator<Item = Exchange>) {
        for answer in answers {
            if let Exchange::Found { asker, .. } = answer {
                self.send_to_rank(host, asker, answer);
            }
        }
    }

    pub(super) fn send_to_rank(&mut self, host: &mut Host, rank: Rank, exchange: Exchange) {
        if let Some(to) = self.plan.host_of(rank).map(To::Host) {
            let body = Body::Exchange(exchange);
            self.send(host, Packet { to, body });
        }
    }
}
