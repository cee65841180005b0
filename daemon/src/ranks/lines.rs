//! Cuts one stream of one rank at line ends, so that the client can interleave ranks freely.

use std::time::{Duration, Instant};

use wire::control::MAX_LINE;

/// How long the start of a line waits for its end. It may be a prompt.
const PATIENCE: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Lines {
    /// The start of a line, and when it is due to leave anyway.
    held: Option<(Vec<u8>, Instant)>,
    /// The length of the current line so far, held or not.
    column: usize,
}

impl Lines {
    /// Takes what the rank wrote, and returns what can leave now, which may be nothing.
    pub fn push(&mut self, now: Instant, bytes: &[u8]) -> Vec<u8> {
        let (ready, rest) = match memchr::memrchr(b'\n', bytes) {
            Some(newline) => {
                self.column = 0;
                bytes.split_at(newline + 1)
            }
            None if self.column > MAX_LINE => (bytes, &[][..]),
            None => (&[][..], bytes),
        };
        self.column = self.column.saturating_add(rest.len());
        let ready = match ready {
            [] => Vec::new(),
            _ => [&self.take(), ready].concat(),
        };
        if !rest.is_empty() {
            let (held, _) = self.held.get_or_insert((Vec::new(), now + PATIENCE));
            held.extend_from_slice(rest);
        }
        ready
    }

    /// When to [`Self::take`] what is held, if the rank has written nothing more.
    pub fn deadline(&self) -> Option<Instant> {
        self.held.as_ref().map(|(_, due)| *due)
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.held.take().map(|(held, _)| held).unwrap_or_default()
    }

    pub fn is_mid_line(&self) -> bool {
        self.column > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_leaves_when_it_is_whole() {
        let (mut lines, now) = (Lines::default(), Instant::now());

        assert_eq!(lines.push(now, b"one\ntw"), b"one\n");
        assert_eq!(lines.push(now + PATIENCE / 2, b"o"), b"");
        assert_eq!(lines.deadline(), Some(now + PATIENCE));
        assert_eq!(lines.push(now, b"\n"), b"two\n");
        assert_eq!(lines.deadline(), None);
    }

    #[test]
    fn an_endless_line_is_not_hoarded() {
        let (mut lines, now) = (Lines::default(), Instant::now());
        assert_eq!(lines.push(now, &vec![0; MAX_LINE]).len(), 0);
        assert_eq!(lines.push(now, b"a").len(), 0);

        assert_eq!(lines.push(now, b"b").len(), MAX_LINE + 2);
        assert_eq!(lines.push(now, b"c"), b"c");
    }
}
