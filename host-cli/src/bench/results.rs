//! The figures of one run, and the file that they are saved as. docs/bench.md describes it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
pub use mpiproxy::gauge::Test;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Comparison;
use super::findings::{self, Finding};
use crate::terminal::{self, printable};

/// Raised when a field or a test changes its meaning, but not for a new field.
const FORMAT: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    format: u64,
    pub(super) version: String,
    pub(super) started: String,
    pub(super) quick: bool,
    pub(super) hosts: Vec<Host>,
    #[serde(with = "listed")]
    pub(super) figures: BTreeMap<Subject, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub arch: String,
    pub cores: u32,
    /// How many it ran for the launch and the collectives.
    pub ranks: u32,
}

/// What a figure is of. Without hosts, it is of all ranks together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub test: Test,
    pub from: Option<String>,
    pub to: Option<String>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    BytesPerSecond,
    PerSecond,
}

impl Unit {
    pub fn of(test: Test) -> Self {
        match test {
            Test::Bandwidth | Test::BandwidthBySize => Self::BytesPerSecond,
            Test::Compute | Test::MessageRate => Self::PerSecond,
            _ => Self::Seconds,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => "s",
            Self::BytesPerSecond => "B/s",
            Self::PerSecond => "1/s",
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => terminal::seconds(value),
            Self::BytesPerSecond => terminal::bytes_per_second(value),
            Self::PerSecond => terminal::per_second(value),
        }
    }

    /// How many times as long the same work takes at `value` as at `reference`.
    pub fn slowness(self, value: f64, reference: f64) -> f64 {
        match self {
            Self::Seconds => value / reference,
            _ => reference / value,
        }
    }
}

/// A test's name in sentences. Files have it with underscores.
pub fn name(test: Test) -> &'static str {
    match test {
        Test::Launch => "launch",
        Test::Compute => "compute",
        Test::Latency => "latency",
        Test::Bandwidth => "bandwidth",
        Test::MessageRate => "message rate",
        Test::LatencyBySize => "latency by size",
        Test::BandwidthBySize => "bandwidth by size",
        Test::Barrier => "barrier",
        Test::Broadcast => "broadcast",
        Test::Allreduce => "allreduce",
        Test::Allgather => "allgather",
        Test::Alltoall => "alltoall",
    }
}

/// The middle one, or the greater of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Subject {
    pub fn pair(&self) -> Option<[&str; 2]> {
        Some([self.from.as_deref()?, self.to.as_deref()?])
    }

    pub fn place(&self) -> String {
        self.pair().map_or("all ranks".into(), place)
    }
}

pub fn place([from, to]: [&str; 2]) -> String {
    match from == to {
        true => format!("within {from}"),
        false => format!("from {from} to {to}"),
    }
}

/// One test's figures by sender and receiver.
pub type Grid<'a> = BTreeMap<[&'a str; 2], f64>;

/// The pair that made a sweep, and its figures by size.
pub type Curve<'a> = ([&'a str; 2], Vec<(u64, f64)>);

impl Results {
    pub(super) fn new(quick: bool, hosts: Vec<Host>) -> Self {
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            started: format!("{:.0}", jiff::Timestamp::now()),
            quick,
            hosts,
            figures: BTreeMap::new(),
        }
    }

    /// Of two figures for one thing the better stays, since disturbances only ever slow it down.
    pub(super) fn record(&mut self, subject: Subject, value: f64) {
        let unit = Unit::of(subject.test);
        let known = self.figures.entry(subject).or_insert(value);
        if unit.slowness(value, *known) < 1.0 {
            *known = value;
        }
    }

    pub(super) fn of(&self, test: Test) -> impl Iterator<Item = (&Subject, f64)> {
        let all = self
            .figures
            .iter()
            .map(|(subject, &value)| (subject, value));
        all.filter(move |(subject, _)| subject.test == test)
    }

    pub(super) fn grid(&self, test: Test) -> Grid<'_> {
        let mut grid = Grid::new();
        for (subject, value) in self.of(test) {
            let Some([from, to]) = subject.pair() else {
                continue;
            };
            grid.insert([from, to], value);
            // A round trip has no direction.
            if test == Test::Latency {
                grid.insert([to, from], value);
            }
        }
        grid
    }

    /// Those within a host come first.
    pub(super) fn curves(&self, test: Test) -> Vec<Curve<'_>> {
        let mut curves = BTreeMap::<_, Vec<_>>::new();
        for (subject, value) in self.of(test) {
            if let Some(pair) = subject.pair() {
                curves.entry(pair).or_default().push((subject.bytes, value));
            }
        }
        let mut curves = Vec::from_iter(curves);
        curves.sort_by_key(|([from, to], _)| from != to);
        curves
    }

    pub(super) fn ranks(&self) -> u64 {
        self.hosts.iter().map(|host| u64::from(host.ranks)).sum()
    }

    pub fn json(&self, comparison: Option<&Comparison>) -> Result<String> {
        #[derive(Serialize)]
        struct Saved<'a> {
            #[serde(flatten)]
            results: &'a Results,
            findings: Vec<Finding>,
            comparison: Option<&'a Comparison>,
        }
        let saved = Saved {
            results: self,
            findings: findings::find(self),
            comparison,
        };
        Ok(serde_json::to_string_pretty(&saved)? + "\n")
    }

    pub fn load(file: &Path) -> Result<Self> {
        Self::parse(&crate::text::read(file)?).map_err(|cause| {
            anyhow::Error::msg(printable(&format!(
                "cannot use {}: {cause:#}; save results anew with `mpihost bench --json FILE`",
                file.display()
            )))
        })
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let json: Value = serde_json::from_str(text).context("it is not JSON")?;
        match json["format"].as_u64() {
            Some(FORMAT) => {}
            Some(other) => bail!("it has format {other}, and this version reads format {FORMAT}"),
            None => bail!("it has no format number, so it holds no benchmark results"),
        }
        let results = Self::deserialize(json).context("it is damaged")?;
        let names: HashSet<_> = results.hosts.iter().map(|host| &host.name).collect();
        ensure!(!results.figures.is_empty(), "it has no figures");
        for (subject, value) in &results.figures {
            let what = || format!("{} ({})", name(subject.test), subject.place());
            ensure!((1e-15..1e18).contains(value), "its {} is {value}", what());
            let mut hosts = subject.from.iter().chain(&subject.to);
            let is_listed = hosts.all(|host| names.contains(host));
            ensure!(is_listed, "its {} names an unlisted host", what());
        }
        Ok(results)
    }
}

/// Figures as a list of flat objects, which suits `jq` and data frames.
mod listed {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Serialize, Subject, Unit};

    #[derive(Serialize, Deserialize)]
    struct Figure<S> {
        #[serde(flatten)]
        subject: S,
        value: f64,
        #[serde(skip_deserializing)]
        unit: &'static str,
    }

    pub fn serialize<S: Serializer>(
        figures: &BTreeMap<Subject, f64>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(figures.iter().map(|(subject, &value)| Figure {
            subject,
            value,
            unit: Unit::of(subject.test).symbol(),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<Subject, f64>, D::Error> {
        let figures = Vec::<Figure<Subject>>::deserialize(deserializer)?.into_iter();
        Ok(figures.map(|one| (one.subject, one.value)).collect())
    }
}
