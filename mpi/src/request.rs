//! Operations under way, and how they ended.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::buffer::Buffer;
use crate::comm::Route;
use crate::runtime::{Failure, Outcome, Runtime, SendMode, Ticket};
use crate::{Error, Result, error};

/// End it with [`wait`](Self::wait) or [`release`](Self::release): dropping it leaks its tickets.
#[must_use]
pub enum Request {
    /// It was complete as soon as it started.
    Done,
    Transfer(Ticket),
    Exchange {
        send: Ticket,
        receive: Ticket,
    },
    Task(Rc<OnceCell<Result<()>>>),
}

/// How an operation ended.
pub struct Completion {
    /// What a transfer moved. A truncated receive has this as well as an error.
    pub outcome: Option<Outcome>,
    pub result: Result<()>,
}

impl From<Result<()>> for Completion {
    #[inline]
    fn from(result: Result<()>) -> Self {
        Self {
            outcome: None,
            result,
        }
    }
}

impl From<Outcome> for Completion {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        let result = outcome
            .failure
            .map_or(Ok(()), |failure| Err(explain(failure, outcome)));
        Self {
            outcome: Some(outcome),
            result,
        }
    }
}

#[cold]
fn explain(failure: Failure, outcome: Outcome) -> Error {
    let Outcome {
        source, tag, len, ..
    } = outcome;
    match failure {
        Failure::Truncated { sent } => error!(
            Truncate,
            "the message from rank {source} with tag {tag} has {sent} bytes, \
             but the receive has room for {len}"
        ),
        Failure::Unreachable(rank) => error!(ProcAborted, "world rank {rank} cannot be reached"),
        Failure::Dead(rank) => Error::dead(rank),
    }
}

impl Request {
    #[inline(always)]
    pub fn send(runtime: &Runtime, route: Route, data: &Buffer, mode: SendMode) -> Self {
        runtime
            .send(route.to, route.envelope, data, mode)
            .map_or(Self::Done, Self::Transfer)
    }

    /// Runs `task` from now on, whenever the runtime makes progress.
    pub fn spawn(runtime: &Runtime, task: impl Future<Output = Result<()>> + 'static) -> Self {
        let result = Rc::new(OnceCell::new());
        let request = Self::Task(result.clone());
        runtime.spawn(async move {
            let outcome = task.await;
            result.get_or_init(|| outcome);
        });
        request
    }

    /// Its completion, if it has completed. Makes no progress.
    #[inline]
    pub fn peek(&self, runtime: &Runtime) -> Option<Completion> {
        match self {
            Self::Done => Some(Ok(()).into()),
            Self::Transfer(ticket) => runtime.outcome(ticket).map(Completion::from),
            Self::Exchange { send, receive } => {
                let sent = Completion::from(runtime.outcome(send)?);
                let received = Completion::from(runtime.outcome(receive)?);
                Some(Completion {
                    result: received.result.and(sent.result),
                    ..received
                })
            }
            Self::Task(result) => result.get().cloned().map(Completion::from),
        }
    }

    #[inline(always)]
    pub fn wait(self, runtime: &Runtime) -> Completion {
        match self {
            Self::Done => Ok(()).into(),
            Self::Transfer(ticket) => runtime.wait(ticket).into(),
            other => other.wait_for_parts(runtime),
        }
    }

    fn wait_for_parts(self, runtime: &Runtime) -> Completion {
        let completion = runtime.wait_until(|| self.peek(runtime));
        self.release(runtime);
        completion
    }

    /// Asks that it stop. Its completion says whether it did.
    pub fn cancel(&self, runtime: &Runtime) {
        if let Self::Transfer(ticket)
        | Self::Exchange {
            receive: ticket, ..
        } = self
        {
            runtime.cancel(ticket);
        }
    }

    /// Lets it finish unobserved.
    #[inline]
    pub fn release(self, runtime: &Runtime) {
        match self {
            Self::Transfer(ticket) => runtime.release(ticket),
            Self::Exchange { send, receive } => {
                runtime.release(send);
                runtime.release(receive);
            }
            Self::Done | Self::Task(_) => {}
        }
    }
}
