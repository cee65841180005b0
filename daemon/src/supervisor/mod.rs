//! Decides a job's course from its hosts' reports: when it starts, when it ends, and who is to
//! blame. No I/O: time and reports come in, and [`Action`]s go out.
//!
//! The client runs one. So does the first host of a job that outlives its client.

mod blame;
mod logbook;
#[cfg(test)]
mod simulation;
mod survival;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libc::{SIGINT, SIGKILL, SIGTERM};
use wire::Rank;
use wire::control::{
    Fault, HostIndex, MpiState, Order, Plan, Report, Status, To, Usage, signal_name,
};

use blame::Blame;
pub(crate) use logbook::Logbook;
use survival::Survival;

/// The time from SIGTERM to SIGKILL when a job has failed or lost its client.
pub(crate) const FAILURE_GRACE: Duration = Duration::from_millis(500);
/// The time from SIGTERM to SIGKILL when the user ends a job.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// How long after the SIGKILL an interrupted client waits for hosts, or for its own reader.
const INTERRUPT_PATIENCE: Duration = Duration::from_millis(500);
/// How long a job may go on after a rank has left without MPI, before hosts are asked whether the
/// others use it. Most such jobs are over by then.
const OUTSIDER_PATIENCE: Duration = Duration::from_millis(100);
/// How long others get to finalize too, after a rank has finalized and failed.
const FINALIZE_PATIENCE: Duration = Duration::from_millis(500);
/// As `timeout` gives.
const TIMEOUT_STATUS: u8 = 124;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Order(To, Order),
    Note(String),
    /// Every rank runs.
    Started,
    /// The time is up. Find out why, then call [`Supervisor::end_unless_ending`].
    Explain,
}

/// Milestones that each host passes once.
#[derive(Clone, Copy)]
enum Mark {
    Ready,
    Started,
    Done,
    Drained,
}

pub struct Supervisor {
    plan: Arc<Plan>,
    /// Whether this one only sees the job launched, and leaves the rest to the first host's.
    leaves: bool,
    /// By host, the credit for output so far.
    granted: Vec<u64>,
    survival: Survival,
    /// By mark, which hosts have passed it, and how many.
    marks: [(Vec<bool>, usize); 4],
    /// Hosts that are silent, with those below them.
    silent: Vec<Range<HostIndex>>,
    blame: Blame,
    ending: bool,
    detached: bool,
    timeout: Option<(Instant, Duration)>,
    /// When to stop waiting for anything, once the user has interrupted.
    give_up: Option<Instant>,
    gave_up: bool,
    /// The ranks that have left without MPI, which is a failure if others use it.
    outsiders: Vec<Rank>,
    /// By [`Usage`], when to have hosts watch for it.
    watch_at: [Option<Instant>; 2],
    uses_mpi: bool,
    actions: VecDeque<Action>,
}

impl Supervisor {
    pub fn of_client(plan: Arc<Plan>, now: Instant) -> Self {
        Self {
            leaves: plan.outlives_client(),
            ..Self::new(plan, now)
        }
    }

