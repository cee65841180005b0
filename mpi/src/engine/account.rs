//! The engine's share of a rank's answer to "what are you waiting for?".

use wire::inspect::{Operation, Unexpected, Wait};

use super::Engine;

/// How many operations and messages an answer lists.
const MAX_OPERATIONS: usize = 256;
const MAX_UNEXPECTED: usize = 16;

impl Engine {
    /// Starts to note which operations the program looks at and finds unfinished.
    pub fn watch_looks(&mut self) {
        self.protocol.forget_looks();
    }

    /// What is unfinished. Operations looked at since `watch_looks` count as awaited.
    pub fn account(&mut self) -> Wait {
        let mut operations: Vec<_> = self.protocol.unfinished().collect();
        operations.sort_by_key(|operation| (!operation.awaited, *operation));
        operations.dedup();
        let has_more = operations
            .get(MAX_OPERATIONS)
            .is_some_and(|next| next.awaited);
        operations.truncate(MAX_OPERATIONS);

        let mut unexpected: Vec<_> = self.protocol.unmatched().collect();
        unexpected.sort_by_cached_key(|message| distance(&operations, message));
        unexpected.truncate(MAX_UNEXPECTED);

        let is_acknowledged = self.remote().is_none_or(|remote| remote.network.is_idle());
        Wait {
            frames: self.paths.frames,
            in_flight: self.protocol.has_work() || !is_acknowledged,
            operations,
            has_more,
            unexpected,
            ..Wait::default()
        }
    }
}

/// In how many ways `message` differs from the awaited receive that it is most like.
fn distance(operations: &[Operation], message: &Unexpected) -> usize {
    let awaited = operations.iter().take_while(|operation| operation.awaited);
    let counts = awaited.filter_map(|operation| Some(operation.differences(message)?.len()));
    counts.min().unwrap_or(usize::MAX)
}
