//! A rank's links to ranks on other hosts. The engine owns it and runs it; it has no thread.
//!
//! A link begins on first use, when both ends have looked up each other's [`card`]. Its datagrams
//! go through the daemons until a probe finds a direct [`path`].

mod alone;
mod card;
mod inlet;
mod outlet;
mod path;
mod peer;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use link::{Burst, Delay, Lane, earliest};
use wire::Rank;
use wire::rank::{Epoch, Fact, FromRank, JobInfo, ToRank};

use self::card::Identity;
use self::inlet::Inlet;
use self::outlet::Outlet;
use self::peer::Peer;

pub const MAX_MESSAGE: usize = link::MAX_MESSAGE;
const LANE: Lane = Lane::Data;

/// From this length on, a message is worth a block of memory to itself, which spares it a copy.
const LONG_MESSAGE: usize = 12 << 10;
/// Beyond this much unacknowledged data in all, each peer gets one message at a time.
const MAX_STORED: usize = 16 << 20;
/// The most that is kept of records whose sender's card is still on its way.
const MAX_EARLY: usize = 1 << 20;
/// The most reads of the socket in one poll.
const MAX_READS: usize = 64;

pub struct Network {
    inlet: Inlet,
    /// Records for the next poll, which did not come from the socket just now.
    relayed: VecDeque<Vec<u8>>,
    peers: Peers,
}

/// Everything behind the socket.
struct Peers {
    identity: Identity,
    outlet: Outlet,
    burst: Burst,
    by_rank: Vec<Option<Box<Peer>>>,
    known: Vec<Rank>,
    /// By rank, where there is no daemon to ask for them.
    cards: Vec<Vec<u8>>,
    /// Peers that may have something to send at the next flush.
    pending: Vec<Rank>,
    /// No peer's timer is earlier.
    deadline: Option<Instant>,
    /// Counts flushes. Messages between two of them may be packed.
    round: u64,
    stored: usize,
    early: usize,
}

impl Network {
    pub fn open(job: &JobInfo, rank: Rank, epoch: Epoch) -> io::Result<Self> {
        let inlet = Inlet::open(job)?;
        let identity = Identity::new(job, rank, epoch, inlet.port()?);
        let peers = job.places.iter().filter(|place| place.host != job.host);
        let mut outlet = Outlet::new(job.bind, peers.count())?;
        outlet.publish(Fact::Card(epoch), identity.card());
        Ok(Self {
            inlet,
            relayed: VecDeque::new(),
            peers: Peers {
                identity,
                outlet,
                burst: Burst::default(),
                by_rank: (0..job.size).map(|_| None).collect(),
                known: Vec::new(),
                cards: Vec::new(),
                pending: Vec::new(),
                deadline: None,
                round: 0,
                stored: 0,
                early: 0,
            },
        })
    }

    /// Sends a message that `fill` writes in place, and that is in `parts` if it lies in memory
    /// already. False if there is no room for it now.
    /// A lone message leaves at once; those close behind it wait for each other, or for a flush.
    #[inline]
    pub fn send(
        &mut self,
        to: Rank,
        len: usize,
        parts: Option<[&[u8]; 2]>,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let peers = &mut self.peers;
        let (is_full, round, count) = (peers.stored >= MAX_STORED, peers.round, peers.known.len());
        let before = peers.meet(to).stored();
        if is_full && before > 0 {
            return false;
        }
        let peer = peers.by_rank[to as usize].as_mut().expect("it is known");
        let long = parts.filter(|_| len >= LONG_MESSAGE);
        match long.map_or(Err(Delay::Queue), |parts| {
            peer.send_at_once(&mut peers.outlet, parts)
        }) {
            Ok(()) => {}
            Err(Delay::Queue) if peer.push(len, fill) => {}
            Err(_) => return false,
        }
        let added = peer.stored() - before;
        match peer.departure(len, round, count) {
            Some(now) => peers.transmit(to, now),
            None => peers.defer(to),
        }
        peers.stored += added;
        true
    }

    /// Sends what was held back.
    #[inline]
    pub fn flush(&mut self) {
        self.peers.round += 1;
        while let Some(&rank) = self.peers.pending.last() {
            self.peers.transmit(rank, Instant::now());
        }
    }

    /// Flushes, receives and runs the timers. True if a peer was heard.
    pub fn poll(&mut self, mut deliver: impl FnMut(Rank, &[u8])) -> bool {
        self.flush();
        let now = Instant::now();
        let mut heard = Heard::Nothing;
        while let Some(mut record) = self.relayed.pop_front() {
            heard = heard.max(self.peers.receive(now, &mut record, &mut deliver));
        }
        let is_ours = self.peers.identity.recogniser();
        for _ in 0..MAX_READS {
            let has_read = self.inlet.read(is_ours, |record| {
                heard = heard.max(self.peers.receive(now, record, &mut deliver));
            });
            if !has_read || heard == Heard::Message {
                break;
            }
        }
        // After a message the acknowledgement waits for the next poll: a reply may carry it first.
        if heard == Heard::Record {
            self.flush();
        }
        // Timers come last, since what would stop them may have been waiting in the socket.
        if self.peers.deadline.is_some_and(|deadline| deadline <= now) {
            self.peers.run_timers(now, heard == Heard::Message);
        }
        heard != Heard::Nothing
    }

