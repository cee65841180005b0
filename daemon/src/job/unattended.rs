//! The client's duties in a job that outlives its client. The job's first host takes them on from
//! the start, so that nothing falls between the two when the client leaves.

use wire::control::{Body, HostIndex, Order, Packet, Report, To, credit_cost};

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
            log::debug!("job {id}, rank {rank}: {}", bytes.escape_ascii());
            let credit = Order::Credit(credit_cost(bytes.len()));
            return self.order(host, To::Host(from), credit);
        }
        if let Some(failure) = report.failure(&self.plan, from) {
            log::warn!("job {id}: {failure}");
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

    fn order(&mut self, host: &mut Host, to: To, order: Order) {
        let body = Body::Order(order);
        self.send(host, Packet { to, body });
    }
}
