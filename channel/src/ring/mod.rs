//! A lock-free ring of records from one producer to one consumer.
//!
//! A record starts on a cache line, with a word that is stamped with the ring's lap, then the head
//! and the body. So a small message is one line that holds both flag and data, and the consumer
//! writes nothing that the producer reads until the ring seems full. A long body may lie in the
//! producer's pool instead.
//!
//! This file is the index logic, which loom checks; `memory` holds the bytes.

#[cfg_attr(loom, path = "model_memory.rs")]
mod memory;
#[cfg(all(test, loom))]
mod models;

pub(crate) use memory::Memory;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};

/// The fixed part of a message. Its meaning is the caller's.
pub type Head = [u64; 3];

const LINE: usize = 64;
/// How many lines ahead of a stream of small records its producer claims them.
const STREAM_AHEAD: usize = 8;
/// The bytes of a record before its body.
const PREFIX: usize = size_of::<u64>() + size_of::<Head>();
/// The longest body of a record that takes one line.
pub const ONE_LINE: usize = LINE - PREFIX;
/// The longest body whose lines are best claimed over and over while its sender waits.
pub const CLAIMED: usize = 4 * LINE - PREFIX;
/// The longest body whose lines are best watched along with the record's first.
pub(crate) const FEW_LINES: usize = 9 * LINE - PREFIX;

/// A ring holds something that no producer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the job's shared memory is damaged: a rank has written outside its own buffers")]
pub struct Corrupt;

/// Where a record's body lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    Inline {
        len: usize,
    },
    /// The consumer reports how long it takes over one that `is_timed`.
    Pooled {
        page: u8,
        is_timed: bool,
        len: usize,
    },
}

impl Body {
    #[inline]
    fn inline_len(self) -> usize {
        match self {
            Self::Inline { len } => len,
            Self::Pooled { .. } => 0,
        }
    }

    #[inline]
    fn lines(self) -> usize {
        (PREFIX + self.inline_len()).div_ceil(LINE)
    }
}

/// A record's first word: the lap in 16 bits, a kind and a page in 8 each, and a length in 32.
#[derive(Clone, Copy)]
struct Word(u64);

impl Word {
    const INLINE: u8 = 1;
    const POOLED: u8 = 2;
    /// The next record did not fit before the end, and starts the next lap.
    const SKIP: u8 = 3;
    const TIMED: u8 = 4;

    #[inline]
    fn new(lap: u16, body: Option<Body>) -> Self {
        let (kind, page, len) = match body {
            Some(Body::Inline { len }) => (Self::INLINE, 0, len),
            Some(Body::Pooled {
                page,
                is_timed,
                len,
            }) => (if is_timed { Self::TIMED } else { Self::POOLED }, page, len),
            None => (Self::SKIP, 0, 0),
        };
        Self(u64::from(lap) | u64::from(kind) << 16 | u64::from(page) << 24 | (len as u64) << 32)
    }

    #[inline]
    fn lap(self) -> u16 {
        (self.0 & 0xffff) as u16
    }

    #[inline]
    fn body(self) -> Result<Option<Body>, Corrupt> {
        let [_, _, kind, page, ..] = self.0.to_le_bytes();
        let len = (self.0 >> 32) as usize;
        match kind {
            Self::INLINE => Ok(Some(Body::Inline { len })),
            Self::POOLED | Self::TIMED => Ok(Some(Body::Pooled {
                page,
                is_timed: kind == Self::TIMED,
                len,
            })),
            Self::SKIP => Ok(None),
            _ => Err(Corrupt),
        }
    }
}

/// A place in a ring. It is private to its process, so `line` is always in range.
#[derive(Clone, Copy)]
struct Cursor {
    /// Lines passed since the ring was made.
    position: u64,
    line: usize,
    /// Starts at 1, since fresh memory is zero.
    lap: u16,
}

