//! A set of integers kept as runs: record numbers seen, and stream bytes acknowledged or lost.

use std::collections::VecDeque;
use std::ops::Range;

/// Sorted runs that are not empty and do not touch.
#[derive(Debug, Default)]
pub struct Ranges(VecDeque<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        if let Some(last) = self.0.back_mut()
            && last.end == new.start
        {
            last.end = new.end;
            return;
        }
        let from = self.0.partition_point(|run| run.end < new.start);
        let to = self.0.partition_point(|run| run.start <= new.end);
        for run in self.0.drain(from..to) {
            new = new.start.min(run.start)..new.end.max(run.end);
        }
        self.0.insert(from, new);
    }

    /// Removes everything below `floor`.
    pub fn trim(&mut self, floor: u64) {
        while let Some(first) = self.0.front_mut() {
            if first.end > floor {
                first.start = first.start.max(floor);
                return;
            }
            self.0.pop_front();
        }
    }

    pub fn contains(&self, value: u64) -> bool {
        value < self.end() && self.0[self.0.partition_point(|run| run.end <= value)].start <= value
    }

    pub fn first(&self) -> Option<Range<u64>> {
        self.0.front().cloned()
    }

    /// One more than the largest member, or 0.
    pub fn end(&self) -> u64 {
        self.0.back().map_or(0, |run| run.end)
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = Range<u64>> + ExactSizeIterator {
        self.0.iter().cloned()
    }
}

/// The distance between two stream offsets that lie within one window.
pub fn distance(from: u64, to: u64) -> usize {
    usize::try_from(to - from).expect("windows fit in memory")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ranges_agree_with_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for _ in 0..40 {
                let start = rng.u64(..100);
                if rng.u8(..10) == 0 {
                    ranges.trim(start);
                    set.retain(|&value| value >= start);
                } else {
                    let run = start..start + rng.u64(..8);
                    ranges.insert(run.clone());
                    set.extend(run);
                }
                assert!((0..110).all(|value| ranges.contains(value) == set.contains(&value)));
                assert!(ranges.runs().is_sorted_by(|a, b| a.end < b.start));
            }
        }
    }
}
