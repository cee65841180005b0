//! Keeps a plain job's UDP socket open between commands.
//!
//! A proxy knows a job by its port, and a Recv cannot be taken back. So a small background process
//! holds the socket and lends it to each command: no other program can take the port, and replies
//! that come late wait in the socket.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "hold-port";
/// As long as an mpiproxy keeps a silent client's workers by default.
const LIFETIME: Duration = mpiproxy::DEFAULT_ABANDON_AFTER;
const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The holder ends when this file is gone or long unchanged.
    state_file: PathBuf,
}

fn address(port: u16) -> io::Result<SocketAddr> {
    let user = rustix::process::geteuid().as_raw();
    SocketAddr::from_abstract_name(format!("mpiproxy-{user}-plain-{port}"))
}

/// An abstract address has no permissions of its own.
fn is_same_user(stream: &UnixStream) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// Starts a holder of `socket`.
pub fn start(socket: &UdpSocket, state_file: &Path) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&address(socket.local_addr()?.port())?)?;
    Command::new(std::env::current_exe()?)
        .arg0("mpihost")
        .arg(COMMAND)
        .arg(state_file)
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(socket.try_clone()?))
        .stdout(OwnedFd::from(listener))
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}

/// The socket on `port`, if a holder has it. Asking also makes the holder look at its file.
pub fn borrow(port: u16) -> Option<UdpSocket> {
    let stream = UnixStream::connect_addr(&address(port).ok()?)
        .ok()
        .filter(is_same_user)?;
    stream
        .set_read_timeout(Some(Duration::from_secs(10)))
        .ok()?;
    let socket = channel::receive_descriptor(&stream).ok()?;
    socket.map(UdpSocket::from)
}

/// The holder itself. Standard input is the socket, and standard output the listener.
pub fn run(Arguments { state_file }: &Arguments) -> Result<ExitCode> {
    let socket = io::stdin();
    let listener = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    set_socket_timeout(&listener, Timeout::Recv, Some(CHECK_EVERY))?;
    while let Ok(changed) = state_file.metadata().and_then(|file| file.modified()) {
        if changed.elapsed().is_ok_and(|age| age > LIFETIME) {
            std::fs::remove_file(state_file)?;
        } else if let Some((stream, _)) = listener
            .accept()
            .ok()
            .filter(|(stream, _)| is_same_user(stream))
        {
            // The borrower may have gone.
            channel::send_descriptor(&stream, &socket).ok();
        }
    }
    Ok(ExitCode::SUCCESS)
}
