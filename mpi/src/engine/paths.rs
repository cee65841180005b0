//! The real [`Carrier`]: rings to the ranks on this host, and the network to the others.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use channel::{Desk, Head, Neighbour, Port, Way};
use wire::Rank;
use wire::rank::{FromRank, JobInfo};

use super::protocol::{Body, Carrier, Fetch};
use super::remote::Remote;
use super::slab::Id;
use super::stopwatch::Stopwatch;
use crate::buffer::Buffer;

const KIB: usize = 1024;
/// Up to here two overlapping copies through the pool beat a handshake and system calls.
const RING_EAGER_LIMIT: usize = 128 * KIB;
/// Beyond this a round trip costs little beside the data.
const NETWORK_EAGER_LIMIT: usize = 1024 * KIB;

const EXPECTANT_LOOKS: u8 = 64;
/// A wait tends to follow its send within this many looks, which cost little beside the copy.
const ATTENDANCE_LOOKS: u32 = 24;

/// The way to one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Seat(u8),
    Network,
    /// Rank 0 is a client, behind the daemon.
    Master,
    None,
}

pub struct Paths {
    pub port: Port,
    pub remote: Option<Remote>,
    pub desk: Desk,
    /// Counts the frames that have left, from a start that no earlier program here had.
    pub frames: u64,
    routes: Vec<Route>,
    /// The rank in each seat.
    seated: Vec<Rank>,
    /// Cleared when the kernel first refuses a copy between processes, as some containers do.
    may_copy: bool,
    stopwatch: Stopwatch,
    /// Who was last sent to, and for how many more looks another send is expected.
    last_seat: (u8, u8),
    note: Vec<u8>,
}

impl Paths {
    pub fn new(job: &JobInfo, rank: Rank, seat: u8, port: Port, remote: Option<Remote>) -> Self {
        let mut routes = vec![Route::None; job.size as usize];
        let mut seated = vec![rank; channel::MAX_RANKS];
        let mut seats = 0..u8::MAX;
        for ((rank, place), route) in (0..).zip(&job.places).zip(&mut routes) {
            *route = Route::Network;
            if place.host == job.host
                && let Some(seat) = seats.next()
            {
                *route = Route::Seat(seat);
                seated[usize::from(seat)] = rank;
            }
        }
        routes[rank as usize] = Route::Seat(seat);
        if job.master.is_some() {
            routes[0] = Route::Master;
        }
        Self {
            desk: port.desk(),
            frames: u64::from(port.epoch()) << 48,
            port,
            remote,
            routes,
            seated,
            may_copy: true,
            last_seat: (0, 0),
            stopwatch: Stopwatch::default(),
            note: Vec::new(),
        }
    }

    #[inline]
    pub fn route(&self, to: Rank) -> Route {
        self.routes.get(to as usize).copied().unwrap_or(Route::None)
    }

    /// Follows a look for a message. One that is answered within microseconds tends to be answered
    /// to the same rank as the last, so the line for that is claimed while the look is under way.
    #[inline(always)]
    pub fn expect_send(&mut self) {
        if let (seat, looks @ 1..) = &mut self.last_seat {
            *looks -= 1;
            self.port.ready((*seat).into());
        }
    }

    /// Whether the last send was a short one to `seat`, and not long ago.
    #[inline(always)]
    pub fn has_just_sent_to(&self, seat: u8) -> bool {
        self.last_seat == (seat, EXPECTANT_LOOKS)
    }

    /// Looks at no ring for this many pauses.
    #[inline(always)]
    pub fn keep_quiet(&mut self, pauses: u32) {
        if pauses > 0 {
            for _ in 0..pauses {
                self.expect_send();
                std::hint::spin_loop();
            }
            channel::hold_back_loads();
        }
    }

    pub fn close(&mut self, dead: Rank) {
        if let (Route::Network, Some(remote)) = (self.route(dead), &mut self.remote) {
            remote.network.forget(dead);
        }
        self.routes[dead as usize] = Route::None;
    }

    #[inline]
    pub fn rank_in(&self, seat: usize) -> Rank {
        self.seated[seat]
    }

    /// Sends the daemon a note, if there is room.
    pub fn post(&mut self, note: FromRank<'_>) -> bool {
        post(&mut self.port, &mut self.note, note)
    }

    /// Sends the daemon what the network has for it, while there is room.
    #[inline]
    pub fn post_network_notes(&mut self) {
        if let Some(remote) = &mut self.remote {
            if remote.network.has_notes() {
                (remote.network).drain_notes(|note| post(&mut self.port, &mut self.note, note));
            }
            let [direct, relayed] = remote.network.take_sent();
            self.desk.count(Way::Direct, direct);
            self.desk.count(Way::Relay, relayed);
        }
    }

    pub fn sockets(&mut self) -> Vec<Arc<OwnedFd>> {
        self.remote
            .as_mut()
            .map(|remote| remote.network.sockets())
            .unwrap_or_default()
    }

