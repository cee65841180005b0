//! One link of an endpoint through its life: handshake, unread messages, heartbeats and the end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::handshake::Initiator;
use super::{CloseReason, Event, LinkId};
use crate::{
    Burst, Config, Delivery, Departure, Label, Lane, Link, MAX_MESSAGE, Rejected, Route, earliest,
};

const CONFIG: Config = Config {
    window: 1 << 20,
    // Event loops sleep in whole milliseconds, and they acknowledge only once a turn anyway.
    ack_delay: Duration::ZERO,
    patience: Duration::from_millis(10),
    initial_rtt: Duration::from_millis(5),
    // On a port shared with plain datagrams, every datagram must say what it is.
    spanning: false,
};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const MAX_RETRY: Duration = Duration::from_millis(160);
/// How long a true welcome has to overtake a false refusal.
const REFUSAL_GRACE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A hint that the peer is gone is believed only after this much silence.
const HINT_SILENCE: Duration = Duration::from_millis(1250);
const REPORT_SILENCE: Duration = Duration::from_secs(2);
const DEAD_AFTER: Duration = Duration::from_secs(30);
/// Nobody acknowledges a goodbye, so it is sent several times.
const GOODBYES: usize = 3;
pub const MAX_UNRELIABLE_QUEUE: usize = 1024;

pub enum State {
    Connecting {
        initiator: Box<Initiator>,
        retry_at: Instant,
    },
    Open,
    /// Kept only for the messages that the owner has not taken.
    Ended,
}

pub struct Connection {
    pub id: LinkId,
    /// What the peer's records bear.
    pub label: Label,
    pub route: Route,
    pub state: State,
    pub link: Link,
    pub inboxes: [VecDeque<Vec<u8>>; Lane::COUNT],
    pub unreliable: VecDeque<Vec<u8>>,
    /// Lanes whose owner waits for [`Event::Writable`].
    pub blocked: [bool; Lane::COUNT],
    pub dead_after: Option<Duration>,
    /// The owner has let go: what is queued is delivered, and nothing is reported.
    pub closing: bool,
    /// When the last authentic datagram came, or the connection was made.
    pub heard: Instant,
    /// A sign, since `heard`, that the peer is gone, and when to believe it.
    hint: Option<(Instant, CloseReason)>,
    reported_silent: bool,
}

impl Connection {
    pub fn new(id: LinkId, label: Label, route: Route, state: State, now: Instant) -> Self {
        Self {
            id,
            label,
            route,
            state,
            link: Link::new(CONFIG),
            inboxes: Default::default(),
            unreliable: VecDeque::new(),
            blocked: [false; Lane::COUNT],
            dead_after: Some(DEAD_AFTER),
            closing: false,
            heard: now,
            hint: None,
            reported_silent: false,
        }
    }

    pub fn is_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    /// Whether nothing is left that anybody could want.
    pub fn is_spent(&self) -> bool {
        self.is_ended() && self.inboxes.iter().all(VecDeque::is_empty)
    }

    fn report(&self, event: Event, events: &mut VecDeque<Event>) {
        if !self.closing {
            events.push_back(event);
        }
    }

    fn end(&mut self, reason: CloseReason, events: &mut VecDeque<Event>) {
        self.state = State::Ended;
        self.report(Event::Closed(self.id, reason), events);
    }

    fn hear(&mut self, now: Instant, events: &mut VecDeque<Event>) {
        self.heard = now;
        self.hint = None;
        if std::mem::take(&mut self.reported_silent) {
            self.report(Event::Heard(self.id), events);
        }
    }

    pub fn on_welcome(&mut self, now: Instant, welcome: &[u8], events: &mut VecDeque<Event>) {
        let State::Connecting { initiator, .. } = &mut self.state else {
            return;
        };
        let Some(session) = initiator.finish(welcome) else {
            return;
        };
        self.link.start(&session);
        // The responder waits for a record as proof that the hello was no replay.
        self.link.ping();
        self.state = State::Open;
        self.hear(now, events);
        self.report(Event::Connected(self.id), events);
    }

    /// Returns whether the record was authentic and new.
    pub fn on_record(
        &mut self,
        now: Instant,
        record: &mut [u8],
        events: &mut VecDeque<Event>,
    ) -> bool {
        if !matches!(self.state, State::Open) {
            return false;
        }
        let mut ending = None;
        let outcome = self.link.receive(now, record, |delivery| {
            match delivery {
                Delivery::Goodbye => ending = Some(CloseReason::Goodbye),
                _ if self.closing => {}
                Delivery::Unreliable(bytes) => {
                    events.push_back(Event::Unreliable(self.id, bytes.to_vec()))
                }
                Delivery::Message(lane, bytes) => {
                    let inbox = &mut self.inboxes[lane as usize];
                    if inbox.is_empty() {
                        events.push_back(Event::Readable(self.id, lane));
                    }
                    inbox.push_back(bytes.to_vec());
                }
            }
            self.closing
        });
        match outcome {
            Err(Rejected::NotAuthentic | Rejected::Replayed) => return false,
            Err(Rejected::Violation) => ending = Some(CloseReason::Violation),
            Ok(()) | Err(Rejected::NoRoom) => {}
        }
        self.hear(now, events);
        for lane in Lane::ALL {
            if self.blocked[lane as usize] && self.link.has_room(lane, MAX_MESSAGE) {
                self.blocked[lane as usize] = false;
                self.report(Event::Writable(self.id, lane), events);
            }
        }
        if let Some(reason) = ending {
            self.end(reason, events);
        }
        true
    }

