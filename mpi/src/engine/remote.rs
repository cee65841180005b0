//! Frames on the network, and the timer that tells when the program has stopped attending to it.
//!
//! Acknowledging and retransmitting cannot wait for the program's next MPI call. Its own thread
//! keeps pushing a timer back while it polls, so the deputy thread (`runtime::deputy`) wakes only
//! once it has left, and costs the fast path one system call per half [`ABSENCE`].

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use channel::{Corrupt, Head, Stores};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use wire::Rank;

use super::protocol::Body;
use crate::net::{self, Network};

/// How long the network goes unattended at most. The tail of a burst waits no longer than this.
const ABSENCE: Duration = Duration::from_micros(700);

const HEAD: usize = size_of::<Head>();
const MAX_BODY: usize = (net::MAX_MESSAGE - HEAD) / 64 * 64;

pub struct Remote {
    pub network: Network,
    timer: Arc<OwnedFd>,
    /// When the timer was set, unless the deputy has since seen it expire.
    set_at: Option<Instant>,
}

impl Remote {
    pub fn new(network: Network) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        Ok(Self {
            network,
            timer: Arc::new(timer),
            set_at: None,
        })
    }

    #[inline]
    pub fn put(&mut self, to: Rank, head: Head, body: impl Body) -> Option<usize> {
        let (len, head) = (body.len().min(MAX_BODY), head.map(u64::to_le_bytes));
        let parts = body
            .bytes()
            .map(|bytes| [head.as_flattened(), &bytes[..len]]);
        let fill = |out: &mut [u8]| {
            let (start, rest) = out.split_at_mut(HEAD);
            start.copy_from_slice(head.as_flattened());
            body.copy_to(rest, Stores::Cached);
        };
        self.network
            .send(to, HEAD + len, parts, fill)
            .then_some(len)
    }

    pub fn timer(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.timer)
    }

    /// Whether the deputy is leaving the network to the program's thread.
    #[inline]
    pub fn is_attended(&self) -> bool {
        self.set_at.is_some()
    }

    /// Notes that the program's thread is polling.
    pub fn attend(&mut self) {
        let now = Instant::now();
        if self.set_at.is_none_or(|set_at| now - set_at > ABSENCE / 2) {
            let it_value = Timespec::try_from(ABSENCE).expect("a short time");
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value,
            };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)
                .expect("a valid timer");
            self.set_at = Some(now);
        }
    }

    /// Lets the deputy see whether the timer has expired.
    pub fn check_timer(&mut self) {
        if rustix::io::read(&self.timer, &mut [0; 8]).is_ok() {
            self.set_at = None;
        }
    }
}

/// Splits a message from the network.
#[inline]
pub fn split(message: &[u8]) -> Result<(Head, &[u8]), Corrupt> {
    let (head, body) = message.split_first_chunk::<HEAD>().ok_or(Corrupt)?;
    let words = head.as_chunks().0;
    Ok((
        [0, 1, 2].map(|index| u64::from_le_bytes(words[index])),
        body,
    ))
}
