//! Takes a job through its phases on this host, from receiving its files to clearing it away.

use std::time::Duration;

use wire::control::{Binding, Fault, Report};
use wire::rank::JOB_VARIABLE;

use super::Job;
use crate::files::Depot;
use crate::host::Host;
use crate::ranks::Start;

/// The longest time from a signal to SIGKILL that a client can ask for.
const MAX_GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Receiving,
    Ready,
    /// Until the processes have gone and their output is sent.
    Running,
    /// Sending what they left in the job directory.
    Collecting,
    /// Everything is sent, but the client may yet fail to store it.
    Drained,
    /// Nothing here is of value.
    Over,
    Tidied,
}

impl Job {
    /// Whether nothing is left of the job, so that it can be forgotten.
    pub fn is_over(&self) -> bool {
        let is_busy =
            self.depot.is_none() || self.attendant.as_ref().is_some_and(|a| a.is_writing());
        self.released && self.phase == Phase::Tidied && !is_busy && self.ranks.is_gone()
    }

    pub(super) fn lend_depot(
        &mut self,
        host: &Host,
        step: impl FnOnce(&mut Depot) -> Result<(), Fault> + Send + 'static,
    ) {
        let (key, Some(mut depot)) = (self.key, self.depot.take()) else {
            return;
        };
        let quick = host.listening.is_none() && !self.plan.staged;
        let work = move || {
            let outcome = step(&mut depot);
            (key, depot, outcome)
        };
        // An embedded daemon has no other job to hold up, and with nothing staged little to do.
        match quick {
            true => host.workers.run_here(work),
            false => host.workers.run(work),
        }
    }

    pub fn on_depot_returned(
        &mut self,
        host: &mut Host,
        mut depot: Box<Depot>,
        outcome: Result<(), Fault>,
    ) {
        let reports = std::mem::take(&mut depot.reports);
        self.depot = Some(depot);
        for report in reports.into_iter().chain(outcome.err().map(Report::Failed)) {
            match (&report, self.phase) {
                (Report::Ready { .. }, Phase::Receiving) => self.phase = Phase::Ready,
                (Report::Failed(_), Phase::Receiving) => self.end(libc::SIGKILL, Duration::ZERO),
                (Report::Result { block, .. }, _) => self.ranks.outputs.spend(block.bytes.len()),
                (Report::Drained { .. }, _) => self.phase = Phase::Drained,
                _ => {}
            }
            self.report(host, report);
        }
        if self.plan.hosts.len() == 1 {
            self.start(host);
        }
    }

    pub(super) fn start(&mut self, host: &Host) {
        let (Phase::Ready, false, Some(depot)) = (self.phase, self.released, &mut self.depot)
        else {
            return;
        };
        self.phase = Phase::Running;
        let plan = &self.plan;
        // Pinned ranks first, so that the others see their cores as used.
        let mut cores = vec![None; self.ranks.seats().len()];
        for &(rank, core) in &plan.pins {
            if let Some(seat) = self.ranks.seat_of(rank) {
                cores[seat] = Some((host.cores.nth(core), true));
            }
        }
        if plan.binding != Binding::None {
            for core in cores.iter_mut().filter(|core| core.is_none()) {
                *core = Some((host.cores.least_used(), plan.binding == Binding::Core));
            }
        }
        for (program, mut command) in std::mem::take(&mut depot.commands) {
            command.set(JOB_VARIABLE.into(), plan.id.to_string().into());
            (self.ranks.stock).offer_pmix(host.watcher(self.key), &command);
            let seats = plan.ranks_on(self.index).enumerate();
            let starts = seats
                .filter(|(_, (_, place))| place.program == program)
                .map(|(seat, (rank, _))| Start {
                    seat,
                    core: cores[seat].take(),
                    stdin: plan.stdin.reaches(rank),
                });
            self.ranks.start(command, starts.collect());
        }
        self.ranks.seal();
    }

    pub(super) fn end(&mut self, signal: i32, grace: Duration) {
        self.is_ending = true;
        self.ranks.end(signal, grace.min(MAX_GRACE));
        if matches!(self.phase, Phase::Receiving | Phase::Ready) {
            self.phase = Phase::Over;
            self.ranks.reports.push(Report::Drained { kept: false });
        }
    }

    pub(super) fn on_collected(&mut self) {
        if self.phase == Phase::Drained {
            self.phase = Phase::Over;
        }
    }

    /// Takes the next step that needs no order.
    pub(super) fn advance(&mut self, host: &mut Host) {
        let Some(depot) = &self.depot else { return };
        if self.released {
            if self.phase != Phase::Tidied && self.ranks.is_empty() {
                let ran = matches!(
                    self.phase,
                    Phase::Running | Phase::Collecting | Phase::Drained
                );
                self.phase = Phase::Tidied;
                if depot.is_staged() || depot.has_scratch_content() {
                    self.lend_depot(host, move |depot| {
                        depot.tidy(ran);
                        Ok(())
                    });
                }
            }
            return;
        }
        match self.phase {
            Phase::Receiving if !self.blocks.is_empty() => {
                let blocks = std::mem::take(&mut self.blocks);
                self.lend_depot(host, |depot| depot.store(blocks));
            }
            Phase::Running if self.ranks.outputs.is_drained() && depot.is_staged() => {
                self.phase = Phase::Collecting;
                self.advance(host);
            }
            Phase::Running if self.ranks.outputs.is_drained() => {
                self.phase = Phase::Over;
                self.report(host, Report::Drained { kept: false });
            }
            Phase::Collecting if self.ranks.outputs.credit() > 0 => {
                // Half, so that reading the next batch overlaps with sending this one.
                let budget = self
                    .ranks
                    .outputs
                    .credit()
                    .min(u64::from(self.plan.window) / 2 + 1);
                self.lend_depot(host, move |depot| {
                    depot.collect(budget);
                    Ok(())
                });
            }
            _ => {}
        }
    }
}
