//! What a rank says of its wait when it is asked.
//!
//! Ranks are world ranks throughout. All that a rank says is its own claim, and unchecked.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Rank;

/// A rank's answer to "what are you waiting for?".
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The question that it answers. The rank took in all its messages after reading this number.
    pub question: u32,
    /// The name of the MPI call, if the program came through one.
    pub call: String,
    /// How long the call has waited. `None` if it only looks and returns, as `MPI_Test` does.
    pub waited: Option<Duration>,
    /// Counts all that the rank has ever sent to others.
    pub frames: u64,
    /// Whether some of that may not have reached its receiver yet.
    pub in_flight: bool,
    /// Whether another of the program's threads could make MPI calls.
    pub has_threads: bool,
    /// Those that the call waits for come first.
    pub operations: Vec<Operation>,
    /// Whether the call also waits for operations that are not listed.
    pub has_more: bool,
    /// Messages that no receive has matched, those most like an awaited one first.
    pub unexpected: Vec<Unexpected>,
    /// The communicators of the operations and messages above.
    pub communicators: Vec<Communicator>,
}

impl Wait {
    pub fn awaited(&self) -> impl Iterator<Item = &Operation> + Clone {
        self.operations.iter().filter(|operation| operation.awaited)
    }

    /// The communicator that `context` belongs to.
    pub fn communicator(&self, context: Context) -> Option<&Communicator> {
        let mut all = self.communicators.iter();
        all.find(|communicator| communicator.context == context.communicator())
    }
}

/// An unfinished send, receive or probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Operation {
    pub action: Action,
    pub context: Context,
    /// `None` is a wildcard, as for the tag.
    pub peer: Option<Rank>,
    pub tag: Option<i32>,
    /// Whether the call cannot return before this or another awaited operation has finished.
    pub awaited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Send,
    Receive,
    Probe,
    /// A receive whose message has begun to arrive.
    Transfer,
}

/// The number that keeps one kind of one communicator's traffic apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Context(pub u64);

/// Each kind of collective has a range of so many tags, in which its calls count round.
pub const TAG_RANGE: u32 = 1 << 29;

impl Context {
    pub const WORLD: Self = Self(0);

    /// Whether its messages are steps of collectives, whose tags number the calls.
    pub fn is_collective(self) -> bool {
        self.0 & 1 == 1
    }

    /// Under what a rank notes the latest collective whose tag lies in the same range as `tag`.
    #[inline]
    pub fn series(self, tag: i32) -> Self {
        Self((self.0 | 1) ^ u64::from(tag.cast_unsigned() / TAG_RANGE) << 1)
    }

    /// The context that stands for the whole communicator.
    pub fn communicator(self) -> Self {
        Self(self.0 & !1)
    }
}

/// A message that has arrived and waits for its receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unexpected {
    pub context: Context,
    pub from: Rank,
    pub tag: i32,
    pub bytes: u64,
}

/// What keeps a message from matching a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Tag,
    Communicator,
    Source,
    /// The message went to another rank.
    Destination,
}

impl Operation {
    /// In what `message` differs from those that this takes. `None` unless the program made both,
    /// and this is still looking for one.
    pub fn differences(&self, message: &Unexpected) -> Option<Vec<Difference>> {
        let differences = [
            (self.tag.is_some_and(|tag| tag != message.tag)).then_some(Difference::Tag),
            (self.context != message.context).then_some(Difference::Communicator),
            (self.peer.is_some_and(|peer| peer != message.from)).then_some(Difference::Source),
        ];
        let is_looking = matches!(self.action, Action::Receive | Action::Probe);
        (is_looking && !self.context.is_collective() && !message.context.is_collective())
            .then(|| differences.into_iter().flatten().collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    pub context: Context,
    /// What the program called it, if anything.
    pub name: String,
    /// Both groups of an intercommunicator. Empty if they did not fit in the answer.
    pub members: RankSet,
}

/// Ranks as rising runs, so that a whole job's take a few bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RankSet(Vec<Range<Rank>>);

impl RankSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, rank: Rank) -> bool {
        let run = self.0.partition_point(|run| run.end <= rank);
        self.0.get(run).is_some_and(|run| run.contains(&rank))
    }

    pub fn iter(&self) -> impl Iterator<Item = Rank> {
        self.0.iter().cloned().flatten()
    }

    pub fn runs(&self) -> &[Range<Rank>] {
        &self.0
    }
}

impl FromIterator<Range<Rank>> for RankSet {
    fn from_iter<I: IntoIterator<Item = Range<Rank>>>(runs: I) -> Self {
        let mut runs: Vec<_> = runs.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(runs)
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let run = |rank: Rank| rank..rank.saturating_add(1);
        ranks.into_iter().map(run).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_ranks_is_its_runs() {
        let set = RankSet::from_iter([7, 1, 0, 2, 2, 5, 8]);

        assert_eq!(set.runs(), [0..3, 5..6, 7..9]);
        let members: Vec<_> = (0..10).filter(|&rank| set.contains(rank)).collect();
        assert_eq!(members, [0, 1, 2, 5, 7, 8]);
    }
}
