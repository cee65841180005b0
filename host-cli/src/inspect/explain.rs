//! A diagnosis in words: the verdict, a row for each group of like ranks, and the clues.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use wire::Rank;
use wire::inspect::{Action, Difference, RankSet};

use super::clues::{Collective, NON_BLOCKING, NearMiss};
use super::diagnosis::{Diagnosis, Operation, RankState, State, Verdict};
use crate::terminal::{self, list, printable};

/// How much of each kind is shown. The JSON has the rest.
const MAX_CYCLES: usize = 4;
const MAX_STEPS: usize = 8;
const MAX_GROUPS: usize = 40;
const MAX_OPERATIONS: usize = 3;
const MAX_CLUES: usize = 8;

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.headlines() {
            writeln!(f, "{line}")?;
        }
        let groups = self.groups();
        let rows = groups
            .iter()
            .take(MAX_GROUPS)
            .map(|(doing, ranks)| row(doing, ranks));
        write!(
            f,
            "\n{}",
            terminal::table(&["RANKS", "HOSTS", ">FOR", "DOING"], rows)
        )?;

        let mut notes = Vec::new();
        notes.extend(rest(groups.len(), MAX_GROUPS, "rows"));
        let collectives: Vec<_> = self.collectives.iter().flat_map(collective_clues).collect();
        let misses = self.near_misses.iter().map(near_miss).collect();
        for (clues, kind) in [(collectives, "collectives"), (misses, "near misses")] {
            notes.extend(clues.iter().take(MAX_CLUES).cloned());
            notes.extend(rest(clues.len(), MAX_CLUES, kind));
        }
        if !self.unseen.is_empty() {
            let ranks = named(self.unseen.iter().copied());
            notes.push(format!("unseen: no host told of {ranks}"));
        }
        if !notes.is_empty() {
            writeln!(f)?;
        }
        notes
            .iter()
            .try_for_each(|note| write!(f, "\n{}", printable(note)))
    }
}

impl Diagnosis {
    fn headlines(&self) -> Vec<String> {
        let those = |wanted: fn(&RankState) -> bool| {
            named(
                self.ranks
                    .iter()
                    .filter(|rank| wanted(rank))
                    .map(|rank| rank.rank),
            )
        };
        let cycles = |label: &str| -> Vec<_> {
            let shown = self.cycles.iter().take(MAX_CYCLES);
            let lines = shown.map(|ranks| format!("{label}: {}", cycle(ranks)));
            lines
                .chain(rest(self.cycles.len(), MAX_CYCLES, "cycles"))
                .collect()
        };
        let waiting = self.ranks.iter().filter(|rank| rank.call.is_some()).count();
        let line = match self.verdict {
            Verdict::Deadlock => return cycles("deadlock"),
            Verdict::Cycle => {
                let threaded = those(|rank| rank.other_threads);
                let hope = format!("only another thread of {threaded} can still end it");
                return [cycles("cycle"), vec![hope]].concat();
            }
            Verdict::Stuck => format!(
                "stuck: nothing more can reach {}, after the exit of {}",
                named(self.stuck.iter().copied()),
                those(|rank| rank.state == State::Exited),
            ),
            Verdict::Waiting => format!(
                "waiting: {waiting} of {} ranks, for others that may yet act",
                self.size
            ),
            Verdict::Running => "running: no rank waits in MPI".into(),
            Verdict::Unknown => "unknown: no rank has initialised mpiproxy's MPI library; \
                of another MPI library we can see no more than process states"
                .into(),
        };
        vec![line]
    }

