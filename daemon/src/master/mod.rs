//! Serves Send, Recv and Terminate to the clients that play rank 0. No I/O.
//!
//! [`Desk`] has the one set of handlers. `keyed` feeds it from links and `crate::plain` from bare
//! datagrams; the event loop connects it to the workers' rings.

mod keyed;
mod mailbox;
mod worker;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use link::{LinkId, Route};
use wire::Rank;
use wire::control::JobId;
use wire::header::{FAILURE, Header, Malformed, SUCCESS};
use wire::master::MAX_RECV;
use wire::rank::MasterData;

use mailbox::CAPACITY;
use worker::{MAX_WAITING, Recv, Worker};

/// How long Terminate lets workers finish.
const GRACE: Duration = Duration::from_secs(5);
/// How long a job is kept that no client asks about. Rank 0 may compute for hours between requests.
pub const DEFAULT_ABANDON_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Who asks, and by which carrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Keyed(LinkId),
    Plain(Route),
}

/// The stream that a request is about.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub job: JobId,
    pub rank: Rank,
    pub tag: i32,
}

/// Why a request is not served.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the request is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error("the request names no job")]
    NoScope,
    #[error("it has no such job")]
    NoJob,
    #[error("it has no rank {0} in that job")]
    NoRank(Rank),
    #[error("{0}")]
    Gone(String),
    #[error("the job is being terminated")]
    Terminated,
    /// A keyed client is made to wait instead.
    #[error("the worker has left {} MiB unread", CAPACITY >> 20)]
    Full,
    #[error("{MAX_WAITING} requests already wait on that rank")]
    TooManyWaiting,
    #[error("one Recv can take at most {} MiB; receive in parts", MAX_RECV >> 20)]
    TooLarge,
    #[error("{0}")]
    Withdrawn(String),
    #[error("an earlier Recv for that rank and tag is still waiting")]
    Behind,
    #[error("no Recv has been answered")]
    NoLoan,
}

/// The workers of one job on this host. They outlive their processes, since what those sent can
/// still be received.
struct Job {
    workers: BTreeMap<Rank, Worker>,
    last_used: Instant,
    ending: Option<Ending>,
    /// The first failure. Later ones are its consequences.
    failure: Option<String>,
}

struct Ending {
    /// When workers that still run are ended. `None` once they have been.
    grace_until: Option<Instant>,
    /// The Terminate requests to answer when no worker is left.
    requests: Vec<(Client, Header)>,
}

impl Job {
    fn is_running(&self) -> bool {
        self.workers.values().any(|worker| worker.fate.is_none())
    }
}

/// Every job on this host whose rank 0 is a client.
pub struct Desk {
    jobs: HashMap<JobId, Job>,
    /// Replies without elements, which are waiting for room on their link.
    outbox: VecDeque<(Client, Header, String)>,
    abandon_after: Duration,
}

/// What clients ask.
impl Desk {
    pub fn new(abandon_after: Duration) -> Self {
        Self {
            jobs: HashMap::new(),
            outbox: VecDeque::new(),
            abandon_after,
        }
    }

    /// Notes that a client still cares for `job`.
    pub fn touch(&mut self, job: JobId, now: Instant) {
        if let Some(job) = self.jobs.get_mut(&job) {
            job.last_used = now;
        }
    }

    fn addressee(&mut self, target: Target) -> Result<&mut Worker, Refusal> {
        let job = self.jobs.get_mut(&target.job).ok_or(Refusal::NoJob)?;
        job.workers
            .get_mut(&target.rank)
            .ok_or(Refusal::NoRank(target.rank))
    }

    /// Queues the elements of a Send for the worker.
    pub fn send(
        &mut self,
        client: Client,
        target: Target,
        header: Header,
        payload: &[u8],
        last: bool,
    ) -> Result<(), Refusal> {
        let data = MasterData {
            tag: target.tag,
            last,
            bytes: header.elements(payload)?,
        };
        self.addressee(target)?.send(client, data)
    }

