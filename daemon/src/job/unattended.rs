//! The client's duties in a job that outlives its client. The job's first host takes them on from
//! the start, so that nothing falls between the two when the client leaves.

use std::sync::Arc;
use std::time::Instant;

use wire::control::{Body, Fault, Origin, Packet, Plan, Report, To, credit_cost};
use wire::inspect::Entry;
use wire::rank::Master;

use super::Job;
use crate::host::Host;
use crate::journal::{Journal, Written};
use crate::supervisor::{Action, Supervisor};

pub struct Attendant {
    supervisor: Supervisor,
    /// Until it is closed. A job with a master has none: its output goes to the log.
    journal: Option<Journal>,
    /// Whether `attach` would find the job, so that the client may leave.
    is_open: bool,
    /// Whether the client has asked to leave, and waits for the answer.
    pub is_asked: bool,
}

impl Attendant {
    pub fn new(host: &Host, plan: &Arc<Plan>) -> Result<Self, Fault> {
        let start = || Journal::start(&host.lookout.journals, plan.id, host.carrier.waker());
        let journal = plan.detach.then(start).transpose();
        Ok(Self {
            supervisor: Supervisor::new(Arc::clone(plan), Instant::now()),
            journal: journal
                .map_err(|cause| Fault::new(format!("cannot keep the job's output: {cause}")))?,
            is_open: !plan.detach,
            is_asked: false,
        })
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.supervisor.deadline()
    }

    pub fn is_writing(&self) -> bool {
        self.journal.is_some()
    }

    /// Closes the journal, which is of no use unless the client has left with the job's id.
    pub fn close(&self, has_detached: bool) {
        match &self.journal {
            Some(journal) if has_detached => journal.end(self.supervisor.failure().cloned()),
            Some(journal) => journal.discard(),
            None => {}
        }
    }
}

impl Job {
    /// Takes a report of any host.
    pub(super) fn attend(&mut self, host: &mut Host, origin: Origin, report: Report) {
        let (id, from) = (self.id(), origin.host);
        let Some(Attendant {
            supervisor,
            journal,
            ..
        }) = &mut self.attendant
        else {
            return;
        };
        if self.released || !supervisor.admit(origin, &report) {
            return;
        }
        supervisor.on_report(Instant::now(), from, &report);
        if let Some(failure) = report.failure(&self.plan, from).filter(|_| !self.is_ending) {
            // A plain Exec that fails is logged with its client, at a bounded rate.
            if self.plan.master != Some(Master::Plain) || !matches!(report, Report::Failed(_)) {
                log::warn!("job {id}: {failure}");
            }
            if self.plan.master.is_some() && from != self.index && report != Report::Terminated {
                host.desk.failed(id, None, failure.to_string());
            }
        }
        let output = |rank, stream, bytes| Entry::Output {
            rank,
            stream,
            bytes,
        };
        match (report, journal) {
            (
                Report::Output {
                    rank,
                    stream,
                    bytes,
                },
                Some(journal),
            ) => {
                journal.add(from, output(rank, stream, bytes));
            }
            (Report::Unterminated { rank, stream }, Some(journal)) => {
                journal.add(from, output(rank, stream, Vec::new()));
            }
            (Report::Output { rank, bytes, .. }, None) => {
                for line in String::from_utf8_lossy(&bytes).lines() {
                    let line = line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
                    log::info!("job {id}, rank {rank}: {line}");
                }
                supervisor.grant(from, credit_cost(bytes.len()));
            }
            // The launch has succeeded however soon a rank ends.
            (Report::Exited { .. } | Report::Aborted { .. } | Report::Rejoined, _) => {}
            (report, _) => {
                let is_dismissed = report == Report::Terminated && self.plan.master.is_some();
                let (to, body) = (To::Client, Body::Report(origin, report));
                self.send_up(host, Packet { to, body });
                if is_dismissed {
                    self.release(host);
                }
            }
        }
    }

    /// Carries out what the supervisor has decided, and clears the job away when it is over.
    pub(super) fn supervise(&mut self, host: &mut Host, now: Instant) {
        self.hear_journal(host);
        while let Some(attendant) = self.attendant.as_mut().filter(|_| !self.released) {
            attendant.supervisor.on_timeout(now);
            match attendant.supervisor.next_action() {
                Some(Action::Order(to, order)) => self.order(host, to, order),
                Some(Action::Note(text)) => {
                    if let Some(journal) = &attendant.journal {
                        journal.add(self.index, Entry::Note(text));
                    }
                }
                Some(Action::Explain) => attendant.supervisor.end_unless_ending(),
                Some(Action::Started) => {}
                None if attendant.is_open && std::mem::take(&mut attendant.is_asked) => {
                    self.detached = true;
                    self.report(host, Report::Detached);
                }
                // With a master, the desk keeps what the workers have sent.
                None if self.detached && self.neighbours.parent.is_none() => {
                    if attendant.supervisor.is_over() {
                        self.release(host);
                    }
                    return;
                }
                None => return,
            }
        }
    }

    fn hear_journal(&mut self, host: &mut Host) {
        while let Some(attendant) = &mut self.attendant
            && let Some(written) = attendant.journal.as_ref().and_then(Journal::next_written)
        {
            match written {
                Written::Opened => attendant.is_open = true,
                Written::Credit(to, credit) => attendant.supervisor.grant(to, credit),
                Written::Failed(failure) => self.report(host, Report::Failed(Fault::new(failure))),
                Written::Closed => attendant.journal = None,
            }
        }
    }
}
