//! A test's figures from host to host as SVG, coloured by how far each is from the typical link.

use super::escaped;
use crate::bench::findings::typical_link;
use crate::bench::results::{Results, Test, Unit, place};

/// The side of the grid, in pixels of the picture.
const SIDE: f64 = 420.0;
/// The room that a figure needs in its cell, and a name beside its row.
const FIGURE_ROOM: f64 = 60.0;
const NAME_ROOM: f64 = 13.0;
const LETTER_WIDTH: f64 = 7.0;
const LONGEST_NAME: usize = 18;
/// The slowness up to which each shade of `style.css` goes. A scale that stretched to the figures
/// would paint noise as trouble.
const SHADES: [(f64, &str); 5] = [
    (1.25, "typical"),
    (2.0, "1.25× worse"),
    (4.0, "2×"),
    (10.0, "4×"),
    (f64::INFINITY, "10×"),
];

/// Nothing, if no link was measured.
pub fn draw(results: &Results, test: Test) -> String {
    let Some(typical) = typical_link(results, test) else {
        return String::new();
    };
    let (unit, grid) = (Unit::of(test), results.grid(test));
    let names: Vec<_> = results.hosts.iter().map(|host| &*host.name).collect();
    let width = SIDE / names.len() as f64;
    let height = width.min(44.0);
    let mut cells = String::new();
    for (row, &from) in names.iter().enumerate() {
        for (column, &to) in names.iter().enumerate() {
            let Some(&value) = grid.get(&[from, to]) else {
                continue;
            };
            let slowness = unit.slowness(value, typical);
            let class = match SHADES.iter().position(|shade| slowness < shade.0) {
                Some(shade) if from != to => format!("shade{shade}"),
                _ => "own".into(),
            };
            let (x, y, value) = (column as f64 * width, row as f64 * height, unit.show(value));
            cells += &format!(
                "<rect class={class} x={x:.2} y={y:.2} width={:.2} height={:.2}>\
                 <title>{}: {value}</title></rect>\n",
                width - gap(width),
                height - gap(width),
                escaped(&place([from, to]))
            );
            if width >= FIGURE_ROOM {
                let (x, y) = (x + width / 2.0, y + height / 2.0);
                cells +=
                    &format!("<text class='middle on-{class}' x={x:.1} y={y:.1}>{value}</text>");
            }
        }
    }
    let (labels, left, top) = labels(&names, width, height);
    let key = |(shade, (_, label))| format!("<span><i class=shade{shade}></i>{label}</span>");
    format!(
        "<svg viewBox='-{left} -{top} {} {}' role=img>\n{labels}{cells}</svg>\
         <p class=legend>{}<span><i class=own></i>same host</span></p>",
        left + SIDE,
        top + height * names.len() as f64,
        String::from_iter(SHADES.into_iter().enumerate().map(key))
    )
}

fn gap(width: f64) -> f64 {
    if width < NAME_ROOM { 0.0 } else { 2.0 }
}

/// As many names as fit, and the room that they take at the left and the top.
fn labels(names: &[&str], width: f64, height: f64) -> (String, f64, f64) {
    let longest = names.iter().map(|name| name.chars().count()).max();
    let room = longest.unwrap_or(0).min(LONGEST_NAME) as f64 * LETTER_WIDTH + 12.0;
    let is_level = room <= width;
    let (mut labels, mut free_from) = (String::new(), 0.0);
    for (index, name) in names.iter().enumerate() {
        let (x, y) = ((index as f64 + 0.5) * width, (index as f64 + 0.5) * height);
        if y < free_from {
            continue;
        }
        free_from = y + NAME_ROOM;
        let name = escaped(&shortened(name));
        labels += &format!("<text class=end x=-8 y={y:.1}>{name}</text>");
        labels += &match is_level {
            true => format!("<text class=middle x={x:.1} y=-12>{name}</text>\n"),
            false => format!("<text transform='translate({x:.1} -8) rotate(-90)'>{name}</text>\n"),
        };
    }
    (labels, room, if is_level { 24.0 } else { room })
}

/// Keeps both ends, since hosts differ in their first label or in their last digits.
fn shortened(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    if letters.len() <= LONGEST_NAME {
        return name.into();
    }
    let half = LONGEST_NAME / 2;
    let (start, end) = (&letters[..half], &letters[letters.len() + 1 - half..]);
    start.iter().chain(&['…']).chain(end).collect()
}
