//! Serves FreeNOS's bare datagrams, by handing them to the same desk as keyed requests. No I/O,
//! but for `program`.
//!
//! Each client, which is an address and a port, has ranks of its own. They come and go one at a
//! time and reach only rank 0, so to the rest of the daemon each is a job of one rank.
//! docs/protocol.md gives the reason for each oddity here.

mod pace;
pub mod program;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use link::Route;
use wire::control::JobId;
use wire::header::{FAILURE, HEADER_LEN, Header, MAX_PAYLOAD, Operation, SUCCESS};
use wire::master::PLAIN_MARK;

use crate::master::{Client, Desk, Refusal, Target};
use pace::Pace;

/// The most workers that one client may have here.
const MAX_RANKS: usize = channel::MAX_RANKS;
/// The most workers of all clients together.
const MAX_WORKERS: usize = 1024;
/// Clients without workers are remembered too, for a moment.
const MAX_SESSIONS: usize = 4 * MAX_WORKERS;
/// A marked Recv of up to this many bytes fits a default receive buffer, and is not paced.
const UNPACED: usize = 64 * MAX_PAYLOAD;
/// An Exec that repeats within this time was duplicated on its way.
const ECHO: Duration = Duration::from_secs(1);
/// A client that says nothing for this long after a failed Recv is taken to be still waiting.
const STUCK: Duration = Duration::from_secs(1);
/// How many complaints are logged in each period.
const COMPLAINTS: (u32, Duration) = (20, Duration::from_secs(10));

/// A worker to start. The caller answers with [`Plain::started`].
#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub route: Route,
    pub request: Header,
    /// The program's name, then its arguments.
    pub words: Vec<OsString>,
}

struct Session {
    ranks: BTreeMap<u16, Member>,
    pace: Pace,
    paced: bool,
    /// A marked Recv of nothing, which is answered once its worker can take more.
    fence: Option<(Route, Header, Target)>,
    last_heard: Instant,
    /// When to get a host out of a failed Recv, by which route, and that Recv.
    rescue: Option<(Instant, Route, Header)>,
}

struct Member {
    job: JobId,
    /// The Exec and its time, until another request follows it.
    exec: Option<(Instant, Vec<u8>)>,
}

/// The plain clients.
pub struct Plain {
    allowed: Vec<IpNet>,
    sessions: HashMap<SocketAddr, Session>,
    log: Complaints,
    /// Complaints about strangers, which are counted apart so that they drown no others.
    stranger_log: Complaints,
}

impl Plain {
    /// Serves the addresses in `allowed`, which may be none.
    pub fn new(allowed: Vec<IpNet>) -> Self {
        Self {
            allowed,
            sessions: HashMap::new(),
            log: Complaints::at_most(COMPLAINTS.0),
            stranger_log: Complaints::at_most(1),
        }
    }

    pub fn handle_datagram(
        &mut self,
        desk: &mut Desk,
        route: Route,
        datagram: &[u8],
        now: Instant,
    ) -> Option<Start> {
        let from = route.remote;
        let address = from.ip().to_canonical();
        if !self.allowed.iter().any(|net| net.contains(&address)) {
            let net = IpNet::from(address);
            let remedy =
                format!("to serve it without the key, pass --allow-plain {net} --bin-dir DIR");
            self.stranger_log.warn(
                now,
                from,
                format_args!("ignored: its address is not allowed; {remedy}"),
            );
            return None;
        }
        let (header, payload) = Header::parse(datagram)
            .inspect_err(|malformed| {
                self.log
                    .warn(now, from, format_args!("ignored a datagram: {malformed}"))
            })
            .ok()?;
        self.hear(desk, from, now);

        let client = Client::Plain(route);
        match header.operation {
            Operation::Exec => match self.exec(desk, route, header, datagram, now) {
                Ok(start) => return start,
                Err(reason) => desk.answer(client, header, Err(Refusal::Gone(reason))),
            },
            Operation::Send => self.send(desk, route, header, payload, now),
            Operation::Recv => self.recv(desk, route, header, payload == PLAIN_MARK),
            Operation::Terminate => {
                self.dismiss(desk, from, header.rank, now);
                desk.answer(client, header, Ok(()));
            }
        }
        None
    }

    /// Notes that a client is alive and is not stuck.
    fn hear(&mut self, desk: &mut Desk, from: SocketAddr, now: Instant) {
        if !self.sessions.contains_key(&from) && self.sessions.len() < MAX_SESSIONS {
            let session = Session {
                ranks: BTreeMap::new(),
                pace: Pace::new(now),
                paced: true,
                fence: None,
                last_heard: now,
                rescue: None,
            };
            self.sessions.insert(from, session);
        }
        if let Some(session) = self.sessions.get_mut(&from) {
            session.rescue = None;
            session.last_heard = now;
            session
                .ranks
                .values()
                .for_each(|member| desk.touch(member.job, now));
        }
    }

