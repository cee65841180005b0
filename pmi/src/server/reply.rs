//! Wording a reply to suit the request that it answers.

use crate::Bytes;
use crate::message::{Dialect, Message};

/// A reply in the making, to one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply(Message);

impl Reply {
    pub fn to(request: &Message) -> Self {
        let command = match (request.dialect, request.command.as_str()) {
            (Dialect::Two, command) => format!("{command}-response"),
            (_, "init") => "response_to_init".into(),
            (_, "finalize") => "finalize_ack".into(),
            (_, "barrier_in") => "barrier_out".into(),
            (_, command) => match command.strip_prefix("get_") {
                Some(subject) => subject.into(),
                None => format!("{}_result", command.trim_end_matches("_name")),
            },
        };
        let message = Message::new(request.dialect, command);
        // A threaded PMI-2 client tells by this whose reply it is.
        Self(match request.get("thrid") {
            Some(thread) => message.with("thrid", thread),
            None => message,
        })
    }

    /// The word that this reply's dialect uses.
    pub fn either<T>(&self, one: T, two: T) -> T {
        match self.0.dialect {
            Dialect::One => one,
            Dialect::Two => two,
        }
    }

    pub fn success(self) -> Message {
        self.0.with("rc", "0")
    }

    pub fn failure(self, why: &str) -> Message {
        // PMI-1 clients take only one word.
        let (field, why) = self.either(("msg", why.replace(' ', "_")), ("errmsg", why.into()));
        self.0.with("rc", "-1").with(field, why)
    }

    pub fn outcome(self, outcome: Result<(), &str>) -> Message {
        match outcome {
            Ok(()) => self.success(),
            Err(why) => self.failure(why),
        }
    }

    /// Answers a get.
    pub fn value(self, value: Option<Bytes>) -> Message {
        match (self.0.dialect, value) {
            (Dialect::One, Some(value)) => self.success().with("value", value),
            (Dialect::One, None) => self.failure("key not found"),
            (Dialect::Two, Some(value)) => {
                self.success().with("found", "TRUE").with("value", value)
            }
            (Dialect::Two, None) => self.success().with("found", "FALSE"),
        }
    }

    /// Answers the lookup of a name.
    pub fn port(self, port: &[u8]) -> Message {
        match self.0.dialect {
            Dialect::One => self.success().with("port", port),
            // Slurm's client reads `value`, and MPICH's `port`.
            Dialect::Two => self.value(Some(port.to_vec())).with("port", port),
        }
    }
}
