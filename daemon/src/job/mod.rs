//! One host's part in a job: it carries out the client's orders, reports on its ranks, and
//! forwards for the hosts below it.
//!
//! This file routes, over the connections in `neighbours`. `progress` takes the job from its files
//! to its results, `exchange` serves the ranks' notes from the `facts` that they publish, `master`
//! those for a client that plays rank 0, and `stock` what other MPI libraries ask. `unattended`
//! stands in for a client that has left, and `survival` gets over deaths.

mod exchange;
mod facts;
mod master;
mod neighbours;
mod progress;
mod stock;
mod survival;
mod unattended;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use link::CloseReason;
use wire::Rank;
use wire::control::{
    Block, Body, Exec, Fault, Hop, HostIndex, JobId, Message, Order, Packet, Plan, Report, To,
    Usage,
};
use wire::rank::{JobInfo, Master};

use crate::carrier::{Loss, Peer};
use crate::files::Depot;
use crate::host::Host;
use crate::ranks::Ranks;
use crate::stock::Stock;
use crate::supervisor::{FAILURE_GRACE, Logbook};
use crate::watch::{JobKey, Source};
use facts::Facts;
use neighbours::Neighbours;
use progress::Phase;
use survival::Survival;
use unattended::Attendant;

/// Ranks wake nobody when they initialise, to start faster, so [`Order::WatchForMpi`] has to look.
const MPI_WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub struct Job {
    key: JobKey,
    plan: Arc<Plan>,
    index: HostIndex,
    /// This host and those below it.
    span: Range<HostIndex>,
    neighbours: Neighbours,
    ranks: Ranks,
    facts: Facts,
    phase: Phase,
    /// `None` while a worker has it.
    depot: Option<Box<Depot>>,
    /// What has arrived for the depot.
    blocks: Vec<(u32, Block)>,
    /// Whether the ranks may have left notes.
    has_notes: bool,
    /// What is watched for, and when next.
    mpi_watches: Vec<(Usage, Instant)>,
    /// Whether the job goes on when the parent leaves.
    detached: bool,
    /// Whether nobody cares for the job any more, and it is only being cleared away.
    released: bool,
    /// Whether the ranks have been told to end, so that their deaths are no news.
    is_ending: bool,
    /// Whether a rank's notes are left unread because its mailbox is full.
    awaits_desk: bool,
    launch: Option<Result<(), String>>,
    logbook: Logbook,
    survival: Survival,
    /// On the first host of a job that outlives its client, where all reports end.
    attendant: Option<Attendant>,
}

impl Job {
    /// Takes this host's part, and passes the rest on.
    pub fn new(host: &mut Host, key: JobKey, parent: Peer, exec: Exec) -> Result<Self, Fault> {
        exec.check()
            .map_err(|why| Fault::new(format!("the job is malformed: {why}")))?;
        let mut job = Self::take_part(host, key, Some(parent), exec.plan, exec.span)?;
        job.lend_depot(host, Depot::survey);
        Ok(job)
    }

    fn take_part(
        host: &mut Host,
        key: JobKey,
        parent: Option<Peer>,
        plan: Plan,
        span: Range<HostIndex>,
    ) -> Result<Self, Fault> {
        let (plan, index) = (Arc::new(plan), span.start);
        let depot = Depot::new(Arc::clone(&plan), index, Arc::clone(&host.cache));
        let info = JobInfo {
            size: plan.size(),
            places: match plan.master {
                Some(Master::Plain) => Vec::new(),
                _ => plan.places.clone(),
            },
            host: index,
            host_name: plan.name(index).to_owned(),
            master: plan.master,
            keep_going: plan.keep_going,
            key: plan.key,
            bind: host.bind_address(),
            addresses: if plan.hosts.len() > 1 {
                host.addresses()
            } else {
                Vec::new()
            },
            cpus: host.cpus,
            keeper: 0,
        };
        let here: Vec<Rank> = plan.ranks_on(index).map(|(rank, _)| rank).collect();
        let stock = Stock::new(Arc::clone(&plan), index, host.cpus);
        let ranks = Ranks::new(
            host.watcher(key),
            stock,
            info,
            &here,
            plan.window,
            depot.scratch(),
        )?;
        host.lookout.add(&plan, index, &ranks.roll);
        if plan.master.is_some() {
            host.desk.open(plan.id, here, Instant::now());
        }
        let attend = || Attendant::new(host, &plan);
        let mut survival = Survival::default();
        survival.is_under_client = plan.root().span_of(index).is_some();
        Ok(Self {
            key,
            attendant: (plan.outlives_client() && index == 0)
                .then(attend)
                .transpose()?,
            logbook: Logbook::new(index, plan.keep_going),
            survival,
            neighbours: Neighbours::new(host, key, Arc::clone(&plan), &span, parent),
            plan,
            index,
            span,
            ranks,
            facts: Facts::default(),
            phase: Phase::Receiving,
            depot: Some(Box::new(depot)),
            blocks: Vec::new(),
            has_notes: false,
            mpi_watches: Vec::new(),
            detached: false,
            released: false,
            is_ending: false,
            awaits_desk: false,
            launch: None,
        })
    }