    fn exec(
        &mut self,
        desk: &mut Desk,
        route: Route,
        request: Header,
        datagram: &[u8],
        now: Instant,
    ) -> Result<Option<Start>, String> {
        let (rank, size) = (request.rank, request.size_or_type);
        if rank == 0 || rank >= size {
            return Err(format!("a world of {size} has no such worker"));
        }
        let words = program::split(&datagram[HEADER_LEN..]);
        if words.is_empty() {
            return Err("it names no program".into());
        }
        let member = self
            .sessions
            .get(&route.remote)
            .and_then(|session| session.ranks.get(&rank));
        if let Some((at, earlier)) = member.and_then(|member| member.exec.as_ref())
            && earlier == datagram
            && now - *at < ECHO
        {
            return Ok(None);
        }
        // A new run may have been given the port of one that never sent Terminate.
        self.dismiss(desk, route.remote, rank, now);

        let has_room = self.make_room(desk, now);
        let session = self.sessions.get_mut(&route.remote).filter(|_| has_room);
        let session = session
            .ok_or_else(|| format!("plain clients have {MAX_WORKERS} workers here already"))?;
        if session.ranks.len() >= MAX_RANKS {
            return Err(format!("the client has {MAX_RANKS} workers here already"));
        }
        let job = JobId(u64::from_le_bytes(link::random()));
        session.ranks.insert(
            rank,
            Member {
                job,
                exec: Some((now, datagram.to_vec())),
            },
        );
        desk.open(job, [rank.into()], now);
        Ok(Some(Start {
            job,
            route,
            request,
            words,
        }))
    }

    /// Whether there is room for another worker. If need be, drops the client that has
    /// been silent longest among those whose workers have all exited.
    fn make_room(&mut self, desk: &mut Desk, now: Instant) -> bool {
        let workers: usize = self
            .sessions
            .values()
            .map(|session| session.ranks.len())
            .sum();
        if workers < MAX_WORKERS {
            return true;
        }
        let is_over = |session: &Session| {
            !session.ranks.is_empty()
                && session
                    .ranks
                    .values()
                    .all(|member| !desk.is_running(member.job))
        };
        let over = self.sessions.iter().filter(|(_, session)| is_over(session));
        let oldest = over
            .min_by_key(|(_, session)| session.last_heard)
            .map(|(&address, _)| address);
        let Some(session) = oldest.and_then(|address| self.sessions.remove(&address)) else {
            return false;
        };
        for member in session.ranks.values() {
            desk.terminate(member.job, None, now).ok();
        }
        true
    }

    /// Answers the Exec that asked for `start`.
    pub fn started(
        &mut self,
        desk: &mut Desk,
        start: &Start,
        outcome: Result<(), String>,
        now: Instant,
    ) {
        let outcome = outcome.map_err(|reason| {
            let member = self.member(start.route.remote, start.request.rank);
            if member.is_some_and(|member| member.job == start.job) {
                self.dismiss(desk, start.route.remote, start.request.rank, now);
            }
            desk.exited(start.job, start.request.rank.into(), false);
            Refusal::Gone(format!("{:?}: {reason}", start.words[0]))
        });
        desk.answer(Client::Plain(start.route), start.request, outcome);
    }

    fn member(&mut self, from: SocketAddr, rank: u16) -> Option<&mut Member> {
        self.sessions.get_mut(&from)?.ranks.get_mut(&rank)
    }

    fn target(&mut self, from: SocketAddr, rank: u16) -> Result<Target, Refusal> {
        let member = self
            .member(from, rank)
            .ok_or(Refusal::NoRank(rank.into()))?;
        member.exec = None;
        Ok(Target {
            job: member.job,
            rank: rank.into(),
            tag: 0,
        })
    }

    fn send(
        &mut self,
        desk: &mut Desk,
        route: Route,
        header: Header,
        payload: &[u8],
        now: Instant,
    ) {
        let (from, rank) = (route.remote, header.rank);
        let target = self.target(from, rank);
        match target
            .and_then(|target| desk.send(Client::Plain(route), target, header, payload, false))
        {
            Ok(()) => {}
            // The client cannot be made to wait, and a gap in the stream would give wrong results.
            Err(full @ Refusal::Full) => {
                self.log
                    .warn(now, from, format_args!("ending rank {rank}: {full}"));
                self.dismiss(desk, from, rank, now);
            }
            Err(refusal) => self.log.warn(
                now,
                from,
                format_args!("ignored a Send to rank {rank}: {refusal}"),
            ),
        }
    }