    /// Takes a note from the daemon. Messages come out of the next poll.
    pub fn handle(&mut self, note: ToRank<'_>) {
        let peers = &mut self.peers;
        match note {
            ToRank::Relayed { datagram } => self.relayed.push_back(datagram.to_vec()),
            ToRank::Found { rank, fact, value } => {
                let Some(Some(peer)) = peers.by_rank.get_mut(rank as usize) else {
                    return;
                };
                if fact == Fact::Left(peers.identity.epoch) {
                    peers.stored -= peer.stored();
                    peer.has_left = true;
                } else if fact == Fact::Card(peers.identity.epoch) {
                    for record in peer.start(&peers.identity, value) {
                        peers.early -= record.len();
                        self.relayed.push_back(record);
                    }
                    peers.defer(rank);
                }
            }
            ToRank::Master(_) | ToRank::Dead(_) => {}
        }
    }

    /// Sends a dead rank nothing more, and ignores whatever comes in its name.
    pub fn forget(&mut self, dead: Rank) {
        let peer = self.peers.by_rank[dead as usize].get_or_insert_with(|| Peer::new(dead));
        self.peers.stored -= peer.stored();
        (peer.has_left, peer.is_dead) = (true, true);
    }

    /// Passes on what there is for the daemon, until `post` returns false.
    #[inline]
    pub fn drain_notes(&mut self, post: impl FnMut(FromRank<'_>) -> bool) {
        self.peers.outlet.drain_notes(post);
    }

    #[inline]
    pub fn has_notes(&self) -> bool {
        self.peers.outlet.has_notes()
    }

    /// When to poll even if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        if self.peers.pending.is_empty() && self.relayed.is_empty() {
            self.peers.deadline
        } else {
            Some(Instant::now())
        }
    }

    /// What to sleep on.
    pub fn sockets(&mut self) -> Vec<Arc<OwnedFd>> {
        self.inlet.prepare_sleep()
    }

    /// The bytes of datagrams that have left since the last call: directly, and by relay.
    #[inline]
    pub fn take_sent(&mut self) -> [u64; 2] {
        std::mem::take(&mut self.peers.outlet.sent)
    }

    /// Whether all that was sent has arrived, and all that has arrived is delivered.
    pub fn is_idle(&self) -> bool {
        self.peers.stored == 0 && self.relayed.is_empty()
    }

    /// Acknowledges at once. True when all that was sent has arrived, or its receiver has left.
    pub fn settle(&mut self) -> bool {
        let (now, peers) = (Instant::now(), &mut self.peers);
        let mut is_settled = true;
        for index in 0..peers.known.len() {
            let rank = peers.known[index];
            let peer = peers.by_rank[rank as usize].as_mut().expect("it is known");
            is_settled &= peer.settle(now, peers.identity.epoch, &mut peers.outlet);
            peers.transmit(rank, now);
        }
        is_settled
    }
}

/// The most that a poll has got from peers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heard {
    Nothing,
    Record,
    Message,
}

impl Peers {
    /// The peer of that rank, whose card is asked for if it is new.
    #[inline(always)]
    fn meet(&mut self, rank: Rank) -> &mut Peer {
        if self.by_rank[rank as usize].is_none() {
            self.add(rank);
        }
        self.by_rank[rank as usize].as_mut().expect("it is known")
    }

    #[cold]
    fn add(&mut self, rank: Rank) {
        self.known.push(rank);
        self.outlet.look_up(rank, Fact::Card(self.identity.epoch));
        let peer = self.by_rank[rank as usize].insert(Peer::new(rank));
        if let Some(card) = self.cards.get(rank as usize) {
            peer.start(&self.identity, card);
        }
    }

    #[inline]
    fn defer(&mut self, rank: Rank) {
        if !std::mem::replace(&mut self.meet(rank).is_pending, true) {
            self.pending.push(rank);
        }
    }

    fn transmit(&mut self, rank: Rank, now: Instant) {
        let peer = self.by_rank[rank as usize].as_mut().expect("it is known");
        peer.is_pending &= self.pending.pop_if(|last| *last == rank).is_none();
        peer.transmit(now, &mut self.outlet, &mut self.burst);
        self.deadline = earliest(self.deadline, peer.deadline());
    }

    /// With `is_busy`, peers that the next flush will serve anyway are left to it.
    fn run_timers(&mut self, now: Instant, is_busy: bool) {
        self.deadline = None;
        for index in 0..self.known.len() {
            let rank = self.known[index];
            let peer = self.meet(rank);
            match peer.deadline() {
                _ if is_busy && peer.is_pending => {}
                Some(deadline) if deadline <= now => self.transmit(rank, now),
                deadline => self.deadline = earliest(self.deadline, deadline),
            }
        }
    }

    fn receive(
        &mut self,
        now: Instant,
        record: &mut [u8],
        deliver: &mut impl FnMut(Rank, &[u8]),
    ) -> Heard {
        let Some(rank) = self.identity.sender(record) else {
            return Heard::Nothing;
        };
        let has_room = self.early + record.len() <= MAX_EARLY;
        let peer = self.meet(rank);
        if peer.is_dead {
            return Heard::Nothing;
        }
        if let Some(early) = peer.early_records() {
            if has_room {
                early.push(record.to_vec());
                self.early += record.len();
            }
            return Heard::Nothing;
        }
        let before = peer.stored();
        let mut heard = Heard::Record;
        let is_authentic = peer.receive(now, record, |message| {
            heard = Heard::Message;
            deliver(rank, message);
        });
        if !is_authentic {
            return Heard::Nothing;
        }
        self.stored -= before - peer.stored();
        self.defer(rank);
        heard
    }
}
