//! Chooses between two ways of doing one thing, by timing both now and then.

/// Both ways take turns for this many trials, since the first ones also fault pages in.
const FIRST_TRIALS: u32 = 6;

#[derive(Clone, Copy)]
pub struct Contest<Way> {
    ways: [Way; 2],
    costs: [f64; 2],
    trials: u32,
    retrial: u32,
}

impl<Way: Copy + PartialEq> Contest<Way> {
    /// The first way wins a tie. The slower way gets one trial in `retrial`.
    pub const fn new(ways: [Way; 2], retrial: u32) -> Self {
        Self {
            ways,
            costs: [f64::INFINITY; 2],
            trials: 0,
            retrial,
        }
    }

    /// The way to time next.
    pub fn next_trial(&mut self) -> Way {
        self.trials = self.trials.wrapping_add(1);
        let is_second = match self.trials {
            trials @ ..=FIRST_TRIALS => trials % 2 == 1,
            trials => (self.best() == self.ways[1]) != trials.is_multiple_of(self.retrial),
        };
        self.ways[usize::from(is_second)]
    }

    #[inline]
    pub fn best(&self) -> Way {
        self.ways[usize::from(self.costs[1] < self.costs[0])]
    }

    /// Noise only ever adds time, so good news counts at once and bad news slowly.
    pub fn note(&mut self, way: Way, cost: f64) {
        let known = &mut self.costs[usize::from(way == self.ways[1])];
        *known = cost.min(*known * 1.05);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 trials go to the second way, at these costs.
    fn seconds(contest: &mut Contest<usize>, costs: [f64; 2]) -> usize {
        let mut trial = || {
            let way = contest.next_trial();
            contest.note(way, costs[way]);
            way
        };
        (0..1000).map(|_| trial()).sum()
    }

    #[test]
    fn the_faster_way_gets_nearly_all_trials_also_after_a_change() {
        let mut contest = Contest::new([0, 1], 64);
        assert!(seconds(&mut contest, [1.5, 1.0]) > 950);
        assert!(seconds(&mut contest, [1.5, 2.0]) < 50);
        assert!(seconds(&mut contest, [1.5, 1.0]) > 900);
    }
}
