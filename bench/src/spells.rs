//! Has contestants take turns until each has enough runs at one [`Distance`] between the CPUs.

use crate::contestant::Contestant;
use crate::distance::Distance;

/// After this many times the rounds that were asked for, runs from all spells count.
const PATIENCE: usize = 4;

pub struct Entrant {
    pub contestant: Contestant,
    /// Each run's times, with the distance if that was alike before and after it.
    runs: Vec<(Option<Distance>, Vec<f64>)>,
}

impl Entrant {
    pub fn new(contestant: &Contestant) -> Self {
        Self {
            contestant: *contestant,
            runs: Vec::new(),
        }
    }

    /// Without a spell, all of them.
    pub fn runs_in(&self, spell: Option<Distance>) -> impl Iterator<Item = &Vec<f64>> {
        let counts = move |own: Option<Distance>| {
            spell.is_none_or(|spell| own.is_some_and(|own| own.is_like(spell)))
        };
        (self.runs.iter()).filter_map(move |(own, times)| counts(*own).then_some(times))
    }
}

/// Returns the spell in which all have `rounds` runs, if one comes. An entrant whose `run` fails is
/// dropped.
pub fn gather(
    entrants: &mut Vec<Entrant>,
    rounds: usize,
    mut probe: impl FnMut() -> Option<Distance>,
    mut run: impl FnMut(&Entrant) -> Option<Vec<f64>>,
) -> Option<Distance> {
    let mut spell = probe();
    for _ in 0..PATIENCE * rounds {
        entrants.retain_mut(|entrant| {
            if entrant.runs_in(spell).count() >= rounds {
                return true;
            }
            let Some(times) = run(entrant) else {
                return false;
            };
            let before = std::mem::replace(&mut spell, probe());
            let steady = before.filter(|&before| spell.is_some_and(|now| now.is_like(before)));
            entrant.runs.push((steady, times));
            true
        });
        if (entrants.iter()).all(|entrant| entrant.runs_in(spell).count() >= rounds) {
            return spell;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::contestant::OURS;

    #[test]
    fn only_runs_from_one_spell_are_compared() {
        let runs = Cell::new(0);
        let distance = || if runs.get() < 4 { 0.2 } else { 0.06 };
        let mut entrants = vec![Entrant::new(&OURS), Entrant::new(&OURS)];

        let spell = gather(
            &mut entrants,
            3,
            || Some(Distance(distance())),
            |_| {
                let time = distance();
                runs.set(runs.get() + 1);
                Some(vec![time])
            },
        );

        for entrant in entrants {
            assert!(entrant.runs_in(spell).eq([&vec![0.06]; 3]));
        }
    }
}
