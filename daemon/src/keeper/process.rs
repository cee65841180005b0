//! The keeper process itself. It may block, but must not log: see [`system::fork`].

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Pid, Signal, WaitOptions};
use wire::control::Status;

use super::descendants::{descendants, is_exiting};
use super::system::{self, Image};
use super::{Command, MAX_PIPES, Notice, Seat, Spawn, Task};

/// How long what the ranks leave behind, such as a `tee`, has to finish by itself.
const LINGER: Duration = Duration::from_millis(250);
/// The time from SIGTERM to SIGKILL when the keeper decides for itself.
const GRACE: Duration = Duration::from_millis(500);
/// Killing is repeated, since a process may fork while it is being looked for.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// What outlasts this many rounds is another user's, or stuck in the kernel.
const KILL_ROUNDS: u32 = 250;

/// The step that is due next in getting rid of the descendants.
#[derive(Clone, Copy)]
enum Step {
    Terminate,
    Kill { round: u32 },
}

struct Keeper {
    /// `None` once the daemon has gone.
    tasks: Option<File>,
    notices: OwnedFd,
    ranks: HashMap<Pid, Seat>,
    /// The ranks that still lived when all were told to end.
    ended: HashSet<Pid>,
    sealed: bool,
    litter: HashSet<OsString>,
    next: Option<(Instant, Step)>,
}

/// The whole life of a keeper.
pub fn run(tasks: OwnedFd, notices: OwnedFd, scratch: Option<&Path>) {
    let mut keeper = Keeper {
        tasks: Some(tasks.into()),
        notices,
        ranks: HashMap::new(),
        ended: HashSet::new(),
        sealed: false,
        litter: HashSet::new(),
        next: None,
    };
    let served = keeper.serve();
    if let Some(scratch) = scratch {
        let _ = fs::remove_dir_all(scratch);
    }
    for path in &keeper.litter {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    if served.is_ok() {
        keeper.tell(Notice::Empty, &[]);
    }
    // The daemon takes the end of the notices for our exit.
    std::mem::forget(keeper);
}

impl Keeper {
    fn serve(&mut self) -> io::Result<()> {
        // Out of reach of the terminal's signals, and of those meant for the daemon by name.
        rustix::process::setsid()?;
        rustix::thread::set_name(c"mpi-keeper")?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut child_signals = system::child_signals()?;
        loop {
            if self.wait(&child_signals)? {
                self.take_task();
            }
            let _ = child_signals.read(&mut [0; size_of::<libc::signalfd_siginfo>()]);
            let childless = self.reap();
            if self.sealed && childless {
                return Ok(());
            }
            let now = Instant::now();
            match self.next {
                None if self.sealed && self.ranks.is_empty() => {
                    self.next = Some((now + LINGER, Step::Terminate));
                }
                Some((due, Step::Terminate)) if due <= now => self.end(libc::SIGTERM, GRACE),
                Some((_, Step::Kill { round: KILL_ROUNDS })) => return Ok(()),
                Some((due, Step::Kill { round })) if due <= now => {
                    self.signal_all(&[libc::SIGKILL]);
                    self.next = Some((now + KILL_INTERVAL, Step::Kill { round: round + 1 }));
                }
                _ => {}
            }
        }
    }

    /// Sleeps until something is to be done. Returns whether that is a task.
    fn wait(&self, child_signals: &File) -> io::Result<bool> {
        let sources = [Some(child_signals), self.tasks.as_ref()].into_iter();
        let mut sources: Vec<_> = sources
            .flatten()
            .map(|source| PollFd::new(source, PollFlags::IN))
            .collect();
        let left = self.next.map(|(due, _)| due - Instant::now());
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, timeout.as_ref()))?;
        Ok(sources
            .get(1)
            .is_some_and(|tasks| !tasks.revents().is_empty()))
    }

    fn take_task(&mut self) {
        match self.tasks.as_mut().and_then(read_task) {
            Some(Task::Start(command, spawns)) => self.start(&command, &spawns),
            Some(Task::Discard(path)) => _ = self.litter.insert(path),
            Some(Task::Seal) => self.sealed = true,
            Some(Task::Signal { seat, signal }) => self.signal_groups(seat, signal),
            Some(Task::SignalAll(signal)) => {
                self.signal_all(&[signal]);
                self.tell(Notice::Signalled(signal), &[]);
            }
            Some(Task::End { signal, grace }) => self.end(signal, grace),
            None => {
                self.tasks = None;
                self.end(libc::SIGTERM, GRACE);
            }
        }
    }

    fn start(&mut self, command: &Command, spawns: &[Spawn]) {
        let command = CCommand::new(command);
        // What stops one stops the rest, and trying on would only add to a shortage.
        let mut outcome = Ok(());
        for spawn in spawns {
            outcome = outcome.and_then(|()| self.spawn(command.as_ref().map_err(|e| *e)?, spawn));
            if let Err(error) = outcome {
                let (seat, errno) = (spawn.seat, error.raw_os_error());
                self.tell(Notice::NotStarted { seat, errno }, &[]);
            }
        }
    }

    fn spawn(&mut self, command: &CCommand<'_>, spawn: &Spawn) -> Result<(), Errno> {
        let pipe = || rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC);
        let (stdout, stderr) = (pipe()?, pipe()?);
        let stdin = spawn.stdin.then(pipe).transpose()?;
        let pmi = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let own_env = spawn.env.iter().map(assignment);
        let own_env = own_env.collect::<Result<Vec<_>, _>>()?;
        let env: Vec<&CStr> = (command.env.iter())
            .filter(|(name, _)| spawn.env.iter().all(|(own, _)| own != name))
            .map(|(_, variable)| variable)
            .chain(&own_env)
            .map(CString::as_c_str)
            .collect();
        let image = Image {
            path: &command.path,
            args: &command.args,
            env: &env,
            directory: &command.directory,
            stdin: stdin.as_ref().map(|(read, _)| read.as_fd()),
            stdout: stdout.1.as_fd(),
            stderr: stderr.1.as_fd(),
            pmi: pmi.1.as_fd(),
            cpu: spawn.cpu,
        };
        let pid = spawn_when_written(&image)?;
        self.ranks.insert(pid, spawn.seat);
        let mut ours = vec![pmi.0.as_fd(), stdout.0.as_fd(), stderr.0.as_fd()];
        ours.extend(stdin.as_ref().map(|(_, write)| write.as_fd()));
        let (seat, pipes) = (spawn.seat, ours.len());
        let pid = pid.as_raw_nonzero().get().cast_unsigned();
        self.tell(Notice::Started { seat, pid, pipes }, &ours);
        Ok(())
    }

    /// Reports the ranks that have exited. Returns whether no child is left at all.
    fn reap(&mut self) -> bool {
        loop {
            let (pid, status) = match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some(exited)) => exited,
                Ok(None) => return false,
                Err(_) => return true,
            };
            let byte = |number: Option<i32>| number.and_then(|number| u8::try_from(number).ok());
            let status = match byte(status.terminating_signal()) {
                Some(signal) => Status::Signal(signal),
                None => Status::Code(byte(status.exit_status()).unwrap_or(u8::MAX)),
            };
            if let Some(seat) = self.ranks.remove(&pid) {
                let was_ended = self.ended.contains(&pid);
                self.tell(
                    Notice::Exited {
                        seat,
                        status,
                        was_ended,
                    },
                    &[],
                );
            }
        }
    }

    fn end(&mut self, signal: i32, grace: Duration) {
        self.sealed = true;
        let due = Instant::now() + grace;
        match self.next {
            // They have been told. A second signal would cut short the handler of the first.
            Some((sooner, step @ Step::Kill { .. })) => self.next = Some((sooner.min(due), step)),
            _ => {
                self.ended
                    .extend(self.ranks.keys().filter(|&&pid| !is_exiting(pid)));
                self.signal_all(&[signal, libc::SIGCONT]);
                self.next = Some((due, Step::Kill { round: 0 }));
            }
        }
    }

    fn signal_groups(&self, only: Option<Seat>, signal: i32) {
        for (&pid, &seat) in &self.ranks {
            if only.is_none_or(|only| only == seat)
                && let Some(signal) = Signal::from_named_raw(signal)
            {
                // It may have left the group that it was given.
                let _ = rustix::process::kill_process_group(pid, signal)
                    .or_else(|_| rustix::process::kill_process(pid, signal));
            }
        }
    }

    fn signal_all(&self, signals: &[i32]) {
        let descendants = descendants();
        for &signal in signals {
            match (&descendants, Signal::from_named_raw(signal)) {
                (Some(descendants), Some(signal)) => {
                    for &pid in descendants {
                        let _ = rustix::process::kill_process(pid, signal);
                    }
                }
                _ => self.signal_groups(None, signal),
            }
        }
    }

    /// A notice that cannot be sent has nobody to read it: the end of the tasks follows.
    fn tell(&self, notice: Notice, pipes: &[BorrowedFd<'_>]) {
        let bytes = postcard::to_stdvec(&notice).expect("every notice can be serialised");
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PIPES))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(pipes));
        let buffers = &[IoSlice::new(&bytes)];
        let sent =
            rustix::net::sendmsg(&self.notices, buffers, &mut ancillary, SendFlags::NOSIGNAL);
        if sent.is_err() && !pipes.is_empty() {
            // Too many descriptors are in flight. Their absence tells the daemon.
            self.tell(notice, &[]);
        }
    }
}

