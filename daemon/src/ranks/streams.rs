//! The daemon's ends of the ranks' standard streams.
//!
//! Output is read only while the client has granted credit, so a slow reader holds up the ranks
//! that write, and nothing else.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use wire::Rank;
use wire::control::{Report, Stream, credit_cost};

use super::lines::Lines;

/// How much is read at once.
pub const READ_LEN: usize = 120 << 10;
/// What a pipe holds at first, and once it has proved busy.
const PIPE_LEN: usize = 64 << 10;
const BUSY_PIPE_LEN: usize = 512 << 10;
/// A user's pipes share a quota, beyond which new ones are tiny. So few are enlarged.
const MAX_BUSY_PIPES: usize = 4;

struct Outlet {
    rank: Rank,
    stream: Stream,
    pipe: Option<File>,
    readable: bool,
    enlarged: bool,
    lines: Lines,
}

/// All output of a job on this host.
pub struct Outputs {
    outlets: Vec<Outlet>,
    /// Where the next round starts, so that no rank starves when credit is short.
    next: usize,
    /// It goes below zero by at most one line.
    credit: i64,
    granted: u64,
    /// Whether there are other ranks to keep lines apart from.
    shared: bool,
    /// Whether the processes are gone, so that an empty pipe stays empty.
    writers_gone: bool,
}

impl Outputs {
    pub fn new(window: u32, shared: bool) -> Self {
        Self {
            outlets: Vec::new(),
            next: 0,
            credit: window.into(),
            granted: 0,
            shared,
            writers_gone: false,
        }
    }

    /// Says that a lone rank gets company.
    pub fn share(&mut self) {
        self.shared = true;
    }

    /// The number by which [`Self::readable`] will know the next pipe.
    pub fn next_number(&self) -> usize {
        self.outlets.len()
    }

    pub fn add(&mut self, rank: Rank, stream: Stream, pipe: File) {
        self.outlets.push(Outlet {
            rank,
            stream,
            pipe: Some(pipe),
            readable: false,
            enlarged: false,
            lines: Lines::default(),
        });
    }

    pub fn readable(&mut self, number: usize) {
        if let Some(outlet) = self.outlets.get_mut(number) {
            outlet.readable = outlet.pipe.is_some();
        }
    }

    /// Has the next pump read a rank's last words, even if the pipes' events are yet to come.
    pub fn hear_out(&mut self, rank: Rank) {
        for outlet in self.outlets.iter_mut().filter(|outlet| outlet.rank == rank) {
            outlet.readable = outlet.pipe.is_some();
        }
    }

    pub fn writers_gone(&mut self) {
        self.writers_gone = true;
        (0..self.outlets.len()).for_each(|number| self.readable(number));
    }

    /// Takes the sum of all credit so far, so that a repeat does no harm.
    pub fn grant(&mut self, total: u64) {
        let more = total.saturating_sub(self.granted);
        self.granted += more;
        self.credit = self.credit.saturating_add_unsigned(more);
    }

    pub fn spend(&mut self, len: usize) {
        self.credit = self.credit.saturating_sub_unsigned(credit_cost(len));
    }

    pub fn credit(&self) -> u64 {
        self.credit.try_into().unwrap_or(0)
    }

    pub fn is_drained(&self) -> bool {
        self.writers_gone && self.outlets.iter().all(|outlet| outlet.pipe.is_none())
    }

    /// When [`Self::pump`] next has something to do.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let due = |outlet: &Outlet| outlet.readable.then_some(now).or(outlet.lines.deadline());
        let outlets = self.outlets.iter().filter(|_| self.credit > 0);
        outlets.filter_map(due).min()
    }

    /// Reads once from each pipe that has something.
    pub fn pump(&mut self, now: Instant, buffer: &mut [u8], reports: &mut Vec<Report>) {
        for _ in 0..self.outlets.len() {
            if self.credit <= 0 {
                return;
            }
            let number = self.next;
            self.next = (number + 1) % self.outlets.len();
            let outlet = &self.outlets[number];
            let overdue = outlet.lines.deadline().is_some_and(|due| due <= now);
            if outlet.readable || overdue {
                self.read(number, now, overdue, buffer, reports);
            }
        }
    }

    fn read(
        &mut self,
        number: usize,
        now: Instant,
        overdue: bool,
        buffer: &mut [u8],
        reports: &mut Vec<Report>,
    ) {
        let outlet = &mut self.outlets[number];
        let Some(pipe) = &mut outlet.pipe else { return };
        let (rank, stream) = (outlet.rank, outlet.stream);
        let mut full = false;
        let bytes = match pipe.read(buffer) {
            Ok(len @ 1..) => {
                full = len >= PIPE_LEN && !outlet.enlarged;
                match self.shared {
                    true => outlet.lines.push(now, &buffer[..len]),
                    false => buffer[..len].to_vec(),
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock && !self.writers_gone => {
                outlet.readable = false;
                if overdue {
                    outlet.lines.take()
                } else {
                    Vec::new()
                }
            }
            _ => {
                (outlet.pipe, outlet.readable) = (None, false);
                outlet.lines.take()
            }
        };
        let unterminated = outlet.pipe.is_none() && outlet.lines.is_mid_line();
        if !bytes.is_empty() {
            self.spend(bytes.len());
            reports.push(Report::Output {
                rank,
                stream,
                bytes,
            });
        }
        if unterminated {
            reports.push(Report::Unterminated { rank, stream });
        }
        if full && self.outlets.iter().filter(|outlet| outlet.enlarged).count() < MAX_BUSY_PIPES {
            let outlet = &mut self.outlets[number];
            outlet.enlarged = true;
            outlet.pipe.iter().for_each(enlarge);
        }
    }
}

fn enlarge(pipe: &File) {
    // A small pipe is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, BUSY_PIPE_LEN);
}

/// One rank's input. The client sends no more than a window beyond what the pipe has taken.
pub struct Inlet {
    rank: Rank,
    pipe: File,
    /// An empty piece is the end.
    pieces: VecDeque<Arc<Vec<u8>>>,
    /// How much of the first piece is written.
    offset: usize,
    enlargeable: bool,
}

impl Inlet {
    /// `position` counts the job's inlets on this host.
    pub fn new(rank: Rank, pipe: File, position: usize) -> Self {
        Self {
            rank,
            pipe,
            pieces: VecDeque::new(),
            offset: 0,
            enlargeable: position < MAX_BUSY_PIPES,
        }
    }

    pub fn push(&mut self, piece: Arc<Vec<u8>>) {
        if piece.len() >= PIPE_LEN && std::mem::take(&mut self.enlargeable) {
            enlarge(&self.pipe);
        }
        self.pieces.push_back(piece);
    }

    /// Writes what the pipe takes. Returns whether the inlet is still open.
    pub fn pump(&mut self, reports: &mut Vec<Report>) -> bool {
        let (rank, mut bytes) = (self.rank, 0);
        while let Some(piece) = self.pieces.front() {
            match self.pipe.write(&piece[self.offset..]) {
                Ok(written @ 1..) => self.offset += written,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ => {
                    reports.push(Report::InputClosed { rank });
                    return false;
                }
            }
            if self.offset == piece.len() {
                bytes += credit_cost(piece.len());
                self.offset = 0;
                self.pieces.pop_front();
            }
        }
        if bytes > 0 {
            reports.push(Report::InputTaken { rank, bytes });
        }
        true
    }
}
