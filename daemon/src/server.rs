//! The daemon's one loop. It hands each event to the job that it concerns, and never blocks on
//! anything but the next event.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use link::{ClusterKey, Endpoint};
use mio::Events;
use wire::control::{Exec, Fault, HostIndex, JobId, Malformed, Message, Report};
use wire::inspect::{Query, Reply};

use crate::carrier::{Carrier, Event, Loss, Peer};
use crate::files::Cache;
use crate::front::{Front, PlainAccess};
use crate::host::Host;
use crate::job::Job;
use crate::lookout::Lookout;
use crate::lookout::local::Hatch;
use crate::master::Desk;
use crate::supervisor::Logbook;
use crate::watch::{self, JobKey};
use crate::workers::Workers;

/// How long a daemon that is stopping waits for its goodbyes to get through.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(500);

/// Enough for a job of the most ranks, and within every usual limit.
const USUAL_DESCRIPTORS: u16 = 1024;

/// How a daemon is set up, whichever way clients reach it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where shipped files and job directories go.
    pub cache: PathBuf,
    /// The most bytes of shipped files to keep.
    pub cache_size: u64,
    pub plain: PlainAccess,
    /// How long a job with a master is kept when no client asks about it.
    pub abandon_after: Duration,
}

pub struct Daemon {
    host: Host,
    front: Front,
    jobs: BTreeMap<JobKey, Job>,
    last_key: JobKey,
    /// Whether the desk has taken requests since jobs last looked at it.
    has_requests: bool,
    stopping: Arc<AtomicBool>,
    /// Replies to those who look at the jobs.
    replies: Workers<(Peer, Reply)>,
}

impl Daemon {
    /// A daemon that serves the holders of `key`.
    pub fn listen(address: SocketAddr, key: &ClusterKey, settings: Settings) -> io::Result<Self> {
        Self::new(
            Carrier::on_endpoint(Endpoint::listen(address, key)?)?,
            settings,
        )
    }

    /// A daemon without a socket, and the carrier of its one client. It stops when that leaves.
    pub fn embedded(settings: Settings) -> io::Result<(Self, Carrier)> {
        let (own, clients) = Carrier::pair()?;
        Ok((Self::new(own, settings)?, clients))
    }

    fn new(carrier: Carrier, settings: Settings) -> io::Result<Self> {
        crate::keeper::raise_file_limit();
        crate::keeper::reserve_descriptors(USUAL_DESCRIPTORS);
        Ok(Self {
            replies: Workers::new(carrier.waker()),
            host: Host::new(
                Lookout::new(settings.cache.join("detached"), carrier.waker()),
                carrier,
                Cache::new(settings.cache, settings.cache_size),
                Desk::new(settings.abandon_after),
            )?,
            front: Front::new(settings.plain),
            jobs: BTreeMap::new(),
            last_key: 0,
            has_requests: false,
            stopping: Arc::default(),
        })
    }

    /// `None` for an embedded daemon.
    pub fn address(&self) -> Option<SocketAddr> {
        self.host.listening
    }

    pub fn info(&self) -> wire::control::HostInfo {
        self.host
            .info(self.jobs.values().filter(|job| job.is_running()).count())
    }

    /// Returns a function by which another thread makes [`Self::run`] end all jobs and return.
    pub fn stopper(&self) -> impl Fn() + Send + use<> {
        let (stopping, waker) = (Arc::clone(&self.stopping), self.host.carrier.waker());
        move || {
            stopping.store(true, Ordering::Relaxed);
            let _ = waker.wake();
        }
    }

    /// Serves until it is stopped.
    pub fn run(mut self) -> io::Result<()> {
        // Without a port, this is how `mpihost ps` gets in. Jobs run just as well if it fails.
        let open_hatch = || Hatch::open(self.host.lookout.clone(), self.host.instance);
        let _hatch = self.host.listening.is_none().then(open_hatch);
        let mut ready = Events::with_capacity(256);
        while !(self.stopping.load(Ordering::Relaxed) && self.jobs.is_empty()) {
            let deadline = self.deadline();
            self.host.carrier.wait(&mut ready, deadline)?;
            for (key, source) in ready.iter().map(|event| watch::owner(event.token())) {
                if let Some(job) = self.jobs.get_mut(&key) {
                    job.on_ready(&self.host, source);
                }
            }
            while let Some(event) = self.host.carrier.next_event() {
                self.on_event(event);
            }
            while let Some((key, depot, outcome)) = self.host.workers.next_finished() {
                if let Some(job) = self.jobs.get_mut(&key) {
                    job.on_depot_returned(&mut self.host, depot, outcome);
                }
            }
            while let Some((peer, reply)) = self.replies.next_finished() {
                self.host.carrier.send(peer, Message::Inspected(reply));
            }
            self.pump();
        }
        self.host.carrier.shut_down(GOODBYE_PATIENCE);
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let jobs = self.jobs.values().filter_map(|job| job.deadline(now));
        jobs.chain(self.host.workers.has_finished().then_some(now))
            .chain(self.has_requests.then_some(now))
            .chain(self.host.desk.deadline())
            .chain(self.front.deadline())
            .min()
    }