    /// Notes an unauthenticated sign that the peer is gone. The peer disproves it by speaking.
    pub fn on_hint(&mut self, now: Instant, reason: CloseReason) {
        use CloseReason::{KeyRefused, NoRoute, OtherVersion, PortUnreachable, Restarted};
        let earned = match (&self.state, reason) {
            (
                State::Connecting { .. },
                KeyRefused | OtherVersion(_) | PortUnreachable | NoRoute,
            ) => now,
            (State::Open, PortUnreachable | Restarted) => self.heard + HINT_SILENCE - REFUSAL_GRACE,
            _ => return,
        };
        self.hint
            .get_or_insert((earned.max(now) + REFUSAL_GRACE, reason));
    }

    /// When and why the connection ends if the peer says nothing more.
    fn doom(&self) -> Option<(Instant, CloseReason)> {
        let (patience, reason) = match self.state {
            State::Connecting { .. } => (Some(CONNECT_TIMEOUT), CloseReason::NoAnswer),
            State::Open if self.closing => {
                (self.dead_after.or(Some(DEAD_AFTER)), CloseReason::Silence)
            }
            State::Open => (self.dead_after, CloseReason::Silence),
            State::Ended => return None,
        };
        let timeout =
            patience.and_then(|patience| Some((self.heard.checked_add(patience)?, reason)));
        self.hint
            .into_iter()
            .chain(timeout)
            .min_by_key(|&(at, _)| at)
    }

    fn heartbeat_at(&self) -> Option<Instant> {
        // While anything is in flight, probes do the heartbeat's work.
        self.link
            .waiting_since()
            .is_none()
            .then(|| self.heard + HEARTBEAT)
    }

    fn silent_at(&self) -> Option<Instant> {
        (!self.reported_silent).then(|| self.heard + REPORT_SILENCE)
    }

    pub fn on_timeout(&mut self, now: Instant, events: &mut VecDeque<Event>) {
        if let Some((_, reason)) = self.doom().filter(|&(at, _)| at <= now) {
            self.end(reason, events);
        } else if matches!(self.state, State::Open) && self.silent_at().is_some_and(|at| at <= now)
        {
            self.reported_silent = true;
            self.report(Event::Silent(self.id), events);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let work = match self.state {
            State::Connecting { retry_at, .. } => Some(retry_at),
            State::Open => earliest(
                self.link.deadline(),
                earliest(self.heartbeat_at(), self.silent_at()),
            ),
            State::Ended => None,
        };
        earliest(work, self.doom().map(|(at, _)| at))
    }

    pub fn transmit(
        &mut self,
        now: Instant,
        burst: &mut Burst,
        send: &mut impl FnMut(Route, &Burst) -> Departure,
    ) {
        match &mut self.state {
            State::Connecting {
                initiator,
                retry_at,
            } if *retry_at <= now => {
                *retry_at = now + (now - self.heard).clamp(FIRST_RETRY, MAX_RETRY);
                burst.set(&initiator.hello);
                if let Departure::Failed(error) = send(self.route, burst) {
                    log::debug!("cannot send to {}: {error}", self.route.remote);
                    // That is how a firewall here drops a datagram, and it may pass the next.
                    if error.kind() != std::io::ErrorKind::PermissionDenied {
                        self.on_hint(now, CloseReason::NoRoute);
                    }
                }
            }
            State::Open => self.transmit_records(now, burst, send),
            State::Connecting { .. } | State::Ended => {}
        }
    }

    fn transmit_records(
        &mut self,
        now: Instant,
        burst: &mut Burst,
        send: &mut impl FnMut(Route, &Burst) -> Departure,
    ) {
        if self.heartbeat_at().is_some_and(|at| at <= now) {
            self.link.ping();
        }
        while self.link.poll_transmit(now, burst) {
            self.link.on_departure(now, &send(self.route, burst));
        }
        while !self.unreliable.is_empty() {
            let count = self
                .link
                .seal_unreliable(self.unreliable.iter().map(Vec::as_slice), burst);
            self.unreliable.drain(..count);
            send(self.route, burst);
        }
        if self.closing && self.link.is_settled() && self.link.seal_goodbye(burst) {
            for _ in 0..GOODBYES {
                send(self.route, burst);
            }
            self.state = State::Ended;
        }
    }
}
