//! What programs linked to stock MPICH and Open MPI need of their launcher: PMI on an inherited
//! socket, PMIx on a loopback port, and the exchange between hosts that both share.
//!
//! Nobody can tell what a script will run, so a rank is offered both, unless its program is known
//! to have no use for the port. Nothing more is spent until a rank takes one up.

mod environment;
mod helper;
mod litter;
mod offer;
mod pieces;
mod socket;
mod spawn;
mod trace;
mod ucx;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Interest;
use pmi::exchange::{self, Answer, Program};
use pmi::server::{self, Waiter};
use pmi::{Bytes, Exchange, Process, Server, World};
use wire::control::{self, Fault, HostIndex, MpiState, Plan, Report};

pub use self::environment::PMI_FD;
use self::helper::Helper;
use self::pieces::Pieces;
use self::socket::Socket;
use crate::keeper::Command;
use crate::watch::{Source, Watcher};

/// How soon replies are tried again on a rank that has not read the earlier ones.
const RETRY: Duration = Duration::from_millis(2);

/// What the job has to do for its stock programs.
pub enum Action {
    Send(Vec<HostIndex>, control::Exchange),
    /// Start these processes, each list with its command.
    Start(Vec<(Command, Vec<Process>)>),
    /// Remove this file or folder once the processes have gone.
    Discard(PathBuf),
}

/// Who has asked the exchange.
enum Asker {
    Pmi(Waiter),
    Pmix(u64),
}

/// One of this host's running processes.
struct Member {
    socket: Socket,
    state: MpiState,
    uses_pmix: bool,
}

pub struct Stock {
    plan: Arc<Plan>,
    host: HostIndex,
    names: environment::Names,
    /// In the order of their birth.
    worlds: Vec<Arc<World>>,
    server: Server,
    exchange: Exchange<Asker>,
    pieces: Pieces,
    helper: Helper,
    members: BTreeMap<Process, Member>,
    /// How the first world was started here, by program, which spawned processes take after.
    commands: Vec<(u32, Command)>,
    is_crowded: bool,
    is_used: bool,
    /// Whether the user has been told why ranks may have run alone.
    has_warned: bool,
    /// Whether the keeper still takes new processes.
    pub may_spawn: bool,
    pub actions: VecDeque<Action>,
    pub reports: Vec<Report>,
}

impl Stock {
    pub fn new(plan: Arc<Plan>, host: HostIndex, cpus: u32) -> Self {
        let names = environment::Names::new(&plan, host);
        let place = |place: &wire::rank::Place| pmi::Place {
            host: place.host,
            program: place.program,
        };
        let world = Arc::new(World::first(
            &names.job,
            plan.places.iter().map(place).collect(),
        ));
        let host_names = plan.hosts.iter().map(|host| host.name.clone()).collect();
        let mut server = Server::new(host);
        server.add_world(Arc::clone(&world));
        Self {
            exchange: Exchange::new(host, host_names, &names.job, &world),
            is_crowded: world.ranks_on(host).count() > cpus as usize,
            helper: Helper::default(),
            worlds: vec![world],
            plan,
            host,
            names,
            server,
            pieces: Pieces::default(),
            members: BTreeMap::new(),
            commands: Vec::new(),
            is_used: false,
            has_warned: false,
            may_spawn: true,
            actions: VecDeque::new(),
            reports: Vec::new(),
        }
    }

    /// Takes our end of a new process's PMI socket.
    pub fn adopt(
        &mut self,
        watcher: Watcher<'_>,
        process: Process,
        socket: OwnedFd,
    ) -> io::Result<()> {
        watcher.watch(socket.as_fd(), Source::Pmi(process), Interest::READABLE)?;
        let member = Member {
            socket: Socket::new(socket),
            state: MpiState::Unused,
            uses_pmix: false,
        };
        self.members.insert(process, member);
        Ok(())
    }

    pub fn is_used(&self) -> bool {
        self.is_used
    }

    pub fn is_active(&self) -> bool {
        self.members
            .values()
            .any(|member| member.state == MpiState::Active)
    }

    pub fn on_request(&mut self, process: Process) {
        if let Some(member) = self.members.get_mut(&process) {
            member.socket.readable = true;
        }
    }

