//! The likely mistakes behind waits: ranks missing from a collective, and messages that nearly match.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use wire::Rank;
use wire::inspect::{
    Context, Difference, Operation, RankSet, RankView, TAG_RANGE, Unexpected, Wait,
};

use super::diagnosis::{Look, call_name, communicator_name};

/// How many near misses one rank is shown.
const MISSES_PER_RANK: usize = 3;

/// A collective operation that ranks wait in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Collective {
    pub communicator: String,
    /// The waiting ranks by their call. Several calls mean that ranks disagree on the next one.
    pub calls: BTreeMap<String, Vec<Rank>>,
    /// The members that have not begun it.
    pub missing: Vec<Rank>,
}

/// A message that a waiting receive would have taken but for one thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NearMiss {
    pub rank: Rank,
    pub differs_in: Difference,
    pub wanted: Wanted,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Wanted {
    pub source: Option<Rank>,
    pub tag: Option<i32>,
    pub communicator: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    pub source: Rank,
    pub destination: Rank,
    pub tag: i32,
    pub communicator: String,
    pub bytes: u64,
}

/// The name for a collective that is not the waiting call itself.
pub const NON_BLOCKING: &str = "a non-blocking collective";

fn waits(look: &Look) -> impl Iterator<Item = (Rank, &Wait)> {
    (look.iter()).filter_map(|(&rank, view)| Some((rank, view.wait.as_ref()?)))
}

pub fn collectives(look: &Look) -> Vec<Collective> {
    // Disjoint communicators from one split share a context, so their members tell them apart.
    let mut found = BTreeMap::<_, (&RankSet, Collective)>::new();
    for (rank, wait) in waits(look) {
        let steps = wait.awaited().filter(|step| step.context.is_collective());
        let instances: BTreeSet<_> = steps
            .filter_map(|step| Some((step.context, step.tag?)))
            .collect();
        let is_the_call = instances.len() == 1
            && wait.awaited().all(|step| step.context.is_collective())
            && wait.waited.is_some()
            && !wait.call.starts_with("MPI_Wait");
        let call = if is_the_call {
            call_name(wait)
        } else {
            NON_BLOCKING
        };
        for (context, tag) in instances {
            let Some(members) = wait.communicator(context).map(|found| &found.members) else {
                continue;
            };
            let fresh = || Collective {
                communicator: communicator_name(wait, context),
                calls: BTreeMap::new(),
                missing: Vec::new(),
            };
            let key = (members.iter().next(), context, tag);
            let (_, collective) = found.entry(key).or_insert_with(|| (members, fresh()));
            collective.calls.entry(call.into()).or_default().push(rank);
        }
    }
    let complete = |((_, context, tag), (members, mut collective)): (_, (&RankSet, Collective))| {
        let inside: RankSet = collective.calls.values().flatten().copied().collect();
        let is_missing = |view: &&RankView| {
            members.contains(view.rank)
                && !inside.contains(view.rank)
                && !has_begun(view, context, tag)
        };
        collective.missing = look
            .values()
            .filter(is_missing)
            .map(|view| view.rank)
            .collect();
        collective
    };
    found.into_iter().map(complete).collect()
}

/// A rank may have done its part and gone on, as the senders of a reduction do.
fn has_begun(view: &RankView, context: Context, tag: i32) -> bool {
    let is_as_far =
        |latest: i32| latest.wrapping_sub(tag).cast_unsigned() % TAG_RANGE < TAG_RANGE / 2;
    (view.collectives.iter()).any(|&(its, latest)| its == context.series(tag) && is_as_far(latest))
}

pub fn near_misses(look: &Look) -> Vec<NearMiss> {
    let mut by_sender = HashMap::<Rank, Vec<(Rank, &Wait, &Unexpected)>>::new();
    for (holder, wait) in waits(look) {
        for message in &wait.unexpected {
            by_sender
                .entry(message.from)
                .or_default()
                .push((holder, wait, message));
        }
    }
    let mut misses = Vec::new();
    for (rank, wait) in waits(look) {
        let mut own = Vec::new();
        for receive in wait.awaited() {
            let here = wait.unexpected.iter().map(|message| (rank, wait, message));
            let from_peer = receive.peer.and_then(|peer| by_sender.get(&peer));
            let elsewhere = from_peer
                .into_iter()
                .flatten()
                .filter(|held| held.0 != rank);
            let candidates = here.chain(elsewhere.copied());
            own.extend(candidates.filter_map(|held| near_miss(rank, wait, receive, held)));
        }
        own.sort_by_key(|miss| miss.differs_in);
        own.dedup();
        misses.extend(own.into_iter().take(MISSES_PER_RANK));
    }
    misses
}

fn near_miss(
    rank: Rank,
    wait: &Wait,
    receive: &Operation,
    (holder, holders_wait, message): (Rank, &Wait, &Unexpected),
) -> Option<NearMiss> {
    let differs_in = match (&receive.differences(message)?[..], holder == rank) {
        (&[difference], true) => difference,
        ([], false) => Difference::Destination,
        _ => return None,
    };
    Some(NearMiss {
        rank,
        differs_in,
        wanted: Wanted {
            source: receive.peer,
            tag: receive.tag,
            communicator: communicator_name(wait, receive.context),
        },
        message: Message {
            source: message.from,
            destination: holder,
            tag: message.tag,
            communicator: communicator_name(holders_wait, message.context),
            bytes: message.bytes,
        },
    })
}
