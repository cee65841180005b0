//! Results for a terminal or a pipe. The verdict comes last, where the eye is when output ends.

use std::collections::BTreeMap;

use super::Comparison;
use super::results::{Curve, Results, Test, place};
use super::tables::{self, Table};
use crate::terminal::{self, printable};

const BAR_WIDTH: u32 = 40;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

pub fn text(results: &Results, comparison: Option<&Comparison>) -> String {
    let mut all = vec![tables::hosts(results), tables::links(results)];
    all.extend(plots(results));
    all.push(tables::whole_job(results));
    all.extend(comparison.map(tables::slower));
    all.retain(|table| !table.rows.is_empty());

    let mut verdict = tables::complaints(results);
    if verdict.is_empty() {
        verdict.push(tables::all_clear(results).into());
    }
    verdict.extend(comparison.map(Comparison::verdict));
    let verdict: String = verdict.iter().map(|line| printable(line) + "\n").collect();

    let mut parts = vec![printable(&tables::summary(results))];
    parts.extend(all.into_iter().map(table));
    parts.push(verdict);
    parts.join("\n\n")
}

fn table(table: Table) -> String {
    let headings: Vec<_> = table.headings.iter().map(|h| h.to_uppercase()).collect();
    let headings: Vec<_> = headings.iter().map(String::as_str).collect();
    let body = terminal::table(&headings, table.rows);
    format!("{}\n{body}", printable(&table.title))
}

/// A table for each sweep, with its bandwidths as bars.
fn plots(results: &Results) -> Vec<Table> {
    let latencies: BTreeMap<_, _> = results.curves(Test::LatencyBySize).into_iter().collect();
    let plot = |(pair, points): Curve<'_>| {
        let peak = points.iter().map(|point| point.1).fold(0.0, f64::max);
        let row = |&(bytes, bandwidth): &(u64, f64)| {
            let mut latencies = latencies.get(&pair).into_iter().flatten();
            let latency = latencies.find(|point| point.0 == bytes);
            vec![
                terminal::bytes(bytes),
                latency.map_or("-".into(), |point| terminal::seconds(point.1)),
                terminal::bytes_per_second(bandwidth),
                bar(bandwidth / peak),
            ]
        };
        Table {
            title: format!("By size, {}", place(pair)),
            headings: &[">Size", ">Latency", ">Bandwidth", ""],
            rows: points.iter().map(row).collect(),
        }
    };
    (results.curves(Test::BandwidthBySize).into_iter().map(plot)).collect()
}

fn bar(share: f64) -> String {
    let steps = BAR_WIDTH * 8;
    let reached = |&step: &u32| f64::from(step) < share * f64::from(steps);
    let eighths = (0..steps).take_while(reached).count();
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}