    pub fn id(&self) -> JobId {
        self.plan.id
    }

    pub fn index(&self) -> HostIndex {
        self.index
    }

    /// Whether it still has, or may get, processes here.
    pub fn is_running(&self) -> bool {
        !self.ranks.is_empty()
    }

    pub fn on_ready(&mut self, host: &Host, source: Source) {
        self.has_notes |= source == Source::Notes;
        self.ranks.on_ready(host.watcher(self.key), source);
    }

    pub fn on_message(&mut self, host: &mut Host, peer: Peer, message: Message) {
        match message {
            Message::Packet(packet) => self.send(host, packet),
            Message::Welcome(info) => {
                if let Err(loss) = self.neighbours.on_welcome(host, peer, &info) {
                    self.on_lost(host, peer, &loss);
                }
            }
            _ => self.on_lost(host, peer, &CloseReason::Violation.into()),
        }
    }

    pub fn accept_shortcut(&mut self, host: &mut Host, peer: Peer, from: HostIndex) {
        match self.released {
            true => host.close(peer),
            false => self.neighbours.accept_shortcut(host, peer, from),
        }
    }

    pub fn on_silence(&mut self, host: &mut Host, peer: Peer, silent: bool) {
        if let Some(span) = self.neighbours.below(peer) {
            self.report(host, Report::Silent { span, silent });
        }
    }

    pub fn on_lost(&mut self, host: &mut Host, peer: Peer, loss: &Loss) {
        host.close(peer);
        self.survival.drop_foster(Some(peer));
        if self.neighbours.parent == Some(peer) {
            self.neighbours.parent = None;
            let said_goodbye = *loss == CloseReason::Goodbye.into();
            if !said_goodbye {
                log::warn!("job {} has lost its client: {loss}", self.id());
            }
            if !self.detached && !self.outlive_parent(host, said_goodbye) {
                self.release(host);
            }
        } else if let Some((span, reached)) = self.neighbours.on_lost(host, peer) {
            let why = match reached {
                true => loss.to_string(),
                false => format!("{} cannot reach it: {loss}", self.plan.name(self.index)),
            };
            self.report(host, Report::Lost { span, why });
        }
    }

    /// Ends the job on all of its hosts, at another client's request.
    pub fn terminate(&mut self, host: &mut Host) {
        self.report(host, Report::Terminated);
    }

    /// Signals one rank or all, on whichever hosts, at another client's request.
    pub fn signal(&mut self, host: &mut Host, rank: Option<Rank>, signal: i32) {
        let everywhere = To::Hosts((0..self.plan.host_count()).collect());
        self.order(host, everywhere, Order::Signal { rank, signal });
    }

    /// Leaves the job because the daemon is stopping.
    pub fn abandon(&mut self, host: &mut Host) {
        if self.released {
            return;
        }
        let mut span = self.span.clone();
        if self.plan.keep_going && self.attendant.is_none() {
            span.end = span.start + 1;
            let children = self.neighbours.tree.children().iter();
            let children = To::Hosts(children.map(|span| span.start).collect());
            self.order(host, children, Order::Stay);
        }
        let why = "its daemon was stopped".to_owned();
        self.report(host, Report::Lost { span, why });
        self.release(host);
    }

    /// Ends the job here and below, without a report.
    fn release(&mut self, host: &mut Host) {
        if std::mem::replace(&mut self.released, true) {
            return;
        }
        if let Some(attendant) = &self.attendant {
            attendant.close(self.detached);
        }
        if let Some(foster) = self.survival.drop_foster(None) {
            host.close(foster);
        }
        self.is_ending = true;
        self.neighbours.close(host);
        self.ranks.end(libc::SIGTERM, FAILURE_GRACE);
        // Nobody reads it, but a rank's signal handler must not hang on a full pipe.
        self.ranks.outputs.grant(u64::MAX);
    }

