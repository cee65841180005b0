//! Works out why a job hangs from two looks at its ranks. No I/O.
//!
//! The second look is begun after the first has ended everywhere. Take a rank that had nothing in
//! flight at the first and has sent nothing since: all that it ever sent had arrived before any rank
//! gave its second answer. So if such ranks then wait only for each other, they wait for ever,
//! however slow the hosts or the network are.

use std::collections::BTreeMap;

use serde::Serialize;
use wire::Rank;
use wire::control::MpiState;
use wire::inspect::{self, Action, Context, JobView, Life, RankSet, RankView, Wait};

use super::clues::{self, Collective, NearMiss};
use super::graph::{self, Waits};

/// One look at a job's ranks, less those whose host gave no reply. A rank has a `wait` only if it
/// answered this look's question.
pub type Look = BTreeMap<Rank, RankView>;

/// What `mpihost why` reports. Its `Display` is the text, and its fields are the JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub id: String,
    pub size: u32,
    pub verdict: Verdict,
    /// Each rank of a cycle waits for the next, and the last for the first.
    pub cycles: Vec<Vec<Rank>>,
    /// The ranks that wait for ever, in a cycle or behind one.
    pub stuck: Vec<Rank>,
    pub ranks: Vec<RankState>,
    pub collectives: Vec<Collective>,
    pub near_misses: Vec<NearMiss>,
    /// Ranks of which no host told.
    pub unseen: Vec<Rank>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Deadlock,
    /// Ranks wait for one that has exited.
    Stuck,
    /// Ranks wait for each other, but one has other threads that could yet send.
    Cycle,
    /// Ranks wait, for others that may still act.
    Waiting,
    Running,
    /// No rank uses our library.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct RankState {
    pub rank: Rank,
    pub host: String,
    pub state: State,
    /// Whether it has initialised our library, without which only `state` is known.
    pub visible: bool,
    pub call: Option<String>,
    pub seconds: Option<f64>,
    pub other_threads: bool,
    pub waits_for: Vec<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Starting,
    Running,
    Sleeping,
    Blocked,
    Stopped,
    Exited,
    /// Inside a call that does not return yet.
    Waiting,
    /// Making calls that look and return.
    Polling,
}

/// Something that a call waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Operation {
    pub action: Action,
    pub peer: Option<Rank>,
    /// `None` also for a step of a collective, whose tag is not the program's.
    pub tag: Option<i32>,
    pub communicator: String,
    pub collective: bool,
}

impl State {
    pub fn of(view: &RankView) -> Self {
        match (view.life, &view.wait) {
            (Life::Exited(_), _) => Self::Exited,
            (Life::Stopped, _) => Self::Stopped,
            (_, Some(Wait { waited: None, .. })) => Self::Polling,
            (_, Some(_)) => Self::Waiting,
            (Life::Starting, _) => Self::Starting,
            (Life::Running, _) => Self::Running,
            (Life::Sleeping, _) => Self::Sleeping,
            (Life::Blocked, _) => Self::Blocked,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Sleeping => "sleeping",
            Self::Blocked => "blocked",
            Self::Stopped => "stopped",
            Self::Exited => "exited",
            Self::Waiting => "waiting",
            Self::Polling => "polling",
        }
    }
}

