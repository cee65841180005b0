//! Numbered ranks, and the steps from which algorithms on them are built.
//!
//! A step never fails: it leaves its error with the call and returns. An empty buffer makes no
//! message, since both ends know its length.

use wire::Rank;

use super::team::Call;
use crate::buffer::Buffer;
use crate::error;
use crate::op::Reduction;
use crate::runtime::{Envelope, Failure, Outcome, Pattern, SendMode, Ticket};

/// From this length on, combining bytes as they arrive repays setting that up.
const SINK_FROM: usize = 1024;
/// Up to this length a message is cheap to keep, and need not find its receive posted.
pub(super) const SHORT: usize = 256;

/// What lies between a circle's ranks. All of them see the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Terrain {
    /// One host with a CPU for each rank.
    Roomy,
    /// One host whose ranks take turns, so that each dependent step costs a turn of them all.
    Crowded,
    Network,
}

impl Terrain {
    pub fn of_host(crowded: bool) -> Self {
        if crowded { Self::Crowded } else { Self::Roomy }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Circle<'a> {
    pub call: &'a Call,
    ranks: &'a [Rank],
    /// A number that another world rank answers to.
    replaced: (usize, Rank),
    pub me: usize,
    pub terrain: Terrain,
}

/// Sends and receives under way.
#[derive(Default)]
#[must_use = "the buffers are in use until the tickets are finished"]
pub(super) struct Pending(Vec<Ticket>);

impl Pending {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Circle<'a> {
    #[inline]
    pub fn new(call: &'a Call, ranks: &'a [Rank], me: usize, terrain: Terrain) -> Self {
        Self {
            call,
            ranks,
            replaced: (usize::MAX, 0),
            me,
            terrain,
        }
    }