impl Cursor {
    #[expect(
        clippy::cast_possible_truncation,
        reason = "a remainder fits, and laps wrap"
    )]
    fn at(position: u64, lines: usize) -> Self {
        let (lap, line) = (position / lines as u64, position % lines as u64);
        Self {
            position,
            line: line as usize,
            lap: (lap as u16).wrapping_add(1),
        }
    }

    #[inline]
    fn advanced(self, count: usize, lines: usize) -> Self {
        let position = self.position.wrapping_add(count as u64);
        if self.line + count == lines {
            Self {
                position,
                line: 0,
                lap: self.lap.wrapping_add(1),
            }
        } else {
            Self {
                position,
                line: self.line + count,
                lap: self.lap,
            }
        }
    }
}

pub(crate) struct Producer {
    memory: Memory,
    tail: Cursor,
    /// The consumer's position when last read.
    known_head: u64,
    /// From this position on, each line held a record's first word in the lap before.
    stamped_from: u64,
    /// Whether `ready` has been called since the last record, which is then no stream.
    has_paused: bool,
    /// How many lines `ready` claims: as many as the last record had, if that was short.
    expected: usize,
}

impl Producer {
    /// Goes on behind the last record, which may be an earlier program's. Shows `unread` the bodies
    /// that the consumer has yet to pass.
    pub fn new(memory: Memory, mut unread: impl FnMut(Body)) -> Self {
        // Acquire: pairs with `Consumer::advance`.
        let (known_head, lines) = (memory.head().load(Acquire), memory.lines());
        let mut tail = Cursor::at(known_head, lines);
        // The ring may be corrupt, but each step is within it and one lap is the most.
        while tail.position.wrapping_sub(known_head) < lines as u64 {
            let word = Word(memory.word(tail.line).load(Relaxed));
            let (true, Ok(body)) = (word.lap() == tail.lap, word.body()) else {
                break;
            };
            let to_end = lines - tail.line;
            tail = tail.advanced(body.map_or(to_end, Body::lines).min(to_end), lines);
            body.into_iter().for_each(&mut unread);
        }
        Self {
            memory,
            tail,
            known_head,
            stamped_from: tail.position.wrapping_add(lines as u64),
            has_paused: false,
            expected: 1,
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn position(&self) -> u64 {
        self.tail.position
    }

    /// The position up to which the consumer is done with records and their pooled bodies.
    pub fn consumed(&mut self) -> u64 {
        // Acquire: pairs with `Consumer::advance`, after which it reads those lines no more.
        self.known_head = self.memory.head().load(Acquire);
        self.known_head
    }

    /// Whether `push` would take this body now. It may skip to the next lap to get there.
    #[inline(always)]
    pub fn make_room(&mut self, body: Body) -> bool {
        let to_end = self.memory.lines() - self.tail.line;
        if body.lines() > to_end {
            if !self.has_lines(to_end) {
                return false;
            }
            self.publish(None, to_end, |_| ());
        }
        self.has_lines(body.lines())
    }

    /// Starts to claim the next record's lines, so that the trip between cores overlaps with other work.
    #[inline]
    pub fn ready(&mut self) {
        self.has_paused = true;
        self.memory.claim(self.tail.line);
        (1..self.expected).for_each(|step| self.memory.claim(self.tail.line + step));
    }

    /// Appends a record for which `make_room` said yes. `fill` writes an inline body.
    #[inline(always)]
    pub fn push(&mut self, head: Head, body: Body, fill: impl FnOnce(&mut [u8])) {
        let line = self.tail.line;
        self.publish(
            Some(body),
            body.lines(),
            #[inline(always)]
            |memory| {
                memory.write(line, head, body.inline_len(), fill);
            },
        );
        if std::mem::take(&mut self.has_paused) {
            self.expected = if body.inline_len() <= CLAIMED {
                body.lines()
            } else {
                1
            };
            return;
        }
        // Taking a line from the consumer's cache costs a trip between cores, which a stream makes
        // ahead of time. The next line is left alone, since the consumer may be watching it.
        let free = self.known_head.wrapping_add(self.memory.lines() as u64);
        let ahead = match body.lines() {
            1 => STREAM_AHEAD..STREAM_AHEAD + 1,
            lines => 1..2 * lines,
        };
        if free.wrapping_sub(self.tail.position) >= ahead.end as u64 {
            ahead.for_each(|step| self.memory.claim(self.tail.line + step));
        }
    }

    #[inline(always)]
    fn has_lines(&mut self, count: usize) -> bool {
        let (end, lines) = (
            self.tail.position.wrapping_add(count as u64),
            self.memory.lines(),
        );
        let fits = |head: u64| end.wrapping_sub(head) <= lines as u64;
        fits(self.known_head) || self.has_gained(count)
    }

    /// Looks how far the consumer has come. Each look costs both sides a cache miss, so records of
    /// one line wait until there is room for many.
    fn has_gained(&mut self, count: usize) -> bool {
        let (lines, before) = (self.memory.lines(), self.known_head);
        let wanted = if count == 1 { 1 + lines / 8 } else { count };
        let end = self.tail.position.wrapping_add(wanted as u64);
        let fits = end.wrapping_sub(self.consumed()) <= lines as u64;
        if !fits {
            self.known_head = before;
        }
        fits
    }

    #[inline(always)]
    fn publish(&mut self, body: Option<Body>, count: usize, write: impl FnOnce(&mut Memory)) {
        let next = self.tail.advanced(count, self.memory.lines());
        if count > 1 {
            self.stamped_from = next.position.wrapping_add(self.memory.lines() as u64);
        }
        // The consumer looks at `next` as soon as it has this record, and an old body there could
        // pass for a stamp. An unread record there bears the lap before, so it is left alone.
        let after = self.memory.word(next.line);
        if next.position < self.stamped_from && Word(after.load(Relaxed)).lap() == next.lap {
            after.store(Word::new(!next.lap, None).0, Relaxed);
        }
        write(&mut self.memory);
        // Release: pairs with `Consumer::peek`.
        self.memory
            .word(self.tail.line)
            .store(Word::new(self.tail.lap, body).0, Release);
        self.tail = next;
    }
}

pub(crate) struct Consumer {
    memory: Memory,
    head: Cursor,
    watched: usize,
}

impl Consumer {
    /// Goes on from where the seat's last program stopped.
    pub fn new(memory: Memory) -> Self {
        let head = Cursor::at(memory.head().load(Relaxed), memory.lines());
        Self {
            memory,
            head,
            watched: 0,
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.head.position
    }

    /// Where the oldest record's body lies, if there is a record.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<Option<Body>, Corrupt> {
        loop {
            // Acquire: pairs with `Producer::publish`. Loaded once, then checked.
            let word = Word(self.memory.word(self.head.line).load(Acquire));
            if word.lap() != self.head.lap {
                // Watching them too, we get all lines of a record like the last in one trip.
                (1..self.watched).for_each(|step| self.memory.fetch(self.head.line + step));
                return Ok(None);
            }
            let to_end = self.memory.lines() - self.head.line;
            match word.body()? {
                Some(body) if body.lines() <= to_end => return Ok(Some(body)),
                // Any record fits a whole lap, so this loop runs at most twice.
                None if self.head.line > 0 => self.advance(to_end),
                _ => return Err(Corrupt),
            }
        }
    }

    /// Whether the producer seems to be at least `lines` ahead with records of one line. Only a hint.
    pub fn lags_by(&self, lines: usize) -> bool {
        let there = Cursor::at(self.head.position + lines as u64, self.memory.lines());
        Word(self.memory.word(there.line).load(Relaxed)).lap() == there.lap
    }

    /// Lends the head and inline body of the record that `peek` found.
    #[inline(always)]
    pub fn read<T>(&self, body: Body, look: impl FnOnce(Head, &[u8]) -> T) -> T {
        self.memory.read(self.head.line, body.inline_len(), look)
    }

    /// Drops the record that `peek` found.
    #[inline(always)]
    pub fn pop(&mut self, body: Body) {
        self.watched = if body.inline_len() <= FEW_LINES {
            body.lines()
        } else {
            0
        };
        self.advance(body.lines());
    }

    #[inline(always)]
    fn advance(&mut self, count: usize) {
        self.head = self.head.advanced(count, self.memory.lines());
        // Release: pairs with `Producer::consumed`.
        self.memory.head().store(self.head.position, Release);
    }
}
