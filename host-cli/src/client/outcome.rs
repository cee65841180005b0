//! What `run` and `attach` tell their caller of a job's end.

use std::io;

use mpiproxy::folders::CannotWrite;
use wire::control::{Fault, JobId};

/// The status of a command that SIGPIPE ends.
pub const CLOSED_PIPE_STATUS: u8 = 141;

/// How a job ended, or if it outlives its client, how it began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub id: JobId,
    /// That of the first failure, as a shell would give it, or 0.
    pub status: u8,
    /// One line that names the first failure. A closed pipe has none.
    pub failure: Option<String>,
}

impl Outcome {
    pub(super) fn new(id: JobId, failure: Option<Fault>) -> Self {
        Self {
            id,
            status: failure.as_ref().map_or(0, |fault| fault.status),
            failure: failure
                .map(|fault| fault.text)
                .filter(|text| !text.is_empty()),
        }
    }
}

/// Output could not be written. A reader that has seen enough gets no complaint.
pub(super) fn output_fault(failure: CannotWrite) -> Fault {
    match failure.cause.kind() {
        io::ErrorKind::BrokenPipe => Fault {
            status: CLOSED_PIPE_STATUS,
            text: String::new(),
        },
        _ => Fault::new(failure),
    }
}
