//! One seat's ends of all its rings: what a rank's port and the daemon's have in common.

use std::sync::Arc;

use crate::alarm::Event;
use crate::pool::{self, Loans, Pages};
use crate::region::{Region, Span};
use crate::ring::{Body, Consumer, Corrupt, Head, Memory, Producer};
use crate::stores::Planner;
use crate::{MAX_NOTE, bell};

pub struct Outgoing {
    pub ring: Producer,
    pub loans: Loans,
    pub planner: Planner,
    /// The pages that the seat's last program had sent, and that were unread at the start.
    pub inherited: Pages,
}

pub struct Incoming {
    pub ring: Consumer,
    /// The sender's pool. Ends to and from the daemon use none.
    pub pool: Option<Span>,
}

/// The rings of one seat, each opened on first use so that unused ones stay untouched.
pub struct Ends {
    pub region: Arc<Region>,
    pub seat: usize,
    outgoing: Vec<Option<Outgoing>>,
    incoming: Vec<Option<Incoming>>,
}

impl Ends {
    pub fn new(region: Arc<Region>, seat: usize) -> Self {
        let seats = 0..=region.ranks();
        let outgoing = seats.clone().map(|_| None).collect();
        Self {
            region,
            seat,
            outgoing,
            incoming: seats.map(|_| None).collect(),
        }
    }

    /// Sends between a rank and the daemon, if there is room.
    pub fn send_note(&mut self, to: usize, note: &[u8]) -> bool {
        assert!(note.len() <= MAX_NOTE, "a note of {} bytes", note.len());
        let (ring, body) = (
            &mut self.outgoing(to).ring,
            Body::Inline { len: note.len() },
        );
        let room = ring.make_room(body);
        if room {
            ring.push(Head::default(), body, |out| out.copy_from_slice(note));
        }
        // Also without room: the consumer may have a skip to pass first.
        self.notify_surely(to, Event::Message);
        room
    }

    /// Copies the oldest note from `from` into `note`, so that only a private copy is parsed.
    pub fn receive_note(&mut self, from: usize, note: &mut Vec<u8>) -> Result<bool, Corrupt> {
        let ring = &mut self.incoming(from).ring;
        let before = ring.position();
        let found = match ring.peek()? {
            Some(body @ Body::Inline { len: ..=MAX_NOTE }) => {
                ring.read(body, |_, bytes| bytes.clone_into(note));
                ring.pop(body);
                true
            }
            Some(_) => return Err(Corrupt),
            None => false,
        };
        if ring.position() != before {
            self.notify_surely(from, Event::Room);
        }
        Ok(found)
    }

    /// The ranks that have ever sent to this seat, one bit each.
    #[inline]
    pub fn senders(&self) -> u128 {
        self.region.seat(self.seat).senders() & u128::MAX >> (128 - self.region.ranks())
    }

    /// The outgoing rings that are in use.
    pub fn opened(&mut self) -> impl Iterator<Item = &mut Outgoing> {
        self.outgoing.iter_mut().flatten()
    }

    #[inline]
    pub fn opened_to(&mut self, to: usize) -> Option<&mut Outgoing> {
        self.outgoing[to].as_mut()
    }

    #[inline(always)]
    pub fn outgoing(&mut self, to: usize) -> &mut Outgoing {
        match &mut self.outgoing[to] {
            Some(end) => end,
            vacant => open_outgoing(&self.region, self.seat, to, vacant),
        }
    }

    #[inline(always)]
    pub fn incoming(&mut self, from: usize) -> &mut Incoming {
        match &mut self.incoming[from] {
            Some(end) => end,
            vacant => open_incoming(&self.region, from, self.seat, vacant),
        }
    }

    #[inline(always)]
    pub fn notify(&self, seat: usize, event: Event) {
        let seat = self.region.seat(seat);
        if let Some(bed) = seat.alarm.trip_unfenced(event) {
            bell::wake(seat, bed);
        }
    }

    /// The daemon sleeps without a time limit, so its rings pay for the fence.
    fn notify_surely(&self, seat: usize, event: Event) {
        let seat = self.region.seat(seat);
        if let Some(bed) = seat.alarm.trip(event) {
            bell::wake(seat, bed);
        }
    }
}

#[cold]
fn open_outgoing<'a>(
    region: &Arc<Region>,
    from: usize,
    to: usize,
    place: &'a mut Option<Outgoing>,
) -> &'a mut Outgoing {
    let memory = Memory::new(region.span(region.layout().ring(from, to)));
    let mut inherited = 0;
    let ring = Producer::new(memory, |body| {
        if let Body::Pooled { page, len, .. } = body {
            inherited |= pool::run(page, len);
        }
    });
    if from < region.ranks() {
        region.seat(to).add_sender(from);
    }
    place.insert(Outgoing {
        ring,
        inherited,
        loans: Loans::default(),
        planner: Planner::default(),
    })
}

#[cold]
fn open_incoming<'a>(
    region: &Arc<Region>,
    from: usize,
    to: usize,
    place: &'a mut Option<Incoming>,
) -> &'a mut Incoming {
    place.insert(Incoming {
        ring: Consumer::new(Memory::new(region.span(region.layout().ring(from, to)))),
        pool: (from.max(to) < region.ranks()).then(|| region.span(region.layout().pool(from))),
    })
}
