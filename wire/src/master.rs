//! The requests of a client that plays rank 0, as they travel inside the link.
//!
//! Each is the FreeNOS header, then a [`Scope`] for what that header cannot say, then any elements.
//! Replies are as in plain datagrams, except that a failure carries its reason as text and that
//! Send is answered too.

use serde::{Deserialize, Serialize};

use crate::control::JobId;
use crate::header::Header;

/// The most bytes of elements in one keyed request or reply.
pub const MAX_PIECE: usize = 60 << 10;
/// The most bytes that one keyed Recv may ask for. The daemon holds them all until they are taken.
pub const MAX_RECV: usize = 1 << 30;

/// Follows the header of a plain Recv from a client that reads packed replies, which FreeNOS's own
/// does not. With a count of 0 it asks for an empty reply, which FreeNOS's proxy never gives.
pub const PLAIN_MARK: &[u8] = b"mpiproxy";

/// Which job and tag a request is about, and its place in an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(with = "postcard::fixint::le")]
    job: u64,
    #[serde(with = "postcard::fixint::le")]
    pub tag: i32,
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// The request itself: a Recv, a Terminate, or a Send that ends its message.
    Request,
    /// A Send whose message goes on.
    More,
    /// Gives up a Recv that is still waiting, which then fails. Not answered itself.
    Withdraw,
    /// The client has disposed of a Recv's elements, so they can go. If its link ends first,
    /// they stay for the next Recv.
    Take,
}

impl Scope {
    pub fn new(job: JobId, tag: i32, step: Step) -> Self {
        Self {
            job: job.0,
            tag,
            step,
        }
    }

    pub fn job(self) -> JobId {
        JobId(self.job)
    }

    /// A whole request.
    pub fn encode(self, header: Header, elements: &[u8]) -> Vec<u8> {
        let mut message = postcard::to_extend(&self, header.to_bytes().to_vec())
            .expect("a scope can be serialised");
        message.extend_from_slice(elements);
        message
    }

    /// Splits what follows a request's header into its scope and its elements.
    pub fn parse(payload: &[u8]) -> postcard::Result<(Self, &[u8])> {
        postcard::take_from_bytes(payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::header::{Datatype, HEADER_LEN, Operation};

    #[test]
    fn a_keyed_send_is_the_header_then_job_tag_and_step_then_elements() {
        let header = Header::new(Operation::Send, 2, 0).with_elements(Datatype::Byte, 1);
        let scope = Scope::new(JobId(0x0102), 7, Step::More);

        let message = scope.encode(header, &[0xee]);

        let payload = [2, 1, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 1, 0xee];
        assert_eq!(message[..HEADER_LEN], header.to_bytes());
        assert_eq!(message[HEADER_LEN..], payload);
        assert_eq!(Scope::parse(&payload), Ok((scope, &[0xee][..])));
    }
}
