//! Text for people: tables, units, and strings from elsewhere made safe to show.
//!
//! Nothing here uses colour or moves the cursor, so a terminal and a pipe get the same bytes.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};

/// `text` with whatever could steer a terminal, or reorder what it shows, written as an escape.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match steers(c) {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    safe
}

/// Aligned columns under `headings`. A heading that starts with `>` marks a column of numbers.
pub fn table<R: IntoIterator<Item = String>>(
    headings: &[&str],
    rows: impl IntoIterator<Item = R>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(
        headings
            .iter()
            .map(|heading| printable(heading.trim_start_matches('>'))),
    );
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell)));
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Three significant digits, or more where they come before the point.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// `value` in the largest of `units` that it reaches, each of which is `step` of the one before.
fn scaled(mut value: f64, step: f64, units: &[&'static str]) -> (f64, &'static str) {
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    (value, units[unit])
}

pub fn bytes(count: u64) -> String {
    match scaled(count as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]) {
        (value, unit) if value.fract() == 0.0 => format!("{value} {unit}"),
        (value, unit) => format!("{} {unit}", number(value)),
    }
}

pub fn bytes_per_second(rate: f64) -> String {
    let (value, unit) = scaled(rate, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s"]);
    format!("{} {unit}", number(value))
}

pub fn per_second(rate: f64) -> String {
    let (value, unit) = scaled(rate, 1000.0, &["/s", " k/s", " M/s", " G/s"]);
    format!("{}{unit}", number(value))
}

pub fn seconds(time: f64) -> String {
    let (value, unit) = scaled(time * 1e9, 1000.0, &["ns", "µs", "ms", "s"]);
    format!("{} {unit}", number(value))
}

/// A time that may be days.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        all @ 10..120 => format!("{all} s"),
        all @ 120..7200 => format!("{} min", all / 60),
        all => format!("{} h {} min", all / 3600, all / 60 % 60),
    }
}

/// The first few of `items`, and how many more there are.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let shown: Vec<_> = items.iter().take(most).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(","),
        more => format!("{} and {more} more", shown.join(",")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_steer_the_terminal_or_start_a_row() {
        let rows = [["\x1b[2Ja\nb\u{9b}\u{202e}", "1"], ["日本", "22"]];

        let table = table(&["NAME", ">N"], rows.map(|row| row.map(String::from)));

        let expected = [
            r"NAME                          N",
            r"\u{1b}[2Ja\nb\u{9b}\u{202e}   1",
            r"日本                         22",
        ];
        assert_eq!(table, expected.join("\n"));
    }

    #[test]
    fn figures_take_the_unit_that_suits_them() {
        assert_eq!(
            [0, 1023, 1536, 1 << 20].map(bytes),
            ["0 B", "1023 B", "1.50 KiB", "1 MiB"]
        );
        assert_eq!(
            [2.5e-7, 9.999e-4, 75.0].map(seconds),
            ["250 ns", "1.00 ms", "75.0 s"]
        );
        assert_eq!(bytes_per_second(1.25e8), "125 MB/s");
        assert_eq!(span(Duration::from_secs(90_060)), "25 h 1 min");
    }
}
