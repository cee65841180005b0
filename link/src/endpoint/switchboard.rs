//! All links of an endpoint, without I/O: routes datagrams to them and keeps strangers out.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::connection::{CONNECT_TIMEOUT, Connection, MAX_UNRELIABLE_QUEUE, State};
use super::handshake::{Credentials, Initiator, Refusal};
use super::{CloseReason, Event, LinkId};
use crate::record::Header;
use crate::{
    Burst, ClusterKey, Departure, Kind, Label, Lane, MAX_UNRELIABLE, Route, SendError, Stats,
};

/// The highest first byte of a plain datagram.
pub(super) const LAST_PLAIN: u8 = 3;
/// Handshakes that await proof of life. Only hellos that a key holder once sent get this far.
const MAX_CANDIDATES: usize = 512;
const MAX_REPLIES: usize = 1024;
/// Refusals cost a system call, so a flood draws only so many in each period.
const REFUSALS_PER_PERIOD: u32 = 100;
const REFUSAL_PERIOD: Duration = Duration::from_millis(100);

/// A peer that has been welcomed, and may turn out to be a recording.
struct Candidate {
    connection: Connection,
    welcome: Vec<u8>,
}

pub struct Switchboard {
    credentials: Credentials,
    accepts: bool,
    largest_datagram: fn(SocketAddr) -> usize,
    connections: BTreeMap<LinkId, Connection>,
    by_label: HashMap<Label, LinkId>,
    candidates: HashMap<Label, Box<Candidate>>,
    last_id: u64,
    events: VecDeque<Event>,
    replies: Vec<(Route, Vec<u8>)>,
    /// When the current period ends, and how many refusals it has seen.
    refusals: Option<(Instant, u32)>,
}

impl Switchboard {
    /// `largest_datagram` tells what the route to an address carries.
    pub fn new(key: &ClusterKey, accepts: bool, largest_datagram: fn(SocketAddr) -> usize) -> Self {
        Self {
            credentials: Credentials::new(key),
            accepts,
            largest_datagram,
            connections: BTreeMap::new(),
            by_label: HashMap::new(),
            candidates: HashMap::new(),
            last_id: 0,
            events: VecDeque::new(),
            replies: Vec::new(),
            refusals: None,
        }
    }

    /// Opens a link, which ends in [`Event::Connected`] or [`Event::Closed`]. It takes messages at once.
    pub fn connect(&mut self, remote: SocketAddr, now: Instant) -> LinkId {
        let label = Label::new(Kind::ToInitiator, u64::from_le_bytes(crate::random()));
        let state = State::Connecting {
            initiator: Box::new(Initiator::new(&self.credentials, label)),
            retry_at: now,
        };
        let id = self.next_id();
        self.insert(Connection::new(id, label, remote.into(), state, now));
        id
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Queues a message, which `fill` writes in place. [`Event::Writable`] follows a refusal.
    pub fn send(
        &mut self,
        id: LinkId,
        lane: Lane,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), SendError> {
        let connection = self.live(id).ok_or(SendError::Closed)?;
        let outcome = connection.link.send(lane, len, fill);
        connection.blocked[lane as usize] |= outcome == Err(SendError::Full);
        outcome
    }

    pub fn send_bytes(&mut self, id: LinkId, lane: Lane, message: &[u8]) -> Result<(), SendError> {
        self.send(id, lane, message.len(), |out| out.copy_from_slice(message))
    }

    /// Queues a message that is sent once. Returns false if it was dropped here already.
    pub fn send_unreliable(&mut self, id: LinkId, message: &[u8]) -> bool {
        let Some(connection) = self.live(id) else {
            return false;
        };
        let fits =
            message.len() <= MAX_UNRELIABLE && connection.unreliable.len() < MAX_UNRELIABLE_QUEUE;
        if fits {
            connection.unreliable.push_back(message.to_vec());
        }
        fits
    }

    /// A lane's next message. While it is not taken, the lane fills and its sender waits.
    pub fn peek(&self, id: LinkId, lane: Lane) -> Option<&[u8]> {
        Some(self.connections.get(&id)?.inboxes[lane as usize].front()?)
    }

    pub fn take(&mut self, id: LinkId, lane: Lane) -> Option<Vec<u8>> {
        let connection = self.connections.get_mut(&id)?;
        let message = connection.inboxes[lane as usize].pop_front()?;
        connection.link.release(lane, message.len());
        Some(message)
    }

    /// Sets how long a silent peer is borne: 30 s at first, and for ever with `None`.
    pub fn set_dead_after(&mut self, id: LinkId, limit: Option<Duration>) {
        if let Some(connection) = self.live(id) {
            connection.dead_after = limit;
        }
    }

    /// Whether there is nothing to wait for: all was acknowledged, or the link has ended.
    pub fn is_settled(&self, id: LinkId) -> bool {
        self.connections
            .get(&id)
            .is_none_or(|c| c.is_ended() || c.link.is_settled())
    }

    pub fn stats(&self, id: LinkId) -> Option<Stats> {
        Some(self.connections.get(&id)?.link.stats())
    }

    /// Lets go of a link. It still delivers what is queued, then says goodbye.
    pub fn close(&mut self, id: LinkId) {
        self.events.retain(|event| event.link() != Some(id));
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.closing = true;
            for lane in Lane::ALL {
                for message in connection.inboxes[lane as usize].drain(..) {
                    connection.link.release(lane, message.len());
                }
            }
            if !connection.link.is_started() && connection.link.is_settled() {
                connection.state = State::Ended;
            }
        }
    }

