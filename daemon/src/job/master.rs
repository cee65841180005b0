//! Connects the workers of a job whose rank 0 is a client to the desk that serves that client.

use std::sync::Arc;

use wire::Rank;
use wire::control::{Binding, Contact, Fault, Plan, Program, Report};
use wire::rank::{Master, Place, ToRank};

use super::Job;
use crate::host::Host;
use crate::plain::Start;
use crate::plain::program::Folder;
use crate::watch::JobKey;

/// How much output a plain worker may have on its way to the log.
const PLAIN_WINDOW: u32 = 1 << 20;
/// More turns than it takes to empty a ring, yet a bound should a stray child keep filling it.
const LAST_TURNS: usize = 1024;

impl Job {
    /// The job of one plain worker. It has no parent, and its other ranks are all out of reach.
    pub fn for_plain_worker(
        host: &mut Host,
        key: JobKey,
        start: &Start,
        folder: Arc<Folder>,
    ) -> Result<Self, Fault> {
        let (rank, core) = (start.request.rank, start.request.core);
        let mut places = vec![
            Place {
                host: Place::CLIENT,
                program: 0
            };
            start.request.size_or_type.into()
        ];
        places[usize::from(rank)].host = 0;
        let name = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let plan = Plan {
            id: start.job,
            hosts: vec![Contact {
                name,
                ..Contact::default()
            }],
            fan_out: 1,
            places,
            pins: Vec::from_iter((core != 0).then_some((rank.into(), core.into()))),
            binding: Binding::Soft,
            programs: vec![Program {
                command: start.words[0].clone(),
                args: start.words[1..].to_vec(),
                ..Program::default()
            }],
            environment: std::env::vars_os().collect(),
            directory: std::env::current_dir().ok().map(Into::into),
            master: Some(Master::Plain),
            window: PLAIN_WINDOW,
            ..Plan::default()
        };
        let mut job = Self::take_part(host, key, None, plan, 0..1)?;
        job.detached = true;
        job.lend_depot(host, move |depot| depot.survey_plain(&folder));
        Ok(job)
    }

    /// Whether all ranks have started, or why not, once that is known.
    pub fn take_launch(&mut self) -> Option<Result<(), String>> {
        self.launch.take()
    }

    /// Moves the client's data into the workers' rings.
    pub(super) fn feed_workers(&mut self, host: &mut Host) {
        for seat in self.ranks.seats() {
            let rank = self.ranks.rank_in(seat);
            host.desk.feed(self.plan.id, rank, |data| {
                self.ranks.notes.offer(seat, &ToRank::Master(data))
            });
        }
    }

    /// Gives the desk the output among `reports`. A failure is explained by the output before it,
    /// which may be reported after it.
    pub(super) fn keep_output(&self, host: &mut Host, reports: &[Report]) {
        for report in reports {
            if let Report::Output { rank, bytes, .. } = report {
                host.desk.remember_output(self.id(), *rank, bytes);
            }
        }
    }

    /// Tells the desk what a report of this host means for its client.
    pub(super) fn tell_desk(&mut self, host: &mut Host, report: &Report) {
        let id = self.id();
        let failure = report.failure(&self.plan, self.index);
        match report {
            Report::Started => self.launch = Some(Ok(())),
            Report::Failed(fault) => self.launch = Some(Err(fault.to_string())),
            _ => {}
        }
        if let Some(failure) = failure
            .as_ref()
            .filter(|_| !self.is_ending && *report != Report::Terminated)
        {
            let culprit = match *report {
                Report::Exited { rank, .. } | Report::Aborted { rank, .. } => Some(rank),
                _ => None,
            };
            host.desk.failed(id, culprit, failure.to_string());
        }
        match *report {
            Report::Exited { rank, .. } => self.see_off(host, rank, failure.is_none()),
            // Some may never have started.
            Report::Done => self
                .ranks
                .seats()
                .for_each(|seat| host.desk.exited(id, self.ranks.rank_in(seat), false)),
            _ => {}
        }
    }

    /// Stores what a worker sent just before it exited, however full its mailbox is.
    fn see_off(&mut self, host: &mut Host, rank: Rank, finished: bool) {
        if let Some(seat) = self.ranks.seat_of(rank) {
            let mut note = Vec::new();
            (0..LAST_TURNS).all(|_| self.take_notes_from(host, seat, &mut note, true) == Ok(true));
        }
        if finished {
            log::info!("job {}: rank {rank} has finished", self.id());
        }
        host.desk.exited(self.id(), rank, finished);
    }
}
