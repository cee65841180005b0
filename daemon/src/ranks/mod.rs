//! The processes of one job on this host: their keeper, their region and their streams.
//!
//! It knows nothing of the tree. What happens to the ranks comes out as [`Report`]s.

mod cores;
mod lines;
mod notes;
mod streams;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use channel::{DaemonPort, Phase, Region};
use mio::Interest;
use wire::Rank;
use wire::control::{Exit, Fault, MpiState, Report, Status, Stream, Usage};
use wire::rank::{self, JobInfo};

pub use cores::{Core, Cores};
pub use notes::Notes;
pub use streams::READ_LEN;

use crate::keeper::{Command, Cpu, Keeper, Notice, Received, Seat, Spawn, Task};
use crate::lookout::{Roll, Stage};
use crate::stock::Stock;
use crate::watch::{Source, Watcher};
use streams::{Inlet, Outputs};

/// How one rank is to be started.
pub struct Start {
    pub seat: Seat,
    /// Where it starts, and whether it stays there.
    pub core: Option<(Core, bool)>,
    pub stdin: bool,
}

#[derive(Default)]
struct Process {
    rank: Rank,
    program: OsString,
    /// Held while it runs.
    core: Option<Core>,
    /// From the arrival of its pipes, which may hold the cause, until an abort is reported.
    heeds_abort: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    Keeping,
    /// No process is left but the keeper.
    Empty,
    Gone,
}

pub struct Ranks {
    keeper: Keeper,
    life: Life,
    region_path: OsString,
    /// By seat, and so by rising rank. Spawned ones follow, and have no place in the region.
    processes: Vec<Process>,
    seated: usize,
    unstarted: usize,
    inlets: Vec<Inlet>,
    pub outputs: Outputs,
    pub notes: Notes,
    pub roll: Arc<Roll>,
    pub stock: Stock,
    /// What has happened, for the owner to take.
    pub reports: Vec<Report>,
}

impl Ranks {
    /// Makes seats for `ranks`, which must rise, and a keeper that removes `scratch` in the end.
    /// `window` is the credit that output starts with.
    pub fn new(
        watcher: Watcher<'_>,
        stock: Stock,
        mut info: JobInfo,
        ranks: &[Rank],
        window: u32,
        scratch: Option<PathBuf>,
    ) -> Result<Self, Fault> {
        let cannot = |cause: io::Error| Fault::new(format!("cannot set the job up: {cause}"));
        // As /proc numbers this process, which in a PID namespace need not be as `getpid` does.
        let own = fs::read_link("/proc/self")
            .map_err(|cause| Fault::new(format!("cannot read /proc/self: {cause}; mount /proc")))?;
        let keeper = Keeper::start(scratch).map_err(cannot)?;
        info.keeper = keeper.pid();
        let encoded = postcard::to_stdvec(&info).expect("job info can be serialised");
        let region = Arc::new(Region::create(ranks.len(), &encoded).map_err(Fault::new)?);
        let roll = Roll::new(Arc::clone(&region), ranks);
        let region_path = format!("/proc/{}/fd/{}", own.display(), region.as_fd().as_raw_fd());
        let notes = Notes::new(DaemonPort::new(region).map_err(cannot)?);
        (watcher.watch(keeper.notices(), Source::Notices, Interest::READABLE))
            .and_then(|()| watcher.watch(keeper.tasks(), Source::Tasks, Interest::WRITABLE))
            .and_then(|()| watcher.watch(notes.doorbell(), Source::Notes, Interest::READABLE))
            .map_err(cannot)?;
        let process = |&rank| Process {
            rank,
            ..Process::default()
        };
        Ok(Self {
            keeper,
            life: Life::Keeping,
            region_path: region_path.into(),
            processes: ranks.iter().map(process).collect(),
            seated: ranks.len(),
            unstarted: ranks.len(),
            inlets: Vec::new(),
            outputs: Outputs::new(window, info.size > 1),
            notes,
            roll,
            stock,
            reports: Vec::new(),
        })
    }

    pub fn seats(&self) -> std::ops::Range<Seat> {
        0..self.seated
    }

    pub fn rank_in(&self, seat: Seat) -> Rank {
        self.processes[seat].rank
    }

    pub fn seat_of(&self, rank: Rank) -> Option<Seat> {
        let found =
            self.processes[..self.seated].binary_search_by_key(&rank, |process| process.rank);
        found.ok()
    }

    /// Makes room for a process that the job has spawned, to be started next.
    pub fn add_spawned(&mut self, rank: Rank) -> Seat {
        self.processes.push(Process {
            rank,
            ..Process::default()
        });
        self.unstarted += 1;
        self.outputs.share();
        self.processes.len() - 1
    }

