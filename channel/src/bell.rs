//! Sleeping until another seat has news, and waking a seat that sleeps.
//!
//! A process that waits only for rings sleeps on a futex. One that also waits for sockets sleeps in
//! `poll`, and is woken by an empty datagram to an abstract Unix socket, so that no descriptors
//! need passing. Anybody can send such a datagram; it causes one look at the rings.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;
use rustix::thread::futex;

use crate::alarm::{Alarm, Awaited, Bed, Event};
use crate::atomic::Ordering::Relaxed;
use crate::board::Board;
use crate::region::Region;
use crate::seat::{Phase, Seat};

/// More than the kernel queues on a Unix datagram socket, yet a bound against a flood.
const MAX_DRAINED: usize = 1024;

/// What this process sends wake-ups from.
static SHARED: OnceLock<UnixDatagram> = OnceLock::new();

/// One seat's means to sleep.
#[derive(Debug)]
pub struct Bell {
    region: Arc<Region>,
    seat: usize,
    socket: Option<UnixDatagram>,
}

impl Bell {
    /// A bell for a process that waits only for rings.
    pub fn on_futex(region: Arc<Region>, seat: usize) -> Self {
        Self {
            region,
            seat,
            socket: None,
        }
    }

    /// A bell for a process that also waits for descriptors.
    pub fn on_socket(region: Arc<Region>, seat: usize) -> io::Result<Self> {
        let mut name = [0; 8];
        rustix::rand::getrandom(&mut name, rustix::rand::GetRandomFlags::empty())?;
        let name = u64::from_ne_bytes(name);
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(socket_name(name))?)?;
        socket.set_nonblocking(true)?;
        if SHARED.get().is_none() {
            let _ = SHARED.set(UnixDatagram::unbound()?);
        }
        region.seat(seat).bell_name.store(name, Relaxed);
        Ok(Self {
            region,
            seat,
            socket: Some(socket),
        })
    }

    /// Asks to be woken. Look for work once more between this and `sleep`.
    pub fn arm(&self, awaited: Awaited) {
        let bed = match &self.socket {
            Some(socket) => {
                (0..MAX_DRAINED)
                    .take_while(|_| socket.recv(&mut []).is_ok())
                    .for_each(drop);
                Bed::Socket
            }
            None => Bed::Futex,
        };
        self.alarm().set(awaited, bed);
    }

    pub fn disarm(&self) {
        self.alarm().clear();
    }

    /// Sleeps until woken, until `timeout`, or (on a socket) until one of `others` is readable.
    /// It may return early.
    pub fn sleep(&self, others: &[BorrowedFd<'_>], timeout: Duration) {
        let timeout = Timespec::try_from(timeout).ok();
        // Errors are time-outs, signals and wake-ups that came first: all mean "look again".
        match &self.socket {
            Some(socket) => {
                let fds = others.iter().copied().chain([socket.as_fd()]);
                let mut fds: Vec<_> = fds
                    .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                    .collect();
                let _ = rustix::event::poll(&mut fds, timeout.as_ref());
            }
            None => {
                let word = &self.alarm().0;
                if let armed @ 1.. = word.load(Relaxed) {
                    let _ = futex::wait(word, futex::Flags::empty(), armed, timeout.as_ref());
                }
            }
        }
    }

    /// Wakes the thread of this process that has armed the bell, if one has.
    pub fn ring(&self) {
        let seat = self.region.seat(self.seat);
        if let Some(bed) = seat.alarm.trip(Event::Message) {
            wake(seat, bed);
        }
    }

    /// This seat's view of the notice board, whose posters ring the bells.
    pub fn board(&self) -> Board {
        Board::new(Arc::clone(&self.region), self.seat)
    }

    /// Shows the other seats where this one runs.
    pub fn note_cpu(&self, cpu: usize) {
        let (word, value) = (
            &self.region.seat(self.seat).cpu,
            u32::try_from(cpu + 1).unwrap_or(0),
        );
        // Senders keep this line cached, so it is written only for news.
        if word.load(Relaxed) != value {
            word.store(value, Relaxed);
        }
    }

    /// Where the other ranks that are in MPI last waited.
    pub fn others_cpus(&self) -> impl Iterator<Item = usize> {
        let others = (0..self.region.ranks()).filter(|&seat| seat != self.seat);
        let seats = others.map(|seat| self.region.seat(seat));
        seats
            .filter(|seat| seat.phase() == Phase::Active)
            .filter_map(|seat| (seat.cpu.load(Relaxed) as usize).checked_sub(1))
    }

    /// Marks the seat as aborted and wakes the daemon, which would not see this process exit if a
    /// script had started it.
    pub fn announce_abort(&self, code: i32) {
        self.region.seat(self.seat).set_phase(Phase::Aborted(code));
        wake(self.region.seat(self.region.ranks()), Bed::Socket);
    }

    pub(crate) fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(AsFd::as_fd)
    }

    fn alarm(&self) -> &Alarm {
        &self.region.seat(self.seat).alarm
    }
}

/// Wakes a seat whose alarm the caller has tripped. Never blocks.
#[cold]
pub(crate) fn wake(seat: &Seat, bed: Bed) {
    // A failure means that the sleeper has gone, or has a wake-up waiting already.
    match bed {
        Bed::Futex => drop(futex::wake(&seat.alarm.0, futex::Flags::empty(), 1)),
        Bed::Socket => drop(send_wake_up(seat.bell_name.load(Relaxed))),
    }
}

fn send_wake_up(name: u64) -> io::Result<()> {
    let address = rustix::net::SocketAddrUnix::new_abstract_name(socket_name(name).as_bytes())?;
    // Unread wake-ups count against their sender's buffer, so stopped ranks can fill the shared
    // socket. A fresh one then gets through.
    let send =
        |socket: &UnixDatagram| rustix::net::sendto(socket, &[], SendFlags::DONTWAIT, &address);
    if SHARED
        .get()
        .is_none_or(|socket| send(socket) == Err(rustix::io::Errno::AGAIN))
    {
        let fresh = UnixDatagram::unbound()?;
        send(&fresh)?;
        let _ = SHARED.set(fresh);
    }
    Ok(())
}

fn socket_name(name: u64) -> String {
    format!("mpiproxy-bell-{name:016x}")
}
