//! Results as CSV: a row for each figure.

use anyhow::Result;

use super::results::{Results, Unit};
use crate::terminal::printable;

pub fn csv(results: &Results) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(["test", "from", "to", "bytes", "value", "unit"])?;
    for (subject, value) in &results.figures {
        let [from, to] = subject.pair().unwrap_or_default().map(defused);
        let unit = Unit::of(subject.test).symbol();
        sheet.serialize((subject.test, from, to, subject.bytes, value, unit))?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

/// Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first. Some also
/// start a cell after a semicolon.
fn defused(name: &str) -> String {
    let defuse = |cell: &str| match cell.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@') => format!("'{cell}"),
        _ => cell.to_owned(),
    };
    Vec::from_iter(printable(name).split(';').map(defuse)).join(";")
}
