//! Expands `node[01-04,07]`, keeping order, repeats and leading zeros.

use super::BadEntry;

/// No name is longer, so a longer pattern is refused before it is multiplied.
const MAX_NAME: usize = 255;

/// Returns the names that `pattern` stands for, if there are at most `limit`.
pub(super) fn expand(pattern: &str, limit: usize) -> Result<Vec<String>, BadEntry> {
    let bad = || BadEntry::Range(pattern.to_owned());
    let mut pieces = pattern.split('[');
    let mut names = vec![pieces.next().unwrap_or_default().to_owned()];
    for piece in pieces {
        let (spans, suffix) = piece.split_once(']').ok_or_else(bad)?;
        let spans: Option<Vec<Span>> = spans.split(',').map(Span::parse).collect();
        let spans = spans.ok_or_else(bad)?;
        let count: usize = spans.iter().map(Span::len).sum();
        if count.saturating_mul(names.len()) > limit {
            return Err(BadEntry::TooMany);
        }
        if names[0].len() + suffix.len() > MAX_NAME {
            return Err(bad());
        }
        let extend = |prefix| {
            let numbers = spans.iter().flat_map(Span::numbers);
            numbers.map(move |number| format!("{prefix}{number}{suffix}"))
        };
        names = names.iter().flat_map(extend).collect();
    }
    if names.len() > limit {
        return Err(BadEntry::TooMany);
    }
    Ok(names)
}

/// `7` or `01-04`. The first number's length is the width of all.
struct Span {
    first: u32,
    last: u32,
    width: usize,
}

impl Span {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let span = Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            width: first.len(),
        };
        (span.first <= span.last && span.width <= 10).then_some(span)
    }

    fn len(&self) -> usize {
        (self.last - self.first) as usize + 1
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(|number| format!("{number:00$}", self.width))
    }
}