pub fn diagnose(job: &JobView, first: &Look, second: &Look) -> Diagnosis {
    let ranks: Vec<_> = second.values().map(rank_state).collect();
    let is_waiting = |rank: &Rank| State::of(&second[rank]) == State::Waiting;

    let mut waits = held(job, first, second);
    let cycles_but_for_threads = graph::cycles(&graph::stuck(waits.clone()));
    waits.retain(|rank, _| {
        !second[rank]
            .wait
            .as_ref()
            .is_some_and(|wait| wait.has_threads)
    });
    let stuck = graph::stuck(waits);
    let cycles = graph::cycles(&stuck);
    let stuck: Vec<_> = stuck.into_keys().filter(is_waiting).collect();

    let (verdict, cycles) = match () {
        () if !cycles.is_empty() => (Verdict::Deadlock, cycles),
        () if !stuck.is_empty() => (Verdict::Stuck, cycles),
        () if !cycles_but_for_threads.is_empty() => (Verdict::Cycle, cycles_but_for_threads),
        () if ranks.iter().any(|rank| rank.call.is_some()) => (Verdict::Waiting, cycles),
        () if ranks.iter().any(|rank| rank.visible) => (Verdict::Running, cycles),
        () => (Verdict::Unknown, cycles),
    };
    let started = job.has_master.into()..job.size;
    Diagnosis {
        id: job.id.to_string(),
        size: job.size,
        verdict,
        cycles,
        stuck,
        ranks,
        collectives: clues::collectives(second),
        near_misses: clues::near_misses(second),
        unseen: started.filter(|rank| !second.contains_key(rank)).collect(),
    }
}

/// The ranks that have been still from one look to the next, and cannot go on by themselves.
fn held(job: &JobView, first: &Look, second: &Look) -> Waits {
    let peers = |before: &RankView, now: &RankView| {
        if let Life::Exited(_) = before.life {
            return Some(RankSet::default());
        }
        let (before, wait) = (before.wait.as_ref()?, now.wait.as_ref()?);
        let is_still = before.frames == wait.frames && !before.in_flight && !wait.in_flight;
        let is_held = is_still && State::of(now) == State::Waiting && !wait.has_more;
        // A call that awaits no operation awaits something that we cannot see.
        Some(awaited_peers(job, wait)).filter(|peers| is_held && !peers.is_empty())
    };
    let entry = |(rank, now): (&Rank, _)| Some((*rank, peers(first.get(rank)?, now)?));
    second.iter().filter_map(entry).collect()
}

/// The ranks that could finish one of the operations that `wait` is for.
fn awaited_peers(job: &JobView, wait: &Wait) -> RankSet {
    let one = |run| vec![run];
    let runs = |operation: &inspect::Operation| match operation.peer {
        Some(peer) => one(peer..peer.saturating_add(1)),
        None => (wait.communicator(operation.context))
            .filter(|communicator| !communicator.members.is_empty())
            .map_or(one(0..job.size), |found| found.members.runs().to_vec()),
    };
    wait.awaited().flat_map(runs).collect()
}

fn rank_state(view: &RankView) -> RankState {
    let wait = view.wait.as_ref();
    let operations = |wait: &Wait| {
        let describe = |operation: &inspect::Operation| Operation {
            action: operation.action,
            peer: operation.peer,
            tag: operation.tag.filter(|_| !operation.context.is_collective()),
            communicator: communicator_name(wait, operation.context),
            collective: operation.context.is_collective(),
        };
        wait.awaited().map(describe).collect()
    };
    RankState {
        rank: view.rank,
        host: view.host.clone(),
        state: State::of(view),
        visible: view.mpi != MpiState::Unused,
        call: wait.map(|wait| call_name(wait).to_owned()),
        seconds: wait.and_then(|wait| Some(wait.waited?.as_secs_f64())),
        other_threads: wait.is_some_and(|wait| wait.has_threads),
        waits_for: wait.map(operations).unwrap_or_default(),
    }
}

pub(super) fn call_name(wait: &Wait) -> &str {
    match wait.call.as_str() {
        "" => "an MPI call",
        name => name,
    }
}

/// The program's name for a communicator, or else a number that is the same on all of its ranks.
pub(super) fn communicator_name(wait: &Wait, context: Context) -> String {
    match wait.communicator(context) {
        Some(communicator) if !communicator.name.is_empty() => communicator.name.clone(),
        _ if context.communicator() == Context::WORLD => "MPI_COMM_WORLD".into(),
        _ => format!("communicator {:06x}", context.0 >> 40),
    }
}