    /// Has a file or folder removed when the last process has gone.
    pub fn discard(&mut self, path: PathBuf) {
        self.keeper.send(&Task::Discard(path.into()));
    }

    /// Starts ranks of one program. [`Report::Started`] follows the last rank of all.
    pub fn start(&mut self, mut command: Command, starts: Vec<Start>) {
        if let Some(first) = starts.first() {
            self.stock.equip(self.rank_in(first.seat), &mut command);
        }
        let spawn = |start: Start| {
            let process = &mut self.processes[start.seat];
            process.program.clone_from(&command.path);
            let cpu = start.core.map(|(core, pinned)| Cpu {
                number: **process.core.insert(core),
                pinned,
            });
            let mut env = self.stock.variables(process.rank);
            if start.seat < self.seated {
                env.push((rank::REGION_VARIABLE.into(), self.region_path.clone()));
            }
            Spawn {
                seat: start.seat,
                env,
                cpu,
                stdin: start.stdin,
            }
        };
        let spawns = starts.into_iter().map(spawn).collect();
        self.keeper.send(&Task::Start(command, spawns));
    }

    /// Says that every rank has been asked to start, so that the keeper leaves with the last.
    pub fn seal(&mut self) {
        self.keeper.send(&Task::Seal);
    }

    /// Signals the process group of one rank, if it is here, or of each.
    pub fn signal(&mut self, rank: Option<Rank>, signal: i32) {
        let seat = rank.map(|rank| self.seat_of(rank));
        if seat != Some(None) {
            let seat = seat.flatten();
            self.keeper.send(&Task::Signal { seat, signal });
        }
    }

    /// Stops every process. [`Report::Suspended`] follows, unless there is none.
    pub fn suspend(&mut self) {
        self.keeper.send(&Task::SignalAll(libc::SIGSTOP));
    }

    pub fn resume(&mut self) {
        self.keeper.send(&Task::SignalAll(libc::SIGCONT));
    }

    /// Signals every process, and kills what is left after `grace`.
    pub fn end(&mut self, signal: i32, grace: Duration) {
        self.stock.may_spawn = false;
        if self.life == Life::Keeping {
            self.keeper.send(&Task::End { signal, grace });
        }
    }

    /// Passes on a piece of input; an empty one is the end.
    pub fn input(&mut self, piece: Vec<u8>) {
        let piece = Arc::new(piece);
        self.inlets
            .iter_mut()
            .for_each(|inlet| inlet.push(Arc::clone(&piece)));
        self.feed_inlets();
    }

    /// Whether every rank and descendant has ended, which [`Report::Done`] announces.
    pub fn is_empty(&self) -> bool {
        self.life >= Life::Empty
    }

    /// Whether the keeper has gone too, so that this can be dropped.
    pub fn is_gone(&self) -> bool {
        self.life == Life::Gone
    }

    pub fn uses_mpi(&self, usage: Usage) -> bool {
        let mut phases = self.seats().map(|seat| self.notes.phase(seat));
        match usage {
            Usage::Ever => self.stock.is_used() || phases.any(|phase| phase != Phase::Fresh),
            Usage::Now => self.stock.is_active() || phases.any(|phase| phase == Phase::Active),
        }
    }

    /// Handles an event. After [`Source::Notes`] the owner should receive the notes.
    pub fn on_ready(&mut self, watcher: Watcher<'_>, source: Source) {
        match source {
            Source::Notices => self.take_notices(watcher),
            Source::Tasks => self.keeper.flush(),
            Source::Notes => {
                self.notes.rearm();
                self.seats().for_each(|seat| self.report_abort(seat));
            }
            Source::Pmi(rank) => self.stock.on_request(rank),
            Source::Pmix => self.stock.on_pmix(watcher, self.keeper.pid()),
            Source::Input => self.feed_inlets(),
            Source::Output(number) => self.outputs.readable(number),
        }
    }

    /// Reads a bounded amount of output, through `buffer`.
    pub fn pump(&mut self, now: Instant, buffer: &mut [u8]) {
        self.outputs.pump(now, buffer, &mut self.reports);
    }

    fn feed_inlets(&mut self) {
        self.inlets
            .retain_mut(|inlet| inlet.pump(&mut self.reports));
    }

    fn take_notices(&mut self, watcher: Watcher<'_>) {
        while self.life != Life::Gone {
            match self.keeper.receive() {
                Received::Nothing => return,
                Received::Notice(notice, pipes) => self.on_notice(watcher, notice, pipes),
                Received::Gone => {
                    if self.life == Life::Keeping {
                        self.fail(Fault::new("the job's keeper process was killed"));
                        self.on_empty();
                    }
                    self.life = Life::Gone;
                }
            }
        }
    }

