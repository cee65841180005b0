//! Holds results against earlier ones.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::results::{Results, Subject, Unit};

/// Earlier results, and how much longer than then anything may take.
pub struct Baseline {
    pub results: Results,
    pub threshold_percent: f64,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub(super) threshold_percent: f64,
    /// How many figures both runs have, and how many only the earlier one has.
    pub(super) compared: usize,
    pub(super) unmatched: usize,
    /// The worst first.
    pub(super) slower: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub(super) struct Change {
    #[serde(flatten)]
    pub subject: Subject,
    pub old: f64,
    pub new: f64,
    pub percent: f64,
}

impl Baseline {
    /// Fails if the runs have nothing in common, which must not pass for "nothing is slower".
    pub fn compare(&self, now: &Results) -> Result<Comparison> {
        let layout = |results: &Results| {
            let hosts = results.hosts.iter();
            let mut layout: Vec<_> = hosts.map(|host| (host.name.clone(), host.ranks)).collect();
            layout.sort();
            layout
        };
        let same_ranks = layout(&self.results) == layout(now);
        let change = |(subject, &old): (&Subject, &f64)| {
            let new = *now.figures.get(subject)?;
            (same_ranks || subject.pair().is_some()).then(|| Change {
                subject: subject.clone(),
                old,
                new,
                percent: (Unit::of(subject.test).slowness(new, old) - 1.0) * 100.0,
            })
        };
        let mut changes: Vec<_> = self.results.figures.iter().filter_map(change).collect();
        let compared = changes.len();
        ensure!(
            compared > 0,
            "cannot compare: the earlier results are of other hosts; name the same hosts, \
             spelled the same way"
        );
        changes.retain(|change| change.percent > self.threshold_percent);
        changes.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        Ok(Comparison {
            threshold_percent: self.threshold_percent,
            compared,
            unmatched: self.results.figures.len() - compared,
            slower: changes,
        })
    }
}

impl Comparison {
    pub fn is_slower(&self) -> bool {
        !self.slower.is_empty()
    }

    /// One sentence.
    pub fn verdict(&self) -> String {
        let slower = match self.slower.len() {
            0 => "none".into(),
            count => count.to_string(),
        };
        let unmatched = match self.unmatched {
            0 => String::new(),
            count => format!(" ({count} earlier ones have no counterpart)"),
        };
        format!(
            "{slower} of {} figures got slower by more than {}%{unmatched}",
            self.compared, self.threshold_percent
        )
    }
}
