//! Lets a user look at their own jobs on embedded daemons, which have no port.
//!
//! Each such daemon listens on an abstract Unix socket, which leaves no file. Anybody can reach or
//! make such a socket, so both ends check that the other is the same user. A connection carries one
//! query and its reply.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wire::control::{MAX_MESSAGE, VERSION};
use wire::inspect::{Query, Reply};

use super::Lookout;

/// How long the daemon waits for a query, and for its reply to be read.
const PATIENCE: Duration = Duration::from_secs(1);

/// Serves queries on a thread of its own until it is dropped.
pub struct Hatch(Arc<UnixListener>);

impl Hatch {
    pub(crate) fn open(lookout: Lookout, instance: u64) -> io::Result<Self> {
        let address = SocketAddr::from_abstract_name(name(instance))?;
        let listener = Arc::new(UnixListener::bind_addr(&address)?);
        let hatch = Self(Arc::clone(&listener));
        thread::Builder::new()
            .name("lookout".into())
            .spawn(move || {
                for stream in listener.incoming().map_while(Result::ok) {
                    let served = prepare(&stream, PATIENCE)
                        .and_then(|()| receive(&stream))
                        .and_then(|query| send(&stream, &lookout.reply(query)));
                    served.unwrap_or_else(|cause| log::debug!("a local query has failed: {cause}"));
                }
            })?;
        Ok(hatch)
    }
}

impl Drop for Hatch {
    fn drop(&mut self) {
        // This ends the thread's `accept`.
        let _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both);
    }
}

/// The embedded daemons that seem to be this user's.
pub fn instances() -> io::Result<BTreeSet<u64>> {
    let (sockets, prefix) = (fs::read("/proc/net/unix")?, format!("@{}", prefix()));
    let instance = |line: &str| u64::from_str_radix(line.split_once(&prefix)?.1, 16).ok();
    Ok(String::from_utf8_lossy(&sockets)
        .lines()
        .filter_map(instance)
        .collect())
}

pub fn ask(instance: u64, query: Query, patience: Duration) -> io::Result<Reply> {
    // Connecting to a socket whose owner accepts nothing would block for ever.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(
        &socket,
        &SocketAddrUnix::new_abstract_name(name(instance).as_bytes())?,
    )?;
    let stream = UnixStream::from(socket);
    stream.set_nonblocking(false)?;
    prepare(&stream, patience)?;
    send(&stream, &query)?;
    receive(&stream)
}

fn prefix() -> String {
    format!(
        "mpiproxy-jobs-{VERSION}-{}-",
        rustix::process::geteuid().as_raw()
    )
}

fn name(instance: u64) -> String {
    format!("{}{instance:016x}", prefix())
}

fn prepare(stream: &UnixStream, patience: Duration) -> io::Result<()> {
    if rustix::net::sockopt::socket_peercred(stream)?.uid != rustix::process::geteuid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))
}

fn send(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_stdvec(value).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE as u64).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::UnexpectedEof.into())
}
