//! A plain job that several commands carry on in turn. Its id is its UDP port.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpihost::client::rank_zero::{
    Error, PlainJob, PlainState, PlainWorker, RankZero, Sink, Stream, Wait,
};
use mpihost::hosts::{Entry, Host, Slots};
use mpiproxy::folders;

use super::holder;
use crate::command::{HostOptions, Usage};

/// A waiting Recv lets other commands have the job after this much silence.
const TURN: Duration = Duration::from_millis(50);

/// Starts `command` on every entry, or on the first `wanted`, and returns the job's id.
pub fn start(
    hosts: &HostOptions,
    wanted: Option<u32>,
    command: &[OsString],
    timeout: Duration,
) -> Result<u16> {
    let job = PlainJob::start(&workers(hosts, wanted)?, command, timeout)?;
    let port = job.socket().local_addr()?.port();
    let path = state_file(port)?;
    folders::write_atomically(&path, &postcard::to_stdvec(job.state())?, 0o600)?;
    holder::start(job.socket(), &path)
        .context("cannot start the process that holds the job's port")?;
    Ok(port)
}

/// One worker for each `ip:port:core`, and one on core 0 for each slot of any other entry.
fn workers(hosts: &HostOptions, wanted: Option<u32>) -> Result<Vec<PlainWorker>> {
    let no_hosts =
        || Usage("--plain needs proxies: pass -f FILE, with one ip:port:core a line".into());
    let entries = hosts.entries()?.ok_or_else(no_hosts)?;
    let mut workers = Vec::new();
    for Entry { host, slots, .. } in &entries {
        let proxy = resolve(host)?;
        let (core, count) = match *slots {
            Slots::Core(core) => (core, 1),
            Slots::Count(count) => (0, count),
            Slots::Unstated if entries.len() == 1 => (0, wanted.unwrap_or(1)),
            Slots::Unstated => (0, 1),
        };
        let core = u16::try_from(core)
            .map_err(|_| Usage(format!("core {core} is over the protocol's 65535")))?;
        workers.extend(
            (0..count)
                .map(|_| PlainWorker { proxy, core })
                .take(usize::from(u16::MAX).saturating_sub(workers.len())),
        );
    }
    if let Some(wanted) = wanted {
        let (wanted, places) = (wanted as usize, workers.len());
        if wanted > places {
            return Err(Usage(format!(
                "-n asks for {wanted} workers, and the hosts have places for {places}; add lines"
            ))
            .into());
        }
        workers.truncate(wanted);
    }
    Ok(workers)
}

/// Plain requests cannot be tried on several addresses, so IPv4 is preferred, as FreeNOS has no other.
fn resolve(host: &Host) -> Result<SocketAddr> {
    let found = (
        host.address.as_ref().unwrap_or(&host.name).as_str(),
        host.port(),
    )
        .to_socket_addrs();
    let first = found.and_then(|all| {
        all.min_by_key(SocketAddr::is_ipv6)
            .ok_or(io::ErrorKind::NotFound.into())
    });
    first.with_context(|| {
        format!(
            "cannot find host {}; check its spelling, or give its address",
            host.name
        )
    })
}

fn state_file(port: u16) -> Result<PathBuf> {
    Ok(folders::cache()?.join("plain").join(port.to_string()))
}

/// A started job. Each operation locks its state file, loads it, and saves it again.
pub struct SharedJob {
    path: PathBuf,
    file: File,
    socket: UdpSocket,
    timeout: Duration,
}

impl SharedJob {
    pub fn open(id: &str, hosts: &HostOptions, timeout: Duration) -> Result<Self> {
        let port = id.parse().ok().filter(|&port| port != 0);
        let port = port.ok_or_else(|| {
            Usage(format!(
                "{id:?} is not a job id from `mpihost exec --plain`"
            ))
        })?;
        let path = state_file(port)?;
        if !path.exists() {
            let lost =
                || format!("plain job {port} is not known here; if it still runs, name its hosts");
            let state = PlainState::new(&workers(hosts, None).with_context(lost)?)?;
            folders::write_atomically(&path, &postcard::to_stdvec(&state)?, 0o600)?;
        }
        let file = File::options().read(true).write(true).open(&path)?;
        file.lock()?;
        let socket = holder::borrow(port).map_or_else(|| Self::rebind(&file, &path, port), Ok);
        file.unlock()?;
        let socket = socket.with_context(|| format!("cannot use the job's UDP port {port}"))?;
        Ok(Self {
            path,
            file,
            socket,
            timeout,
        })
    }

    /// Replaces a holder that has gone.
    fn rebind(file: &File, path: &Path, port: u16) -> io::Result<UdpSocket> {
        let socket = load(file)?.bind(port)?;
        holder::start(&socket, path)?;
        Ok(socket)
    }

    fn turn<T>(&self, act: impl FnOnce(&mut PlainJob) -> Result<T, Error>) -> Result<T, Error> {
        self.file.lock()?;
        let mut job = PlainJob::resume(self.socket.try_clone()?, load(&self.file)?, self.timeout);
        let outcome = act(&mut job);
        let state = postcard::to_stdvec(job.state()).map_err(io::Error::other)?;
        self.file.write_all_at(&state, 0)?;
        self.file.set_len(state.len() as u64)?;
        self.file.unlock()?;
        outcome
    }
}

fn load(mut file: &File) -> io::Result<PlainState> {
    let mut bytes = Vec::new();
    io::Seek::rewind(&mut file)?;
    file.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes)
        .map_err(|_| io::Error::other("the job's saved state is damaged; start it again"))
}

impl RankZero for SharedJob {
    fn send_bytes(&mut self, stream: Stream, elements: &[u8]) -> Result<(), Error> {
        self.turn(|job| job.send_bytes(stream, elements))
    }

    fn recv_bytes(
        &mut self,
        stream: Stream,
        count: usize,
        wait: Wait<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let timeout = wait.timeout.unwrap_or(self.timeout);
        let brief = Wait {
            timeout: Some(TURN),
            ..wait
        };
        let (mut spooled, mut last_progress) = (0, Instant::now());
        loop {
            let outcome = self.turn(|job| {
                let outcome = job.recv_bytes(stream, count, brief, sink);
                if std::mem::replace(&mut spooled, job.spooled(stream.rank)) < spooled {
                    last_progress = Instant::now();
                }
                outcome
            });
            match outcome {
                Err(Error::Silence {
                    proxy,
                    operation,
                    rank,
                    ..
                }) if last_progress.elapsed() >= timeout => {
                    return Err(Error::Silence {
                        proxy,
                        operation,
                        rank,
                        waited: timeout,
                    });
                }
                // Locks are not handed over in order, so give a waiting command time to wake.
                Err(Error::Silence { .. }) => std::thread::sleep(TURN / 10),
                outcome => return outcome,
            }
        }
    }

    fn terminate(&mut self) -> Result<Vec<String>, Error> {
        let notes = self.turn(PlainJob::terminate)?;
        fs::remove_file(&self.path)?;
        // Wakes the holder, and waits until it has let go of the port.
        let port = self.socket.local_addr()?.port();
        (0..10).all(|_| holder::borrow(port).is_some());
        Ok(notes)
    }
}
