//! Points out the hosts and links that are much slower than their like.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::results::{Grid, Results, Test, Unit, median, name, place};
use crate::terminal::number;

/// How many times slower than the typical is slow. Latency differs more between sound links.
const WITHIN_HOSTS: [(Test, f64); 2] = [(Test::Compute, 2.0), (Test::Bandwidth, 3.0)];
const BETWEEN_HOSTS: [(Test, f64); 2] = [(Test::Bandwidth, 2.0), (Test::Latency, 3.0)];
/// Up to here, the links of one slow host are half of all links or more.
const FEW_HOSTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub test: Test,
    /// `None` stands for most other hosts.
    pub from: Option<String>,
    pub to: Option<String>,
    pub value: f64,
    pub typical: f64,
    pub slowness: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Host,
    Link,
}

/// One test's figures, either within hosts or between them, and what they are held against.
struct Field<'a> {
    test: Test,
    all: Grid<'a>,
    slow: Grid<'a>,
    typical: f64,
    limit: f64,
}

impl<'a> Field<'a> {
    fn new(results: &'a Results, (test, limit): (Test, f64), within: bool) -> Option<Self> {
        let (unit, mut all) = (Unit::of(test), results.grid(test));
        all.retain(|[from, to], _| (from == to) == within);
        let mut best_first: Vec<_> = all.values().copied().collect();
        best_first.sort_by(|&a, &b| unit.slowness(a, 1.0).total_cmp(&unit.slowness(b, 1.0)));
        let share = if results.hosts.len() <= FEW_HOSTS {
            4
        } else {
            2
        };
        let typical = *best_first.get(best_first.len().checked_sub(1)? / share)?;
        let mut slow = all.clone();
        slow.retain(|_, value| unit.slowness(*value, typical) > limit);
        Some(Self {
            test,
            all,
            slow,
            typical,
            limit,
        })
    }

    fn every(results: &'a Results) -> impl Iterator<Item = Self> {
        let within = WITHIN_HOSTS.map(|rule| Self::new(results, rule, true));
        let between = BETWEEN_HOSTS.map(|rule| Self::new(results, rule, false));
        within.into_iter().chain(between).flatten()
    }

    fn finding(&self, [from, to]: [Option<&str>; 2], value: f64) -> Finding {
        Finding {
            kind: match from.zip(to) {
                Some((from, to)) if from != to => Kind::Link,
                _ => Kind::Host,
            },
            test: self.test,
            from: from.map(Into::into),
            to: to.map(Into::into),
            value,
            typical: self.typical,
            slowness: Unit::of(self.test).slowness(value, self.typical),
        }
    }

    /// The hosts that stand at this `side` of several slow links, and of few others.
    fn culprits(&self, side: usize) -> BTreeMap<&'a str, f64> {
        let mut links = BTreeMap::<_, (usize, Vec<f64>)>::new();
        for pair in self.all.keys() {
            let (count, slow) = links.entry(pair[side]).or_default();
            *count += 1;
            slow.extend(self.slow.get(pair));
        }
        (links.into_iter())
            .filter(|(_, (count, slow))| slow.len() > 1 && slow.len() * 3 > count * 2)
            .filter_map(|(host, (_, slow))| Some((host, median(slow)?)))
            .collect()
    }

    fn findings(&self) -> Vec<Finding> {
        let (senders, receivers) = (self.culprits(0), self.culprits(1));
        let mut places = Vec::new();
        places.extend((senders.iter()).map(|(&host, &value)| ([Some(host), None], value)));
        // Latency is the same both ways, and is told once.
        let has_direction = self.test != Test::Latency;
        if has_direction {
            places.extend((receivers.iter()).map(|(&host, &value)| ([None, Some(host)], value)));
        }
        for (&[from, to], &value) in &self.slow {
            // A slow host does not explain a link that is much slower still.
            let is_explained = (senders.get(from).into_iter().chain(receivers.get(to)))
                .any(|&level| Unit::of(self.test).slowness(value, level) <= self.limit);
            if !is_explained && (has_direction || from < to) {
                places.push(([Some(from), Some(to)], value));
            }
        }
        (places.into_iter())
            .map(|(place, value)| self.finding(place, value))
            .collect()
    }
}

/// The worst first.
pub fn find(results: &Results) -> Vec<Finding> {
    let mut findings: Vec<_> = (Field::every(results).flat_map(|field| field.findings())).collect();
    findings.sort_by(|a, b| b.slowness.total_cmp(&a.slowness));
    findings
}

/// What links are held against.
pub fn typical_link(results: &Results, test: Test) -> Option<f64> {
    Some(Field::new(results, (test, f64::INFINITY), false)?.typical)
}

/// The pairs behind the findings, the worst first.
pub fn suspects(results: &Results) -> Vec<[&str; 2]> {
    let mut all = Vec::new();
    for field in Field::every(results) {
        let slowness = |value| Unit::of(field.test).slowness(value, field.typical);
        all.extend((field.slow.iter()).map(|(&pair, &value)| (slowness(value), pair)));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().map(|(_, pair)| pair).collect()
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (test, unit) = (name(self.test), Unit::of(self.test));
        match (self.from.as_deref(), self.to.as_deref()) {
            (Some(from), Some(to)) if from == to => write!(f, "slow host {from}: {test} within it"),
            (Some(from), Some(to)) => write!(f, "slow link {}: {test}", place([from, to])),
            (Some(from), None) => write!(f, "slow host {from}: {test} to other hosts"),
            (None, to) => write!(
                f,
                "slow host {}: {test} from others",
                to.unwrap_or_default()
            ),
        }?;
        write!(
            f,
            " is {}, {} times worse than the typical {}",
            unit.show(self.value),
            number(self.slowness),
            unit.show(self.typical)
        )
    }
}