    fn seat(&self, peer: Rank) -> usize {
        match self.route(peer) {
            Route::Seat(seat) => seat.into(),
            route => unreachable!("rank {peer} is reached by {route:?}"),
        }
    }

    /// Runs a copy between processes, and gives up on them if it fails.
    fn copy(&mut self, peer: Rank, copy: impl FnOnce(Neighbour) -> std::io::Result<()>) -> bool {
        let neighbour = self.port.neighbour(self.seat(peer));
        self.may_copy &= neighbour.is_some_and(|neighbour| copy(neighbour).is_ok());
        self.may_copy
    }

    /// The head comes in registers: as an array it would pass through memory, and stall.
    #[inline(never)]
    fn put_remote(
        &mut self,
        to: Rank,
        first: u64,
        rest: (u64, u64),
        body: impl Body,
    ) -> Option<usize> {
        let sent = self.remote.as_mut()?.put(to, [first, rest.0, rest.1], body);
        self.post_network_notes();
        sent
    }
}

fn post(port: &mut Port, scratch: &mut Vec<u8>, note: FromRank<'_>) -> bool {
    scratch.clear();
    postcard::to_io(&note, &mut *scratch).expect("a vector has room");
    port.send_note(scratch)
}

/// How much of `len` bytes to put in a ring at once: small enough that the receiver copies one piece
/// while the sender copies the next, large enough to make light of the hand-over.
#[inline]
fn piece(len: usize) -> usize {
    len.min((len / 2).next_multiple_of(8 * KIB).max(8 * KIB))
}

#[allow(unsafe_code, reason = "copies between processes are system calls")]
impl Carrier for Paths {
    #[inline(always)]
    fn put(&mut self, to: Rank, head: Head, body: impl Body) -> Option<usize> {
        let len = body.len();
        let sent = match self.route(to) {
            Route::Seat(seat) => {
                self.last_seat = (
                    seat,
                    if len <= channel::CLAIMED {
                        EXPECTANT_LOOKS
                    } else {
                        1
                    },
                );
                self.port.send(
                    seat.into(),
                    head,
                    piece(len),
                    #[inline(always)]
                    |out, stores| body.copy_to(out, stores),
                )
            }
            _ => self.put_remote(to, head[0], (head[1], head[2]), body),
        }?;
        self.frames += 1;
        Some(sent)
    }

    #[inline]
    fn eager_limit(&self, peer: Rank) -> usize {
        if self.route(peer) == Route::Network {
            NETWORK_EAGER_LIMIT
        } else {
            RING_EAGER_LIMIT
        }
    }

    fn can_copy(&self, peer: Rank, len: usize) -> bool {
        self.may_copy && len > RING_EAGER_LIMIT && matches!(self.route(peer), Route::Seat(_))
    }

    fn is_far(&mut self, peer: Rank) -> bool {
        self.port.is_far(self.seat(peer))
    }

    fn begin_fetch(&mut self, len: usize) -> Fetch {
        self.stopwatch.start(len)
    }

    fn end_fetch(&mut self) {
        self.stopwatch.stop();
    }

    fn best_fetch(&self, len: usize) -> Fetch {
        self.stopwatch.best(len)
    }

    fn show_attendance(&mut self, peer: Rank, send: Id, attends: bool) {
        self.port.show_hint(self.seat(peer), send, attends);
    }

    fn is_attended(&mut self, peer: Rank, send: Id) -> bool {
        let seat = self.seat(peer);
        (0..ATTENDANCE_LOOKS).any(|_| {
            std::hint::spin_loop();
            self.port.hint(seat, send)
        })
    }

    fn read(&mut self, peer: Rank, address: usize, into: &Buffer, range: Range<usize>) -> bool {
        let ours = into
            .slice(range.start, range.len())
            .address()
            .expect("a contiguous buffer");
        // SAFETY: these bytes of a receive's buffer are the engine's to write.
        self.copy(peer, |neighbour| unsafe {
            neighbour.read(address + range.start, ours, range.len())
        })
    }

    fn write(&mut self, peer: Rank, address: usize, from: &Buffer, range: Range<usize>) -> bool {
        let Some(ours) = from.slice(range.start, range.len()).address() else {
            return false;
        };
        // SAFETY: the peer asked for this range, and its receive is unfinished until we answer.
        self.copy(peer, |neighbour| unsafe {
            neighbour.write(address + range.start, ours, range.len())
        })
    }

    fn offer_token(&mut self, peer: Rank, token: u64) {
        self.port.offer_token(self.seat(peer), token);
    }

    fn withdraw_token(&mut self, peer: Rank) -> bool {
        self.port.withdraw_token(self.seat(peer))
    }

    fn take_token(&mut self, peer: Rank, token: u64) -> bool {
        self.port.take_token(self.seat(peer), token)
    }
}
