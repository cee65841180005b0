//! The system calls behind the keeper that have no safe form.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::thread::CpuSet;

use super::Cpu;
use crate::stock::PMI_FD;

/// The limit that this process was given, which ranks get back.
static FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Lets the process open as many files as it may: each rank takes up to four.
pub fn raise_file_limit() {
    let limit = *FILE_LIMIT.get_or_init(|| rustix::process::getrlimit(Resource::Nofile));
    let raised = Rlimit {
        current: limit.maximum,
        ..limit
    };
    // If this is refused, a job that runs out says so.
    let _ = rustix::process::setrlimit(Resource::Nofile, raised);
}

/// Makes room for `count` descriptors. Growing the table later, once the process has threads, costs
/// an RCU grace period each time: ten milliseconds or more at 64 descriptors, 128, and so on.
pub fn reserve_descriptors(count: u16) {
    let _ = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stderr(), i32::from(count) - 1);
}

/// The version of this host's glibc.
pub fn glibc_version() -> Option<&'static str> {
    #[cfg(target_env = "gnu")]
    // SAFETY: glibc returns a static C string.
    return unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }
        .to_str()
        .ok();
    #[cfg(not(target_env = "gnu"))]
    None
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid set, and `fill` is `sigfillset` or `sigemptyset`.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Returns the mask that was in force.
fn set_signal_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut old = *mask;
    // SAFETY: both point to valid sets.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut old) };
    old
}

/// Runs `child` in a copy of this process that has all signals blocked, and no descriptors but
/// `kept` and an empty standard three.
///
/// Going without an exec saves a quarter of a small job's time, and lets any program embed a
/// daemon. In return `child` must take no lock that another thread may have held: it may
/// allocate, which the C library makes safe, but not log or read the environment.
pub fn fork(kept: [OwnedFd; 2], child: impl FnOnce([OwnedFd; 2])) -> io::Result<Pid> {
    let old_mask = set_signal_mask(&signal_set(libc::sigfillset));
    // SAFETY: the child keeps the rule above, and exits without returning into its copy of the
    // caller, whose descriptors it has closed.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            if isolate(&kept).is_ok() {
                child(kept);
            }
        }));
        // SAFETY: always safe. Unlike `exit` it runs none of the parent's handlers.
        unsafe { libc::_exit(0) };
    }
    let error = io::Error::last_os_error();
    set_signal_mask(&old_mask);
    Pid::from_raw(pid.max(0)).ok_or(error)
}

/// Sheds the parent's descriptors and signal handlers.
fn isolate(kept: &[OwnedFd; 2]) -> io::Result<()> {
    let [a, b] = kept.each_ref().map(|fd| fd.as_raw_fd().cast_unsigned());
    let (low, high) = (a.min(b), a.max(b));
    close_between(3, low);
    close_between(low + 1, high);
    close_between(high + 1, c_uint::MAX);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: no handler is installed, and a number that cannot be changed is refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

fn close_between(first: c_uint, end: c_uint) {
    // SAFETY: the owners of these descriptors belong to the parent, and never run in this copy.
    if first >= end || unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } == 0 {
        return;
    }
    // Linux before 5.9, or a container that filters the call.
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten();
    let open: Vec<c_uint> = entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| (first..end).contains(fd)) {
        // SAFETY: as above.
        unsafe { libc::close(fd.cast_signed()) };
    }
}

/// A descriptor that is readable while SIGCHLD, which must be blocked, is pending.
pub fn child_signals() -> io::Result<File> {
    let mut set = signal_set(libc::sigemptyset);
    // SAFETY: `set` is a valid set.
    let fd = unsafe {
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
    };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// Everything that a new process is given.
pub struct Image<'a> {
    pub path: &'a CStr,
    pub args: &'a [CString],
    pub env: &'a [&'a CStr],
    pub directory: &'a CStr,
    /// `None` leaves it the keeper's empty input.
    pub stdin: Option<BorrowedFd<'a>>,
    pub stdout: BorrowedFd<'a>,
    pub stderr: BorrowedFd<'a>,
    pub pmi: BorrowedFd<'a>,
    pub cpu: Option<Cpu>,
}

/// What [`spawn`] shares with the child until that has called exec.
struct Handover<'a> {
    image: &'a Image<'a>,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    error: Option<Errno>,
}

/// Starts a process in a group of its own, which dies with the caller.
///
/// This is `posix_spawn`, which cannot set the affinity or the parent-death signal. The caller
/// has one thread, with all signals blocked.
pub fn spawn(image: &Image<'_>) -> Result<Pid, Errno> {
    let args = image.args.iter().map(|arg| arg.as_ptr());
    let env = image.env.iter().map(|variable| variable.as_ptr());
    let mut handover = Handover {
        image,
        args: args.chain([ptr::null()]).collect(),
        env: env.chain([ptr::null()]).collect(),
        error: None,
    };
    // Of `u128`, for the 16-byte alignment that stacks need.
    let mut stack = Box::<[u128]>::new_uninit_slice(4096);
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends us until the child has called exec or exited, so `handover`
    // and `stack` are its alone for as long as it uses them.
    let pid = unsafe { libc::clone(enter, top, flags, (&raw mut handover).cast()) };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(last_errno)?;
    handover.error.map_or(Ok(pid), Err)
}

extern "C" fn enter(handover: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Handover`, and sleeps while we use it.
    let handover = unsafe { &mut *handover.cast::<Handover<'_>>() };
    handover.error = Some(match set_up(handover.image) {
        Ok(()) => {
            let path = handover.image.path.as_ptr();
            // SAFETY: both lists end in null, and hold C strings that `image` keeps alive.
            unsafe { libc::execve(path, handover.args.as_ptr(), handover.env.as_ptr()) };
            last_errno()
        }
        Err(error) => error,
    });
    127
}

/// Runs in the keeper's memory, so it makes system calls and nothing else.
fn set_up(image: &Image<'_>) -> Result<(), Errno> {
    rustix::process::setpgid(None, None)?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    image.stdin.map_or(Ok(()), rustix::stdio::dup2_stdin)?;
    rustix::stdio::dup2_stdout(image.stdout)?;
    rustix::stdio::dup2_stderr(image.stderr)?;
    // SAFETY: this process has its own table of descriptors, and needs no other one before the exec.
    // The second call is for a socket that has the number already.
    if unsafe {
        libc::dup2(image.pmi.as_raw_fd(), PMI_FD) < 0 || libc::fcntl(PMI_FD, libc::F_SETFD, 0) < 0
    } {
        return Err(last_errno());
    }
    rustix::process::chdir(image.directory)?;
    if let Some(&limit) = FILE_LIMIT.get() {
        // It fails only if somebody has lowered the hard limit since.
        let _ = rustix::process::setrlimit(Resource::Nofile, limit);
    }
    if let Some(cpu) = image.cpu {
        // The CPU may have been taken from the daemon since it started; any other will do.
        let _ = move_to(cpu);
    }
    set_signal_mask(&signal_set(libc::sigemptyset));
    Ok(())
}

fn move_to(cpu: Cpu) -> Result<(), Errno> {
    let all = rustix::thread::sched_getaffinity(None)?;
    let mut one = CpuSet::new();
    one.set(cpu.number);
    rustix::thread::sched_setaffinity(None, &one)?;
    // Before the exec, since programs size their thread pools by the set that they find.
    if !cpu.pinned {
        rustix::thread::sched_setaffinity(None, &all)?;
    }
    Ok(())
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}
