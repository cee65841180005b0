//! Decides a job's course from its hosts' reports: when it starts, when it ends, and who is to
//! blame. No I/O: time and reports come in, and [`Action`]s go out.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpiproxy::FAILURE_GRACE;
use signal_hook::consts::{SIGINT, SIGKILL, SIGTERM};
use wire::control::{
    Exit, Fault, HostIndex, MpiState, Order, Plan, Report, Status, To, signal_name,
};

/// The time from SIGTERM to SIGKILL when the user ends a job.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// How long after the SIGKILL an interrupted client waits for hosts, or for its own reader.
const INTERRUPT_PATIENCE: Duration = Duration::from_millis(500);
/// How long a job may go on after a rank has left without MPI, before hosts are asked whether the
/// others use it. Most such jobs are over by then.
const OUTSIDER_PATIENCE: Duration = Duration::from_millis(100);
/// As `timeout` gives.
const TIMEOUT_STATUS: u8 = 124;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Order(To, Order),
    Note(String),
    /// Every rank runs.
    Started,
    /// The time is up. Find out why, then call [`Supervisor::end_overdue`].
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
    /// By mark, which hosts have passed it, and how many.
    marks: [(Vec<bool>, usize); 4],
    /// Hosts that are silent, with those below them.
    silent: Vec<Range<HostIndex>>,
    /// The first.
    failure: Option<Fault>,
    ending: bool,
    detached: bool,
    timeout: Option<(Instant, Duration)>,
    /// When to stop waiting for anything, once the user has interrupted.
    give_up: Option<Instant>,
    gave_up: bool,
    /// The failure that it is if a rank has left without MPI while others use it.
    outsider: Option<Fault>,
    watch_at: Option<Instant>,
    uses_mpi: bool,
    actions: VecDeque<Action>,
}

impl Supervisor {
    pub fn new(plan: Arc<Plan>, now: Instant, timeout: Option<Duration>) -> Self {
        Self {
            marks: std::array::from_fn(|_| (vec![false; plan.hosts.len()], 0)),
            plan,
            silent: Vec::new(),
            failure: None,
            ending: false,
            detached: false,
            timeout: timeout.and_then(|limit| Some((now.checked_add(limit)?, limit))),
            give_up: None,
            gave_up: false,
            outsider: None,
            watch_at: None,
            uses_mpi: false,
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn failure(&self) -> Option<&Fault> {
        self.failure.as_ref()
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
        let finished = match self.plan.master {
            Some(_) => self.detached || self.ending,
            None => self.all(Mark::Done) && self.all(Mark::Drained),
        };
        finished || self.gave_up || self.ending && !self.has_launched()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let timeout = self.timeout.map(|(due, _)| due);
        [timeout, self.give_up, self.watch_at]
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
                false => self.end_overdue(),
            }
        }
        if self.watch_at.take_if(|due| *due <= now).is_some() {
            self.order(Order::WatchForMpi);
        }
        self.gave_up |= self.give_up.take_if(|due| *due <= now).is_some();
    }

    pub fn end_overdue(&mut self) {
        if !self.ending {
            self.end(SIGTERM, FAILURE_GRACE);
        }
    }

    /// The user wants the job to end. Asked twice, we stop being polite.
    pub fn interrupt(&mut self, now: Instant, signal: u8) {
        let text = format!("ended by {}", signal_name(signal));
        self.failure.get_or_insert(Fault {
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
        if !self.ending {
            self.end(SIGTERM, FAILURE_GRACE);
        }
    }

    /// Records a failure that need not end the job.
    pub fn blame(&mut self, fault: Fault) {
        self.failure.get_or_insert(fault);
    }

    pub fn on_report(&mut self, now: Instant, from: HostIndex, report: &Report) {
        if let Some(fault) = report
            .failure(&self.plan, from)
            .filter(|_| self.matters(report))
        {
            match report.ends_job() {
                true => self.fail(fault),
                false => self.blame(fault),
            }
        }
        match report {
            Report::Ready { .. } if !self.ending || self.plan.hosts.len() == 1 => {
                if self.pass(Mark::Ready, from) && self.plan.hosts.len() > 1 {
                    self.order(Order::Start);
                }
            }
            Report::Started => {
                if self.pass(Mark::Started, from) {
                    self.actions.push_back(Action::Started);
                    let detach = Action::Order(To::Host(0), Order::Detach);
                    self.actions
                        .extend(self.plan.master.filter(|_| !self.ending).map(|_| detach));
                }
            }
            Report::Detached => self.detached = true,
            Report::Done => _ = self.pass(Mark::Done, from),
            Report::Drained { .. } => _ = self.pass(Mark::Drained, from),
            Report::Lost { span, .. } => self.write_off(span.clone()),
            Report::Silent { span, silent } => self.on_silence(span, *silent),
            Report::Note(text) => self.note(format!("{}: {text}", self.plan.name(from))),
            Report::Exited { rank, exit } => {
                let clean = Exit {
                    status: Status::Code(0),
                    mpi: MpiState::Unused,
                };
                if *exit == clean && self.outsider.is_none() && self.plan.master.is_none() {
                    let host = self.plan.name(from);
                    self.outsider = Some(Fault::new(format!(
                        "rank {rank} on {host}: exited without calling MPI_Init, which others did"
                    )));
                    self.watch_at = Some(now + OUTSIDER_PATIENCE);
                }
            }
            Report::UsesMpi => self.uses_mpi = true,
            _ => {}
        }
        // They would wait for it for ever, in MPI_Finalize if not before.
        if self.uses_mpi
            && let Some(fault) = self.outsider.take()
        {
            self.fail(fault);
        }
    }

    /// Losing hosts is no failure once nothing is left to do anywhere.
    fn matters(&self, report: &Report) -> bool {
        !matches!(report, Report::Lost { .. }) || !self.is_over()
    }

    fn on_silence(&mut self, span: &Range<HostIndex>, silent: bool) {
        let name = self.plan.name(span.start);
        self.silent.retain(|known| known != span);
        if !silent {
            return self.note(format!("{name} answers again"));
        }
        let patience = self.plan.dead_after.as_secs_f64();
        self.note(format!(
            "{name} is not answering; the job ends after {patience} s of silence"
        ));
        self.silent.push(span.clone());
        if self.ending {
            self.write_off(span.clone());
        }
    }

    fn end(&mut self, signal: i32, grace: Duration) {
        self.ending = true;
        self.order(Order::End { signal, grace });
        // They end their own ranks when they give up on us.
        for span in std::mem::take(&mut self.silent) {
            self.write_off(span);
        }
    }

    fn write_off(&mut self, span: Range<HostIndex>) {
        for host in span.start..span.end.min(self.plan.host_count()) {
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

#[cfg(test)]
mod tests;
