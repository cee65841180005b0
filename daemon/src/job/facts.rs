//! What this host's ranks have published, and who is waiting for what they have not. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wire::Rank;
use wire::control::Exchange;
use wire::rank::{Epoch, Fact};

/// A card holds a few addresses and a key share.
const MAX_VALUE: usize = 2048;
/// How many of a rank's cards are kept. Nobody can be many programs behind it and still talk to it.
const KEPT_CARDS: usize = 64;

#[derive(Default)]
struct Owner {
    cards: BTreeMap<Epoch, Vec<u8>>,
    /// Every program up to this one has ended.
    left: Epoch,
    waiting: BTreeSet<(Fact, Rank)>,
}

impl Owner {
    fn value(&self, fact: Fact) -> Option<&[u8]> {
        match fact {
            Fact::Card(epoch) => self.cards.get(&epoch).map(Vec::as_slice),
            Fact::Left(epoch) => (epoch <= self.left).then_some(&[]),
        }
    }
}

#[derive(Default)]
pub struct Facts {
    owners: HashMap<Rank, Owner>,
}

impl Facts {
    /// Returns the answers that were waiting for this.
    pub fn publish(&mut self, rank: Rank, fact: Fact, value: &[u8]) -> Vec<Exchange> {
        let owner = self.owners.entry(rank).or_default();
        match fact {
            Fact::Card(epoch) => {
                owner
                    .cards
                    .insert(epoch, value[..value.len().min(MAX_VALUE)].to_vec());
                if owner.cards.len() > KEPT_CARDS {
                    owner.cards.pop_first();
                }
                owner.left = owner.left.max(epoch.saturating_sub(1));
            }
            Fact::Left(epoch) => owner.left = owner.left.max(epoch),
        }
        let waiting = std::mem::take(&mut owner.waiting).into_iter();
        waiting
            .filter_map(|(fact, asker)| self.look_up(asker, rank, fact))
            .collect()
    }

    /// A rank that has exited has left, whichever program of it is asked about.
    pub fn exited(&mut self, rank: Rank) -> Vec<Exchange> {
        self.publish(rank, Fact::Left(Epoch::MAX), &[])
    }

    /// Answers now, or from a later [`Self::publish`].
    pub fn look_up(&mut self, asker: Rank, rank: Rank, fact: Fact) -> Option<Exchange> {
        let owner = self.owners.entry(rank).or_default();
        let Some(value) = owner.value(fact).map(<[u8]>::to_vec) else {
            owner.waiting.insert((fact, asker));
            return None;
        };
        Some(Exchange::Found {
            asker,
            rank,
            fact,
            value,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(asker: Rank, fact: Fact, value: &[u8]) -> Exchange {
        let value = value.to_vec();
        Exchange::Found {
            asker,
            rank: 0,
            fact,
            value,
        }
    }

    #[test]
    fn an_early_lookup_is_answered_once_the_card_is_there() {
        let mut facts = Facts::default();
        assert_eq!(facts.look_up(5, 0, Fact::Card(1)), None);

        assert_eq!(
            facts.publish(0, Fact::Card(1), b"x"),
            [found(5, Fact::Card(1), b"x")]
        );
        assert_eq!(
            facts.look_up(6, 0, Fact::Card(1)),
            Some(found(6, Fact::Card(1), b"x"))
        );
        assert_eq!(facts.exited(0), []);
    }

    #[test]
    fn a_program_has_left_once_the_next_is_there_or_the_rank_has_exited() {
        let mut facts = Facts::default();
        facts.look_up(5, 0, Fact::Left(1));
        facts.look_up(6, 0, Fact::Left(2));

        assert_eq!(facts.publish(0, Fact::Card(1), b"x"), []);
        assert_eq!(
            facts.publish(0, Fact::Card(2), b"y"),
            [found(5, Fact::Left(1), b"")]
        );
        assert_eq!(facts.exited(0), [found(6, Fact::Left(2), b"")]);
    }
}
