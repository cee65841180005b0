//! A process's side of PMI, as far as our library needs it under another launcher.
//!
//! Requests and replies go in lock step: write what [`Client::call`] returns, then feed
//! [`Client::receive`] until it yields the reply.

use crate::message::{Dialect, Malformed, Message, Splitter, excerpt};
use crate::{Bytes, Rank};

/// What a process asks of its launcher. Keys and values are single words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call<'a> {
    /// The first call. It settles the dialect.
    Init,
    /// Gives the number of the process's program. PMI-2 needs it to come second.
    Introduce(Rank),
    /// Gives the name of the key-value space, which puts and gets need to have been asked for.
    WorldName,
    Put(&'a str, &'a str),
    Barrier,
    Get(&'a str),
    Finalize,
    /// It has no reply.
    Abort(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its reply makes no sense: {0}")]
    Malformed(#[from] Malformed),
    #[error("it answered \"{0}\"")]
    Refused(String),
}

pub struct Client {
    dialect: Dialect,
    /// Slurm's name for the job, which it wants back.
    job: Option<Bytes>,
    world: Bytes,
    input: Splitter,
}

impl Client {
    /// `dialect` is the highest to offer, and `job` the value of `PMI_JOBID`.
    pub fn new(dialect: Dialect, job: Option<Bytes>) -> Self {
        Self {
            dialect,
            job,
            world: Vec::new(),
            input: Splitter::default(),
        }
    }

    /// The bytes to send.
    pub fn call(&self, call: Call<'_>) -> Bytes {
        use Dialect::{One, Two};
        let new =
            |one, two| Message::new(self.dialect, if self.dialect == One { one } else { two });
        let message = match (call, self.dialect) {
            (Call::Init, dialect) => Message::new(One, "init")
                .with("pmi_version", if dialect == One { "1" } else { "2" })
                .with("pmi_subversion", if dialect == One { "1" } else { "0" }),
            (Call::Introduce(_), One) => Message::new(One, "get_appnum"),
            (Call::Introduce(rank), Two) => Message::new(Two, "fullinit")
                .with("pmijobid", self.job.as_deref().unwrap_or_default())
                .with_number("pmirank", rank)
                .with("threaded", "FALSE"),
            (Call::WorldName, _) => new("get_my_kvsname", "job-getid"),
            (Call::Put(key, value), One) => (Message::new(One, "put").with("kvsname", &self.world))
                .with("key", key)
                .with("value", value),
            (Call::Put(key, value), Two) => Message::new(Two, "kvs-put")
                .with("key", key)
                .with("value", value),
            (Call::Barrier, _) => new("barrier_in", "kvs-fence"),
            (Call::Get(key), One) => Message::new(One, "get")
                .with("kvsname", &self.world)
                .with("key", key),
            (Call::Get(key), Two) => (Message::new(Two, "kvs-get").with("jobid", &self.world))
                .with("srcid", "-1")
                .with("key", key),
            (Call::Finalize, _) => new("finalize", "finalize"),
            (Call::Abort(code), One) => Message::new(One, "abort").with_number("exitcode", code),
            (Call::Abort(code), Two) => (Message::new(Two, "abort").with("isworld", "TRUE"))
                .with("msg", format!("MPI_Abort with code {code}"))
                .with_number("exitcode", code),
        };
        message.encode()
    }

    /// Takes bytes of the reply to `call`. Once it is whole, returns what the call gives, if anything.
    pub fn receive(&mut self, call: Call<'_>, bytes: &[u8]) -> Result<Option<Bytes>, Error> {
        self.input.feed(bytes);
        let Some(bytes) = self.input.next()? else {
            return Ok(None);
        };
        let reply = Message::parse(bytes)?;
        let has_failed = reply.get("rc").is_some_and(|code| code != b"0");
        if has_failed || (reply.get("found").is_some() && !reply.is_true("found")) {
            return Err(Error::Refused(excerpt(bytes.trim_ascii())));
        }
        Ok(Some(match call {
            Call::Init => {
                if reply
                    .number::<u32>("pmi_version")
                    .is_ok_and(|version| version < 2)
                {
                    self.dialect = Dialect::One;
                }
                Vec::new()
            }
            Call::Introduce(_) => reply.bytes("appnum")?,
            Call::WorldName => {
                self.world = reply.bytes("jobid").or_else(|_| reply.bytes("kvsname"))?;
                self.world.clone()
            }
            Call::Get(_) => reply.bytes("value")?,
            Call::Put(..) | Call::Barrier | Call::Finalize | Call::Abort(_) => Vec::new(),
        }))
    }
}
