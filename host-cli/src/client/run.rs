//! The client's loop while a job runs. It is the root of the job's tree: it routes for the hosts,
//! and joins their reports to the supervisor, the files and the streams.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use link::ClusterKey;
use mio::Events;
use mpiproxy::carrier::{Carrier, Event, Peer};
use mpiproxy::supervisor::{Action, Supervisor};
use signal_hook::consts::SIGSTOP;
use wire::Rank;
use wire::control::{
    Body, Exec, Fault, Hop, HostIndex, Message, Order, Packet, Plan, Report, To, Tree, credit_cost,
};

use super::console::{Console, Written};
use super::input::Input;
use super::merge::Piece;
use super::outcome::{Outcome, output_fault};
use super::plan::{Prepared, prepare};
use super::results::Results;
use super::shipper::Shipper;
use super::signals::{Signals, Wish};
use super::{Cluster, Error, Job};
use crate::inspect::Inquest;

/// How long Ctrl-Z waits for the hosts to have stopped their ranks.
const SUSPEND_PATIENCE: Duration = Duration::from_secs(1);
/// How many blocks of files are read between two looks at the network.
const BLOCKS_PER_TURN: usize = 4;

impl Cluster {
    /// Runs a job to its end, with this process's standard streams as the job's. With a master,
    /// or detached, it returns as soon as all ranks run.
    pub fn run(mut self, job: &Job) -> Result<Outcome, Error> {
        let Prepared {
            plan,
            members,
            sources,
        } = prepare(&self, job)?;
        let plan = Arc::new(plan);
        let tree = plan.root();
        let heads = tree.children().iter().map(|span| span.start);
        let children: HashMap<HostIndex, Peer> = heads
            .map(|child| (child, self.peers[members[child as usize]]))
            .collect();
        let hosts: HashMap<_, _> = children.iter().map(|(&host, &peer)| (peer, host)).collect();
        for &peer in self.peers.iter().filter(|peer| !hosts.contains_key(peer)) {
            self.carrier.close(peer);
        }
        let catch = || Signals::catch(self.carrier.registry());
        let run = Run {
            signals: job.forward_signals.then(catch).transpose()?,
            console: Console::new(&plan, &job.output, self.carrier.waker())?,
            supervisor: Supervisor::of_client(Arc::clone(&plan), Instant::now()),
            shipper: Shipper::new(&plan, sources),
            input: Input::new(&plan),
            results: Results::new(&plan),
            suspending: None,
            key: self.key.take(),
            inquest: None,
            carrier: &mut self.carrier,
            plan,
            tree,
            children,
            hosts,
        };
        Ok(run.serve()?)
    }
}

struct Run<'a> {
    carrier: &'a mut Carrier,
    plan: Arc<Plan>,
    tree: Tree,
    /// Those that are not lost, and the same by connection.
    children: HashMap<HostIndex, Peer>,
    hosts: HashMap<Peer, HostIndex>,
    supervisor: Supervisor,
    shipper: Shipper,
    input: Input,
    console: Console,
    results: Results,
    signals: Option<Signals>,
    /// After Ctrl-Z: how many hosts have yet to stop their ranks, and how long we wait for them.
    suspending: Option<(usize, Instant)>,
    key: Option<ClusterKey>,
    inquest: Option<Inquest>,
}

