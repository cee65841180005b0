//! The launcher's key-value store, through the socket that it has left us.

use std::env;
use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pmi::client::Call;
use pmi::{Client, Dialect};
use wire::Rank;

use super::Error;
use crate::runtime::os;

/// How long the launcher gets to act on an abort. If we went first, it would report only our exit.
const ABORT_TIME: Duration = Duration::from_secs(2);

pub struct Store {
    socket: UnixStream,
    client: Client,
    dialect: Dialect,
    rank: Rank,
    /// `MPI_APPNUM`.
    pub program: u32,
}

impl Store {
    pub fn open(fd: RawFd, rank: Rank) -> Result<Self, Error> {
        let socket = UnixStream::from(os::adopt_socket(fd).map_err(Error::Socket)?);
        socket.set_nonblocking(false).map_err(Error::Socket)?;
        // Slurm names the job. Hydra does not, but inherits the name when Slurm starts its proxies.
        let is_hydra = env::var_os("HYDI_CONTROL_FD").is_some();
        let job = env::var_os("PMI_JOBID").filter(|_| !is_hydra);
        let dialect = if job.is_some() {
            Dialect::Two
        } else {
            Dialect::One
        };
        let mut store = Self {
            socket,
            client: Client::new(dialect, job.map(OsStringExt::into_vec)),
            dialect,
            rank,
            program: 0,
        };
        store.call(Call::Init)?;
        let program = store.call(Call::Introduce(rank))?;
        // Slurm says -1.
        store.program = String::from_utf8_lossy(&program).parse().unwrap_or(0);
        store.call(Call::WorldName)?;
        Ok(store)
    }

    /// The process that started this host's ranks.
    pub fn launcher(&self) -> Option<u32> {
        let peer = rustix::net::sockopt::socket_peercred(&self.socket).ok()?;
        peer.pid.as_raw_nonzero().get().try_into().ok()
    }

    /// Stores this rank's `value`, and waits until every rank has done so.
    pub fn share(&mut self, subject: &str, value: &[u8]) -> Result<(), Error> {
        self.call(Call::Put(&key(subject, self.rank), &hex::encode(value)))?;
        self.barrier()
    }

    pub fn fetch(&mut self, subject: &str, rank: Rank) -> Result<Vec<u8>, Error> {
        match self.call(Call::Get(&key(subject, rank))) {
            Err(Error::Protocol(pmi::client::Error::Refused(_))) => Err(Error::Stranger(rank)),
            outcome => hex::decode(outcome?).map_err(|_| Error::Stranger(rank)),
        }
    }

    pub fn barrier(&mut self) -> Result<(), Error> {
        self.call(Call::Barrier).map(drop)
    }

    pub fn finalize(&mut self) {
        // A launcher that has gone needs no goodbye.
        let _ = self.call(Call::Finalize);
    }

    pub fn abort(&mut self, code: i32) {
        if self.socket.set_read_timeout(Some(ABORT_TIME)).is_ok() {
            let _ = self.call(Call::Abort(code));
        }
    }

    /// For an exit without a finalize. Hydra then ends the job, but Slurm would let the rest hang.
    pub fn desert(&mut self) {
        if self.dialect == Dialect::Two {
            eprintln!("mpiproxy: rank {} exits without MPI_Finalize", self.rank);
            self.abort(1);
        }
    }

    fn call(&mut self, call: Call<'_>) -> Result<Vec<u8>, Error> {
        (self.socket.write_all(&self.client.call(call))).map_err(Error::Socket)?;
        let mut buffer = [0; 2048];
        loop {
            let len = match self.socket.read(&mut buffer) {
                Ok(0) => return Err(Error::Socket(io::ErrorKind::UnexpectedEof.into())),
                Ok(len) => len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::Socket(error)),
            };
            if let Some(reply) = self.client.receive(call, &buffer[..len])? {
                return Ok(reply);
            }
        }
    }
}

fn key(subject: &str, rank: Rank) -> String {
    format!("mpiproxy-{subject}-{rank}")
}