    fn recv(&mut self, desk: &mut Desk, route: Route, header: Header, marked: bool) {
        // FreeNOS's host awaits no reply to this, and would mistake one for the next.
        if header.count == 0 && !marked {
            return;
        }
        let client = Client::Plain(route);
        let queued = self.target(route.remote, header.rank).and_then(|target| {
            // FreeNOS's host finds only the first of several elements wider than a byte.
            let size = header.datatype()?.size();
            let piece = if marked || size == 1 {
                MAX_PAYLOAD
            } else {
                size
            };
            desk.recv(client, target, header, piece)?;
            if let Some(session) = self.sessions.get_mut(&route.remote) {
                match header.count as usize {
                    0 => session.fence = Some((route, header, target)),
                    count => session.paced = !marked || count * size > UNPACED,
                }
            }
            Ok(())
        });
        if queued.is_err() {
            desk.answer(client, header, queued);
        }
    }

    /// Frees a rank's number, and gives its worker the grace period.
    fn dismiss(&mut self, desk: &mut Desk, from: SocketAddr, rank: u16, now: Instant) {
        if let Some(member) = self
            .sessions
            .get_mut(&from)
            .and_then(|session| session.ranks.remove(&rank))
        {
            desk.drop_requests(member.job);
            desk.terminate(member.job, None, now).ok();
        }
    }

    /// The datagram for one of the desk's replies, or `None` if it must wait.
    pub fn shape(
        &mut self,
        route: Route,
        header: Header,
        payload: &[u8],
        now: Instant,
    ) -> Option<Vec<u8>> {
        let session = self.sessions.get_mut(&route.remote);
        if header.result != SUCCESS {
            if let Some(session) = session.filter(|_| header.operation == Operation::Recv) {
                session.rescue = Some((now + STUCK, route, header));
            }
            let (operation, rank, reason) = (
                header.operation,
                header.rank,
                String::from_utf8_lossy(payload),
            );
            self.log.warn(
                now,
                route.remote,
                format_args!(
                    "{operation} of rank {rank} failed: {}",
                    reason.lines().next().unwrap_or_default()
                ),
            );
            return Some(header.encode(&[]));
        }
        let admitted = payload.is_empty()
            || session.is_none_or(|session| {
                !session.paced || session.pace.admit(HEADER_LEN + payload.len())
            });
        admitted.then(|| header.encode(payload))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadlines =
            |session: &Session| [session.pace.deadline(), session.rescue.map(|(at, ..)| at)];
        self.sessions.values().flat_map(deadlines).flatten().min()
    }

    /// Call before flushing the desk.
    pub fn handle_timeout(
        &mut self,
        desk: &mut Desk,
        now: Instant,
        mut transmit: impl FnMut(Route, &[u8]),
    ) {
        self.sessions.retain(|_, session| {
            session.pace.handle_timeout(now);
            if let Some((route, request, target)) = session.fence {
                let readiness = desk.readiness(target);
                if readiness != Err(Refusal::Full) {
                    session.fence = None;
                    desk.answer(Client::Plain(route), request, readiness);
                }
            }
            // FreeNOS's host ignores a Recv's result and waits for ever, but a reply under another
            // operation makes its MPI_Recv fail. Making up elements would give wrong results.
            if let Some((_, route, recv)) = session.rescue.take_if(|(at, ..)| *at <= now) {
                let notice = Header {
                    operation: Operation::Terminate,
                    ..recv.reply(FAILURE)
                };
                transmit(route, &notice.to_bytes());
            }
            session.ranks.retain(|_, member| desk.contains(member.job));
            // The reply to its last request may yet arm a rescue.
            let is_recent = now < session.last_heard + STUCK;
            !session.ranks.is_empty() || session.rescue.is_some() || is_recent
        });
    }
}

/// A log that no client can flood.
struct Complaints {
    limit: u32,
    period_end: Option<Instant>,
    count: u32,
}

impl Complaints {
    fn at_most(limit: u32) -> Self {
        Self {
            limit,
            period_end: None,
            count: 0,
        }
    }

    fn warn(&mut self, now: Instant, from: SocketAddr, text: impl Display) {
        if self.period_end.is_none_or(|end| now >= end) {
            if self.count > self.limit {
                log::warn!(
                    "{} more plain requests went unlogged",
                    self.count - self.limit
                );
            }
            (self.period_end, self.count) = (Some(now + COMPLAINTS.1), 0);
        }
        self.count = self.count.saturating_add(1);
        if self.count <= self.limit {
            let from = link::canonical(from);
            log::warn!("plain client {from}: {text}");
        }
    }
}
