//! The client's duties in a job that outlives its client. The job's first host takes them on from
//! the start, so that nothing falls between the two when the client leaves.

use wire::control::{Body, HostIndex, Order, Packet, Report, To, credit_cost};

use wire::rank::Master;

use super::{FAILURE_GRACE, Job};
use crate::host::Host;

impl Job {
    /// Whether the reports of all hosts end here.
    pub(super) fn is_root(&self) -> bool {
        self.plan.master.is_some() && self.index == 0
    }

    pub(super) fn attend(&mut self, host: &mut Host, from: HostIndex, report: Report) {
        let id = self.id();
        if let Report::Output { rank, bytes, .. } = &report {
            for line in String::from_utf8_lossy(bytes).lines() {
                log::info!(
                    "job {id}, rank {rank}: {}",
                    line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
                );
            }
            let credit = Order::Credit(credit_cost(bytes.len()));
            return self.order(host, To::Host(from), credit);
        }
        match &report {
            Report::Done => _ = self.hosts_done.insert(from),
            Report::Lost { span, .. } => self
                .hosts_done
                .extend(span.start..span.end.min(self.span.end)),
            _ => {}
        }
        if let Some(failure) = report.failure(&self.plan, from).filter(|_| !self.is_ending) {
            // A plain Exec that fails is logged with its client, at a bounded rate.
            if self.plan.master != Some(Master::Plain) || !matches!(report, Report::Failed(_)) {
                log::warn!("job {id}: {failure}");
            }
            if from != self.index && report != Report::Terminated {
                host.desk.failed(id, None, failure.to_string());
            }
        }
        if report.ends_job() {
            let (signal, grace) = (libc::SIGTERM, FAILURE_GRACE);
            self.order(host, To::All, Order::End { signal, grace });
        }
        let terminated = report == Report::Terminated;
        let body = Body::Report(from, report);
        self.send_up(
            host,
            Packet {
                to: To::Client,
                body,
            },
        );
        if terminated {
            self.release(host);
        }
    }

    /// Clears away a detached job that has no process left. The desk keeps what its workers sent.
    pub(super) fn leave_when_done(&mut self, host: &mut Host) {
        let alone = self.detached && self.neighbours.parent.is_none() && !self.released;
        if alone && self.hosts_done.len() == self.span.len() && self.ranks.outputs.is_drained() {
            self.release(host);
        }
    }

    fn order(&mut self, host: &mut Host, to: To, order: Order) {
        let body = Body::Order(order);
        self.send(host, Packet { to, body });
    }
}