/// A [`Command`] as exec takes it.
struct CCommand<'a> {
    path: CString,
    args: Vec<CString>,
    /// Each variable's name, and its `NAME=value`.
    env: Vec<(&'a OsStr, CString)>,
    directory: CString,
}

impl<'a> CCommand<'a> {
    fn new(command: &'a Command) -> Result<Self, Errno> {
        let c_string = |text: &OsString| CString::new(text.as_bytes()).map_err(|_| Errno::INVAL);
        let variable = |pair: &'a (OsString, OsString)| Ok((pair.0.as_os_str(), assignment(pair)?));
        Ok(Self {
            path: c_string(&command.path)?,
            args: command
                .args
                .iter()
                .map(c_string)
                .collect::<Result<_, _>>()?,
            env: command
                .env
                .iter()
                .map(variable)
                .collect::<Result<_, Errno>>()?,
            directory: c_string(&command.directory)?,
        })
    }
}

fn assignment((name, value): &(OsString, OsString)) -> Result<CString, Errno> {
    CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).map_err(|_| Errno::INVAL)
}

/// Another job's keeper, forked while this program was being stored, holds it open for a moment.
fn spawn_when_written(image: &Image<'_>) -> Result<Pid, Errno> {
    for _ in 0..100 {
        match system::spawn(image) {
            Err(Errno::TXTBSY) => std::thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
    Err(Errno::TXTBSY)
}

fn read_task(tasks: &mut File) -> Option<Task> {
    let mut len = [0; size_of::<usize>()];
    tasks.read_exact(&mut len).ok()?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    tasks.read_exact(&mut bytes).ok()?;
    postcard::from_bytes(&bytes).ok()
}