    pub fn replacing(self, index: usize, rank: Rank) -> Self {
        Self {
            replaced: (index, rank),
            ..self
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    /// The other ranks, starting after this one, so that no rank is everybody's first.
    #[inline]
    pub fn onwards(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<> {
        (self.me + 1..self.size()).chain(0..self.me)
    }

    /// The other ranks, in the order in which they reach this one when they go `onwards`.
    #[inline]
    pub fn backwards(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.onwards().rev()
    }

    #[inline]
    fn rank(&self, index: usize) -> Rank {
        if index == self.replaced.0 {
            self.replaced.1
        } else {
            self.ranks[index]
        }
    }

    /// Messages name their source by world rank, which is the same in every circle.
    #[inline]
    fn pattern(&self, from: usize) -> Pattern {
        let rank = Some(self.rank(from));
        Pattern {
            context: self.call.roster.context,
            source: rank,
            tag: Some(self.call.tag),
            peer: rank,
        }
    }

    #[inline]
    fn start_message(&self, to: usize, data: &Buffer, pending: &mut Pending) {
        let (runtime, context) = (self.call.roster.runtime, self.call.roster.context);
        let envelope = Envelope {
            context,
            source: runtime.world().rank,
            tag: self.call.tag,
        };
        let mode = self
            .call
            .spoiled_by
            .get()
            .map_or(SendMode::Standard, SendMode::SpoiledBy);
        if let Some(ticket) = runtime.send(self.rank(to), envelope, data, mode) {
            pending.0.push(ticket);
        }
    }

    #[inline]
    pub fn start_send(&self, to: usize, data: &Buffer, pending: &mut Pending) {
        if !data.is_empty() {
            self.start_message(to, data, pending);
        }
    }

    #[inline]
    pub fn start_receive(&self, from: usize, into: &Buffer, pending: &mut Pending) {
        if !into.is_empty() {
            pending
                .0
                .push(self.call.roster.runtime.receive(self.pattern(from), into));
        }
    }

    /// Sends a message without data.
    #[inline]
    pub fn start_signal(&self, to: usize, pending: &mut Pending) {
        self.start_message(to, &Buffer::empty(), pending);
    }

    #[inline]
    pub async fn signalled(&self, from: usize) {
        let nothing = Buffer::empty();
        if let Some(ticket) = self.receive_or_post(from, &nothing) {
            self.check(self.call.roster.runtime.finished(ticket).await);
        }
    }

    /// `None` if the message was short and has come.
    fn receive_or_post(&self, from: usize, into: &Buffer) -> Option<Ticket> {
        self.call
            .roster
            .runtime
            .receive_or_post(self.pattern(from), into)
    }

    #[inline]
    pub async fn finish(&self, pending: Pending) {
        for ticket in pending.0 {
            self.check(self.call.roster.runtime.finished(ticket).await);
        }
    }

    #[inline]
    pub async fn send(&self, to: usize, data: &Buffer) {
        let mut pending = Pending::default();
        self.start_send(to, data, &mut pending);
        self.finish(pending).await;
    }

    #[inline]
    pub async fn receive(&self, from: usize, into: &Buffer) {
        if !into.is_empty()
            && let Some(ticket) = self.receive_or_post(from, into)
        {
            self.check(self.call.roster.runtime.finished(ticket).await);
        }
    }

    pub async fn swap(&self, peer: usize, data: &Buffer, into: &Buffer) {
        let mut pending = Pending::default();
        self.start_send(peer, data, &mut pending);
        self.receive(peer, into).await;
        self.finish(pending).await;
    }

    /// Sends to several ranks at once.
    #[inline]
    pub fn start_sends(&self, sends: impl IntoIterator<Item = (usize, Buffer)>) -> Pending {
        let mut pending = Pending::default();
        sends
            .into_iter()
            .for_each(|(to, data)| self.start_send(to, &data, &mut pending));
        pending
    }

    /// Receives from several ranks, and finishes `pending` too.
    #[inline]
    pub async fn receive_all(
        &self,
        receives: impl IntoIterator<Item = (usize, Buffer)>,
        mut pending: Pending,
    ) {
        let mut receives = receives.into_iter();
        let mut one_by_one = true;
        while let Some((from, into)) = receives.next() {
            one_by_one &= into.len() <= SHORT || receives.size_hint().1 == Some(0);
            if one_by_one {
                self.receive(from, &into).await;
            } else {
                self.start_receive(from, &into, &mut pending);
            }
        }
        self.finish(pending).await;
    }

    /// Receives an operand, and stores in `out` what it gives with `ours`. `out` may alias `ours`.
    #[inline]
    pub async fn combine(
        &self,
        from: usize,
        ours: &Buffer,
        ours_is_left: bool,
        out: &Buffer,
        op: &Reduction,
    ) {
        if out.len() < SINK_FROM && !out.aliases(ours) {
            self.receive(from, out).await;
            return self.apply_beside(ours, ours_is_left, out, out, op);
        }
        let sink = if out.len() >= SINK_FROM {
            op.sink(ours, ours_is_left, out)
        } else {
            None
        };
        let is_combined = sink.is_some();
        let spare = sink.or_else(|| out.aliases(ours).then(|| Buffer::scratch(out.len())));
        let theirs = spare.as_ref().unwrap_or(out);
        self.receive(from, theirs).await;
        if !is_combined {
            self.apply_beside(ours, ours_is_left, theirs, out, op);
        }
    }

    /// Two ranks swap short operands, and both combine them. The layers of the general way would
    /// take a third as long as the trip between their cores.
    #[inline]
    pub async fn swap_and_apply(&self, mine: &Buffer, out: &Buffer, op: &Reduction) {
        let (peer, mut pending) = (1 - self.me, Pending::default());
        self.start_message(peer, mine, &mut pending);
        let spare = out.aliases(mine).then(|| Buffer::scratch(out.len()));
        let theirs = spare.as_ref().unwrap_or(out);
        if let Some(ticket) = self.receive_or_post(peer, theirs) {
            pending.0.push(ticket);
        }
        if !pending.is_empty() {
            self.finish(pending).await;
        }
        self.apply_beside(mine, self.me == 0, theirs, out, op);
    }

    #[inline(always)]
    fn apply_beside(
        &self,
        ours: &Buffer,
        ours_is_left: bool,
        theirs: &Buffer,
        out: &Buffer,
        op: &Reduction,
    ) {
        match ours_is_left {
            true => self.apply(ours, theirs, out, op),
            false => self.apply(theirs, ours, out, op),
        }
    }

    #[inline]
    pub fn apply(&self, left: &Buffer, right: &Buffer, out: &Buffer, op: &Reduction) {
        op.apply(left, right, out)
            .unwrap_or_else(|error| self.call.fail(error));
    }

    /// Passes data from this rank to itself.
    #[inline]
    pub fn keep(&self, data: &Buffer, into: &Buffer) {
        if data.len() <= into.len() {
            into.copy_from(data);
        } else {
            into.copy_from(&data.slice(0, into.len()));
            self.report(Failure::Truncated { sent: data.len() }, into.len());
        }
    }

    #[inline]
    fn check(&self, outcome: Outcome) {
        if let Some(failure) = outcome.failure {
            self.report(failure, outcome.len);
        }
    }

    #[cold]
    pub fn report(&self, failure: Failure, room: usize) {
        self.call.fail(match failure {
            Failure::Truncated { sent } => error!(
                Truncate,
                "{sent} bytes were sent where {room} were expected; all ranks must give matching \
                 counts and datatypes"
            ),
            Failure::Unreachable(rank) => error!(
                UnsupportedOperation,
                "rank {rank} cannot take part: this job's ranks reach only the client that plays rank 0"
            ),
            Failure::Dead(rank) => {
                self.call.spoiled_by.set(Some(rank));
                crate::Error::dead(rank)
            }
        });
    }
}
