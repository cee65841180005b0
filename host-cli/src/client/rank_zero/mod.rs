//! Lets a program outside a job play its rank 0.
//!
//! [`Master`] does so inside the link, for a job started with `Job::master`. [`PlainJob`] does so in
//! FreeNOS's bare datagrams. Both are a [`RankZero`].

mod keyed;
mod plain;

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytemuck::Pod;
use wire::Rank;
use wire::control::JobId;
pub use wire::header::Datatype;
use wire::header::Operation;
pub use wire::master::MAX_RECV;

pub use keyed::Master;
pub use plain::{MAX_COMMAND, PLAIN_TIMEOUT, PlainJob, PlainState, PlainWorker};

/// Why rank 0 could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] super::Error),
    #[error("{host}: {reason}")]
    Refused { host: String, reason: String },
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot find {wanted} ({reasons}); name the hosts that the job was started on")]
    NotFound { wanted: String, reasons: String },
    #[error("rank {0} is not a worker of this job; workers are numbered from 1")]
    NoRank(Rank),
    #[error("timed out waiting for rank {rank}: {progress}; nothing was consumed")]
    TimedOut { rank: Rank, progress: String },
    #[error("interrupted; nothing was consumed")]
    Interrupted,
    #[error("{len} bytes are not a whole number of {size}-byte elements")]
    PartialElement { len: usize, size: usize },
    #[error("one call can receive at most {} MiB; receive in parts", MAX_RECV >> 20)]
    TooLarge,
    #[error("cannot write what was received, so it stays to be received again: {0}")]
    Sink(io::Error),
    #[error("cannot use the network: {0}")]
    Network(#[from] io::Error),
    #[error("timed out: {proxy} did not answer the {operation} for rank {rank} within {waited:?}; {}", likely_cause(*operation))]
    Silence {
        proxy: SocketAddr,
        operation: Operation,
        rank: Rank,
        waited: Duration,
    },
    #[error("{proxy} failed the {operation} for rank {rank} with result {result}; {}", likely_failure(*operation))]
    Failed {
        proxy: SocketAddr,
        operation: Operation,
        rank: Rank,
        result: u8,
    },
    #[error(
        "the command is {0} bytes long, and FreeNOS's protocol allows {MAX_COMMAND}; shorten it"
    )]
    CommandTooLong(usize),
    #[error(
        "FreeNOS's protocol splits a command at spaces and has no quoting, so it cannot carry {0:?}"
    )]
    BadWord(String),
    #[error("FreeNOS's protocol has no tags; use tag 0")]
    PlainTag,
    #[error(
        "{0} is a FreeNOS proxy or does not answer, and those carry only the types int and byte"
    )]
    PlainType(SocketAddr),
    #[error(
        "core {core} of {proxy} is listed twice, which would hang a FreeNOS proxy; only core 0 can be shared"
    )]
    SharedCore { proxy: SocketAddr, core: u16 },
    #[error("FreeNOS's protocol takes 1 to 65534 workers, not {0}")]
    WorkerCount(usize),
}

/// Plain replies give no reasons, so these name the usual ones.
fn likely_cause(operation: Operation) -> &'static str {
    match operation {
        Operation::Exec => {
            "check that a proxy listens there, that an mpiproxy has --allow-plain for this address, \
             and that on FreeNOS the core exists and is free"
        }
        Operation::Send => "the worker has stopped reading, or the proxy is gone",
        Operation::Recv => {
            "the worker has not sent that much yet, a datagram was lost, or the proxy is gone or blocked. \
             Nothing was consumed: receive again, perhaps with a longer --timeout"
        }
        Operation::Terminate => {
            "the proxy is gone, or is a FreeNOS proxy that waits for its core-0 worker or for an unanswered Recv"
        }
    }
}

fn likely_failure(operation: Operation) -> &'static str {
    match operation {
        Operation::Exec => {
            "the program is missing from its program folder, or cannot be run; its log says which"
        }
        _ => "the worker has exited or is unknown there; the proxy's log says which",
    }
}

/// A Rust type that MPI has a datatype for.
pub trait Element: Pod {
    const DATATYPE: Datatype;
}

macro_rules! elements {
    ($($type:ty => $datatype:ident),*) => {
        $(impl Element for $type {
            const DATATYPE: Datatype = Datatype::$datatype;
        })*
    };
}
elements!(
    i8 => Char, u8 => Byte, i16 => Short, u16 => UnsignedShort, i32 => Int, u32 => Unsigned,
    i64 => Long, u64 => UnsignedLong, f32 => Float, f64 => Double
);

/// The elements that pass between rank 0 and one worker under one tag.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub rank: Rank,
    pub tag: i32,
    pub datatype: Datatype,
}

impl Stream {
    /// How many elements `bytes` holds.
    fn count(self, bytes: &[u8]) -> Result<usize, Error> {
        let (len, size) = (bytes.len(), self.datatype.size());
        len.is_multiple_of(size)
            .then_some(len / size)
            .ok_or(Error::PartialElement { len, size })
    }

    /// How many bytes a Recv of `count` elements yields.
    fn len(self, count: usize) -> Result<usize, Error> {
        count
            .checked_mul(self.datatype.size())
            .filter(|&len| len <= MAX_RECV)
            .ok_or(Error::TooLarge)
    }
}

/// When to give up a Recv. Giving up consumes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait<'a> {
    /// By default a [`Master`] waits for ever, and a [`PlainJob`] for its usual time of silence.
    pub timeout: Option<Duration>,
    /// Set from a signal handler or another thread.
    pub interrupt: Option<&'a AtomicBool>,
}

impl Wait<'_> {
    /// How often the flag is looked at.
    const TICK: Duration = Duration::from_millis(50);

    pub fn is_interrupted(self) -> bool {
        self.interrupt
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// Takes received elements, all at once. They are consumed only if it succeeds.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// What rank 0 can do.
pub trait RankZero {
    /// Sends whole elements. It returns once the worker's host has them, without waiting for a
    /// matching receive.
    fn send_bytes(&mut self, stream: Stream, elements: &[u8]) -> Result<(), Error>;

    /// Receives the next `count` elements, however the worker split them into messages.
    fn recv_bytes(
        &mut self,
        stream: Stream,
        count: usize,
        wait: Wait<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Error>;

    /// Ends the job after a grace period. Returns what is known of workers that had failed.
    fn terminate(&mut self) -> Result<Vec<String>, Error>;

    fn send<T: Element>(&mut self, rank: Rank, tag: i32, values: &[T]) -> Result<(), Error>
    where
        Self: Sized,
    {
        self.send_bytes(
            Stream {
                rank,
                tag,
                datatype: T::DATATYPE,
            },
            bytemuck::cast_slice(values),
        )
    }

    fn recv<T: Element>(
        &mut self,
        rank: Rank,
        tag: i32,
        count: usize,
        wait: Wait<'_>,
    ) -> Result<Vec<T>, Error>
    where
        Self: Sized,
    {
        let mut values = Vec::new();
        self.recv_bytes(
            Stream {
                rank,
                tag,
                datatype: T::DATATYPE,
            },
            count,
            wait,
            &mut |bytes| {
                values = bytes
                    .chunks_exact(size_of::<T>())
                    .map(bytemuck::pod_read_unaligned)
                    .collect();
                Ok(())
            },
        )?;
        Ok(values)
    }
}

fn describe(job: JobId, rank: Option<Rank>) -> String {
    match rank {
        Some(rank) => format!("rank {rank} of job {job}"),
        None => format!("job {job}"),
    }
}