    /// Does a bounded share of whatever is due.
    pub fn pump(&mut self, host: &mut Host, now: Instant) {
        if std::mem::take(&mut self.awaits_desk) || self.has_notes {
            self.take_notes(host);
        }
        self.serve_stock(host);
        self.ranks.pump(now, &mut host.buffer);
        while let Some(at) = self.mpi_watches.iter().position(|(_, due)| *due <= now) {
            let (usage, _) = self.mpi_watches.swap_remove(at);
            if self.ranks.uses_mpi(usage) {
                self.ranks.reports.push(Report::UsesMpi(usage));
            } else if self.is_running() {
                self.mpi_watches.push((usage, now + MPI_WATCH_INTERVAL));
            }
        }
        let reports = std::mem::take(&mut self.ranks.reports);
        if self.plan.master.is_some() {
            self.feed_workers(host);
            self.keep_output(host, &reports);
        }
        for report in reports {
            if let Report::Exited { rank, .. } = report {
                let answers = self.facts.exited(rank);
                self.answer(host, answers);
            }
            self.report(host, report);
        }
        self.survive(host, now);
        self.advance(host);
        self.supervise(host, now);
        // That may have released the job, or started it.
        if self.attendant.is_some() {
            self.advance(host);
        }
    }

    /// When [`Self::pump`] next has something to do.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let busy = self.has_notes || !self.ranks.reports.is_empty();
        let output = self.ranks.outputs.deadline(now);
        [
            busy.then_some(now),
            output,
            self.ranks.stock.deadline(now),
            self.mpi_watches.iter().map(|(_, due)| *due).min(),
            self.survival.deadline(),
            (self.attendant.as_ref().and_then(Attendant::deadline)).filter(|_| !self.released),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn report(&mut self, host: &mut Host, report: Report) {
        if self.plan.master.is_some() {
            self.tell_desk(host, &report);
        }
        let packet = self.logbook.enter(report);
        self.send(host, packet);
    }

    fn order(&mut self, host: &mut Host, to: To, order: Order) {
        let body = Body::Order(order);
        self.send(host, Packet { to, body });
    }

    /// Sends a packet on its next hops, one of which may end here.
    fn send(&mut self, host: &mut Host, packet: Packet) {
        for (hop, packet) in self.neighbours.tree.route(packet) {
            match (hop, packet.body) {
                (Hop::Here, Body::Order(order)) => self.obey(host, order),
                (Hop::Here, Body::Exchange(exchange)) => self.on_exchange(host, exchange),
                (Hop::Here, Body::Report(..)) => {}
                (Hop::Parent, Body::Report(origin, report)) if self.attendant.is_some() => {
                    self.attend(host, origin, report);
                }
                (Hop::Parent, body) => self.send_up(host, Packet { body, ..packet }),
                (Hop::Child(child), body) => {
                    let message = Packet { body, ..packet }.into();
                    self.neighbours.send_to_child(host, child, message);
                }
            }
        }
    }

    fn send_up(&mut self, host: &mut Host, packet: Packet) {
        if let Some(parent) = self.neighbours.parent {
            host.carrier.send(parent, packet.into());
        }
    }

    fn obey(&mut self, host: &mut Host, order: Order) {
        match order {
            Order::Store { file, block } if self.phase == Phase::Receiving => {
                self.blocks.push((file, block));
            }
            Order::Store { .. } => {}
            Order::Start => self.start(host),
            Order::Input(piece) => self.ranks.input(piece),
            Order::Credit(credit) => self.ranks.outputs.grant(credit),
            Order::Signal { rank, signal } => self.ranks.signal(rank, signal),
            Order::Suspend => {
                self.neighbours.await_parent(host, false);
                match self.is_running() {
                    true => self.ranks.suspend(),
                    false => self.report(host, Report::Suspended),
                }
            }
            Order::Resume => {
                self.neighbours.await_parent(host, true);
                self.ranks.resume();
            }
            Order::End { signal, grace } => self.end(signal, grace),
            Order::WatchForMpi(usage) => self.mpi_watches.push((usage, Instant::now())),
            Order::Collected => self.on_collected(),
            Order::Detach => {
                if let Some(attendant) = &mut self.attendant {
                    attendant.is_asked = true;
                }
            }
            Order::Dead(ranks) => self.bury(ranks),
            Order::Heard(counts) => self.logbook.on_heard(counts),
            Order::Repeat => {
                for packet in self.logbook.repeat() {
                    self.send(host, packet);
                }
            }
            Order::Stay => self.survival.stays = true,
        }
    }
}
