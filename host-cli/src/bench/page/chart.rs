//! A sweep's curves as SVG, with both axes logarithmic.

use std::ops::Range;

use super::escaped;
use crate::bench::results::{Results, Test, Unit, place};
use crate::terminal::bytes;

/// The plot's edges within a picture of 520 by 300.
const ACROSS: Range<f64> = 72.0..496.0;
const UP: Range<f64> = 272.0..12.0;
/// Every third power of two gets a label.
const SIZE_STEP: usize = 3;

/// Where `value`, out of `values`, lies among `pixels`.
fn position(value: f64, values: &Range<f64>, pixels: Range<f64>) -> f64 {
    let share = (value / values.start).ln() / (values.end / values.start).ln();
    pixels.start + share * (pixels.end - pixels.start)
}

/// Nothing, if there was no such sweep.
pub fn draw(results: &Results, test: Test) -> String {
    let (unit, curves) = (Unit::of(test), results.curves(test));
    let points = || curves.iter().flat_map(|(_, points)| points);
    let Some(largest) = points().map(|point| point.0.max(16)).max() else {
        return String::new();
    };
    let least = points().map(|point| point.1).fold(f64::MAX, f64::min);
    let most = points().map(|point| point.1).fold(0.0, f64::max);
    let decade = |value: f64| 10f64.powf(value.log10().floor());
    let (sizes, values) = (8.0..largest as f64, decade(least)..decade(most) * 10.0);
    let x = |size: u64| position(size.max(8) as f64, &sizes, ACROSS);
    let y = |value: f64| position(value, &values, UP);

    let mut svg = String::from("<svg viewBox='0 0 520 300' role=img>\n");
    let decades = std::iter::successors(Some(values.start), |value| Some(value * 10.0));
    for value in decades.take_while(|&value| value < values.end * 2.0) {
        let (y, Range { start, end }) = (y(value), ACROSS);
        let label = unit.show(value).replace(".00 ", " ").replace(".0 ", " ");
        svg += &format!(
            "<path class=grid d='M{start} {y:.1}H{end}'/>\
             <text class=end x={} y={y:.1}>{label}</text>\n",
            start - 8.0
        );
    }
    for size in (3..=largest.ilog2()).step_by(SIZE_STEP).map(|n| 1 << n) {
        let (x, Range { start, end }) = (x(size), UP);
        svg += &format!(
            "<path class=grid d='M{x:.1} {start}V{end}'/>\
             <text class=middle x={x:.1} y={}>{}</text>\n",
            start + 16.0,
            bytes(size)
        );
    }
    let mut legend = String::new();
    for (pair, points) in &curves {
        let class = if pair[0] == pair[1] {
            "within"
        } else {
            "between"
        };
        let (mut line, mut dots) = (String::new(), String::new());
        for &(size, value) in points {
            let (x, y, size, value) = (x(size), y(value), bytes(size), unit.show(value));
            line += &format!("{x:.1},{y:.1} ");
            dots += &format!(
                "<circle cx={x:.1} cy={y:.1} r=3.5><title>{size}: {value}</title></circle>"
            );
        }
        svg += &format!("<g class={class}><polyline points='{line}'/>{dots}</g>\n");
        legend += &format!(
            "<span><i class={class}></i>{}</span>",
            escaped(&place(*pair))
        );
    }
    format!("{svg}</svg><p class=legend>{legend}</p>")
}
