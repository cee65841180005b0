//! The daemon's handle on a job's PMIx service: first a port, and a process once somebody calls.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use mio::Interest;
use pmi::World;
use pmix::{Order, Report, Setup};
use rustix::process::{Pid, Signal, WaitOptions};

use super::socket::Socket;
use crate::keeper;
use crate::watch::{Source, Watcher};

#[derive(Default)]
pub struct Helper {
    /// Until the process has it.
    listener: Option<TcpListener>,
    pub address: Option<SocketAddr>,
    process: Option<Pid>,
    socket: Socket,
    received: Vec<u8>,
    /// Orders from before the process was started.
    early: Vec<u8>,
}

impl Helper {
    /// Opens the port, unless that has been done.
    pub fn listen(&mut self, watcher: Watcher<'_>) -> io::Result<()> {
        if self.address.is_none() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            // Binding works on an interface that is down, where callers would wait for minutes.
            let is_up = |own: &if_addrs::Interface| own.ip() == address.ip() && own.is_oper_up();
            if if_addrs::get_if_addrs().is_ok_and(|all| !all.iter().any(is_up)) {
                return Err(io::ErrorKind::NetworkDown.into());
            }
            watcher.watch(listener.as_fd(), Source::Pmix, Interest::READABLE)?;
            (self.address, self.listener) = (Some(address), Some(listener));
        }
        Ok(())
    }

    /// Whether an event can only be the first caller.
    pub fn is_wanted(&self) -> bool {
        self.listener.is_some()
    }

    pub fn start(
        &mut self,
        watcher: Watcher<'_>,
        setup: Setup,
        worlds: &[Arc<World>],
    ) -> io::Result<()> {
        let listener = self.listener.take().expect("it is wanted");
        // The process's copy would keep the events coming.
        watcher.forget(listener.as_fd())?;
        let (ours, theirs) = UnixStream::pair()?;
        watcher.watch(
            ours.as_fd(),
            Source::Pmix,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        self.process = Some(keeper::fork(
            [theirs.into(), listener.into()],
            |[socket, listener]| {
                // Out of reach of the terminal's signals, and of those meant for the daemon by name.
                let _ = rustix::process::setsid();
                let _ = rustix::thread::set_name(c"mpi-pmix");
                pmix::serve(setup, socket.into(), listener.into())
            },
        )?);
        self.socket = Socket::new(ours.into());
        worlds.iter().for_each(|world| self.add_world(world));
        self.socket.send(&std::mem::take(&mut self.early));
        Ok(())
    }

    pub fn add_world(&mut self, world: &World) {
        if self.socket.is_open() {
            self.socket.send(&pmix::frame(&Order::World(world.clone())));
        }
    }

    pub fn send(&mut self, order: &Order) {
        match self.process.is_none() {
            true => self.early.extend(pmix::frame(order)),
            false => self.socket.send(&pmix::frame(order)),
        }
    }

    pub fn on_ready(&mut self) {
        self.socket.readable = self.socket.is_open();
        self.socket.flush();
    }

    pub fn is_readable(&self) -> bool {
        self.socket.readable
    }

    /// All that the process has said so far. It says only what a rank then waits for, so this ends.
    pub fn read(&mut self, buffer: &mut [u8]) -> Vec<Report> {
        let was_open = self.socket.is_open();
        while self.socket.readable {
            self.received.extend(self.socket.read(buffer));
        }
        let mut reports = Vec::new();
        while let Some(report) = pmix::unframe(&mut self.received).transpose() {
            match report {
                Ok(report) => reports.push(report),
                Err(_) => (self.socket, self.received) = Default::default(),
            }
        }
        if was_open && !self.socket.is_open() {
            let why = "the process that serves PMIx has died; --trace-pmi shows what it did last";
            reports.push(Report::Failed(why.into()));
        }
        reports
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            // It holds nothing of value, and libpmix may hang rather than stop.
            let _ = rustix::process::kill_process(process, Signal::KILL);
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(process), WaitOptions::empty())
            });
        }
    }
}