    /// The PMIx port has its first caller, or the helper's socket is ready.
    pub fn on_pmix(&mut self, watcher: Watcher<'_>, keeper: u32) {
        if !self.helper.is_wanted() {
            return self.helper.on_ready();
        }
        self.actions
            .push_back(Action::Discard(self.names.folder.clone()));
        if let Err(cause) = self
            .helper
            .start(watcher, self.helper_setup(keeper), &self.worlds)
        {
            self.fail(format!("cannot start the PMIx service: {cause}"));
        }
    }

    /// Takes a piece of what another host's exchange says.
    pub fn on_piece(&mut self, from: HostIndex, bytes: Bytes, is_last: bool) {
        match self.pieces.join(from, bytes, is_last) {
            Ok(message) => message
                .into_iter()
                .for_each(|message| self.exchange.handle(message)),
            Err(cause) => self.fail(format!(
                "{} sent a malformed message: {cause}",
                self.plan.name(from)
            )),
        }
        self.dispatch();
    }

    /// Hears out a process that has exited, and says how far it had come.
    pub fn on_exit(&mut self, process: Process) -> MpiState {
        let buffer = &mut [0; 4096];
        self.on_request(process);
        self.read(process, buffer);
        self.helper.on_ready();
        self.read_helper(buffer);
        self.dispatch();
        self.server.forget(process);
        let Some(member) = self.members.remove(&process) else {
            return MpiState::Unused;
        };
        if !member.uses_pmix {
            self.note_absence(process);
        } else if member.state == MpiState::Active {
            self.announce_failure(process);
        }
        member.state
    }

    /// Reads once from each socket that has something, and acts on it.
    pub fn pump(&mut self, buffer: &mut [u8]) {
        let busy = self
            .members
            .iter()
            .filter(|(_, member)| member.socket.is_busy());
        for process in busy.map(|(&process, _)| process).collect::<Vec<_>>() {
            self.read(process, buffer);
        }
        self.read_helper(buffer);
        self.dispatch();
    }

