//! Merges what many ranks write into one file or terminal, without mixing their lines. No I/O.
//!
//! Daemons send whole lines, but for a prompt or a line that takes its time. While one of those
//! is unfinished its rank has the floor, and the others wait a while.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use wire::Rank;
use wire::control::{MAX_LINE, Stream};

/// How long others wait for a line's end. It may be a prompt, or a progress bar that has none.
const PATIENCE: Duration = Duration::from_secs(2);
/// Nor do they wait once they have this much to say, or the line is longer than [`MAX_LINE`].
const MAX_WAITING: usize = 8 << 20;

/// Bytes for one of the file's descriptors. Empty ones end a stream whose last line is unfinished.
pub struct Piece {
    pub rank: Rank,
    pub stream: Stream,
    pub bytes: Vec<u8>,
}

/// The unfinished line at the end of the file.
struct Line {
    rank: Rank,
    stream: Stream,
    len: usize,
    since: Instant,
    /// Whether its rank may still finish it.
    alive: bool,
}

pub struct Merge {
    tag: bool,
    /// Whether a line break may be added. Data in a file or pipe is never changed.
    for_reading: bool,
    line: Option<Line>,
    waiting: VecDeque<Piece>,
    waiting_len: usize,
}

impl Merge {
    pub fn new(tag: bool, is_terminal: bool) -> Self {
        Self {
            tag,
            for_reading: tag || is_terminal,
            line: None,
            waiting: VecDeque::new(),
            waiting_len: 0,
        }
    }

    /// Appends to `out` what may be written now.
    pub fn push(&mut self, now: Instant, piece: Piece, out: &mut Vec<Piece>) {
        let has_floor = self
            .line
            .as_ref()
            .is_some_and(|line| line.rank == piece.rank);
        if has_floor && self.is_reserved(now) {
            self.write(now, piece, out);
        } else {
            self.waiting_len += piece.bytes.len() + size_of::<Piece>();
            self.waiting.push_back(piece);
        }
        self.release(now, out);
    }

    /// When to call [`Self::release`].
    pub fn deadline(&self) -> Option<Instant> {
        let line = self.line.as_ref().filter(|_| !self.waiting.is_empty())?;
        Some(line.since + PATIENCE)
    }

    /// Appends to `out` what need wait no longer.
    pub fn release(&mut self, now: Instant, out: &mut Vec<Piece>) {
        loop {
            let floor = self
                .line
                .as_ref()
                .filter(|_| self.is_reserved(now))
                .map(|line| line.rank);
            let may_go = |piece: &Piece| floor.is_none_or(|rank| rank == piece.rank);
            let next = self.waiting.iter().position(may_go);
            let Some(piece) = next.and_then(|next| self.waiting.remove(next)) else {
                return;
            };
            self.waiting_len -= piece.bytes.len() + size_of::<Piece>();
            self.write(now, piece, out);
        }
    }

    /// Appends all that is left to `out`.
    pub fn finish(&mut self, now: Instant, out: &mut Vec<Piece>) {
        while !self.waiting.is_empty() {
            self.line.iter_mut().for_each(|line| line.alive = false);
            self.release(now, out);
        }
    }

    /// Ends the unfinished line, so that one of our own can follow.
    pub fn break_line(&mut self, out: &mut Vec<Piece>) {
        if let Some(Line { rank, stream, .. }) = self.line.take() {
            out.push(Piece {
                rank,
                stream,
                bytes: b"\n".into(),
            });
        }
    }

    /// Whether the others are to wait.
    fn is_reserved(&self, now: Instant) -> bool {
        let line = self
            .line
            .as_ref()
            .filter(|_| self.waiting_len < MAX_WAITING);
        line.is_some_and(|line| line.alive && line.len <= MAX_LINE && now < line.since + PATIENCE)
    }

    fn write(&mut self, now: Instant, mut piece: Piece, out: &mut Vec<Piece>) {
        let (rank, stream) = (piece.rank, piece.stream);
        if piece.bytes.is_empty() {
            let own = self
                .line
                .as_mut()
                .filter(|line| (line.rank, line.stream) == (rank, stream));
            return own.into_iter().for_each(|line| line.alive = false);
        }
        let own = self.line.take_if(|line| line.rank == rank);
        if self.for_reading {
            self.break_line(out);
        }
        let continues = own.is_some();
        let (len, since) = match (memchr::memrchr(b'\n', &piece.bytes), own) {
            (Some(newline), _) => (piece.bytes.len() - newline - 1, now),
            (None, Some(own)) => (own.len.saturating_add(piece.bytes.len()), own.since),
            // Among endless lines nobody has the floor.
            (None, None) => (
                piece.bytes.len(),
                self.line
                    .as_ref()
                    .filter(|line| line.alive)
                    .map_or(now, |line| line.since),
            ),
        };
        self.line = (len > 0).then_some(Line {
            rank,
            stream,
            len,
            since,
            alive: true,
        });
        if self.tag {
            piece.bytes = tagged(rank, &piece.bytes, continues);
        }
        out.push(piece);
    }
}

fn tagged(rank: Rank, bytes: &[u8], continues: bool) -> Vec<u8> {
    let tag = format!("[{rank}] ");
    let mut out = Vec::with_capacity(bytes.len() + tag.len());
    for (number, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if number > 0 || !continues {
            out.extend_from_slice(tag.as_bytes());
        }
        out.extend_from_slice(line);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays pieces, each at its millisecond, and returns what has been written by the last.
    fn play(tag: bool, script: &[(u64, Rank, &str)]) -> String {
        let (mut merge, start, mut out) = (Merge::new(tag, false), Instant::now(), Vec::new());
        for &(time, rank, text) in script {
            let piece = Piece {
                rank,
                stream: Stream::Stdout,
                bytes: text.into(),
            };
            merge.push(start + Duration::from_millis(time), piece, &mut out);
        }
        String::from_utf8(out.into_iter().flat_map(|piece| piece.bytes).collect()).unwrap()
    }

    #[test]
    fn others_wait_for_a_slow_line() {
        let script = [
            (0, 0, "a"),
            (1, 1, "b"),
            (2, 2, "c\n"),
            (3, 1, "b\n"),
            (900, 0, "a\n"),
        ];
        assert_eq!(play(false, &script[..4]), "a");
        assert_eq!(play(true, &script), "[0] aa\n[1] bb\n[2] c\n");
    }

    #[test]
    fn an_unanswered_prompt_does_not_silence_the_others() {
        let script = [
            (0, 0, "N = "),
            (1, 1, "x\n"),
            (2500, 1, "y\n"),
            (2600, 0, "5\n"),
        ];
        assert_eq!(play(true, &script), "[0] N = \n[1] x\n[1] y\n[0] 5\n");
    }

    #[test]
    fn untagged_data_gains_no_byte() {
        assert_eq!(
            play(false, &[(0, 0, "a"), (1, 1, "b"), (2, 0, ""), (3, 1, "")]),
            "ab"
        );
    }
}
