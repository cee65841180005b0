//! The port that ranks were told of, and the copying from it to the port that libpmix chooses.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::strangers::Owners;

/// A client names its world within this many bytes.
const MAX_GREETING: usize = 4096;
/// Clients greet at once, but a crowded host may be slow to run them.
const GREETING_TIME: Duration = Duration::from_secs(60);
/// How long callers wait when descriptors or threads have run out.
const RESPITE: Duration = Duration::from_millis(20);

/// Passes on each caller that is a process of `job`, for ever. No caller can make this fail.
pub fn keep(listener: &TcpListener, job: &str, pass: impl Fn(Client) + Clone + Send + 'static) {
    let owners = Owners::new(listener);
    let hear = |socket: TcpStream| {
        if owners.is_stranger(&socket) {
            return Ok(());
        }
        let (job, pass) = (job.to_owned(), pass.clone());
        background(move || Client::admit(socket, &job).into_iter().for_each(pass))
    };
    for socket in listener.incoming() {
        if socket.and_then(hear).is_err() {
            thread::sleep(RESPITE);
        }
    }
}

/// A connection from one of the job's processes.
pub struct Client {
    socket: TcpStream,
    greeting: Vec<u8>,
    /// The name of its world.
    pub world: String,
}

impl Client {
    /// Reads until the peer has named a world of `job`. Anybody else is hung up on.
    fn admit(mut socket: TcpStream, job: &str) -> Option<Self> {
        socket.set_read_timeout(Some(GREETING_TIME)).ok()?;
        let (mut greeting, mut len) = (vec![0; MAX_GREETING], 0);
        let world = loop {
            len += socket
                .read(&mut greeting[len..])
                .ok()
                .filter(|&len| len > 0)?;
            if let Some(world) = world_in(&greeting[..len], job) {
                break world;
            }
        };
        greeting.truncate(len);
        socket.set_read_timeout(None).ok()?;
        Some(Self {
            socket,
            greeting,
            world,
        })
    }

    /// Copies both ways until either side hangs up.
    pub fn join(self, mut server: TcpStream) -> io::Result<()> {
        server.set_nodelay(true)?;
        self.socket.set_nodelay(true)?;
        server.write_all(&self.greeting)?;
        let ends = [self.socket, server].map(Arc::new);
        for [from, to] in [[0, 1], [1, 0]].map(|way| way.map(|end| Arc::clone(&ends[end]))) {
            background(move || {
                let _ = io::copy(&mut &*from, &mut &*to);
                let _ = to.shutdown(Shutdown::Write);
            })?;
        }
        Ok(())
    }
}

/// Every version sends the name as a C string.
fn world_in(greeting: &[u8], job: &str) -> Option<String> {
    let start = (greeting.windows(job.len())).position(|bytes| bytes == job.as_bytes())?;
    let name = std::ffi::CStr::from_bytes_until_nul(&greeting[start..]).ok()?;
    Some(name.to_str().ok()?.to_owned())
}

pub fn background(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // With a size given, the environment is not read, whose lock the fork may have caught held.
    thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(work)
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_of_this_job_is_a_greeting() {
        assert_eq!(
            world_in(b"\x01native\0job@12\0\0", "job").unwrap(),
            "job@12"
        );
        assert_eq!(world_in(b"\x01native\0job@1", "job"), None);
        assert_eq!(world_in(b"GET / HTTP/1.1\0", "job"), None);
    }
}