    /// Ranks that do the same, or the same with the rank at one distance, as in a ring.
    fn groups(&self) -> Vec<(String, Vec<&RankState>)> {
        let plain = |state: &RankState| doing(state, |peer| format!("rank {peer}"));
        let relative = |state: &RankState| {
            let (size, own) = (i64::from(self.size.max(1)), i64::from(state.rank));
            let distance = |peer: Rank| match (i64::from(peer) - own).rem_euclid(size) {
                ahead if ahead * 2 > size => ahead - size,
                ahead => ahead,
            };
            doing(state, |peer| format!("its own rank {:+}", distance(peer)))
        };
        let mut groups = Vec::new();
        let mut left: Vec<_> = self.ranks.iter().collect();
        type Describe<'a> = &'a dyn Fn(&RankState) -> String;
        let passes: [(Describe<'_>, usize); 3] = [(&plain, 2), (&relative, 4), (&plain, 1)];
        for (describe, fewest) in passes {
            let mut alike = BTreeMap::<String, Vec<_>>::new();
            for state in std::mem::take(&mut left) {
                alike.entry(describe(state)).or_default().push(state);
            }
            for (doing, states) in alike {
                match states.len() >= fewest {
                    true => groups.push((doing, states)),
                    false => left.extend(states),
                }
            }
        }
        groups.sort_by_key(|(_, states)| states.iter().map(|state| state.rank).min());
        groups
    }
}

fn row(doing: &str, states: &[&RankState]) -> [String; 4] {
    let hosts: BTreeSet<_> = states.iter().map(|state| &state.host).collect();
    let longest = states
        .iter()
        .filter_map(|state| state.seconds)
        .reduce(f64::max);
    let longest = longest.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    [
        runs(states.iter().map(|state| state.rank)),
        list(hosts, 3),
        longest.map_or("-".into(), terminal::span),
        doing.to_owned(),
    ]
}

fn doing(state: &RankState, peer: impl Fn(Rank) -> String) -> String {
    let word = state.state.word();
    let Some(call) = &state.call else {
        return match state.state {
            State::Running if state.visible => "running, not waiting in MPI".into(),
            State::Sleeping if state.visible => "sleeping outside MPI".into(),
            State::Blocked => "blocked in the kernel, as for a disk".into(),
            _ => word.into(),
        };
    };
    let is_collective = state.waits_for.iter().all(|operation| operation.collective);
    let is_generic = call.starts_with("MPI_Wait") || call.starts_with("MPI_Test");
    let describe = |operation: &Operation| {
        let Operation { communicator, .. } = operation;
        let whom = operation.peer.map_or("any rank".into(), &peer);
        let what = match operation.action {
            _ if operation.collective && is_collective && !is_generic => {
                return format!("on {communicator}");
            }
            _ if operation.collective => return format!("for a collective on {communicator}"),
            Action::Send => "to send to",
            Action::Receive => "for a message from",
            Action::Probe => "for news of a message from",
            Action::Transfer => "for the rest of a message from",
        };
        format!("{what} {whom}, {}, on {communicator}", tag(operation.tag))
    };
    let mut parts: Vec<_> = state.waits_for.iter().map(describe).collect();
    parts.dedup();
    if parts.len() > MAX_OPERATIONS {
        let more = parts.split_off(MAX_OPERATIONS).len();
        parts.push(format!("{more} more"));
    }
    let verb = if state.state == State::Polling {
        "polls"
    } else {
        "waits"
    };
    format!("{call} {verb} {}", parts.join("; "))
        .trim_end()
        .to_owned()
}

fn cycle(ranks: &[Rank]) -> String {
    let [first, others @ ..] = ranks else {
        return String::new();
    };
    if others.is_empty() {
        return format!("rank {first} waits for itself");
    }
    let steps = others.iter().take(MAX_STEPS);
    let mut steps: Vec<_> = steps.map(|rank| format!("rank {rank}")).collect();
    if others.len() > MAX_STEPS {
        let chain = format!(
            "rank {first} waits for {}",
            steps[..3].join(", which waits for ")
        );
        return format!("{chain}, and so on round {} ranks", ranks.len());
    }
    steps.push(format!("rank {first}"));
    format!(
        "rank {first} waits for {}",
        steps.join(", which waits for ")
    )
}

fn collective_clues(collective: &Collective) -> Vec<String> {
    let Collective {
        communicator,
        calls,
        missing,
    } = collective;
    let mut clues = Vec::new();
    let blocking: Vec<_> = calls
        .iter()
        .filter(|(call, _)| *call != NON_BLOCKING)
        .collect();
    if blocking.len() > 1 {
        let sides = blocking
            .iter()
            .map(|(call, ranks)| format!("{call} for {}", named(ranks.iter().copied())));
        let sides = sides.collect::<Vec<_>>().join(", but ");
        clues.push(format!(
            "mismatch: the next collective on {communicator} is {sides}"
        ));
    }
    if !missing.is_empty() {
        let call = blocking.first().map_or(NON_BLOCKING, |(call, _)| call);
        let missing = named(missing.iter().copied());
        clues.push(format!("missing from {call} on {communicator}: {missing}"));
    }
    clues
}

fn near_miss(miss: &NearMiss) -> String {
    let NearMiss {
        rank,
        wanted,
        message,
        ..
    } = miss;
    let source = wanted
        .source
        .map_or("any rank".into(), |source| format!("rank {source}"));
    let wants = format!(
        "near miss: rank {rank} wants {} from {source}",
        tag(wanted.tag)
    );
    let (sent, size) = (tag(Some(message.tag)), terminal::bytes(message.bytes));
    let sent = format!("a message of {size} with {sent}");
    match miss.differs_in {
        Difference::Tag | Difference::Source => {
            format!("{wants}, but {sent} has come from rank {}", message.source)
        }
        Difference::Communicator => format!(
            "{wants} on {}, but {sent} has come on {}",
            wanted.communicator, message.communicator
        ),
        Difference::Destination => {
            format!("{wants}, which sent {sent} to rank {}", message.destination)
        }
    }
}

fn tag(tag: Option<i32>) -> String {
    tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
}

fn rest(count: usize, shown: usize, kind: &str) -> Option<String> {
    (count > shown).then(|| format!("({} more {kind}: see --json)", count - shown))
}

/// As in `0-3,7`.
fn runs(ranks: impl Iterator<Item = Rank>) -> String {
    let set: RankSet = ranks.collect();
    let runs = set.runs().iter().map(|run| match run.len() {
        1 => run.start.to_string(),
        _ => format!("{}-{}", run.start, run.end - 1),
    });
    list(runs, 12)
}

/// As in `rank 2` or `ranks 0-3,7`.
fn named(ranks: impl Iterator<Item = Rank>) -> String {
    let runs = runs(ranks);
    let plural = if runs.contains([',', '-']) { "s" } else { "" };
    format!("rank{plural} {runs}")
}