    /// Whether a closed link has yet to say goodbye.
    pub fn is_closing(&self) -> bool {
        self.connections
            .values()
            .any(|c| c.closing && !c.is_ended())
    }

    /// Returns false if it was plainly junk.
    pub fn handle_datagram(&mut self, now: Instant, route: Route, datagram: &mut [u8]) -> bool {
        if datagram.first().is_some_and(|&first| first <= LAST_PLAIN) {
            self.events
                .push_back(Event::Plain(route, datagram.to_vec()));
            return true;
        }
        let Some(label) = Label::of(datagram) else {
            return false;
        };
        match label.kind() {
            Some(Kind::Hello) if self.accepts => self.on_hello(now, route, label, datagram),
            Some(Kind::Welcome) => self.on_welcome(now, label, datagram),
            Some(Kind::Refusal) => self.on_refusal(now, label, datagram),
            Some(kind @ (Kind::ToResponder | Kind::ToInitiator)) => {
                if let Some((connection, events)) = self.find(label) {
                    connection.on_record(now, datagram, events);
                } else if self.candidates.contains_key(&label) {
                    self.on_proof(now, route, label, datagram);
                } else {
                    if Header::parse(datagram).is_some() {
                        self.refuse(now, route, label, Refusal::UnknownLink(kind));
                    }
                    return false;
                }
            }
            Some(Kind::Hello | Kind::ToRank) | None => return false,
        }
        true
    }

    /// Notes an ICMP report that nothing listens at `remote`.
    pub fn handle_closed_port(&mut self, now: Instant, remote: SocketAddr) {
        for connection in self
            .connections
            .values_mut()
            .filter(|c| c.route.remote == remote)
        {
            connection.on_hint(now, CloseReason::PortUnreachable);
        }
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.candidates
            .retain(|_, c| now < c.connection.heard + 2 * CONNECT_TIMEOUT);
        for connection in self.connections.values_mut() {
            connection.on_timeout(now, &mut self.events);
        }
    }

    /// Passes everything that can leave now to `send`, a burst at a time.
    pub fn transmit(
        &mut self,
        now: Instant,
        burst: &mut Burst,
        mut send: impl FnMut(Route, &Burst) -> Departure,
    ) {
        for (route, reply) in self.replies.drain(..) {
            burst.set(&reply);
            send(route, burst);
        }
        self.connections.retain(|_, connection| {
            connection.transmit(now, burst, &mut send);
            if connection.is_spent() {
                self.by_label.remove(&connection.label);
            }
            !connection.is_spent()
        });
    }

    /// When timers must next run, provided that [`Self::transmit`] came last.
    pub fn deadline(&self) -> Option<Instant> {
        self.connections
            .values()
            .filter_map(Connection::deadline)
            .min()
    }

