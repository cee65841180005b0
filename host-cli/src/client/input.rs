//! Reads the caller's standard input, no faster than the ranks take it.
//!
//! A thread does it, because the descriptor is shared with other processes and must stay blocking.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use mio::Waker;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::stdin;
use wire::Rank;
use wire::control::{HostIndex, Order, Plan, To, credit_cost};

const PIECE_LEN: usize = 120 << 10;
/// How far reading may run ahead of the slowest rank.
const WINDOW: u64 = 2 << 20;
/// How often a job in the background looks whether the terminal has become its own.
const BACKGROUND_INTERVAL: Duration = Duration::from_millis(100);

pub struct Input {
    /// How much each rank that still reads has taken.
    taken: HashMap<Rank, u64>,
    sent: u64,
    hosts: Vec<HostIndex>,
    pieces: Option<Receiver<io::Result<Vec<u8>>>>,
    /// Closing it ends the thread, which must not steal input after the job.
    stop: Option<PipeWriter>,
}

impl Input {
    pub fn new(plan: &Plan) -> Self {
        let readers = (0..plan.size()).filter(|&rank| plan.stdin.reaches(rank));
        let mut hosts: Vec<_> = readers
            .clone()
            .filter_map(|rank| plan.host_of(rank))
            .collect();
        hosts.sort_unstable();
        hosts.dedup();
        Self {
            taken: readers.map(|rank| (rank, 0)).collect(),
            sent: 0,
            hosts,
            pieces: None,
            stop: None,
        }
    }

    /// Begins to read, once the ranks have their pipes.
    pub fn begin(&mut self, waker: Arc<Waker>) -> io::Result<()> {
        if !self.taken.is_empty() {
            let (stopped, stop) = io::pipe()?;
            let (sender, pieces) = crossbeam_channel::bounded(4);
            let thread = thread::Builder::new().name("input".into());
            thread.spawn(move || read_all(&stopped, &sender, &waker))?;
            (self.pieces, self.stop) = (Some(pieces), Some(stop));
        }
        Ok(())
    }

    pub fn on_taken(&mut self, rank: Rank, cost: u64) {
        self.taken
            .entry(rank)
            .and_modify(|taken| *taken = taken.saturating_add(cost));
    }

    pub fn on_closed(&mut self, rank: Rank) {
        self.taken.remove(&rank);
        if self.taken.is_empty() {
            (self.pieces, self.stop) = (None, None);
        }
    }

    pub fn on_lost(&mut self, plan: &Plan, host: HostIndex) {
        plan.ranks_on(host)
            .for_each(|(rank, _)| self.on_closed(rank));
    }

    /// The next piece, if one has been read and every rank has room for it.
    pub fn next_piece(&mut self) -> Option<io::Result<(To, Order)>> {
        let pieces = self.pieces.as_ref().filter(|pieces| !pieces.is_empty())?;
        if self.sent.saturating_sub(*self.taken.values().min()?) >= WINDOW {
            return None;
        }
        Some(pieces.try_recv().ok()?.map(|piece| {
            self.sent += credit_cost(piece.len());
            (To::Hosts(self.hosts.clone()), Order::Input(piece))
        }))
    }
}

fn read_all(stopped: &PipeReader, pieces: &Sender<io::Result<Vec<u8>>>, waker: &Waker) {
    let is_terminal = rustix::termios::isatty(stdin());
    loop {
        let mut sources = [
            PollFd::new(stopped, PollFlags::IN),
            PollFd::from_borrowed_fd(stdin(), PollFlags::IN),
        ];
        let polled = rustix::event::poll(&mut sources, None);
        if !sources[0].revents().is_empty() {
            return;
        }
        // Reading would stop this process with SIGTTIN, for input that is meant for the shell.
        let foreground = || rustix::termios::tcgetpgrp(stdin());
        if is_terminal && foreground().is_ok_and(|group| group != rustix::process::getpgrp()) {
            thread::sleep(BACKGROUND_INTERVAL);
            continue;
        }
        let mut piece = Vec::with_capacity(PIECE_LEN);
        let spare = rustix::buffer::spare_capacity(&mut piece);
        let piece = match polled.and_then(|_| rustix::io::read(stdin(), spare)) {
            Err(Errno::INTR | Errno::AGAIN) => continue,
            // `nohup` leaves a descriptor that cannot be read, and a terminal may hang up.
            Ok(_) | Err(Errno::BADF) => Ok(piece),
            Err(Errno::IO) if is_terminal => Ok(piece),
            Err(error) => Err(error.into()),
        };
        let more = piece.as_ref().is_ok_and(|piece| !piece.is_empty());
        let piece = piece.map(|mut piece| {
            piece.shrink_to_fit();
            piece
        });
        if pieces.send(piece).is_err() || waker.wake().is_err() || !more {
            return;
        }
    }
}