    pub(crate) fn new(plan: Arc<Plan>, now: Instant) -> Self {
        let timeout = plan.timeout;
        Self {
            leaves: false,
            granted: vec![0; plan.hosts.len()],
            survival: Survival::new(plan.hosts.len()),
            marks: std::array::from_fn(|_| (vec![false; plan.hosts.len()], 0)),
            plan,
            silent: Vec::new(),
            blame: Blame::default(),
            ending: false,
            detached: false,
            timeout: timeout.and_then(|limit| Some((now.checked_add(limit)?, limit))),
            give_up: None,
            gave_up: false,
            outsiders: Vec::new(),
            watch_at: [None; 2],
            uses_mpi: false,
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn failure(&self) -> Option<&Fault> {
        self.blame.fault()
    }

    pub fn is_ending(&self) -> bool {
        self.ending
    }

    /// Whether any rank may have been started.
    pub fn has_launched(&self) -> bool {
        self.all(Mark::Ready)
    }

    /// Whether the user will not wait even for the output.
    pub fn has_given_up(&self) -> bool {
        self.gave_up
    }

    /// Whether nothing more is to come from the hosts.
    pub fn is_over(&self) -> bool {
        let finished = match self.leaves {
            true => self.detached || self.ending,
            false => self.all(Mark::Done) && self.all(Mark::Drained),
        };
        finished || self.gave_up || self.ending && !self.has_launched()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let timeout = self.timeout.map(|(due, _)| due);
        [timeout, self.give_up, self.watch_at[0], self.watch_at[1]]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn on_timeout(&mut self, now: Instant) {
        if let Some((_, limit)) = self.timeout.take_if(|(due, _)| *due <= now)
            && !self.all(Mark::Done)
        {
            let text = format!("the job has timed out after {} s", limit.as_secs_f64());
            self.blame(Fault {
                status: TIMEOUT_STATUS,
                text,
            });
            match self.has_launched() && !self.ending {
                true => self.actions.push_back(Action::Explain),
                false => self.end_unless_ending(),
            }
        }
        for usage in [Usage::Ever, Usage::Now] {
            if self.watch_at[usage as usize]
                .take_if(|due| *due <= now)
                .is_some()
            {
                self.order(Order::WatchForMpi(usage));
            }
        }
        self.gave_up |= self.give_up.take_if(|due| *due <= now).is_some();
    }

    pub fn end_unless_ending(&mut self) {
        if !self.ending {
            self.end(SIGTERM, FAILURE_GRACE);
        }
    }

    /// The user wants the job to end. Asked twice, we stop being polite.
    pub fn interrupt(&mut self, now: Instant, signal: u8) {
        let text = format!("ended by {}", signal_name(signal));
        self.blame(Fault {
            status: signal.saturating_add(128),
            text,
        });
        let (signal, grace) = match (self.give_up, signal.into()) {
            (Some(_), _) => (SIGKILL, Duration::ZERO),
            (None, SIGINT) => (SIGTERM, INTERRUPT_GRACE),
            (None, signal) => (signal, INTERRUPT_GRACE),
        };
        let due = now + grace + INTERRUPT_PATIENCE;
        self.give_up = Some(self.give_up.map_or(due, |sooner| sooner.min(due)));
        self.end(signal, grace);
    }

    /// Ends the job for a cause on our side.
    pub fn fail(&mut self, fault: Fault) {
        self.blame(fault);
        self.end_unless_ending();
    }

    /// Records a failure that need not end the job.
    pub fn blame(&mut self, fault: Fault) {
        self.blame.note(fault);
    }

    /// Lets a host send this much more output.
    pub fn grant(&mut self, host: HostIndex, credit: u64) {
        let total = &mut self.granted[host as usize];
        *total = total.saturating_add(credit);
        let order = Order::Credit(*total);
        self.actions.push_back(Action::Order(To::Host(host), order));
    }

    /// Takes a report that [`Self::admit`] has let through, or one made on the host's behalf.
    pub fn on_report(&mut self, now: Instant, from: HostIndex, report: &Report) {
        if let Some(fault) = report
            .failure(&self.plan, from)
            .filter(|_| self.matters(report))
        {
            self.blame.weigh(report, &fault);
            match *report {
                _ if !report.ends_job() && !self.plan.keep_going => {
                    self.blame(fault);
                    self.watch_at[Usage::Now as usize].get_or_insert(now + FINALIZE_PATIENCE);
                }
                Report::Exited { rank, .. } => self.on_death(fault, vec![rank], None),
                Report::Lost { ref span, .. } if self.has_launched() => {
                    let ranks = self.plan.ranks_on(span.start).map(|(rank, _)| rank);
                    self.on_death(fault, ranks.collect(), Some(span.start));
                }
                _ => self.fail(fault),
            }
        }
        match report {
            Report::Ready { .. } if !self.ending || self.plan.hosts.len() == 1 => {
                let is_last = self.pass(Mark::Ready, from);
                if is_last && self.plan.hosts.len() > 1 && !self.leaves {
                    self.order(Order::Start);
                }
            }
            Report::Started => self.on_started(from),
            Report::Rejoined => self.on_rejoined(from),
            Report::Detached => self.detached = true,
            Report::Done => _ = self.pass(Mark::Done, from),
            Report::Drained { .. } => _ = self.pass(Mark::Drained, from),
            Report::Lost { span, .. } => {
                self.silent.retain(|known| known.start != span.start);
                self.write_off(span.clone());
            }
            Report::Silent { span, silent } => self.on_silence(span, *silent),
            Report::Note(text) => self.note(format!("{}: {text}", self.plan.name(from))),
            Report::Exited { rank, exit } => {
                let is_clean = (exit.status, exit.mpi) == (Status::Code(0), MpiState::Unused);
                if is_clean && self.plan.master.is_none() {
                    if self.outsiders.is_empty() {
                        self.watch_at[Usage::Ever as usize] = Some(now + OUTSIDER_PATIENCE);
                    }
                    self.outsiders.push(*rank);
                }
            }
            Report::UsesMpi(Usage::Ever) => self.uses_mpi = true,
            // Another session or program, which would wait for the rank that has failed.
            Report::UsesMpi(Usage::Now) => self.end_unless_ending(),
            _ => {}
        }
        // They would wait for it for ever, in MPI_Finalize if not before.
        if self.uses_mpi
            && let Some(&rank) = self.outsiders.first()
        {
            let host = self.plan.name(self.plan.host_of(rank).unwrap_or(from));
            let fault = Fault::new(format!(
                "rank {rank} on {host}: exited without calling MPI_Init, which others did"
            ));
            let ranks = std::mem::take(&mut self.outsiders);
            self.on_death(fault, ranks, None);
        }
    }

    fn on_started(&mut self, host: HostIndex) {
        if self.pass(Mark::Started, host) && !self.ending {
            self.actions.push_back(match self.leaves {
                true => Action::Order(To::Host(0), Order::Detach),
                false => Action::Started,
            });
        }
    }

    /// Losing a host is no failure once nothing is left to do that needs it.
    fn matters(&self, report: &Report) -> bool {
        let has = |mark: Mark, host: HostIndex| self.marks[mark as usize].0.get(host as usize);
        match report {
            Report::Lost { span, .. } if self.plan.keep_going => {
                [Mark::Done, Mark::Drained].map(|mark| has(mark, span.start)) != [Some(&true); 2]
            }
            Report::Lost { .. } => !self.is_over(),
            _ => true,
        }
    }

    fn on_silence(&mut self, span: &Range<HostIndex>, silent: bool) {
        let name = self.plan.name(span.start);
        self.silent.retain(|known| known != span);
        if !silent {
            return self.note(format!("{name} answers again"));
        }
        let patience = self.plan.dead_after.as_secs_f64();
        let outcome = match self.plan.keep_going {
            true => "goes on without it",
            false => "ends",
        };
        self.note(format!(
            "{name} is not answering; the job {outcome} after {patience} s of silence"
        ));
        self.silent.push(span.clone());
        if self.ending {
            self.write_off(span.clone());
        }
    }

    fn end(&mut self, signal: i32, grace: Duration) {
        self.ending = true;
        self.survival.end = Some(Order::End { signal, grace });
        self.order(Order::End { signal, grace });
        // They end their own ranks when they give up on us.
        for span in std::mem::take(&mut self.silent) {
            self.write_off(span);
        }
    }

    fn write_off(&mut self, span: Range<HostIndex>) {
        for host in span.start..span.end.min(self.plan.host_count()) {
            self.on_started(host);
            self.pass(Mark::Done, host);
            self.pass(Mark::Drained, host);
        }
    }

    /// Returns whether this host was the last to pass.
    fn pass(&mut self, mark: Mark, host: HostIndex) -> bool {
        let (passed, count) = &mut self.marks[mark as usize];
        let new = !std::mem::replace(&mut passed[host as usize], true);
        *count += usize::from(new);
        new && self.all(mark)
    }

    fn all(&self, mark: Mark) -> bool {
        self.marks[mark as usize].1 == self.plan.hosts.len()
    }

    fn order(&mut self, order: Order) {
        self.actions.push_back(Action::Order(To::All, order));
    }

    fn note(&mut self, text: String) {
        self.actions.push_back(Action::Note(text));
    }
}
