//! The client's loop while a job runs. It is the root of the job's tree: it routes for the hosts,
//! and joins their reports to the supervisor, the files and the streams.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use link::ClusterKey;
use mio::Events;
use mpiproxy::carrier::{Carrier, Event, Peer};
use signal_hook::consts::SIGSTOP;
use wire::Rank;
use wire::control::{
    Body, Exec, Fault, Hop, HostIndex, JobId, Message, Order, Packet, Plan, Report, To, Tree,
    credit_cost,
};

use super::console::{Console, Written};
use super::input::Input;
use super::merge::Piece;
use super::plan::{Prepared, prepare};
use super::results::Results;
use super::shipper::Shipper;
use super::signals::{Signals, Wish};
use super::supervisor::{Action, Supervisor};
use super::{Cluster, Error, Job};
use crate::inspect::Inquest;

/// The status of a command that SIGPIPE ends.
const CLOSED_PIPE_STATUS: u8 = 141;
/// How long Ctrl-Z waits for the hosts to have stopped their ranks.
const SUSPEND_PATIENCE: Duration = Duration::from_secs(1);
/// How many blocks of files are read between two looks at the network.
const BLOCKS_PER_TURN: usize = 4;

/// How a job ended, or with a master, how it began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub id: JobId,
    /// That of the first failure, as a shell would give it, or 0.
    pub status: u8,
    /// One line that names the first failure. A closed pipe has none.
    pub failure: Option<String>,
}

impl Cluster {
    /// Runs a job to its end, with this process's standard streams as the job's. With a master
    /// it returns as soon as all ranks run.
    pub fn run(mut self, job: &Job) -> Result<Outcome, Error> {
        let Prepared {
            plan,
            members,
            sources,
        } = prepare(&self, job)?;
        let plan = Arc::new(plan);
        let tree = plan.root();
        let child = |span: &std::ops::Range<HostIndex>| self.peers[members[span.start as usize]];
        let children: Vec<Peer> = tree.children().iter().map(child).collect();
        let positions: HashMap<Peer, usize> = children.iter().copied().zip(0..).collect();
        for &peer in self
            .peers
            .iter()
            .filter(|peer| !positions.contains_key(peer))
        {
            self.carrier.close(peer);
        }
        let catch = || Signals::catch(self.carrier.registry());
        let run = Run {
            signals: job.forward_signals.then(catch).transpose()?,
            console: Console::new(&plan, &job.output, self.carrier.waker())?,
            supervisor: Supervisor::new(Arc::clone(&plan), Instant::now(), job.timeout),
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
            positions,
        };
        Ok(run.serve()?)
    }
}

struct Run<'a> {
    carrier: &'a mut Carrier,
    plan: Arc<Plan>,
    tree: Tree,
    children: Vec<Peer>,
    /// Of each child that is not lost.
    positions: HashMap<Peer, usize>,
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
        for (span, &child) in self.tree.children().iter().zip(&self.children) {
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
        self.positions
            .drain()
            .for_each(|(child, _)| self.carrier.close(child));
        let failure = self.supervisor.failure();
        self.console
            .close(failure.is_some_and(|fault| !fault.text.is_empty()));
        while !self.console.is_finished() && !self.supervisor.has_given_up() {
            self.turn(&mut ready)?;
        }
        let failure = self.supervisor.failure().cloned();
        // The line would only wait behind the output that nobody reads.
        let can_tell = self.console.is_finished() || !self.console.shares_stderr();
        Ok(Outcome {
            id: self.plan.id,
            status: failure.as_ref().map_or(0, |fault| fault.status),
            failure: failure
                .map(|fault| fault.text)
                .filter(|text| can_tell && !text.is_empty()),
        })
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
            self.supervisor.end_overdue();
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
                    let hosts = if self.positions.is_empty() {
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
        for &child in &self.children {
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
            Written::Credit(host, credit) => self.order(To::Host(host), Order::Credit(credit)),
            Written::Failed(failure) if failure.cause.kind() == io::ErrorKind::BrokenPipe => {
                self.supervisor.fail(Fault {
                    status: CLOSED_PIPE_STATUS,
                    text: String::new(),
                });
            }
            Written::Failed(failure) => self.supervisor.fail(Fault::new(failure)),
            Written::Finished => {}
        }
    }

    fn on_event(&mut self, now: Instant, event: Event) -> io::Result<()> {
        let span_of = |peer| Some(self.tree.children()[*self.positions.get(peer)?].clone());
        let (from, report) = match event {
            Event::Message(
                _,
                Message::Packet(Packet {
                    to: To::Client,
                    body: Body::Report(from, report),
                }),
            ) => (from, report),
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
                    self.positions.remove(&peer);
                    self.carrier.close(peer);
                    (
                        span.start,
                        Report::Lost {
                            span,
                            why: loss.to_string(),
                        },
                    )
                }
                None => return Ok(()),
            },
            Event::Message(..) | Event::Other(_) => return Ok(()),
        };
        if from < self.plan.host_count() {
            self.on_report(now, from, report)?;
        }
        Ok(())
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
                self.order(
                    To::Host(from),
                    Order::Credit(credit_cost(block.bytes.len())),
                );
            }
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
            if let Hop::Child(position) = hop {
                self.carrier.send(self.children[position], packet.into());
            }
        }
    }

    fn relay(&mut self, to: Rank, datagram: &[u8]) {
        if let Some(Hop::Child(position)) = self.plan.host_of(to).map(|host| self.tree.hop(host)) {
            self.carrier.relay(self.children[position], to, datagram);
        }
    }
}
