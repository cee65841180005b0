//! Results as one HTML page, which has no scripts and loads nothing.

mod chart;
mod heat_map;

use super::Comparison;
use super::results::{Results, Test, Unit, median};
use super::tables::{self, Table};
use crate::terminal::printable;

/// Text from elsewhere, made safe for an element or a quoted attribute.
fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}

pub fn html(results: &Results, comparison: Option<&Comparison>) -> String {
    let side_by_side = |parts: [String; 2]| format!("<div class=pair>{}</div>", parts.concat());
    let heat_map = |test, title| section(title, &heat_map::draw(results, test));
    let chart = |test, title| section(title, &chart::draw(results, test));
    let body = [
        verdicts(results, comparison),
        headlines(results),
        comparison
            .map(tables::slower)
            .map(table)
            .unwrap_or_default(),
        side_by_side([
            heat_map(Test::Bandwidth, "Bandwidth, from row to column"),
            heat_map(Test::Latency, "Latency between hosts"),
        ]),
        side_by_side([
            chart(Test::BandwidthBySize, "Bandwidth by message size"),
            chart(Test::LatencyBySize, "Latency by message size"),
        ]),
        table(tables::whole_job(results)),
        table(tables::hosts(results)),
        table(tables::links(results)),
    ];
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Cluster benchmark, {started}</title>
<style>
{style}</style>
<main>
<h1>Cluster benchmark</h1>
<p class=note>{summary}</p>
{body}
</main>
</html>
"#,
        started = escaped(&results.started),
        style = include_str!("style.css"),
        summary = escaped(&tables::summary(results)),
        body = body.join("\n"),
    )
}

/// Nothing, if there is no `content`.
fn section(title: &str, content: &str) -> String {
    match content {
        "" => String::new(),
        _ => format!("<section><h2>{}</h2>\n{content}</section>", escaped(title)),
    }
}

fn verdicts(results: &Results, comparison: Option<&Comparison>) -> String {
    let line = |is_bad, text: &str| {
        let class = if is_bad { "bad" } else { "good" };
        format!("<p class='verdict {class}'>{}</p>\n", escaped(text))
    };
    let complaints = tables::complaints(results);
    let mut lines: String = complaints.iter().map(|text| line(true, text)).collect();
    if lines.is_empty() && results.hosts.len() > 1 {
        lines = line(false, tables::all_clear(results));
    }
    lines.extend(comparison.map(|compared| line(compared.is_slower(), &compared.verdict())));
    lines
}

/// The medians that people ask for first.
fn headlines(results: &Results) -> String {
    let cards = [
        (Test::Launch, None, "launch, start to exit"),
        (Test::Latency, Some(true), "latency within hosts"),
        (Test::Bandwidth, Some(true), "bandwidth within hosts"),
        (Test::Latency, Some(false), "latency between hosts"),
        (Test::Bandwidth, Some(false), "bandwidth between hosts"),
    ];
    let card = |(test, within, label)| {
        let figures = results.of(test);
        let chosen = figures.filter(|(subject, _)| subject.pair().map(|[a, b]| a == b) == within);
        let value = Unit::of(test).show(median(chosen.map(|(_, value)| value))?);
        Some(format!("<div><b>{value}</b>{label}</div>"))
    };
    let cards: String = cards.into_iter().filter_map(card).collect();
    format!("<div class=cards>{cards}</div>")
}

fn table(table: Table) -> String {
    let row = |tag: &str, cells: &mut dyn Iterator<Item = &str>| {
        let cell = |(text, heading): (&str, &&str)| {
            let class = if heading.starts_with('>') {
                " class=number"
            } else {
                ""
            };
            format!("<{tag}{class}>{}</{tag}>", escaped(text))
        };
        let cells: String = cells.zip(table.headings).map(cell).collect();
        format!("<tr>{cells}</tr>\n")
    };
    if table.rows.is_empty() {
        return String::new();
    }
    let mut headings = table.headings.iter().map(|h| h.trim_start_matches('>'));
    let mut rows = row("th", &mut headings);
    rows.extend((table.rows.iter()).map(|cells| row("td", &mut cells.iter().map(String::as_str))));
    section(&table.title, &format!("<table>{rows}</table>"))
}
