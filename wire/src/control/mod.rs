//! What clients and daemons say to each other inside the link.
//!
//! Requests travel under the FreeNOS header. Everything else starts with [`CONTROL`] and
//! [`VERSION`], two bytes whose meaning no release may change.

mod outcome;
mod packet;
mod plan;
mod tree;

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub use outcome::signal_name;
pub use packet::{
    Block, Body, Exchange, Exit, Fault, MpiState, Order, Origin, Packet, Report, Status, Stream,
    Usage, credit_cost,
};
pub use plan::{
    Binding, Contact, Exec, Input, InputKind, JobId, Needs, Plan, PmixUse, Program, Shipment, Stdin,
};
pub use tree::{Hop, HostIndex, To, Tree};

use crate::header::{self, Header, Operation};
use crate::inspect::{Query, Reply};

/// The first byte of a message that is none of the header's operations.
const CONTROL: u8 = 4;
/// Changes whenever a message does.
pub const VERSION: u8 = 1;
/// The most bytes in an encoded message.
pub const MAX_MESSAGE: usize = 32 << 20;
/// The longest line of output that is kept whole.
pub const MAX_LINE: usize = 1 << 20;

/// What a daemon says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostInfo {
    /// Drawn when the daemon starts. It tells whether an address leads to the daemon that is meant.
    pub instance: u64,
    pub version: String,
    pub arch: String,
    /// How many CPUs the daemon may use.
    pub cpus: u32,
    pub jobs: u32,
    /// Where other daemons may find this one.
    pub addresses: Vec<SocketAddr>,
}

/// One message on a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// Asks for a [`Message::Welcome`].
    Hello,
    Welcome(HostInfo),
    /// Gives the receiver its part in a job, and makes the sender its parent. The part lasts as
    /// long as the link, unless the job is detached.
    Exec(Box<Exec>),
    /// Offers the sender as the parent of a host whose own is lost.
    Adopt {
        job: JobId,
        host: HostIndex,
        by_client: bool,
    },
    /// Makes the link a short cut between two hosts of a job.
    Shortcut {
        job: JobId,
        from: HostIndex,
        to: HostIndex,
    },
    /// Traffic of the job that the link belongs to.
    Packet(Packet),
    Inspect(Query),
    Inspected(Reply),
}

/// Messages keep their order within a lane. Bulk never holds up control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Control,
    Bulk,
}

/// Why bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it speaks version {0} of the protocol, and this side speaks version {VERSION}")]
    Version(u8),
    #[error("it sent a malformed request: {0}")]
    Header(#[from] header::Malformed),
    #[error("it sent a malformed message: {0}")]
    Body(#[from] postcard::Error),
    #[error("it sent a message under the wrong operation")]
    Operation,
    #[error("it sent a message of over {MAX_MESSAGE} bytes")]
    TooLong,
}

impl Message {
    fn operation(&self) -> Option<Operation> {
        match self {
            Self::Exec(_) => Some(Operation::Exec),
            Self::Inspect(Query::Terminate(_)) => Some(Operation::Terminate),
            _ => None,
        }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Packet(packet) => packet.body.lane(),
            _ => Lane::Control,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = match self.operation() {
            Some(operation) => Header::new(operation, 0, 0).to_bytes().to_vec(),
            None => vec![CONTROL, VERSION],
        };
        postcard::to_extend(self, head).expect("every message can be serialised")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (operation, body) = match bytes {
            [CONTROL, VERSION, body @ ..] => (None, body),
            [CONTROL, version, ..] => return Err(Malformed::Version(*version)),
            _ => Header::parse(bytes).map(|(header, body)| (Some(header.operation), body))?,
        };
        let message: Self = postcard::from_bytes(body)?;
        if message.operation() != operation {
            return Err(Malformed::Operation);
        }
        Ok(message)
    }
}

impl From<Packet> for Message {
    fn from(packet: Packet) -> Self {
        Self::Packet(packet)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn terminate_travels_under_the_freenos_header() {
        let message = Message::Inspect(Query::Terminate(JobId(5)));
        let bytes = [3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 6, 7, 5];

        assert_eq!(message.encode(), bytes);
        assert_eq!(Message::decode(&bytes), Ok(message));
    }

    #[test]
    fn another_version_is_named_whatever_follows() {
        assert_eq!(Message::Hello.encode(), [4, VERSION, 0]);
        assert_eq!(Message::decode(&[4, 99, 255]), Err(Malformed::Version(99)));
    }

    #[test]
    fn a_request_without_its_header_is_refused() {
        let bytes = [CONTROL, VERSION, 6, 7, 5];
        assert_eq!(Message::decode(&bytes), Err(Malformed::Operation));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 20_000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_decodes_survives_a_round_trip(
            exec: bool,
            body in prop::collection::vec(prop_oneof![9 => 0..8u8, 1 => any::<u8>()], 0..96),
        ) {
            let head = match exec {
                true => Header::new(Operation::Exec, 0, 0).encode(&[2]),
                false => vec![CONTROL, VERSION],
            };
            if let Ok(message) = Message::decode(&[head, body].concat()) {
                if let Message::Exec(exec) = &message {
                    let _ = exec.check();
                }
                prop_assert_eq!(Message::decode(&message.encode()), Ok(message));
            }
        }
    }
}