impl Run<'_> {
    fn serve(mut self) -> io::Result<Outcome> {
        for span in self.tree.children() {
            let child = self.children[&span.start];
            let exec = Exec {
                span: span.clone(),
                plan: Plan::clone(&self.plan),
            };
            self.carrier.send(child, Message::Exec(Box::new(exec)));
        }
        self.await_children(true);
        let mut ready = Events::with_capacity(4);
        while !self.supervisor.is_over() {
            self.turn(&mut ready)?;
        }
        if self.supervisor.has_launched() {
            self.results
                .finish()
                .into_iter()
                .try_for_each(|note| self.console.note(note))?;
        }
        // The hosts need not wait for a slow reader of what they have sent.
        self.hosts
            .drain()
            .for_each(|(child, _)| self.carrier.close(child));
        let failure = self.supervisor.failure();
        self.console
            .close(failure.is_some_and(|fault| !fault.text.is_empty()));
        while !self.console.is_finished() && !self.supervisor.has_given_up() {
            self.turn(&mut ready)?;
        }
        let mut outcome = Outcome::new(self.plan.id, self.supervisor.failure().cloned());
        if !self.console.is_finished() && self.console.shares_stderr() {
            // The line would only wait behind the output that nobody reads.
            outcome.failure = None;
        }
        Ok(outcome)
    }

    fn turn(&mut self, ready: &mut Events) -> io::Result<()> {
        let shipping = self.shipper.is_ready() && !self.supervisor.is_ending();
        let suspending = self.suspending.map(|(_, due)| due);
        let deadlines = [
            shipping.then(Instant::now),
            suspending,
            self.supervisor.deadline(),
        ];
        self.carrier
            .wait(ready, deadlines.into_iter().flatten().min())?;

        let now = Instant::now();
        if ready.iter().any(|event| event.token() == Signals::TOKEN) {
            self.take_signals(now);
        }
        while let Some(event) = self.carrier.next_event() {
            self.on_event(now, event)?;
        }
        while let Some(written) = self.console.next_written() {
            self.on_written(written);
        }
        self.feed();
        self.supervisor.on_timeout(now);
        if let Some(report) = self.inquest.as_ref().and_then(Inquest::report) {
            self.inquest = None;
            self.console.note(report)?;
            self.supervisor.end_unless_ending();
        }
        while let Some(action) = self.supervisor.next_action() {
            match action {
                Action::Order(to, order) => self.order(to, order),
                Action::Explain => {
                    let (plan, waker) = (Arc::clone(&self.plan), self.carrier.waker());
                    self.inquest = Some(Inquest::begin(plan, self.key.take(), waker));
                }
                Action::Note(text) => self.console.note(text)?,
                Action::Started => self.input.begin(self.carrier.waker())?,
            }
        }
        if self
            .suspending
            .take_if(|(hosts, due)| *hosts == 0 || *due <= now)
            .is_some()
        {
            self.sleep()?;
        }
        Ok(())
    }

    fn take_signals(&mut self, now: Instant) {
        for wish in self
            .signals
            .as_mut()
            .map(Signals::pending)
            .unwrap_or_default()
        {
            match wish {
                Wish::End(signal) => self.supervisor.interrupt(now, signal),
                Wish::Forward(signal) => self.order(To::All, Order::Signal { rank: None, signal }),
                Wish::Suspend => {
                    self.order(To::All, Order::Suspend);
                    let hosts = if self.hosts.is_empty() {
                        0
                    } else {
                        self.plan.hosts.len()
                    };
                    self.suspending = Some((hosts, now + SUSPEND_PATIENCE));
                }
            }
        }
    }

    /// Stops this process, and resumes the job once the process is continued.
    fn sleep(&mut self) -> io::Result<()> {
        self.await_children(false);
        self.carrier.flush();
        signal_hook::low_level::raise(SIGSTOP)?;
        self.order(To::All, Order::Resume);
        self.await_children(true);
        Ok(())
    }

    fn await_children(&mut self, silence_counts: bool) {
        for &child in self.children.values() {
            self.carrier
                .set_dead_after(child, silence_counts.then_some(self.plan.dead_after));
        }
    }

    /// Sends what files and input there is room for.
    fn feed(&mut self) {
        for _ in 0..BLOCKS_PER_TURN {
            if self.supervisor.is_ending() {
                break;
            }
            match self.shipper.next_block() {
                Ok(Some((to, order))) => self.order(to, order),
                Ok(None) => break,
                Err(fault) => self.supervisor.fail(fault),
            }
        }
        while let Some(piece) = self.input.next_piece() {
            match piece {
                Ok((to, order)) => self.order(to, order),
                Err(cause) => self
                    .supervisor
                    .fail(Fault::new(format!("cannot read standard input: {cause}"))),
            }
        }
    }

    fn on_written(&mut self, written: Written) {
        match written {
            Written::Credit(host, credit) => self.supervisor.grant(host, credit),
            Written::Failed(failure) => self.supervisor.fail(output_fault(failure)),
            Written::Finished => {}
        }
    }

    fn on_event(&mut self, now: Instant, event: Event) -> io::Result<()> {
        let span_of = |peer| self.tree.span_of(*self.hosts.get(peer)?);
        let (from, report) = match event {
            Event::Message(
                _,
                Message::Packet(Packet {
                    to: To::Client,
                    body: Body::Report(origin, report),
                }),
            ) => match self.supervisor.admit(origin, &report) {
                true => (origin.host, report),
                false => return Ok(()),
            },
            Event::Message(_, Message::Packet(packet)) => {
                self.send(packet);
                return Ok(());
            }
            Event::Relay(to, datagram, _) => {
                self.relay(to, &datagram);
                return Ok(());
            }
            Event::Silent(peer, silent) => match span_of(&peer) {
                Some(span) => (span.start, Report::Silent { span, silent }),
                None => return Ok(()),
            },
            Event::Lost(peer, loss) => match span_of(&peer) {
                Some(span) => {
                    let (span, why) = (self.lose(peer, span), loss.to_string());
                    (span.start, Report::Lost { span, why })
                }
                None => return Ok(()),
            },
            Event::Message(..) | Event::Other(_) => return Ok(()),
        };
        self.on_report(now, from, report)
    }

    /// Forgets a child, and returns the hosts that go with it: in a job that keeps going, no others.
    fn lose(&mut self, peer: Peer, span: Range<HostIndex>) -> Range<HostIndex> {
        self.hosts.remove(&peer);
        self.children.remove(&span.start);
        self.carrier.close(peer);
        if !self.plan.keep_going || self.plan.outlives_client() {
            return span;
        }
        for host in self.tree.bypass(span.start, self.plan.fan_out) {
            // The first address is where we found it.
            let address = self.plan.hosts[host as usize].addresses.first();
            if let Some(peer) = address.and_then(|&address| self.carrier.connect(address)) {
                let (job, by_client) = (self.plan.id, true);
                let offer = Message::Adopt {
                    job,
                    host,
                    by_client,
                };
                self.carrier.send(peer, offer);
                self.children.insert(host, peer);
                self.hosts.insert(peer, host);
            }
        }
        self.await_children(true);
        span.start..span.start + 1
    }

    fn on_report(&mut self, now: Instant, from: HostIndex, report: Report) -> io::Result<()> {
        self.supervisor.on_report(now, from, &report);
        match report {
            Report::Wants(files) => self.shipper.on_wants(from, &files),
            Report::Stored(cost) => self.shipper.on_stored(from, cost),
            Report::Ready { directory } => self.results.on_ready(from, directory),
            Report::Output {
                rank,
                stream,
                bytes,
            } => self.console.write(
                from,
                Piece {
                    rank,
                    stream,
                    bytes,
                },
            )?,
            Report::Unterminated { rank, stream } => {
                self.console.write(
                    from,
                    Piece {
                        rank,
                        stream,
                        bytes: Vec::new(),
                    },
                )?;
            }
            Report::InputTaken { rank, bytes } => self.input.on_taken(rank, bytes),
            Report::InputClosed { rank } | Report::Exited { rank, .. } => {
                self.input.on_closed(rank)
            }
            Report::Result {
                path,
                executable,
                block,
            } => {
                if let Err(failure) = self.results.store(from, &path, executable, &block) {
                    self.supervisor.blame(Fault::new(failure));
                }
                self.supervisor.grant(from, credit_cost(block.bytes.len()));
            }
            Report::Lost { span, .. } => self.input.on_lost(&self.plan, span.start),
            Report::Drained { kept } if self.results.on_drained(from, kept) => {
                self.order(To::Host(from), Order::Collected);
            }
            Report::Suspended => {
                self.suspending
                    .iter_mut()
                    .for_each(|(hosts, _)| *hosts = hosts.saturating_sub(1));
            }
            _ => {}
        }
        Ok(())
    }

    fn order(&mut self, to: To, order: Order) {
        self.send(Packet {
            to,
            body: Body::Order(order),
        });
    }

    fn send(&mut self, packet: Packet) {
        for (hop, packet) in self.tree.route(packet) {
            if let Some(child) = self.child(hop) {
                self.carrier.send(child, packet.into());
            }
        }
    }

    fn relay(&mut self, to: Rank, datagram: &[u8]) {
        let hop = self.plan.host_of(to).map(|host| self.tree.hop(host));
        if let Some(child) = hop.and_then(|hop| self.child(hop)) {
            self.carrier.relay(child, to, datagram);
        }
    }

    fn child(&self, hop: Hop) -> Option<Peer> {
        match hop {
            Hop::Child(child) => self.children.get(&child).copied(),
            Hop::Parent | Hop::Here => None,
        }
    }
}
