//! Links for the CLI and daemons: a [`Switchboard`] on a socket.
//!
//! Each turn of the owner's loop calls [`Endpoint::receive`], handles the events, calls
//! [`Endpoint::flush`], and sleeps until the socket is readable or [`Endpoint::deadline`] comes.

mod connection;
mod event;
mod handshake;
mod switchboard;

use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

pub use event::{CloseReason, Event, LinkId};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use switchboard::Switchboard;

use crate::{Burst, ClusterKey, Kind, Route, Socket, largest_datagram};

/// How many datagrams one turn reads, so that a flood leaves time for the owner's other work.
const TURN_DATAGRAMS: usize = 512;
/// Fewer datagrams than this cost less to read than the wake-up for them.
const TRICKLE: usize = 8;

/// All links of a process, on one UDP port. It dereferences to its [`Switchboard`].
pub struct Endpoint {
    socket: Socket,
    address: SocketAddr,
    switchboard: Switchboard,
    arrival: Vec<u8>,
    burst: Burst,
    /// When a turn left datagrams unread, of which an edge-triggered poll will say nothing more.
    unread_since: Option<Instant>,
    is_pestered: bool,
}

impl Endpoint {
    /// An endpoint that accepts links from holders of `key`, and can open its own.
    pub fn listen(address: SocketAddr, key: &ClusterKey) -> io::Result<Self> {
        Self::bind(address, Switchboard::new(key, true, largest_datagram))
    }

    /// An endpoint that only opens links.
    pub fn client(key: &ClusterKey) -> io::Result<Self> {
        let any = (Ipv6Addr::UNSPECIFIED, 0).into();
        Self::bind(any, Switchboard::new(key, false, largest_datagram))
    }

    fn bind(address: SocketAddr, switchboard: Switchboard) -> io::Result<Self> {
        let socket = Socket::bind(address)?;
        socket.report_details()?;
        // Without the filter, junk is only dearer.
        _ = socket.admit_only(&[
            0..=switchboard::LAST_PLAIN,
            Kind::Hello as u8..=Kind::ToInitiator as u8,
        ]);
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            switchboard,
            arrival: vec![0; Socket::MAX_ARRIVAL],
            burst: Burst::default(),
            unread_since: None,
            is_pestered: false,
        })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// See [`Socket::disable_offload`].
    pub fn disable_offload(&mut self) {
        self.socket.disable_offload();
    }

    /// Reads the socket and runs the timers, which yields events.
    pub fn receive(&mut self, now: Instant) {
        self.unread_since = Some(now);
        let (mut count, mut junk, mut is_all_junk) = (0, 0, true);
        while count < TURN_DATAGRAMS {
            count += 1;
            match self.socket.receive(&mut self.arrival) {
                Ok(arrival) => {
                    count += arrival.len.saturating_sub(1) / arrival.segment;
                    for datagram in self.arrival[..arrival.len].chunks_mut(arrival.segment) {
                        match self
                            .switchboard
                            .handle_datagram(now, arrival.route, datagram)
                        {
                            true => is_all_junk = false,
                            false => junk += 1,
                        }
                    }
                }
                Err(error) => match self.socket.take_unreachable() {
                    Some((Some(remote), true)) => self.switchboard.handle_closed_port(now, remote),
                    None if error.kind() == io::ErrorKind::WouldBlock => {
                        self.unread_since = None;
                        break;
                    }
                    _ => {}
                },
            }
        }
        self.is_pestered = is_all_junk && (1..TRICKLE).contains(&junk);
        self.switchboard.handle_timeout(now);
    }

    /// Whether the last turn brought only a trickle of junk, which costs less to read in batches.
    pub fn is_pestered(&self) -> bool {
        self.is_pestered
    }

    /// Sends all that can be sent.
    pub fn flush(&mut self, now: Instant) {
        self.switchboard
            .transmit(now, &mut self.burst, |route, burst| {
                self.socket.send(route, burst)
            });
    }

    /// When the next turn is due even if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        self.unread_since.or_else(|| self.switchboard.deadline())
    }

    /// Sends a bare datagram at once.
    pub fn send_plain(&self, route: Route, datagram: &[u8]) -> io::Result<()> {
        self.socket.send_datagram(route, datagram)
    }

    /// Sleeps until the next turn is due, for `max` at most. For owners with nothing else to poll.
    pub fn wait(&self, max: Duration) {
        let due = self
            .deadline()
            .map_or(max, |at| at.saturating_duration_since(Instant::now()));
        let timeout = Timespec::try_from(due.min(max)).ok();
        // An interrupted sleep only brings the next turn forward.
        _ = poll(
            &mut [PollFd::new(&self.socket, PollFlags::IN)],
            timeout.as_ref(),
        );
    }

    /// Runs for `max` at most, until closed links have delivered everything and said goodbye.
    pub fn linger(&mut self, max: Duration) {
        let start = Instant::now();
        loop {
            self.flush(Instant::now());
            if !self.is_closing() || start.elapsed() >= max {
                return;
            }
            self.wait(max.saturating_sub(start.elapsed()));
            self.receive(Instant::now());
        }
    }
}

impl Deref for Endpoint {
    type Target = Switchboard;

    fn deref(&self) -> &Switchboard {
        &self.switchboard
    }
}

impl DerefMut for Endpoint {
    fn deref_mut(&mut self) -> &mut Switchboard {
        &mut self.switchboard
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for Endpoint {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
