//! `mpihost send`, `recv` and `terminate`, by which a script plays rank 0.

pub mod holder;
pub mod plain;
mod values;

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::Resettable;
use mpihost::client::rank_zero::{Error, MAX_RECV, Master, PLAIN_TIMEOUT, RankZero, Stream, Wait};
use mpihost::hosts::placement::Roster;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use values::Type;

use super::host_options::daemons;
use super::{HostOptions, Usage};

/// Which job is meant.
#[derive(clap::Args)]
pub struct JobArguments {
    /// The id that `mpihost exec` printed, or that `mpihost ps` lists
    job: String,

    /// Speak FreeNOS's unencrypted protocol, to a job started with --plain
    #[arg(long)]
    plain: bool,

    /// With --plain, how long any reply may take [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds, requires = "plain")]
    timeout: Option<Duration>,

    #[command(flatten)]
    hosts: HostOptions,
}

/// Which of its streams is meant.
#[derive(clap::Args)]
#[command(next_help_heading = None)]
struct StreamArguments {
    /// The worker, from 1
    rank: u32,

    /// The elements' type [default: int, or byte for raw data]
    #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
    kind: Option<Type>,

    /// The MPI tag
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(i32).range(0..))]
    tag: i32,
}

#[derive(clap::Args)]
pub struct SendArguments {
    #[command(flatten)]
    job: JobArguments,
    #[command(flatten)]
    stream: StreamArguments,

    /// The message's elements, in decimal or as 0x... [default: raw bytes from standard input]
    values: Vec<String>,
}

#[derive(clap::Args)]
#[command(mut_arg("timeout", timeout_of_recv))]
pub struct RecvArguments {
    #[command(flatten)]
    job: JobArguments,
    #[command(flatten)]
    stream: StreamArguments,

    /// How many elements to receive, however the worker split them into messages
    #[arg(long, default_value_t = 1)]
    count: usize,

    /// Write the elements' bytes, not one value a line
    #[arg(long)]
    raw: bool,
}

/// Only `recv` has a use for `--timeout` without `--plain`.
fn timeout_of_recv(timeout: clap::Arg) -> clap::Arg {
    timeout.requires(Resettable::<clap::Id>::Reset).help(
        "Give up after this long, consuming nothing. With --plain, how long any reply may take \
         [default: never; 10 with --plain]",
    )
}

/// Why a job whose rank 0 is a client cannot do without hosts.
pub fn needs_daemon() -> Usage {
    Usage("a job with a master lives in a daemon: name its hosts with -H or -f, or run `mpihost up` first".into())
}

impl JobArguments {
    fn open(&self) -> Result<Box<dyn RankZero>> {
        let id = self.job.trim();
        if self.plain {
            return Ok(Box::new(plain::SharedJob::open(
                id,
                &self.hosts,
                self.timeout.unwrap_or(PLAIN_TIMEOUT),
            )?));
        }
        if id.len() <= 5 && id.parse::<u16>().is_ok() {
            return Err(Usage(format!(
                "{id} looks like the id of a plain job; pass --plain"
            ))
            .into());
        }
        let job = id.parse().map_err(|_| {
            Usage(format!(
                "{id:?} is not a job id from `mpihost exec --master`"
            ))
        })?;
        let entries = self.hosts.entries()?.ok_or_else(needs_daemon)?;
        let hosts = daemons(Roster::of(&entries).hosts());
        Ok(Box::new(Master::connect(
            &hosts,
            job,
            &self.hosts.connection(),
        )?))
    }
}

impl StreamArguments {
    fn resolve(&self, raw: bool) -> (Type, Stream) {
        let kind = self
            .kind
            .unwrap_or(if raw { Type::Byte } else { Type::Int });
        (
            kind,
            Stream {
                rank: self.rank,
                tag: self.tag,
                datatype: kind.datatype(),
            },
        )
    }
}

/// Keeps clap from taking `-1e-9`, `-.5` or `-inf` for flags. Values are trimmed later.
pub fn shield_negative_number(word: &mut OsString) {
    let is_number = |text: &&str| text.parse::<f64>().is_ok();
    if let Some(text) = word
        .to_str()
        .filter(|text| text.starts_with('-'))
        .filter(is_number)
    {
        *word = format!(" {text}").into();
    }
}

pub fn send(arguments: &SendArguments) -> Result<ExitCode> {
    let raw = arguments.values.is_empty();
    let (kind, stream) = arguments.stream.resolve(raw);
    let mut job = arguments.job.open()?;
    let elements = if raw {
        read_input()?
    } else {
        kind.parse(&arguments.values)?
    };
    job.send_bytes(stream, &elements)?;
    Ok(ExitCode::SUCCESS)
}

/// All of standard input, so that a message is sent whole or not at all.
fn read_input() -> Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        return Err(Usage(
            "there is nothing to send: give values, or redirect standard input".into(),
        )
        .into());
    }
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_RECV as u64 + 1)
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(
        bytes.len() <= MAX_RECV,
        "standard input is over {} MiB; send it in parts",
        MAX_RECV >> 20
    );
    Ok(bytes)
}

pub fn recv(arguments: &RecvArguments) -> Result<ExitCode> {
    let (kind, stream) = arguments.stream.resolve(arguments.raw);
    let (interrupt, caught) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicUsize::new(0)),
    );
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        // The first signal lets us hand back what we hold. The second does not wait.
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupt))?;
        signal_hook::flag::register_usize(signal, Arc::clone(&caught), signal.try_into()?)?;
        signal_hook::flag::register(signal, Arc::clone(&interrupt))?;
    }
    let wait = Wait {
        timeout: arguments.job.timeout,
        interrupt: Some(&interrupt),
    };
    let mut print = |elements: &[u8]| {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        if arguments.raw {
            out.write_all(elements)?
        } else {
            kind.print(elements, &mut out)?
        }
        out.flush()
    };
    let outcome = arguments
        .job
        .open()?
        .recv_bytes(stream, arguments.count, wait, &mut print);
    if let Err(Error::Interrupted) = outcome {
        signal_hook::low_level::emulate_default_handler(
            caught.load(Ordering::Relaxed).try_into()?,
        )?;
    }
    outcome?;
    Ok(ExitCode::SUCCESS)
}

pub fn terminate(arguments: &JobArguments) -> Result<ExitCode> {
    if !arguments.plain
        && let Some(status) = super::inspect::steer::terminate(&arguments.job, &arguments.hosts)?
    {
        return Ok(status);
    }
    for note in arguments.open()?.terminate()? {
        log::warn!("{note}");
    }
    Ok(ExitCode::SUCCESS)
}
