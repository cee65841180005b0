//! One rank on another host: its link, its path, and when messages to it are packed together.

use std::time::{Duration, Instant};

use link::{Burst, Config, Delay, Delivery, Link, MAX_MESSAGE, MAX_RELAYED, Rejected};
use wire::Rank;
use wire::rank::{Epoch, Fact};

use super::LANE;
use super::alone::FIRST_ANSWER_TIME;
use super::card::Identity;
use super::outlet::Outlet;
use super::path::Path;

const CONFIG: Config = Config {
    window: 2 << 20,
    ack_delay: Duration::from_micros(100),
    // A peer that has just begun to compute answers only once its deputy has noticed.
    patience: Duration::from_micros(1200),
    initial_rtt: Duration::from_millis(1),
    spanning: false,
};

/// More than this waiting for the congestion window would only go stale in the cache.
const MAX_UNSENT: usize = 2 * MAX_MESSAGE;
/// Messages are packed for this long after one has left, and longer with many peers, since
/// a program that sends to each in turn comes back later.
const PACK_TIME: Duration = Duration::from_micros(20);
const PACK_TIME_PER_PEER: Duration = Duration::from_micros(3);
const MAX_PACK_PEERS: u32 = 64;
/// A message this long gains little from company.
const MAX_PACKED_MESSAGE: usize = 8 << 10;
const MAX_PACK: usize = 48 << 10;
/// Reading the clock costs as much as packing a message, so only one in this many does.
const MESSAGES_PER_LOOK: u32 = 16;
/// How long a last acknowledgement may take before we ask whether the peer has left.
const LEAVE_SUSPICION: Duration = Duration::from_millis(1);

pub struct Peer {
    rank: Rank,
    link: Link,
    /// `None` until the peer's card has come.
    path: Option<Path>,
    /// Its records from before then.
    early: Vec<Vec<u8>>,
    /// The round and time in which a message last left at once, and how many have been held since.
    pack: Option<(u64, Instant, u32)>,
    pub is_pending: bool,
    has_answered: bool,
    asked_if_left: bool,
    pub has_left: bool,
    pub is_dead: bool,
}

impl Peer {
    #[cold]
    pub fn new(rank: Rank) -> Box<Self> {
        let mut link = Link::new(CONFIG);
        link.limit_datagrams(MAX_RELAYED);
        Box::new(Self {
            rank,
            link,
            path: None,
            early: Vec::new(),
            pack: None,
            is_pending: false,
            has_answered: false,
            asked_if_left: false,
            has_left: false,
            is_dead: false,
        })
    }

    /// Keys the link from the peer's card. Returns the records that were waiting for that.
    pub fn start(&mut self, identity: &Identity, card: &[u8]) -> Vec<Vec<u8>> {
        if self.path.is_none()
            && let Some((session, addresses)) = identity.meet(self.rank, card)
        {
            self.link.start(&session);
            self.path = Some(Path::new(self.rank, addresses));
            return std::mem::take(&mut self.early);
        }
        Vec::new()
    }

    /// Where records wait, while they cannot be opened yet.
    pub fn early_records(&mut self) -> Option<&mut Vec<Vec<u8>>> {
        self.path.is_none().then_some(&mut self.early)
    }

    /// Bytes that await acknowledgement.
    #[inline]
    pub fn stored(&self) -> usize {
        if self.has_left {
            0
        } else {
            self.link.unacked(LANE)
        }
    }

    #[inline]
    pub fn push(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        !self.has_left
            && self.link.unsent(LANE) < MAX_UNSENT
            && self.link.send(LANE, len, fill).is_ok()
    }

    /// See [`Link::send_at_once`].
    pub fn send_at_once(&mut self, outlet: &mut Outlet, parts: [&[u8]; 2]) -> Result<(), Delay> {
        let path = self.path.as_mut().filter(|_| !self.has_left);
        path.ok_or(Delay::Queue)?
            .send_at_once(&mut self.link, outlet, parts)
    }

    /// The time, if the message just pushed should leave now; `None` if it should wait for more.
    #[inline]
    pub fn departure(&mut self, len: usize, round: u64, peers: usize) -> Option<Instant> {
        let is_small = len < MAX_PACKED_MESSAGE && self.link.unsent(LANE) < MAX_PACK;
        let now = match &mut self.pack {
            Some((pack_round, since, held)) if *pack_round == round && is_small => {
                *held += 1;
                if *held % MESSAGES_PER_LOOK != 1 {
                    return None;
                }
                let peers = u32::try_from(peers).unwrap_or(u32::MAX).min(MAX_PACK_PEERS);
                Some(Instant::now())
                    .filter(|&now| now > *since + PACK_TIME + PACK_TIME_PER_PEER * peers)?
            }
            _ => Instant::now(),
        };
        self.pack = Some((round, now, 0));
        Some(now)
    }

    pub fn transmit(&mut self, now: Instant, outlet: &mut Outlet, burst: &mut Burst) {
        if let Some(path) = self.path.as_mut().filter(|_| !self.has_left) {
            path.transmit(now, &mut self.link, outlet, burst);
            let is_overdue = |since| now > since + FIRST_ANSWER_TIME;
            if !self.has_answered
                && !outlet.has_daemon
                && self.link.waiting_since().is_some_and(is_overdue)
            {
                crate::runtime::die(format_args!(
                    "rank {} does not answer at {:?}; let UDP pass between the hosts, \
                     or start the job with mpihost exec, which needs only one port",
                    self.rank,
                    path.addresses()
                ));
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.link.deadline().filter(|_| !self.has_left)
    }

    /// Returns whether the record was the peer's, and new.
    pub fn receive(
        &mut self,
        now: Instant,
        record: &mut [u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> bool {
        let outcome = self.link.receive(now, record, |delivery| {
            match (delivery, &mut self.path) {
                (Delivery::Message(_, message), _) => deliver(message),
                (Delivery::Unreliable(message), Some(path)) => path.handle(message),
                _ => {}
            }
            true
        });
        let is_new = !matches!(outcome, Err(Rejected::NotAuthentic | Rejected::Replayed));
        self.has_answered |= is_new;
        is_new
    }

    /// Whether the peer has all our messages and room for more, or wants none.
    pub fn settle(&mut self, now: Instant, epoch: Epoch, outlet: &mut Outlet) -> bool {
        self.link.hurry_ack(now);
        if self.has_left || (self.link.is_settled() && self.link.has_room(LANE, MAX_MESSAGE)) {
            return true;
        }
        let is_overdue = self
            .link
            .waiting_since()
            .is_none_or(|since| now > since + LEAVE_SUSPICION);
        if is_overdue && !std::mem::replace(&mut self.asked_if_left, true) {
            outlet.look_up(self.rank, Fact::Left(epoch));
        }
        false
    }
}
