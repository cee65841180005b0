//! The tables and sentences that the terminal and the page have in common.

use std::collections::HashMap;

use super::results::{Results, Test, Unit, median, name};
use super::{Comparison, findings};
use crate::terminal::bytes;

/// Up to here every link gets a row. Beyond, every host does.
const FEW_HOSTS: usize = 6;
/// The most findings or slow-downs that are listed.
const MOST_LISTED: usize = 20;

pub struct Table {
    pub title: String,
    /// As for [`crate::terminal::table`].
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

fn cell(test: Test, value: Option<f64>) -> String {
    value.map_or("-".into(), |value| Unit::of(test).show(value))
}

fn size(count: u64) -> String {
    if count == 0 { "-".into() } else { bytes(count) }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn summary(results: &Results) -> String {
    format!(
        "{}, {}, {} run of {}, version {}",
        counted(results.hosts.len() as u64, "host"),
        counted(results.ranks(), "rank"),
        if results.quick { "quick" } else { "full" },
        results.started,
        results.version
    )
}

/// A sentence for each finding.
pub fn complaints(results: &Results) -> Vec<String> {
    let found = findings::find(results);
    let listed = found.iter().take(MOST_LISTED);
    let mut lines: Vec<_> = listed.map(ToString::to_string).collect();
    if found.len() > MOST_LISTED {
        let more = found.len() - MOST_LISTED;
        lines.push(format!("and {more} more, which --json lists"));
    }
    lines
}

/// What to say when there are no findings.
pub fn all_clear(results: &Results) -> &'static str {
    match results.hosts.len() {
        ..2 => "one host has no others to be held against",
        2 => "neither host, and neither direction between them, is much slower than the other",
        _ => "no host or link is much slower than the others",
    }
}

pub fn hosts(results: &Results) -> Table {
    let tests = [
        Test::Compute,
        Test::Latency,
        Test::Bandwidth,
        Test::MessageRate,
    ];
    let grids = tests.map(|test| (test, results.grid(test)));
    let mut rows = Vec::new();
    for host in &results.hosts {
        let mut row = vec![host.name.clone(), host.arch.clone(), host.cores.to_string()];
        for (test, grid) in &grids {
            row.push(cell(*test, grid.get(&[&*host.name; 2]).copied()));
        }
        rows.push(row);
    }
    Table {
        title: "Within hosts".into(),
        headings: &[
            "Host",
            "Arch",
            ">Cores",
            ">Compute",
            ">Latency",
            ">Bandwidth",
            ">Messages",
        ],
        rows,
    }
}

pub fn links(results: &Results) -> Table {
    if results.hosts.len() > FEW_HOSTS {
        return links_by_host(results);
    }
    let columns = [
        (Test::Latency, false),
        (Test::Bandwidth, false),
        (Test::Bandwidth, true),
        (Test::MessageRate, false),
    ];
    let columns = columns.map(|(test, back)| (test, back, results.grid(test)));
    let mut rows = Vec::new();
    for (index, from) in results.hosts.iter().enumerate() {
        for to in &results.hosts[index + 1..] {
            let mut row = vec![from.name.clone(), to.name.clone()];
            for (test, back, grid) in &columns {
                let pair = if *back { [to, from] } else { [from, to] };
                let value = grid.get(&pair.map(|host| host.name.as_str()));
                row.push(cell(*test, value.copied()));
            }
            rows.push(row);
        }
    }
    Table {
        title: "Between hosts".into(),
        headings: &["From", "To", ">Latency", ">Bandwidth", ">Back", ">Messages"],
        rows,
    }
}

fn links_by_host(results: &Results) -> Table {
    let columns: [(_, &[usize]); 4] = [
        (Test::Latency, &[0]),
        (Test::Bandwidth, &[0]),
        (Test::Bandwidth, &[1]),
        (Test::MessageRate, &[0, 1]),
    ];
    let mut rows: Vec<_> = (results.hosts.iter().map(|host| vec![host.name.clone()])).collect();
    for (test, sides) in columns {
        let mut values = HashMap::<_, Vec<_>>::new();
        for (pair, value) in (results.grid(test).into_iter()).filter(|([a, b], _)| a != b) {
            for &side in sides {
                values.entry(pair[side]).or_default().push(value);
            }
        }
        for (row, host) in rows.iter_mut().zip(&results.hosts) {
            row.push(cell(test, values.remove(&*host.name).and_then(median)));
        }
    }
    Table {
        title: "Between hosts: the median of each host's links".into(),
        headings: &["Host", ">Latency", ">Sending", ">Receiving", ">Messages"],
        rows,
    }
}

pub fn whole_job(results: &Results) -> Table {
    let figures = results.figures.iter();
    let rows =
        (figures.filter(|(subject, _)| subject.pair().is_none())).map(|(subject, &value)| {
            let test = subject.test;
            vec![
                name(test).into(),
                size(subject.bytes),
                cell(test, Some(value)),
            ]
        });
    Table {
        title: format!("On {}", counted(results.ranks(), "rank")),
        headings: &["Operation", ">Size", ">Time"],
        rows: rows.collect(),
    }
}

pub fn slower(comparison: &Comparison) -> Table {
    let rows = comparison.slower.iter().take(MOST_LISTED).map(|change| {
        let test = change.subject.test;
        vec![
            name(test).into(),
            change.subject.place(),
            size(change.subject.bytes),
            cell(test, Some(change.old)),
            cell(test, Some(change.new)),
            format!("{:.0}%", change.percent),
        ]
    });
    Table {
        title: "The worst slow-downs".into(),
        headings: &["Test", "Where", ">Size", ">Before", ">Now", ">Slower"],
        rows: rows.collect(),
    }
}
