//! The results as a Markdown table and as a plot.

use std::fmt::Write;

use crate::race::Figure;

pub const HEADER: &str = "\
| Suite | Work | Size | Trip, µs | Ours, µs | Best peer, µs | Which | Ratio | Target | |
|---|---|--:|--:|--:|--:|---|--:|--:|---|";

pub fn table_line(suite: &str, figure: &Figure) -> String {
    let Figure {
        work,
        size,
        target,
        ours,
        spell,
        best_peer,
    } = figure;
    let ours = digits(*ours);
    let trip = spell.map_or(String::new(), |spell| format!("{:.2}", spell.0));
    let comparison = match best_peer.zip(figure.ratio()) {
        Some(((peer, time), ratio)) => {
            let verdict = if ratio < *target { "short" } else { "" };
            format!(
                "{} | {peer} | {} | {target} | {verdict}",
                digits(time),
                digits(ratio)
            )
        }
        None => "| | | |".to_owned(),
    };
    format!("| {suite} | {work} | {size} | {trip} | {ours} | {comparison} |")
}

/// Three significant digits, or all that stand before the point.
pub fn digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0, 0.1]
        .iter()
        .filter(|bound| value < **bound)
        .count();
    format!("{value:.decimals$}")
}

pub fn bytes(size: usize) -> String {
    match size {
        0 => "0 B".to_owned(),
        _ if size.is_multiple_of(1 << 20) => format!("{} MiB", size >> 20),
        _ if size.is_multiple_of(1 << 10) => format!("{} KiB", size >> 10),
        _ => format!("{size} B"),
    }
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| {
        (sum + value.ln(), count + 1.0)
    });
    (count > 0.0).then(|| f64::exp(sum / count))
}

/// An SVG chart with a bar for each figure's ratio, on a logarithmic scale, and a tick at its target.
pub fn plot(figures: &[(&str, Figure)]) -> Result<String, std::fmt::Error> {
    const LINE: usize = 16;
    let x = |ratio: f64| 370.0 + 48.0 * ratio.clamp(0.25, 256.0).log2();
    let bars: Vec<_> = figures
        .iter()
        .filter_map(|(suite, figure)| Some((suite, figure, figure.ratio()?)))
        .collect();
    let bottom = 50 + LINE * bars.len();
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{}" font-family="sans-serif" font-size="11">"#,
        bottom + 8
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="8" y="18" font-size="13">The best peer's time over ours. Black ticks are targets; orange bars fall short of them.</text>"#
    )?;
    for ratio in [0.5, 1.0, 2.0, 4.0, 16.0, 64.0] {
        let x = x(ratio);
        writeln!(
            svg,
            r#"<path d="M{x} 44V{bottom}" stroke="silver"/><text x="{x}" y="40" text-anchor="middle">{ratio}×</text>"#
        )?;
    }
    for (
        y,
        (
            suite,
            Figure {
                work, size, target, ..
            },
            ratio,
        ),
    ) in (56..).step_by(LINE).zip(bars)
    {
        let colour = if ratio < *target {
            "darkorange"
        } else {
            "steelblue"
        };
        let (one, end, tick) = (x(1.0), x(ratio), x(*target));
        writeln!(
            svg,
            r#"<text x="8" y="{y}" dy="4">{suite}: {work} {size}</text><path d="M{one} {y}H{end:.1}" stroke="{colour}" stroke-width="10"/><path d="M{tick:.1} {y}m0-7v14" stroke="black"/><text x="{:.1}" y="{y}" dy="4">{}</text>"#,
            one.max(end).max(tick) + 5.0,
            digits(ratio),
        )?;
    }
    writeln!(svg, "</svg>")?;
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_under_its_target_is_marked() {
        let figure = Figure {
            work: "pingpong",
            size: bytes(4096),
            target: 1.25,
            ours: 0.5,
            spell: Some(crate::distance::Distance(0.21)),
            best_peer: Some(("peer", 0.6)),
        };
        assert_eq!(
            table_line("one-host", &figure),
            "| one-host | pingpong | 4 KiB | 0.21 | 0.500 | 0.600 | peer | 1.20 | 1.25 | short |"
        );
    }
}
