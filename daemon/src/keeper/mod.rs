//! The keeper: one small process for each job and host, which starts the ranks, adopts whatever
//! they leave behind, and ends it all when the job or the daemon goes.
//!
//! This file is the daemon's handle on it. Neither of its calls blocks.

mod descendants;
mod process;
mod system;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, IoSliceMut, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown, SocketFlags,
    SocketType,
};
use rustix::process::{Pid, WaitOptions};
use serde::{Deserialize, Serialize};
use wire::control::{PmixUse, Status};

pub use descendants::descendants_of;
pub use system::{fork, glibc_version, raise_file_limit, reserve_descriptors};

/// A rank's position among its host's ranks.
pub type Seat = usize;

/// The most descriptors that come with a notice.
const MAX_PIPES: usize = 4;

/// A program, found and ready to run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub path: OsString,
    /// With the program's own name first.
    pub args: Vec<OsString>,
    /// Each name occurs once.
    pub env: Vec<(OsString, OsString)>,
    pub directory: OsString,
    pub pmix: PmixUse,
}

impl Command {
    pub fn set(&mut self, name: OsString, value: OsString) {
        self.env.retain(|(given, _)| *given != name);
        self.env.push((name, value));
    }
}

/// What is particular to one of the processes that run a [`Command`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub seat: Seat,
    /// These replace the command's variables of the same name.
    pub env: Vec<(OsString, OsString)>,
    pub cpu: Option<Cpu>,
    /// Whether it reads a pipe rather than nothing.
    pub stdin: bool,
}

/// The CPU that a process starts on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cpu {
    pub number: usize,
    pub pinned: bool,
}

/// What the daemon asks of a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Start(Command, Vec<Spawn>),
    /// No more ranks will come, so the keeper may leave with the last.
    Seal,
    /// Removes a file or folder when the last descendant has gone.
    Discard(OsString),
    /// For the process group of one rank, or of each.
    Signal {
        seat: Option<Seat>,
        signal: i32,
    },
    /// For every descendant. Answered by [`Notice::Signalled`].
    SignalAll(i32),
    /// Seals, signals every descendant, and kills what is left after `grace`.
    End {
        signal: i32,
        grace: Duration,
    },
}

/// What a keeper tells the daemon.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// Comes with this many pipes, unless descriptors have run out: the PMI socket, stdout,
    /// stderr, and stdin if that was asked for.
    Started {
        seat: Seat,
        pid: u32,
        pipes: usize,
    },
    NotStarted {
        seat: Seat,
        errno: i32,
    },
    Exited {
        seat: Seat,
        status: Status,
        was_ended: bool,
    },
    Signalled(i32),
    /// No descendant is left, nor the scratch folder. The keeper exits next.
    Empty,
}

/// What [`Keeper::receive`] found.
pub enum Received {
    Notice(Notice, Vec<OwnedFd>),
    Nothing,
    /// The keeper has exited and is reaped.
    Gone,
}

/// Keep this until [`Received::Gone`].
pub struct Keeper {
    pid: Pid,
    reaped: bool,
    tasks: PipeWriter,
    unsent: VecDeque<u8>,
    notices: OwnedFd,
}

impl Keeper {
    /// Starts a keeper, which removes `scratch` when it leaves.
    pub fn start(scratch: Option<PathBuf>) -> io::Result<Self> {
        let (their_tasks, tasks) = io::pipe()?;
        rustix::io::ioctl_fionbio(&tasks, true)?;
        let (notices, their_notices) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let pid = system::fork([their_tasks.into(), their_notices], |[tasks, notices]| {
            process::run(tasks, notices, scratch.as_deref());
        })?;
        Ok(Self {
            pid,
            reaped: false,
            tasks,
            unsent: VecDeque::new(),
            notices,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_nonzero().get().cast_unsigned()
    }

    /// Readable when [`Self::receive`] has something.
    pub fn notices(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }

    /// Writable when [`Self::flush`] can go on.
    pub fn tasks(&self) -> BorrowedFd<'_> {
        self.tasks.as_fd()
    }

    pub fn send(&mut self, task: &Task) {
        let bytes = postcard::to_stdvec(task).expect("every task can be serialised");
        self.unsent.extend(bytes.len().to_ne_bytes());
        self.unsent.extend(bytes);
        self.flush();
    }

    pub fn flush(&mut self) {
        // A failed write means a full pipe, or a dead keeper, which `receive` reports.
        while !self.unsent.is_empty()
            && let Ok(written) = self.tasks.write(self.unsent.as_slices().0)
        {
            self.unsent.drain(..written);
        }
    }

    /// Not to be called again after [`Received::Gone`].
    pub fn receive(&mut self) -> Received {
        let mut bytes = [0; 64];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PIPES))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        let len = match rustix::net::recvmsg(&self.notices, buffers, &mut ancillary, flags) {
            Ok(message) if message.bytes > 0 => message.bytes,
            Ok(_) => {
                // Its descriptors close only as it exits, so this does not wait.
                self.reap();
                return Received::Gone;
            }
            Err(_) => return Received::Nothing,
        };
        let mut pipes = Vec::new();
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                pipes.extend(descriptors);
            }
        }
        let notice = postcard::from_bytes(&bytes[..len]).expect("the keeper is this program");
        Received::Notice(notice, pipes)
    }

    fn reap(&mut self) {
        self.reaped = true;
        let wait = || rustix::process::waitpid(Some(self.pid), WaitOptions::empty());
        // It fails in a process that ignores SIGCHLD, where nothing needs reaping.
        let _ = rustix::io::retry_on_intr(wait);
    }
}

impl Drop for Keeper {
    /// Only a job that could not be set up, or a daemon that is failing, drops a live keeper.
    fn drop(&mut self) {
        if !self.reaped {
            let (signal, grace) = (libc::SIGKILL, Duration::ZERO);
            let _ = rustix::io::ioctl_fionbio(&self.tasks, false);
            // Or it might wait for us to read a notice, while we wait for it.
            let _ = rustix::net::shutdown(&self.notices, Shutdown::Read);
            self.send(&Task::End { signal, grace });
            self.reap();
        }
    }
}
