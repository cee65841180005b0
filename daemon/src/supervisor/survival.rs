//! How a job that keeps going gets over a death: survivors are told, and hosts that hung below a
//! lost one make up for the reports and orders that went down with it.

use wire::Rank;
use wire::control::{Fault, HostIndex, Order, Origin, Report, To, Usage};

use super::{Action, Supervisor};

/// How many of a host's reports on one lane go by between two [`Order::Heard`].
const REPORTS_PER_RECEIPT: u64 = 16;

pub(super) struct Survival {
    /// By host and lane, how many reports have been admitted.
    heard: Vec<[u64; 2]>,
    dead: Vec<Rank>,
    /// The last order to end.
    pub end: Option<Order>,
}

impl Survival {
    pub fn new(hosts: usize) -> Self {
        Self {
            heard: vec![[0; 2]; hosts],
            dead: Vec::new(),
            end: None,
        }
    }
}

impl Supervisor {
    /// Whether this is the next report of its host. Any other is a repeat, or follows a gap and
    /// will be repeated.
    pub fn admit(&mut self, origin: Origin, report: &Report) -> bool {
        let Some(heard) = self.survival.heard.get_mut(origin.host as usize) else {
            return false;
        };
        // The first host has judged them, and passes on only some.
        if self.leaves {
            return true;
        }
        let count = &mut heard[report.lane() as usize];
        if origin.number != *count {
            return false;
        }
        *count += 1;
        if self.plan.keep_going && count.is_multiple_of(REPORTS_PER_RECEIPT) {
            let receipt = Action::Order(To::Host(origin.host), Order::Heard(*heard));
            self.actions.push_back(receipt);
        }
        true
    }

    /// `ranks` have died, with the host that is `lost` or by themselves.
    pub(super) fn on_death(&mut self, fault: Fault, ranks: Vec<Rank>, lost: Option<HostIndex>) {
        let has_lost_root = self.plan.outlives_client() && lost == Some(0);
        if !self.plan.keep_going || self.ending || has_lost_root {
            return self.fail(fault);
        }
        if !self.leaves {
            self.note(format!("{fault}; the job goes on"));
            self.blame(fault);
            self.survival.dead.extend(&ranks);
            self.order(Order::Dead(ranks));
        }
    }

    pub(super) fn on_rejoined(&mut self, host: HostIndex) {
        let reads = |(rank, _)| self.plan.stdin.reaches(rank);
        if self.plan.ranks_on(host).any(reads) {
            self.note(format!(
                "the job ends, since input for {} may have been lost; read it in rank 0 only",
                self.plan.name(host)
            ));
            self.end_unless_ending();
        }
        let orders = [
            self.has_launched().then_some(Order::Start),
            Some(Order::Credit(self.granted[host as usize])),
            Some(Order::Dead(self.survival.dead.clone())),
            (!self.outsiders.is_empty()).then_some(Order::WatchForMpi(Usage::Ever)),
            self.survival.end.clone(),
        ];
        let action = |order| Action::Order(To::Host(host), order);
        self.actions
            .extend(orders.into_iter().flatten().map(action));
    }
}
