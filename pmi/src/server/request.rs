//! What a process can ask, in either dialect.

use crate::Bytes;
use crate::exchange::{Program, Spawn};
use crate::message::{Dialect, Malformed, Message, excerpt, number};

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Init {
        version: u32,
    },
    /// PMI-2's second greeting.
    FullInit,
    Finalize,
    Abort {
        code: i32,
        text: Option<Bytes>,
    },
    Maxes,
    AppNumber,
    UniverseSize,
    WorldName,
    JobAttribute(Bytes),
    /// Without a world, the process's own is meant.
    Put {
        world: Option<Bytes>,
        key: Bytes,
        value: Bytes,
    },
    Get {
        world: Option<Bytes>,
        key: Bytes,
    },
    Barrier,
    /// Slurm's barrier that hands each rank a value from both of its neighbours.
    Ring {
        left: Bytes,
        right: Bytes,
    },
    PutNodeAttribute {
        key: Bytes,
        value: Bytes,
    },
    GetNodeAttribute {
        key: Bytes,
        wait: bool,
    },
    Publish {
        service: Bytes,
        port: Bytes,
    },
    Unpublish(Bytes),
    Lookup(Bytes),
    /// PMI-1 sends each program in a message of its own.
    Spawn {
        part: Spawn,
        is_last: bool,
    },
    /// Connects to a world or disconnects from it, which changes nothing here.
    Connect(Bytes),
}

impl Request {
    pub fn parse(message: &Message) -> Result<Self, Malformed> {
        use Dialect::{One, Two};
        let either = |one, two| if message.dialect == One { one } else { two };
        let optional = |field| message.get(field).filter(|v| !v.is_empty()).map(Vec::from);
        let world = || optional(either("kvsname", "jobid"));
        let service = || message.bytes(either("service", "name"));
        let (key, value) = (|| message.bytes("key"), || message.bytes("value"));
        Ok(match (message.dialect, message.command.as_str()) {
            (One, "init") => Self::Init {
                version: message.number("pmi_version")?,
            },
            (Two, "fullinit") => Self::FullInit,
            (_, "finalize") => Self::Finalize,
            (_, "abort") => Self::Abort {
                code: message.number("exitcode").unwrap_or(1),
                text: optional("msg").or_else(|| optional("error_msg")),
            },
            (One, "get_maxes") => Self::Maxes,
            (One, "get_appnum") => Self::AppNumber,
            (One, "get_universe_size") => Self::UniverseSize,
            (One, "get_my_kvsname") | (Two, "job-getid") => Self::WorldName,
            (Two, "info-getjobattr") => Self::JobAttribute(key()?),
            (One, "put") | (Two, "kvs-put") => Self::Put {
                world: world(),
                key: key()?,
                value: value()?,
            },
            (One, "get") | (Two, "kvs-get") => Self::Get {
                world: world(),
                key: key()?,
            },
            (One, "barrier_in") | (Two, "kvs-fence") => Self::Barrier,
            (Two, "ring") => Self::Ring {
                left: message.bytes("ring-left")?,
                right: message.bytes("ring-right")?,
            },
            (Two, "info-putnodeattr") => Self::PutNodeAttribute {
                key: key()?,
                value: value()?,
            },
            (Two, "info-getnodeattr") => Self::GetNodeAttribute {
                key: key()?,
                wait: message.is_true("wait"),
            },
            (One, "publish_name") | (Two, "name-publish") => Self::Publish {
                service: service()?,
                port: message.bytes("port")?,
            },
            (One, "unpublish_name") | (Two, "name-unpublish") => Self::Unpublish(service()?),
            (One, "lookup_name") | (Two, "name-lookup") => Self::Lookup(service()?),
            (_, "spawn") => Self::Spawn {
                part: spawn(message)?,
                is_last: message.dialect == Two
                    || message.number::<u32>("spawnssofar")? >= message.number("totspawns")?,
            },
            (Two, "job-connect" | "job-disconnect") => Self::Connect(message.bytes("jobid")?),
            (_, other) => return Err(Malformed::Command(excerpt(other.as_bytes()))),
        })
    }
}

/// Lists are read by position, since clients number them from 0 or from 1.
fn spawn(message: &Message) -> Result<Spawn, Malformed> {
    let mut spawn = Spawn::default();
    // PMI-1 has one program, whose count comes before its name.
    if message.dialect == Dialect::One {
        spawn.programs.push(Program {
            command: message.bytes("execname")?,
            count: message.number("nprocs")?,
            ..Program::default()
        });
    }
    let mut key: &[u8] = &[];
    for (field, value) in &message.fields {
        let digits = field.iter().rev().take_while(|byte| byte.is_ascii_digit());
        let stem = &field[..field.len() - digits.count()];
        match (stem, spawn.programs.last_mut()) {
            (b"preput_key_" | b"ppkey" | b"info_key_" | b"infokey", _) => key = value,
            (b"preput_val_" | b"ppval", _) => spawn.preset.push((key.to_vec(), value.clone())),
            (b"subcmd", _) => spawn.programs.push(Program {
                command: value.clone(),
                ..Program::default()
            }),
            (b"maxprocs", Some(program)) => {
                program.count = number(value).ok_or_else(|| message.lacks("maxprocs"))?;
            }
            (b"arg" | b"argv", Some(program)) => program.args.push(value.clone()),
            (b"info_val_" | b"infoval", Some(program)) => match key {
                b"wdir" => program.directory = Some(value.clone()),
                b"path" => program.search_path = Some(value.clone()),
                b"host" | b"hosts" => program.hosts = Some(value.clone()),
                _ => {}
            },
            _ => {}
        }
    }
    Ok(spawn)
}
