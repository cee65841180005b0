//! What a report means for its job: whether the job ends, with which status, and in what words.

use super::{Exit, Fault, HostIndex, MpiState, Plan, Report, Status};

/// The same on every architecture that Linux and we run on, from 1.
const SIGNAL_NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];
const SIGTERM: u8 = 15;

/// As in `SIGSEGV`.
pub fn signal_name(signal: u8) -> String {
    match SIGNAL_NAMES.get(usize::from(signal).wrapping_sub(1)) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {signal}"),
    }
}

impl Report {
    /// Whether all ranks must go.
    pub fn ends_job(&self) -> bool {
        match self {
            Self::Exited { exit, .. } => exit.is_fatal(),
            Self::Aborted { .. } | Self::Failed(_) | Self::Lost { .. } | Self::Terminated => true,
            _ => false,
        }
    }

    /// The failure that this report of the host `from` tells of.
    pub fn failure(&self, plan: &Plan, from: HostIndex) -> Option<Fault> {
        let host = plan.name(from);
        let (status, text) = match self {
            Self::Exited { rank, exit } => {
                let (status, how) = exit.failure()?;
                (status, format!("rank {rank} on {host}: {how}"))
            }
            Self::Aborted { rank, code } => {
                // A status has eight bits, and a code such as 256 must not read as success.
                let status = code.to_le_bytes()[0];
                let status = if status == 0 {
                    u8::from(*code != 0)
                } else {
                    status
                };
                (
                    status,
                    format!("rank {rank} on {host}: called MPI_Abort with code {code}"),
                )
            }
            Self::Failed(fault) => (fault.status, format!("{host}: {fault}")),
            Self::Lost { span, why } => (1, format!("lost host {}: {why}", plan.name(span.start))),
            Self::Terminated => (128 + SIGTERM, "the job was terminated".to_owned()),
            _ => return None,
        };
        Some(Fault { status, text })
    }
}

impl Exit {
    /// Whether the other ranks must go too. After MPI_Finalize none depends on this one.
    fn is_fatal(self) -> bool {
        self.mpi != MpiState::Finalized && self.failure().is_some()
    }

    fn failure(self) -> Option<(u8, String)> {
        Some(match (self.status, self.mpi) {
            (Status::Code(0), MpiState::Active) => {
                (1, "exited without calling MPI_Finalize".to_owned())
            }
            (Status::Code(0), _) => return None,
            (Status::Code(code), _) => (code, format!("exited with status {code}")),
            (Status::Signal(signal), _) => (
                signal.saturating_add(128),
                format!("killed by {}", signal_name(signal)),
            ),
        })
    }
}
