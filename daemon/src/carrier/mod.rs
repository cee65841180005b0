//! Moves control messages, for the daemon's loop and the client's alike: over links, or through
//! memory between a client and its embedded daemon. Sending never blocks and never refuses.

mod framing;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use link::{CloseReason, Endpoint, LinkId};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Waker};
use wire::Rank;
use wire::control::{Lane, Malformed, Message};

use crate::watch::OWN;
use framing::Framing;

/// The link's lane for each of ours.
const LANES: [link::Lane; 2] = [link::Lane::Control, link::Lane::Bulk];
/// How long junk is left to gather. Waking for each datagram would take the CPU from ranks.
const JUNK_PAUSE: Duration = Duration::from_micros(500);

/// The other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    /// The embedded daemon, or its client.
    Embedded,
    Link(LinkId),
}

#[derive(Debug)]
pub enum Event {
    Message(Peer, Message),
    /// A rank's datagram on its way to this other rank.
    Relay(Rank, Vec<u8>, Peer),
    /// The peer has stopped answering, or answers again.
    Silent(Peer, bool),
    /// The connection is of no more use, and should be closed.
    Lost(Peer, Loss),
    /// What the link reports and the carrier has no use for.
    Other(link::Event),
}

/// Why a connection ended. The text is meant to follow the peer's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error(transparent)]
    Closed(#[from] CloseReason),
    #[error("{0}; install the same release everywhere")]
    Malformed(#[from] Malformed),
    #[error("another daemon answers at its address")]
    Stranger,
}

/// One end of the way between a client and its embedded daemon.
struct Embedded {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    other: Arc<Waker>,
    /// Whether the other end has yet to be woken for something sent.
    unannounced: bool,
}

pub struct Carrier {
    poll: Poll,
    waker: Arc<Waker>,
    endpoint: Option<Endpoint>,
    links: HashMap<LinkId, [Framing; 2]>,
    embedded: Option<Embedded>,
    events: VecDeque<Event>,
}

impl Carrier {
    fn new(endpoint: Option<Endpoint>) -> io::Result<Self> {
        let poll = Poll::new()?;
        if let Some(endpoint) = &endpoint {
            let socket = &mut SourceFd(&endpoint.as_raw_fd());
            poll.registry().register(socket, OWN, Interest::READABLE)?;
        }
        Ok(Self {
            waker: Arc::new(Waker::new(poll.registry(), OWN)?),
            poll,
            endpoint,
            links: HashMap::new(),
            embedded: None,
            events: VecDeque::new(),
        })
    }

    pub fn on_endpoint(endpoint: Endpoint) -> io::Result<Self> {
        Self::new(Some(endpoint))
    }

    /// Two carriers that know each other as [`Peer::Embedded`], and have no socket.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (mut a, mut b) = (Self::new(None)?, Self::new(None)?);
        let (to_a, to_b) = (
            crossbeam_channel::unbounded(),
            crossbeam_channel::unbounded(),
        );
        let end = |sender, receiver, other: &Self| Embedded {
            sender,
            receiver,
            other: other.waker(),
            unannounced: false,
        };
        a.embedded = Some(end(to_b.0, to_a.1, &b));
        b.embedded = Some(end(to_a.0, to_b.1, &a));
        Ok((a, b))
    }

    /// For other descriptors that should end [`Self::wait`].
    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Ends [`Self::wait`] from another thread.
    pub fn waker(&self) -> Arc<Waker> {
        Arc::clone(&self.waker)
    }

    pub fn endpoint(&mut self) -> Option<&mut Endpoint> {
        self.endpoint.as_mut()
    }

    /// What a link knows of its path.
    pub fn stats(&self, peer: Peer) -> Option<link::Stats> {
        match peer {
            Peer::Link(id) => self.endpoint.as_ref()?.stats(id),
            Peer::Embedded => None,
        }
    }

    /// Opens a link, on which messages may be sent at once. `None` without a socket.
    pub fn connect(&mut self, address: SocketAddr) -> Option<Peer> {
        let id = self.endpoint.as_mut()?.connect(address, Instant::now());
        self.links.insert(id, Default::default());
        Some(Peer::Link(id))
    }

    /// A message for a peer that has gone is dropped.
    pub fn send(&mut self, peer: Peer, message: Message) {
        match (peer, &mut self.embedded) {
            (Peer::Embedded, Some(embedded)) => {
                embedded.unannounced |= embedded.sender.send(message).is_ok();
            }
            (Peer::Embedded, None) => {}
            (Peer::Link(id), _) => {
                let lane = usize::from(message.lane() == Lane::Bulk);
                if let Some(lanes) = self.links.get_mut(&id) {
                    lanes[lane].push(&message);
                    self.send_fragments(id, lane);
                }
            }
        }
    }

    /// Passes a rank's datagram on towards the rank `to`. Like any datagram it may be dropped.
    pub fn relay(&mut self, peer: Peer, to: Rank, datagram: &[u8]) {
        if let (Peer::Link(id), Some(endpoint)) = (peer, &mut self.endpoint) {
            endpoint.send_unreliable(id, &[datagram, &to.to_le_bytes()].concat());
        }
    }

    /// How long a silent peer is waited for; `None` is for ever.
    pub fn set_dead_after(&mut self, peer: Peer, limit: Option<Duration>) {
        if let (Peer::Link(id), Some(endpoint)) = (peer, &mut self.endpoint) {
            endpoint.set_dead_after(id, limit);
        }
    }

    /// Says goodbye, after the messages that the link has taken.
    pub fn close(&mut self, peer: Peer) {
        match (peer, &mut self.endpoint) {
            (Peer::Link(id), Some(endpoint)) => {
                self.links.remove(&id);
                endpoint.close(id);
            }
            _ => {
                if let Some(other) = self.embedded.take().map(|embedded| embedded.other) {
                    let _ = other.wake();
                }
            }
        }
    }

    /// Closes every connection, and waits up to `patience` for the goodbyes to get through.
    pub fn shut_down(&mut self, patience: Duration) {
        let links: Vec<_> = self.links.keys().copied().map(Peer::Link).collect();
        for peer in links.into_iter().chain([Peer::Embedded]) {
            self.close(peer);
        }
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.linger(patience);
        }
    }

    /// Transmits what has been sent.
    pub fn flush(&mut self) {
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.flush(Instant::now());
        }
        if let Some(embedded) = &mut self.embedded
            && std::mem::take(&mut embedded.unannounced)
        {
            let _ = embedded.other.wake();
        }
    }

    /// Flushes, then sleeps until something happens or `deadline` passes. Take all events after.
    pub fn wait(&mut self, ready: &mut Events, deadline: Option<Instant>) -> io::Result<()> {
        self.flush();
        if (self.endpoint.as_ref()).is_some_and(|endpoint| endpoint.is_pestered()) {
            std::thread::sleep(JUNK_PAUSE);
        }
        let own = self
            .endpoint
            .as_ref()
            .and_then(|endpoint| endpoint.deadline());
        let deadline = deadline.into_iter().chain(own).min();
        let timeout = deadline.map(|deadline| deadline - Instant::now());
        match self.poll.poll(ready, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.receive(Instant::now());
        }
        Ok(())
    }

    pub fn next_event(&mut self) -> Option<Event> {
        if let Some(embedded) = &self.embedded {
            return match embedded.receiver.try_recv() {
                Ok(message) => Some(Event::Message(Peer::Embedded, message)),
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => {
                    self.embedded = None;
                    Some(Event::Lost(Peer::Embedded, CloseReason::Goodbye.into()))
                }
            };
        }
        while self.events.is_empty() {
            let event = self.endpoint.as_mut()?.next_event()?;
            self.translate(event);
        }
        self.events.pop_front()
    }

    fn translate(&mut self, event: link::Event) {
        let ours = |lane| LANES.iter().position(|&own| own == lane);
        let event = match event {
            link::Event::Connected(_) => return,
            link::Event::Accepted(id) => {
                self.links.insert(id, Default::default());
                return;
            }
            link::Event::Readable(id, lane) | link::Event::Writable(id, lane) => match ours(lane) {
                Some(lane) => {
                    self.send_fragments(id, lane);
                    return self.receive_fragments(id, lane);
                }
                None => Event::Other(event),
            },
            link::Event::Unreliable(id, mut datagram) => {
                let Some(&to) = datagram.last_chunk() else {
                    return;
                };
                datagram.truncate(datagram.len() - to.len());
                Event::Relay(Rank::from_le_bytes(to), datagram, Peer::Link(id))
            }
            link::Event::Silent(id) => Event::Silent(Peer::Link(id), true),
            link::Event::Heard(id) => Event::Silent(Peer::Link(id), false),
            link::Event::Closed(id, reason) => Event::Lost(Peer::Link(id), reason.into()),
            link::Event::Plain(..) => Event::Other(event),
        };
        self.events.push_back(event);
    }

    fn send_fragments(&mut self, id: LinkId, lane: usize) {
        if let (Some(endpoint), Some(lanes)) = (&mut self.endpoint, self.links.get_mut(&id)) {
            lanes[lane].send(|data, last| {
                let fill = |room: &mut [u8]| {
                    room[..data.len()].copy_from_slice(data);
                    room[data.len()] = last;
                };
                endpoint.send(id, LANES[lane], data.len() + 1, fill).is_ok()
            });
        }
    }

    fn receive_fragments(&mut self, id: LinkId, lane: usize) {
        let (Some(endpoint), Some(lanes)) = (&mut self.endpoint, self.links.get_mut(&id)) else {
            return;
        };
        let peer = Peer::Link(id);
        while let Some(fragment) = endpoint.take(id, LANES[lane]) {
            match lanes[lane].receive(fragment) {
                Ok(message) => self
                    .events
                    .extend(message.map(|whole| Event::Message(peer, whole))),
                Err(malformed) => {
                    return self.events.push_back(Event::Lost(peer, malformed.into()));
                }
            }
        }
    }
}