    fn on_notice(&mut self, watcher: Watcher<'_>, notice: Notice, pipes: Vec<OwnedFd>) {
        match notice {
            Notice::Started {
                seat,
                pid,
                pipes: sent,
            } => {
                self.roll.note(seat, Stage::Started { pid });
                let adopted = match pipes.len() == sent {
                    true => self.adopt(watcher, seat, pipes),
                    false => Err(io::Error::from_raw_os_error(libc::EMFILE)),
                };
                match adopted {
                    Ok(()) => self.unstarted -= 1,
                    Err(cause) => return self.not_started(seat, &cause),
                }
                if self.unstarted == 0 {
                    self.reports.push(Report::Started);
                }
                // A rank can abort before the keeper gets to tell of its start.
                self.processes[seat].heeds_abort = true;
                self.report_abort(seat);
            }
            Notice::NotStarted { seat, errno } => {
                self.not_started(seat, &io::Error::from_raw_os_error(errno));
            }
            Notice::Exited {
                seat,
                status,
                was_ended,
            } => self.on_exit(seat, status, was_ended),
            Notice::Signalled(libc::SIGSTOP) => self.reports.push(Report::Suspended),
            Notice::Signalled(_) => {}
            Notice::Empty => self.on_empty(),
        }
    }

    fn adopt(&mut self, watcher: Watcher<'_>, seat: Seat, pipes: Vec<OwnedFd>) -> io::Result<()> {
        let rank = self.rank_in(seat);
        let streams = [Some(Stream::Stdout), Some(Stream::Stderr), None];
        let mut pipes = pipes.into_iter();
        pipes
            .next()
            .map_or(Ok(()), |socket| self.stock.adopt(watcher, rank, socket))?;
        for (pipe, stream) in pipes.map(File::from).zip(streams) {
            rustix::io::ioctl_fionbio(&pipe, true)?;
            if let Some(stream) = stream {
                let source = Source::Output(self.outputs.next_number());
                watcher.watch(pipe.as_fd(), source, Interest::READABLE)?;
                self.outputs.add(rank, stream, pipe);
            } else {
                watcher.watch(pipe.as_fd(), Source::Input, Interest::WRITABLE)?;
                self.inlets.push(Inlet::new(rank, pipe, self.inlets.len()));
            }
        }
        Ok(())
    }

    fn not_started(&mut self, seat: Seat, cause: &io::Error) {
        let Process { rank, program, .. } = &self.processes[seat];
        let text = format!("cannot start rank {rank} as {}: {cause}", program.display());
        self.fail(Fault::unrunnable(text));
    }

    fn on_exit(&mut self, seat: Seat, status: Status, was_ended: bool) {
        let by_pmi = self.stock.on_exit(self.rank_in(seat));
        self.reports.append(&mut self.stock.reports);
        let mpi = match self.phase(seat) {
            Phase::Fresh => by_pmi,
            Phase::Finalized => MpiState::Finalized,
            Phase::Active | Phase::Aborted(_) => MpiState::Active,
        };
        self.roll.note(seat, Stage::Exited(status));
        // The abort is the cause, so it goes first.
        self.report_abort(seat);
        let process = &mut self.processes[seat];
        process.core = None;
        let (rank, exit) = (
            process.rank,
            Exit {
                status,
                mpi,
                was_ended,
            },
        );
        self.outputs.hear_out(rank);
        self.reports.push(Report::Exited { rank, exit });
    }

    fn phase(&self, seat: Seat) -> Phase {
        if seat < self.seated {
            self.notes.phase(seat)
        } else {
            Phase::Fresh
        }
    }

    fn report_abort(&mut self, seat: Seat) {
        let (phase, process) = (self.phase(seat), &mut self.processes[seat]);
        if let Phase::Aborted(code) = phase
            && std::mem::take(&mut process.heeds_abort)
        {
            let rank = process.rank;
            self.outputs.hear_out(rank);
            self.reports.push(Report::Aborted { rank, code });
        }
    }

    fn on_empty(&mut self) {
        self.life = Life::Empty;
        self.stock.may_spawn = false;
        if self.unstarted > 0 && self.processes.len() > self.seated {
            self.fail(Fault::new("cannot spawn: the job has ended on this host"));
        }
        self.inlets.clear();
        self.outputs.writers_gone();
        self.processes
            .iter_mut()
            .for_each(|process| process.core = None);
        self.reports.push(Report::Done);
    }

    fn fail(&mut self, fault: Fault) {
        self.reports.push(Report::Failed(fault));
    }
}