    fn next_id(&mut self) -> LinkId {
        self.last_id += 1;
        LinkId(self.last_id)
    }

    fn insert(&mut self, mut connection: Connection) {
        connection
            .link
            .limit_datagrams((self.largest_datagram)(connection.route.remote));
        self.by_label.insert(connection.label, connection.id);
        self.connections.insert(connection.id, connection);
    }

    fn live(&mut self, id: LinkId) -> Option<&mut Connection> {
        self.connections
            .get_mut(&id)
            .filter(|c| !c.closing && !c.is_ended())
    }

    fn find(&mut self, label: Label) -> Option<(&mut Connection, &mut VecDeque<Event>)> {
        let connection = self.connections.get_mut(self.by_label.get(&label)?)?;
        Some((connection, &mut self.events))
    }

    fn on_hello(&mut self, now: Instant, route: Route, label: Label, hello: &[u8]) {
        let label = label.with(Kind::ToResponder);
        match self.credentials.screen(hello) {
            Ok(()) if self.by_label.contains_key(&label) => return,
            Ok(()) => {}
            Err(Some(refusal)) => return self.refuse(now, route, label, refusal),
            Err(None) => return,
        }
        if !self.candidates.contains_key(&label) {
            let Some((welcome, session)) = self.credentials.welcome(hello) else {
                return;
            };
            if self.candidates.len() == MAX_CANDIDATES {
                let oldest = self.candidates.values().map(|c| c.connection.id).min();
                self.candidates
                    .retain(|_, c| Some(c.connection.id) != oldest);
            }
            let mut connection = Connection::new(self.next_id(), label, route, State::Open, now);
            connection.link.start(&session);
            self.candidates.insert(
                label,
                Box::new(Candidate {
                    connection,
                    welcome,
                }),
            );
        }
        self.reply(route, self.candidates[&label].welcome.clone());
    }

    fn on_welcome(&mut self, now: Instant, label: Label, welcome: &[u8]) {
        if let Some((connection, events)) = self.find(label.with(Kind::ToInitiator)) {
            connection.on_welcome(now, welcome, events);
        }
    }

    /// A record under the keys of our own fresh welcome shows that its sender is live.
    fn on_proof(&mut self, now: Instant, route: Route, label: Label, record: &mut [u8]) {
        let Some(mut candidate) = self.candidates.remove(&label) else {
            return;
        };
        let first = self.events.len();
        if candidate
            .connection
            .on_record(now, record, &mut self.events)
        {
            self.events
                .insert(first, Event::Accepted(candidate.connection.id));
            candidate.connection.route = route;
            self.insert(candidate.connection);
        } else {
            self.candidates.insert(label, candidate);
        }
    }

    fn on_refusal(&mut self, now: Instant, label: Label, datagram: &[u8]) {
        let (ours, reason) = match Refusal::parse(datagram) {
            Some(Refusal::Key) => (Kind::ToInitiator, CloseReason::KeyRefused),
            Some(Refusal::Version(version)) => {
                (Kind::ToInitiator, CloseReason::OtherVersion(version))
            }
            Some(Refusal::UnknownLink(Kind::ToResponder)) => {
                (Kind::ToInitiator, CloseReason::Restarted)
            }
            Some(Refusal::UnknownLink(_)) => (Kind::ToResponder, CloseReason::Restarted),
            None => return,
        };
        if let Some((connection, _)) = self.find(label.with(ours)) {
            connection.on_hint(now, reason);
        }
    }

    fn refuse(&mut self, now: Instant, route: Route, label: Label, refusal: Refusal) {
        self.refusals.take_if(|(end, _)| *end <= now);
        let (_, count) = self.refusals.get_or_insert((now + REFUSAL_PERIOD, 0));
        if *count < REFUSALS_PER_PERIOD {
            *count += 1;
            log::debug!("refused a datagram from {}: {refusal:?}", route.remote);
            self.reply(route, refusal.encode(label));
        }
    }

    fn reply(&mut self, route: Route, datagram: Vec<u8>) {
        if self.replies.len() < MAX_REPLIES {
            self.replies.push((route, datagram));
        }
    }
}
