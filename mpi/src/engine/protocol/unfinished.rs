//! Lists what is unfinished, for a user who asks why a job hangs.
//!
//! A call waits for exactly the operations that it looks at and finds unfinished. So each such look
//! leaves a mark, and no call needs to say what it waits for.

use wire::inspect::{Action, Context, Operation, Unexpected};

use super::Protocol;
use super::requests::State;
use crate::engine::message::Pattern;

impl Protocol {
    /// Removes the marks, so that only later looks count.
    pub fn forget_looks(&mut self) {
        self.missed_probe = None;
        for request in self.requests.values() {
            request.is_awaited.set(false);
        }
    }

    /// Marks a wait that has no request.
    pub fn note_awaited(&mut self, pattern: Pattern) {
        self.missed_probe = Some(pattern);
    }

    pub fn unfinished(&self) -> impl Iterator<Item = Operation> {
        let requests = self.requests.values().filter_map(|request| {
            let action = match request.state {
                State::Sending { .. } => Action::Send,
                State::Posted => Action::Receive,
                State::Receiving { .. } => Action::Transfer,
                State::Done => return None,
            };
            Some(operation(action, request.label, request.is_awaited.get()))
        });
        let probe = self.missed_probe;
        requests.chain(probe.map(|pattern| operation(Action::Probe, pattern, true)))
    }

    /// The messages that wait for a receive.
    pub fn unmatched(&self) -> impl Iterator<Item = Unexpected> {
        self.waiting.values().map(|message| Unexpected {
            context: Context(message.envelope.context),
            from: message.peer,
            tag: message.envelope.tag,
            bytes: message.arrival().len as u64,
        })
    }
}

fn operation(action: Action, label: Pattern, awaited: bool) -> Operation {
    Operation {
        action,
        context: Context(label.context),
        peer: label.peer,
        tag: label.tag,
        awaited,
    }
}
