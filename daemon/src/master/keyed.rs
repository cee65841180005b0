//! Hands the requests that arrive inside a link to the desk.

use std::time::Instant;

use link::LinkId;
use wire::header::{Header, Operation};
use wire::master::{MAX_PIECE, Scope, Step};

use super::{Client, Desk, Refusal, Target};

impl Desk {
    /// Serves one request. False means that it must stay on the link and be offered again, which
    /// is how a sender is made to wait for its worker, and a client to read its replies.
    pub fn handle_keyed(&mut self, link: LinkId, message: &[u8], now: Instant) -> bool {
        let client = Client::Keyed(link);
        if self.outbox.iter().any(|(other, ..)| *other == client) {
            return false;
        }
        let Ok((header, payload)) = Header::parse(message) else {
            return true;
        };
        match self.dispatch(client, header, payload, now) {
            Ok(Answer::Later) => {}
            Ok(Answer::Now) => self.answer(client, header, Ok(())),
            Err(Refusal::Full) => return false,
            Err(refusal) => self.answer(client, header, Err(refusal)),
        }
        true
    }

    fn dispatch(
        &mut self,
        client: Client,
        header: Header,
        payload: &[u8],
        now: Instant,
    ) -> Result<Answer, Refusal> {
        let (scope, elements) = Scope::parse(payload).map_err(|_| Refusal::NoScope)?;
        let target = Target {
            job: scope.job(),
            rank: header.rank.into(),
            tag: scope.tag,
        };
        self.touch(target.job, now);
        match (header.operation, scope.step) {
            (Operation::Send, step) => {
                self.send(client, target, header, elements, step != Step::More)?
            }
            (Operation::Recv, Step::Withdraw) => {
                let withdrawn = self
                    .addressee(target)
                    .ok()
                    .and_then(|worker| worker.withdraw(client));
                if let Some((request, refusal)) = withdrawn {
                    self.answer(client, request, Err(refusal));
                }
                return Ok(Answer::Later);
            }
            (Operation::Recv, Step::Take) => match self.addressee(target) {
                Ok(worker) => worker.settle(client)?,
                // Terminated meanwhile, so nobody can receive the elements again.
                Err(Refusal::NoJob) => {}
                Err(refusal) => return Err(refusal),
            },
            (Operation::Recv, _) => {
                self.recv(client, target, header, MAX_PIECE)?;
                if header.count > 0 {
                    return Ok(Answer::Later);
                }
            }
            (Operation::Terminate, _) => {
                self.terminate(target.job, Some((client, header)), now)?;
                return Ok(Answer::Later);
            }
            // A keyed Exec carries a whole plan, and travels with the control messages.
            (Operation::Exec, _) => return Err(Refusal::NoScope),
        }
        Ok(Answer::Now)
    }
}

enum Answer {
    Now,
    /// When there are elements or the workers have gone; for a withdrawal, never.
    Later,
}