    /// Whether the worker exists and has room to spare, for senders that cannot be stopped at once.
    pub fn readiness(&mut self, target: Target) -> Result<(), Refusal> {
        let worker = self.addressee(target)?;
        if worker.to_worker.load() > CAPACITY / 2 {
            Err(Refusal::Full)
        } else {
            Ok(())
        }
    }

    /// Lets a Recv wait for the worker's elements, to be answered in replies of at most `piece`
    /// bytes. A count of 0 only checks that the worker exists.
    pub fn recv(
        &mut self,
        client: Client,
        target: Target,
        header: Header,
        piece: usize,
    ) -> Result<(), Refusal> {
        let datatype = header.datatype()?;
        let request = Recv {
            client,
            header,
            datatype,
            tag: target.tag,
            piece,
            sent: 0,
        };
        if matches!(client, Client::Keyed(_)) && request.len() > MAX_RECV {
            return Err(Refusal::TooLarge);
        }
        let worker = self.addressee(target)?;
        if header.count == 0 {
            Ok(())
        } else {
            worker.recv(request)
        }
    }

    /// Gives the job's workers [`GRACE`] to finish. `request` is answered when all have gone.
    pub fn terminate(
        &mut self,
        job: JobId,
        request: Option<(Client, Header)>,
        now: Instant,
    ) -> Result<(), Refusal> {
        let job = self.jobs.get_mut(&job).ok_or(Refusal::NoJob)?;
        let ending = job.ending.get_or_insert(Ending {
            grace_until: Some(now + GRACE),
            requests: Vec::new(),
        });
        let is_new = |(client, _): &(Client, Header)| {
            ending.requests.iter().all(|(other, _)| other != client)
        };
        let request = request.filter(is_new);
        ending.requests.extend(request);
        Ok(())
    }

    /// Queues the reply to a request that yields no elements.
    pub fn answer(&mut self, client: Client, request: Header, outcome: Result<(), Refusal>) {
        self.outbox.push_back(match outcome {
            Ok(()) => (client, request.reply(SUCCESS), String::new()),
            Err(refusal) => (client, request.reply(FAILURE), refusal.to_string()),
        });
    }

    /// Drops what a client that has left was waiting for. Its elements stay.
    pub fn forget(&mut self, client: Client) {
        self.outbox.retain(|(other, ..)| *other != client);
        for job in self.jobs.values_mut() {
            job.workers
                .values_mut()
                .for_each(|worker| worker.forget(client));
        }
    }

    /// Drops the Recv requests that wait on `job`, without a reply.
    pub fn drop_requests(&mut self, job: JobId) {
        let workers = self
            .jobs
            .get_mut(&job)
            .into_iter()
            .flat_map(|job| job.workers.values_mut());
        workers.for_each(Worker::drop_requests);
    }

    /// Offers every reply that is due to `reply`, which returns false if its client has no room.
    pub fn flush(&mut self, mut reply: impl FnMut(Client, Header, &[u8]) -> bool) {
        let outbox = &mut self.outbox;
        self.jobs.retain(|_, job| {
            let mut refuse = |client, request: Header, refusal: Refusal| {
                outbox.push_back((client, request.reply(FAILURE), refusal.to_string()));
            };
            job.workers
                .values_mut()
                .for_each(|worker| worker.serve(&mut reply, &mut refuse));
            let Some(ending) = job.ending.as_ref().filter(|_| !job.is_running()) else {
                return true;
            };
            if job.workers.values().any(Worker::is_awaited) && ending.grace_until.is_some() {
                return true;
            }
            for worker in job.workers.values() {
                worker
                    .waiting()
                    .for_each(|(client, request)| refuse(client, request, Refusal::Terminated));
            }
            for &(client, request) in &ending.requests {
                outbox.push_back((
                    client,
                    request.reply(SUCCESS),
                    job.failure.clone().unwrap_or_default(),
                ));
            }
            false
        });
        outbox.retain(|(client, header, text)| !reply(*client, *header, text.as_bytes()));
    }
}

