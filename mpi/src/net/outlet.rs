//! The ways out of a rank: sockets that only send, and notes for its daemon.
//!
//! Nothing is sent from the socket that receives. A firewall that tracks connections would then
//! pass probes that it takes for replies, and drop the data that follows from another port.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};

use std::os::fd::OwnedFd;

use link::{Burst, Departure, Socket};
use wire::Rank;
use wire::rank::{Fact, FromRank};

use super::inlet::{narrowed, reserve};

/// How many peers get a connected socket of their own. The others share one.
const MAX_CONNECTED: usize = 32;
/// With this many notes waiting, the relay is full.
const MAX_NOTES: usize = 512;

enum Note {
    Publish(Fact, Vec<u8>),
    Lookup(Rank, Fact),
    Relay(Rank, Vec<u8>),
}

pub struct Outlet {
    bind: IpAddr,
    pub shared: Socket,
    /// One for each connected socket that may yet be opened.
    spares: Vec<OwnedFd>,
    pub has_daemon: bool,
    notes: VecDeque<Note>,
    /// See `Network::take_sent`.
    pub sent: [u64; 2],
}

impl Outlet {
    /// For a rank with this many `peers` on other hosts.
    pub fn new(bind: IpAddr, peers: usize) -> io::Result<Self> {
        let shared = Socket::sender(bind)?;
        Ok(Self {
            bind,
            spares: reserve(&shared, peers.min(MAX_CONNECTED)),
            shared,
            has_daemon: true,
            notes: VecDeque::new(),
            sent: [0; 2],
        })
    }

    pub fn do_without_daemon(&mut self) {
        self.has_daemon = false;
        self.notes.clear();
    }

    /// A socket for one peer, if one can be spared.
    pub fn connect(&mut self, remote: SocketAddr) -> Option<Socket> {
        drop(self.spares.pop()?);
        let mut socket = Socket::sender(narrowed(self.bind, &[remote.ip()])).ok()?;
        socket.connect(remote).ok()?;
        Some(socket)
    }

    /// Takes back what [`Self::connect`] gave.
    pub fn disconnect(&mut self, socket: Socket) {
        drop(socket);
        self.spares.extend(reserve(&self.shared, 1));
    }

    pub fn publish(&mut self, fact: Fact, value: Vec<u8>) {
        self.notes.push_back(Note::Publish(fact, value));
    }

    pub fn look_up(&mut self, rank: Rank, fact: Fact) {
        if self.has_daemon {
            self.notes.push_back(Note::Lookup(rank, fact));
        }
    }

    pub fn relay(&mut self, to: Rank, burst: &Burst) -> Departure {
        if self.notes.len() >= MAX_NOTES {
            return Departure::Busy;
        }
        self.notes.extend(
            burst
                .datagrams()
                .map(|datagram| Note::Relay(to, datagram.to_vec())),
        );
        Departure::Sent
    }

    #[inline]
    pub fn has_notes(&self) -> bool {
        !self.notes.is_empty()
    }

    #[inline(never)]
    pub fn drain_notes(&mut self, mut post: impl FnMut(FromRank<'_>) -> bool) {
        while let Some(note) = self.notes.front()
            && post(match *note {
                Note::Publish(fact, ref value) => FromRank::Publish { fact, value },
                Note::Lookup(rank, fact) => FromRank::Lookup { rank, fact },
                Note::Relay(to, ref datagram) => FromRank::Relay { to, datagram },
            })
        {
            self.notes.pop_front();
        }
    }
}