    /// When [`Self::pump`] next has something to do.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let due = |Member { socket, .. }: &Member| match socket.is_backed_up() {
            true => Some(now + RETRY),
            false => socket.readable.then_some(now),
        };
        let is_busy =
            self.helper.is_readable() || !self.actions.is_empty() || !self.reports.is_empty();
        (self
            .members
            .values()
            .filter_map(due)
            .chain(is_busy.then_some(now)))
        .min()
    }

    fn read(&mut self, process: Process, buffer: &mut [u8]) {
        let Some(Member { socket, .. }) = self.members.get_mut(&process) else {
            return;
        };
        socket.flush();
        // Replies that nobody reads must not pile up here.
        if socket.is_backed_up() {
            return;
        }
        if let Err(malformed) = self.server.receive(process, socket.read(buffer)) {
            self.dispatch();
            self.server.forget(process);
            self.members
                .entry(process)
                .and_modify(|member| member.socket.close());
            self.fail(format!(
                "rank {process} broke the PMI protocol: {malformed}"
            ));
        }
    }

    fn read_helper(&mut self, buffer: &mut [u8]) {
        for report in self.helper.read(buffer) {
            self.trace(|| trace::pmix(&report));
            match report {
                pmix::Report::Serving(_) => {}
                pmix::Report::Initialized(process) => {
                    self.members
                        .entry(process)
                        .and_modify(|member| member.uses_pmix = true);
                    self.set_state(process, MpiState::Active);
                }
                pmix::Report::Finalized(process) => self.set_state(process, MpiState::Finalized),
                pmix::Report::Aborted {
                    process,
                    code,
                    text,
                } => self.abort(process, code, text),
                pmix::Report::Lost(process) if self.members.contains_key(&process) => {
                    self.announce_failure(process);
                    if !self.plan.keep_going {
                        self.fail(format!(
                            "the program of rank {process} ended without calling MPI_Finalize"
                        ));
                    }
                }
                pmix::Report::Lost(_) => {}
                pmix::Report::Ask(number, question) => {
                    self.exchange.ask(Asker::Pmix(number), question)
                }
                pmix::Report::Fetched(ticket, answer) => self.exchange.answer(ticket, answer),
                pmix::Report::Alert(alert) => self.exchange.alert(alert),
                pmix::Report::Failed(why) => self.fail(why),
            }
        }
    }

    /// Passes events between the server and the exchange until neither has any.
    fn dispatch(&mut self) {
        loop {
            if let Some(event) = self.server.poll_event() {
                self.on_server_event(event);
            } else if let Some(event) = self.exchange.poll_event() {
                self.on_exchange_event(event);
            } else {
                return;
            }
        }
    }

    fn on_server_event(&mut self, event: server::Event) {
        match event {
            server::Event::Heard(process, bytes) => {
                self.trace(|| trace::pmi(process, "asks", &bytes))
            }
            server::Event::Reply(process, bytes) => {
                self.trace(|| trace::pmi(process, "gets", &bytes));
                self.members
                    .entry(process)
                    .and_modify(|member| member.socket.send(&bytes));
            }
            server::Event::Ask(waiter, question) => self.exchange.ask(Asker::Pmi(waiter), question),
            server::Event::Initialized(_) if self.plan.master.is_some() => {
                self.fail("a job with a master needs programs built by mpihost cc, not with MPICH");
            }
            server::Event::Initialized(process) => {
                let world = self.world_of(process);
                if self.server.position(process).0 == 0 {
                    let files = litter::of_mpich(world, process);
                    self.actions.extend(files.map(Action::Discard));
                }
                self.set_state(process, MpiState::Active);
            }
            server::Event::Finalized(process) => self.set_state(process, MpiState::Finalized),
            server::Event::Aborted {
                process,
                code,
                text,
            } => self.abort(process, code, text),
        }
    }

    fn on_exchange_event(&mut self, event: exchange::Event<Asker>) {
        match event {
            exchange::Event::Send(hosts, message) => {
                let pieces = pieces::cut(self.host, &message).into_iter();
                self.actions
                    .extend(pieces.map(|piece| Action::Send(hosts.clone(), piece)));
            }
            exchange::Event::Answered(asker, answer) => {
                if let Answer::NotSpawned(why) = &answer {
                    self.reports
                        .push(Report::Note(format!("cannot spawn: {why}")));
                }
                match asker {
                    Asker::Pmi(waiter) => self.server.answer(waiter, answer),
                    Asker::Pmix(number) => self.helper.send(&pmix::Order::Answer(number, answer)),
                }
            }
            exchange::Event::Fetch(ticket, process) => {
                self.helper.send(&pmix::Order::Fetch(ticket, process))
            }
            exchange::Event::Alert(alert) => self.helper.send(&pmix::Order::Alert(alert)),
            exchange::Event::Born(world, programs) => self.on_birth(&world, &programs),
        }
    }

    fn on_birth(&mut self, world: &Arc<World>, programs: &[Program]) {
        self.worlds.push(Arc::clone(world));
        self.server.add_world(Arc::clone(world));
        self.helper.add_world(world);
        if world.ranks_on(self.host).next().is_none() {
            return;
        }
        let outcome = self.commands_for(world, programs);
        match outcome.map(|commands| self.actions.push_back(Action::Start(commands))) {
            // The other hosts have started theirs, which would wait for these for ever.
            Err(why) if world.hosts().len() > 1 => self.fail(format!("cannot spawn: {why}")),
            outcome => self.exchange.started(world.first, outcome.err()),
        }
    }

    fn world_of(&self, process: Process) -> &World {
        let later = self.worlds.partition_point(|world| world.first <= process);
        &self.worlds[later - 1]
    }

    fn set_state(&mut self, process: Process, state: MpiState) {
        self.is_used = true;
        self.members
            .entry(process)
            .and_modify(|member| member.state = state);
    }

    fn abort(&mut self, rank: Process, code: i32, text: Option<Bytes>) {
        // That is what Open MPI says when it has nothing to say.
        if let Some(text) = text.filter(|text| !text.is_empty() && text != b"N/A") {
            self.reports.push(Report::Note(format!(
                "rank {rank} aborts: {}",
                trace::printable(&text)
            )));
        }
        self.reports.push(Report::Aborted { rank, code });
    }

    fn announce_failure(&mut self, process: Process) {
        self.helper
            .send(&pmix::Order::Alert(pmix::failure_of(process)));
        self.exchange.alert(pmix::failure_of(process));
        self.dispatch();
    }

    fn trace(&mut self, line: impl FnOnce() -> String) {
        self.reports
            .extend(self.plan.trace_pmi.then(line).map(Report::Note));
    }

    fn fail(&mut self, why: impl ToString) {
        self.reports.push(Report::Failed(Fault::new(why)));
    }
}
