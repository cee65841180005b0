//! The rounds of queries behind `mpihost hosts`, `ps` and `why`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{io, thread};

use wire::control::{JobId, MpiState};
use wire::inspect::{JobView, Life, Query, RankView, Reply};

use super::diagnosis::{Diagnosis, Look, Verdict, diagnose};
use super::observer::Observer;

/// How long ranks get to answer. Only those outside MPI make a look take that long.
const ANSWER_TIME: Duration = Duration::from_millis(300);
/// A third look allows for a rank that was slow to answer, or a message that was still in flight.
const LOOKS: usize = 3;
/// The time over which use of the CPU is measured. The kernel counts it in hundredths of a second.
const CPU_TIME: Duration = Duration::from_millis(250);
/// How many round trips measure a link, unless they take too long.
const PINGS: usize = 100;
const PING_TIME: Duration = Duration::from_millis(500);

/// A job, and the parts of it that daemons have shown.
#[derive(Clone, Debug)]
pub struct Running {
    /// In the order of the job's hosts. Never empty.
    pub parts: Vec<JobView>,
    pub(super) sources: BTreeSet<usize>,
}

impl Running {
    pub fn id(&self) -> JobId {
        self.parts[0].id
    }
}

/// How a daemon, and the way to it, are doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Health {
    pub round_trip: Duration,
    /// The share of datagrams that were lost, both ways.
    pub loss: f64,
    /// The ranks that run there.
    pub ranks: u32,
}

pub struct RankUsage {
    pub view: RankView,
    /// How many CPUs' worth it uses just now.
    pub load: f64,
}

impl Observer {
    /// The oldest first.
    pub fn jobs(&mut self) -> io::Result<Vec<Running>> {
        let mut found = BTreeMap::<JobId, (BTreeMap<_, _>, BTreeSet<_>)>::new();
        for (source, reply) in self.query(Query::Jobs)? {
            let Reply::Jobs(parts) = reply else { continue };
            for part in parts {
                let (parts, sources) = found.entry(part.id).or_default();
                parts.insert(part.index, part);
                sources.insert(source);
            }
        }
        let job = |(parts, sources): (BTreeMap<_, _>, _)| Running {
            parts: parts.into_values().collect(),
            sources,
        };
        let mut jobs: Vec<_> = found.into_values().map(job).collect();
        jobs.sort_by_key(|job| std::cmp::Reverse(job.parts[0].age));
        Ok(jobs)
    }

    /// By the daemons' numbers.
    pub fn health(&mut self) -> io::Result<BTreeMap<usize, Health>> {
        let (due, mut replies) = (Instant::now() + PING_TIME, Vec::new());
        for _ in (0..PINGS).take_while(|&ping| ping == 0 || Instant::now() < due) {
            replies = self.query(Query::Losses)?;
        }
        let mut all = BTreeMap::<_, Health>::new();
        for (source, reply) in replies {
            if let (Reply::Losses { sent, lost }, Some(own)) = (reply, self.stats(source)) {
                let health = all.entry(source).or_default();
                health.round_trip = own.rtt;
                health.loss = (lost as f64 + own.lost as f64) / (sent as f64 + own.sent as f64);
            }
        }
        for (source, reply) in self.query(Query::Jobs)? {
            if let Reply::Jobs(parts) = reply {
                all.entry(source).or_default().ranks = parts.iter().map(|part| part.running).sum();
            }
        }
        Ok(all)
    }

    /// Turns to the hosts of one job, also those that the user has not named.
    pub fn follow(&mut self, job: &Running) -> io::Result<()> {
        if job.parts.len() < job.parts[0].hosts as usize
            && let Some((_, Reply::Hosts(hosts))) =
                (self.query(Query::Hosts(job.id()))?.into_iter())
                    .find(|(source, _)| job.sources.contains(source))
        {
            self.retain(|source| job.sources.contains(&source));
            let seen: BTreeSet<_> = job.parts.iter().map(|part| part.index).collect();
            for (_, host) in (0..).zip(hosts).filter(|(index, _)| !seen.contains(index)) {
                if let Some(&address) = host.addresses.first() {
                    self.add(&host.name, address);
                }
            }
        } else {
            self.retain(|source| job.sources.contains(&source));
        }
        Ok(())
    }

    /// A job's ranks, in order.
    pub fn ranks(&mut self, job: JobId) -> io::Result<Vec<RankUsage>> {
        let before = self.views(Query::Ask(job))?;
        let start = Instant::now();
        thread::sleep(CPU_TIME);
        let after = self.answers(job, &before)?;
        let elapsed = start.elapsed();
        let usage = |view: RankView| RankUsage {
            load: before.get(&view.rank).map_or(0.0, |before| {
                (view.cpu_time.saturating_sub(before.cpu_time)).div_duration_f64(elapsed)
            }),
            view,
        };
        Ok(after.into_values().map(usage).collect())
    }

    pub fn why(&mut self, job: &JobView) -> io::Result<Diagnosis> {
        let (mut last, mut looks) = (self.look(job.id)?, 1);
        loop {
            let next = self.look(job.id)?;
            let diagnosis = diagnose(job, &last, &next);
            (last, looks) = (next, looks + 1);
            if looks == LOOKS || matches!(diagnosis.verdict, Verdict::Deadlock | Verdict::Unknown) {
                return Ok(diagnosis);
            }
        }
    }

    /// Asks every rank what it waits for, and gathers the answers.
    fn look(&mut self, job: JobId) -> io::Result<Look> {
        let asked = self.views(Query::Ask(job))?;
        let (due, mut pause) = (Instant::now() + ANSWER_TIME, Duration::from_millis(2));
        let may_answer = |view: &RankView| {
            let is_halted = matches!(view.life, Life::Stopped | Life::Exited(_));
            view.wait.is_none() && view.mpi == MpiState::Active && !is_halted
        };
        loop {
            thread::sleep(pause.min(due - Instant::now()));
            let look = self.answers(job, &asked)?;
            if Instant::now() >= due || !look.values().any(may_answer) {
                return Ok(look);
            }
            pause *= 3;
        }
    }

    /// The ranks, without answers to questions older than those `asked`.
    fn answers(&mut self, job: JobId, asked: &Look) -> io::Result<Look> {
        let mut look = self.views(Query::Ranks(job))?;
        for view in look.values_mut() {
            let question = asked.get(&view.rank).map(|asked| asked.question);
            let is_fresh = |answered: u32| {
                question.is_some_and(|question| answered.wrapping_sub(question).cast_signed() >= 0)
            };
            view.wait.take_if(|wait| !is_fresh(wait.question));
        }
        Ok(look)
    }

    fn views(&mut self, query: Query) -> io::Result<Look> {
        let views = self
            .query(query)?
            .into_iter()
            .flat_map(|(_, reply)| match reply {
                Reply::Ranks(views) => views,
                _ => Vec::new(),
            });
        Ok(views.map(|view| (view.rank, view)).collect())
    }
}
