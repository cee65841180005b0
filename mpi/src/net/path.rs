//! Which way datagrams take to one peer: through the daemons, or straight to its socket.
//!
//! Each direction finds its own way. While relayed, a sender probes all the peer's addresses, ever
//! more rarely, and moves to the first from which an echo comes. It moves back when
//! acknowledgements stop. Probes and echoes are sealed like all else, so only the peer can answer.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use link::{Burst, Delay, Departure, Link, MAX_RELAYED, Socket, largest_datagram};
use wire::Rank;

use super::LANE;
use super::outlet::Outlet;

const FIRST_PROBE_INTERVAL: Duration = Duration::from_millis(1);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// A path is given up after this long without an acknowledgement, and as many round trips.
const STALL: Duration = Duration::from_millis(200);
const STALL_ROUND_TRIPS: u32 = 10;
/// A peer that gets this many bursts is worth a socket of its own.
const BUSY_BURSTS: u64 = 8;

/// The first byte of an unreliable message. The second is the index of an address.
const PROBE: u8 = 0;
const ECHO: u8 = 1;
/// The sender hears no acknowledgements, so it may be the receiver's path that has failed.
const STALLED: u8 = 2;

enum Way {
    Relay {
        probe_at: Option<Instant>,
        interval: Duration,
    },
    Direct {
        address: SocketAddr,
        socket: Option<Socket>,
        bursts: u64,
    },
}

const RELAY: Way = Way::Relay {
    probe_at: None,
    interval: FIRST_PROBE_INTERVAL,
};

pub struct Path {
    to: Rank,
    addresses: Vec<SocketAddr>,
    way: Way,
    /// What the peer has said and [`Self::steer`] has not yet acted on.
    probed: Option<u8>,
    echoed: Option<u8>,
    peer_is_stalled: bool,
}

impl Path {
    pub fn new(to: Rank, addresses: Vec<SocketAddr>) -> Self {
        Self {
            to,
            addresses,
            way: RELAY,
            probed: None,
            echoed: None,
            peer_is_stalled: false,
        }
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Takes an unreliable message from the peer.
    pub fn handle(&mut self, message: &[u8]) {
        match *message {
            [PROBE, index] => _ = self.probed.get_or_insert(index),
            [ECHO, index] => _ = self.echoed.get_or_insert(index),
            [STALLED, _] => self.peer_is_stalled = true,
            _ => {}
        }
    }

    /// Sends all that the link has, by the best way known.
    pub fn transmit(
        &mut self,
        now: Instant,
        link: &mut Link,
        outlet: &mut Outlet,
        burst: &mut Burst,
    ) {
        let is_stalled = link.waiting_since().is_some_and(|since| {
            now > since + STALL && now > since + STALL_ROUND_TRIPS * link.stats().rtt
        });
        self.steer(is_stalled, link, outlet);
        if let Some(index) = self.probed.take() {
            link.seal_unreliable([&[ECHO, index][..]], burst);
            self.send(outlet, burst);
        }
        let mut has_sent = false;
        while link.poll_transmit(now, burst) {
            link.on_departure(now, &self.send(outlet, burst));
            has_sent = true;
        }
        if has_sent && is_stalled {
            link.seal_unreliable([&[STALLED, 0][..]], burst);
            self.send(outlet, burst);
        }
        if has_sent {
            self.probe(now, link, outlet, burst);
        }
    }

    /// See [`Link::send_at_once`].
    pub fn send_at_once(
        &mut self,
        link: &mut Link,
        outlet: &mut Outlet,
        parts: [&[u8]; 2],
    ) -> Result<(), Delay> {
        link.send_at_once(Instant::now(), LANE, parts, |burst| {
            self.send(outlet, burst)
        })
    }

    fn steer(&mut self, is_stalled: bool, link: &mut Link, outlet: &mut Outlet) {
        let has_failed = std::mem::take(&mut self.peer_is_stalled) || is_stalled;
        let found = self
            .echoed
            .take()
            .and_then(|index| self.addresses.get(usize::from(index)));
        match (&mut self.way, found) {
            (Way::Direct { socket, .. }, _) if has_failed => {
                if let Some(socket) = socket.take() {
                    outlet.disconnect(socket);
                }
                self.way = RELAY;
                link.change_path(MAX_RELAYED, false);
            }
            (Way::Relay { .. }, Some(&address)) => {
                self.way = Way::Direct {
                    address,
                    socket: None,
                    bursts: 0,
                };
                link.change_path(largest_datagram(address), true);
            }
            _ => {}
        }
    }

    fn send(&mut self, outlet: &mut Outlet, burst: &Burst) -> Departure {
        let is_relayed = matches!(self.way, Way::Relay { .. });
        outlet.sent[usize::from(is_relayed)] += burst.bytes().len() as u64;
        let Way::Direct {
            address,
            socket,
            bursts,
        } = &mut self.way
        else {
            if outlet.has_daemon {
                return outlet.relay(self.to, burst);
            }
            for &address in &self.addresses {
                outlet.shared.send(address.into(), burst);
            }
            return Departure::Sent;
        };
        *bursts += 1;
        if *bursts == BUSY_BURSTS {
            *socket = outlet.connect(*address);
        }
        socket
            .as_mut()
            .unwrap_or(&mut outlet.shared)
            .send((*address).into(), burst)
    }

    /// Probes only along with traffic, so that an idle link needs no timer.
    fn probe(&mut self, now: Instant, link: &mut Link, outlet: &mut Outlet, burst: &mut Burst) {
        let Way::Relay { probe_at, interval } = &mut self.way else {
            return;
        };
        if probe_at.is_some_and(|at| now < at) {
            return;
        }
        *probe_at = Some(now + *interval);
        *interval = MAX_PROBE_INTERVAL.min(*interval * 2);
        for (index, &address) in (0..).zip(&self.addresses) {
            link.seal_unreliable([&[PROBE, index][..]], burst);
            outlet.shared.send(address.into(), burst);
        }
    }
}
