//! Finds a job's first failure, which need not be the first to be reported.

use libc::{SIGABRT, SIGPIPE};
use wire::Rank;
use wire::control::{Fault, Report, Status};

#[derive(Default)]
pub(super) struct Blame {
    fault: Option<Fault>,
    /// The ranks that have aborted, for as long as the fault is an abort.
    aborted: Vec<Rank>,
}

impl Blame {
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn note(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    /// Stock libraries abort when a peer's connection drops, and that news can overtake the death.
    /// So an abort yields to a death that neither it nor we can have caused.
    pub fn weigh(&mut self, report: &Report, fault: &Fault) {
        let is_abort = !self.aborted.is_empty();
        match *report {
            Report::Aborted { rank, .. } if is_abort || self.fault.is_none() => {
                self.aborted.push(rank);
            }
            Report::Exited { rank, exit } if is_abort && !self.aborted.contains(&rank) => {
                let may_be_reaction = match exit.status {
                    Status::Code(code) => code != 0,
                    Status::Signal(signal) => matches!(signal.into(), SIGABRT | SIGPIPE),
                };
                if !may_be_reaction && !exit.was_ended && report.ends_job() {
                    self.aborted.clear();
                    self.fault = Some(fault.clone());
                }
            }
            _ => {}
        }
    }
}