    fn pump(&mut self) {
        let (now, stopping) = (Instant::now(), self.stopping.load(Ordering::Relaxed));
        for id in self.host.desk.handle_timeout(now) {
            self.steer(Query::Terminate(id));
        }
        while let Some(query) = self.host.lookout.next_order() {
            self.steer(query);
        }
        self.front.take_requests(&mut self.host, now);
        let had_jobs = !self.jobs.is_empty();
        self.jobs.retain(|_, job| {
            if stopping {
                job.abandon(&mut self.host);
            }
            job.pump(&mut self.host, now);
            if let Some(outcome) = job.take_launch() {
                self.front.launched(&mut self.host, job.id(), outcome);
            }
            !job.is_over()
        });
        if had_jobs && self.jobs.is_empty() && self.address().is_some() {
            crate::memory::release_freed_buffers();
        }
        self.front.send_replies(&mut self.host, now);
        // That may have made room for a request, and nothing else would wake us for it.
        self.has_requests = self.front.take_requests(&mut self.host, now);
    }

    /// The job that a connection belongs to.
    fn job_of(&mut self, peer: Peer) -> Option<(&mut Job, &mut Host)> {
        let job = self.jobs.get_mut(self.host.owners.get(&peer)?)?;
        Some((job, &mut self.host))
    }

    /// The part of the job `id` that this daemon plays as its host `index`.
    fn job_at(&mut self, id: JobId, index: HostIndex) -> Option<(&mut Job, &mut Host)> {
        let mut jobs = self.jobs.values_mut();
        let job = jobs.find(|job| (job.id(), job.index()) == (id, index))?;
        Some((job, &mut self.host))
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Message(peer, message) => match self.job_of(peer) {
                Some((job, host)) => job.on_message(host, peer, message),
                None => self.on_request(peer, message),
            },
            Event::Relay(to, datagram, peer) => {
                if let Some((job, host)) = self.job_of(peer) {
                    job.relay(host, to, &datagram, false);
                }
            }
            Event::Silent(peer, silent) => {
                if let Some((job, host)) = self.job_of(peer) {
                    job.on_silence(host, peer, silent);
                }
            }
            Event::Lost(peer, loss) => self.on_lost(peer, &loss),
            Event::Other(event) => {
                if let Some(job) = self
                    .front
                    .on_event(&mut self.host, event, self.last_key + 1)
                {
                    self.last_key += 1;
                    self.jobs.insert(self.last_key, job);
                }
            }
        }
    }

    fn on_lost(&mut self, peer: Peer, loss: &Loss) {
        if let Loss::Malformed(Malformed::Version(_)) = loss {
            // Any message shows our version, which lets the other side name the cause.
            self.host.carrier.send(peer, Message::Hello);
        }
        match peer {
            Peer::Embedded => self.stopping.store(true, Ordering::Relaxed),
            Peer::Link(link) => self.front.on_lost(&mut self.host, link),
        }
        match self.job_of(peer) {
            Some((job, host)) => job.on_lost(host, peer, loss),
            None => self.host.close(peer),
        }
    }

    /// Handles a message on a connection that belongs to no job.
    fn on_request(&mut self, peer: Peer, message: Message) {
        match message {
            Message::Hello => self.host.carrier.send(peer, Message::Welcome(self.info())),
            Message::Exec(exec) => self.exec(peer, *exec),
            Message::Adopt {
                job: id,
                host: index,
                by_client,
            } => match self.job_at(id, index) {
                Some((job, host)) => job.on_adoption(host, peer, by_client),
                None => self.host.close(peer),
            },
            Message::Shortcut { job: id, from, to } => match self.job_at(id, to) {
                Some((job, host)) => job.accept_shortcut(host, peer, from),
                None => self.host.close(peer),
            },
            Message::Inspect(query) => self.inspect(peer, query),
            // Stragglers of a job that has closed the connection or was refused.
            Message::Welcome(_) | Message::Inspected(_) | Message::Packet(_) => {}
        }
    }

    fn inspect(&mut self, peer: Peer, query: Query) {
        match (query, self.host.carrier.stats(peer)) {
            (Query::Losses, Some(link::Stats { sent, lost, .. })) => {
                let reply = Message::Inspected(Reply::Losses { sent, lost });
                self.host.carrier.send(peer, reply);
            }
            _ => {
                let lookout = self.host.lookout.clone();
                self.replies.run(move || (peer, lookout.reply(query)));
            }
        }
    }

    fn exec(&mut self, parent: Peer, exec: Exec) {
        let (id, index) = (exec.plan.id, exec.span.start);
        self.last_key += 1;
        let job = match self.job_at(id, index) {
            Some(_) => Err(Fault::new(format!("job {id} runs already"))),
            None => Job::new(&mut self.host, self.last_key, parent, exec),
        };
        match job {
            Ok(job) => {
                log::debug!("job {id} has arrived");
                self.jobs.insert(self.last_key, job);
            }
            Err(fault) => {
                log::warn!("job {id} is refused: {fault}");
                let refusal = Logbook::new(index, false).enter(Report::Failed(fault));
                self.host.carrier.send(parent, refusal.into());
            }
        }
    }

    /// Carries out a query that steers a job.
    fn steer(&mut self, query: Query) {
        let (Query::Terminate(id) | Query::Signal { job: id, .. }) = query else {
            return;
        };
        match (self.jobs.values_mut().find(|job| job.id() == id), query) {
            (Some(job), Query::Signal { rank, signal, .. }) => {
                job.signal(&mut self.host, rank, signal);
            }
            (Some(job), _) => job.terminate(&mut self.host),
            (None, _) => {}
        }
    }
}