/// What happens to workers.
impl Desk {
    pub fn open(&mut self, job: JobId, ranks: impl IntoIterator<Item = Rank>, now: Instant) {
        let fresh = Job {
            workers: BTreeMap::new(),
            last_used: now,
            ending: None,
            failure: None,
        };
        // Two of a job's hosts may be one daemon under two names.
        let job = self.jobs.entry(job).or_insert(fresh);
        ranks
            .into_iter()
            .for_each(|rank| _ = job.workers.entry(rank).or_default());
    }

    pub fn contains(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn is_running(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(Job::is_running)
    }

    fn worker(&mut self, job: JobId, rank: Rank) -> Option<&mut Worker> {
        self.jobs.get_mut(&job)?.workers.get_mut(&rank)
    }

    /// Offers queued data to `deliver`, which returns false when a worker's ring is full.
    pub fn feed(&mut self, job: JobId, rank: Rank, deliver: impl FnMut(MasterData<'_>) -> bool) {
        if let Some(worker) = self.worker(job, rank) {
            worker.to_worker.drain(deliver);
        }
    }

    /// Whether more may be read from a worker's ring. After Terminate it always may, so that a
    /// worker can finish although nobody listens.
    pub fn has_room(&self, job: JobId, rank: Rank) -> bool {
        let job = self.jobs.get(&job).filter(|job| job.ending.is_none());
        job.and_then(|job| job.workers.get(&rank))
            .is_none_or(Worker::has_room)
    }

    pub fn store(&mut self, job: JobId, rank: Rank, data: MasterData<'_>) {
        let ending = self.jobs.get(&job).is_some_and(|job| job.ending.is_some());
        if let Some(worker) = self
            .worker(job, rank)
            .filter(|worker| !ending || worker.has_room())
        {
            worker.store(data);
        }
    }

    pub fn remember_output(&mut self, job: JobId, rank: Rank, bytes: &[u8]) {
        if let Some(worker) = self.worker(job, rank) {
            worker.remember_output(bytes);
        }
    }

    /// Records why a job failed, with the last output of the `culprit` if it is here.
    pub fn failed(&mut self, job: JobId, culprit: Option<Rank>, mut failure: String) {
        if let Some(job) = self.jobs.get_mut(&job) {
            let words = culprit
                .and_then(|rank| job.workers.get(&rank))
                .map(Worker::last_words);
            if let Some(words) = words.filter(|words| !words.is_empty()) {
                failure = format!("{failure}; its last output was:\n{words}");
            }
            job.failure.get_or_insert(failure);
        }
    }

    /// A worker is gone, and all that it sent has been stored. Its first fate stands.
    pub fn exited(&mut self, job: JobId, rank: Rank, finished: bool) {
        let fate = match self.jobs.get(&job).and_then(|job| job.failure.as_ref()) {
            _ if finished => format!("rank {rank} has finished"),
            Some(failure) => format!("the job has failed: {failure}"),
            None => format!(
                "rank {rank} was ended with its job; `mpihost terminate` tells of any failure"
            ),
        };
        if let Some(worker) = self.worker(job, rank) {
            worker.fate.get_or_insert(fate);
            worker.to_worker = Default::default();
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadline = |job: &Job| match &job.ending {
            Some(ending) => ending.grace_until,
            None => job.last_used.checked_add(self.abandon_after),
        };
        self.jobs.values().filter_map(deadline).min()
    }

    /// Terminates abandoned jobs, and returns the jobs whose grace is over. The caller ends those.
    pub fn handle_timeout(&mut self, now: Instant) -> Vec<JobId> {
        let mut overdue = Vec::new();
        for (&id, job) in &mut self.jobs {
            if job.workers.values().any(Worker::is_awaited) {
                job.last_used = now;
            }
            if job.ending.is_none() && now - job.last_used >= self.abandon_after {
                log::info!(
                    "job {id}: ending it, as no client has asked about it for {:?}",
                    self.abandon_after
                );
                job.ending = Some(Ending {
                    grace_until: Some(now),
                    requests: Vec::new(),
                });
            }
            if let Some(ending) = &mut job.ending
                && ending.grace_until.take_if(|until| *until <= now).is_some()
                && job.is_running()
            {
                overdue.push(id);
            }
        }
        overdue
    }
}
