//! Getting an offered message's data: copied between processes where that works, else streamed.
//!
//! Two cores copy faster than one, so the receiver reads the first half and asks the sender to
//! write the second. A token settles who does that half, so a sender that is computing delays nobody.

use std::ops::Range;

use wire::Rank;

use super::frame::{Control, Offer, Share};
use super::requests::State;
use super::send::put_control;
use super::{Carrier, Protocol};
use crate::buffer::{Buffer, is_just_ahead};
use crate::engine::message::{Envelope, Failure, Ticket};
use crate::engine::slab::Id;

/// Halves start on a cache line. `Carrier::can_copy` sees to it that neither is empty.
const LINE: usize = 64;
/// Longer buffers leave the caches anyway, so it matters little which core has touched them.
const MAX_CACHED: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// The sender passes the data through the carrier.
    Stream,
    /// The kernel copies it between the processes.
    Copy,
}

pub enum Copy {
    Read {
        from: Rank,
        receive: Id,
        offer: Offer,
        address: usize,
    },
    Write(Rank, Share),
}

impl Protocol {
    /// Starts to fetch an offer for the receive that has matched it.
    pub(super) fn accept(&mut self, from: Rank, receive: Id, envelope: Envelope, offer: Offer) {
        let len = self.requests.pair(receive, from, envelope, offer.len);
        if let Some(dead) = offer.spoiled_by {
            self.requests[receive].outcome.failure = Some(Failure::Dead(dead));
        }
        // A message to oneself is copied at once, whatever its length and layout.
        match offer.address.or((from == self.rank).then_some(0)) {
            Some(address) => self.copies.push_back(Copy::Read {
                from,
                receive,
                offer,
                address,
            }),
            None => self.answer(from, receive, offer, 0..len, 0),
        }
    }

    /// Asks for `wanted` as a stream. All else is settled, but for the `shared` bytes that the
    /// sender is writing.
    fn answer(&mut self, to: Rank, receive: Id, offer: Offer, wanted: Range<usize>, shared: usize) {
        let settled = offer.len - wanted.len() - shared;
        self.reply(
            to,
            Control::Accept {
                send: offer.send,
                receive,
                wanted,
                settled,
            },
        );
        self.requests.settle(receive, settled);
    }

    #[inline(never)]
    pub(super) fn run_copies(&mut self, carrier: &mut impl Carrier) -> bool {
        let any = !self.copies.is_empty();
        while let Some(copy) = self.copies.pop_front() {
            match copy {
                Copy::Read {
                    from,
                    receive,
                    offer,
                    address,
                } => {
                    let (wanted, shared) = self.read(carrier, from, receive, offer, address);
                    self.answer(from, receive, offer, wanted, shared);
                }
                Copy::Write(to, share) => self.write_share(carrier, to, share),
            }
            // The peer should not wait for its answer through our other copies.
            self.empty_outboxes(carrier);
        }
        any
    }

    /// Returns the range that could not be read, and how many bytes the sender has taken on.
    fn read(
        &mut self,
        carrier: &mut impl Carrier,
        from: Rank,
        receive: Id,
        offer: Offer,
        theirs: usize,
    ) -> (Range<usize>, usize) {
        let request = &self.requests[receive];
        let (into, len) = (request.buffer.clone(), request.outcome.len);
        if from == self.rank {
            copy_within_process(&self.requests[offer.send].buffer, &into, len);
            return (0..0, 0);
        }
        let Some(address) = into.address().filter(|_| carrier.can_copy(from, len)) else {
            return (0..len, 0);
        };

        if offer.is_attended || carrier.is_attended(from, offer.send) {
            let is_awkward = is_just_ahead(theirs, address);
            if is_awkward || (len <= MAX_CACHED && carrier.is_far(from)) {
                return (0..len, 0);
            }
            let fetch = match self.timed.get_or_insert(receive) {
                timed if *timed == receive => carrier.begin_fetch(len),
                _ => carrier.best_fetch(len),
            };
            if fetch == Fetch::Stream {
                return (0..len, 0);
            }
        }

        self.last_token += 1;
        let (half, token) = (len / 2 / LINE * LINE, self.last_token);
        carrier.offer_token(from, token);
        let share = Share {
            send: offer.send,
            receive,
            range: half..len,
            address,
            token,
        };
        // Without room for the request, the token just stays until it is withdrawn.
        put_control(carrier, from, self.epoch, &Control::Share(share));

        let first_read = carrier.read(from, theirs, &into, 0..half);
        match (first_read, carrier.withdraw_token(from)) {
            (true, true) if carrier.read(from, theirs, &into, half..len) => (0..0, 0),
            (true, true) => (half..len, 0),
            (true, false) => (0..0, len - half),
            (false, true) => (0..len, 0),
            (false, false) => (0..half, len - half),
        }
    }

    #[inline]
    pub fn has_unattended(&self) -> bool {
        !self.unattended.is_empty()
    }

    /// Notes that the caller will not leave before this operation is over.
    pub fn attend(&mut self, carrier: &mut impl Carrier, ticket: &Ticket) {
        let is_sending = |&id: &Id| matches!(self.requests.get(id), Some(request) if matches!(request.state, State::Sending { .. }));
        self.unattended.retain(is_sending);
        if let Some(at) = self.unattended.iter().position(|&id| id == ticket.0)
            && let State::Sending { to } = self.requests[self.unattended.swap_remove(at)].state
            && carrier.can_copy(to, self.requests[ticket.0].buffer.len())
        {
            carrier.show_attendance(to, ticket.0, true);
        }
    }

    pub(super) fn end_timed_fetch(&mut self, carrier: &mut impl Carrier) {
        let is_going = |receive| {
            self.requests
                .get(receive)
                .is_some_and(|request| matches!(request.state, State::Receiving { .. }))
        };
        if self.timed.take_if(|receive| !is_going(*receive)).is_some() {
            carrier.end_fetch();
        }
    }

    fn write_share(&mut self, carrier: &mut impl Carrier, to: Rank, share: Share) {
        let Share {
            send,
            receive,
            range,
            address,
            token,
        } = share;
        // Without the token the send may be over, and its id in other use.
        if !carrier.take_token(to, token) || self.check_send(to, send, &range).is_err() {
            return;
        }
        if carrier.write(to, address, &self.requests[send].buffer, range.clone()) {
            self.reply(
                to,
                Control::Written {
                    receive,
                    len: range.len(),
                },
            );
            self.requests.settle(send, range.len());
        } else {
            self.stream(to, send, receive, range);
        }
    }
}

fn copy_within_process(from: &Buffer, into: &Buffer, len: usize) {
    into.slice(0, len).copy_from(&from.slice(0, len));
}
