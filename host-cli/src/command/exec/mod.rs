//! `mpihost exec`, also called as `mpiexec` and `mpirun`: runs a job and waits for it.

mod arguments;
mod describe;
mod grammar;
mod layout;
mod master;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
pub use arguments::Arguments;
use clap::{Args, Command};
use layout::Layout;
use mpihost::client::{Cluster, Job, Stdin};
use mpihost::hosts::Host;

use super::host_options::daemons;
use super::{HostOptions, Usage};

/// What the command was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Mpihost,
    Mpiexec,
}

impl Name {
    pub fn definition(self) -> Command {
        let name = match self {
            Self::Mpihost => "mpihost exec",
            Self::Mpiexec => "mpiexec",
        };
        Arguments::augment_args(Command::new(name))
            .about("Run a program, or a C or C++ source file, as an MPI job")
            .long_about(None)
            .version(concat!("(mpiproxy) ", env!("CARGO_PKG_VERSION")))
            .no_binary_name(true)
    }
}

pub fn run(name: Name, words: &[OsString]) -> Result<ExitCode> {
    let mut programs = grammar::parse(name.definition(), words)?;
    let options = &programs[0].job;
    super::start_logging(options.verbose);

    if options.plain {
        return master::start_plain(&programs);
    }
    if options.master {
        master::leave_rank_zero(&mut programs)?;
    }
    let Arguments {
        job: options,
        hosts,
        ..
    } = &programs[0];
    let mut layout = Layout::new(&programs)?;
    layout.is_local |= name == Name::Mpiexec && is_localhost_without_daemon(layout.roster.hosts());
    let mut job = describe::job(&programs)?;
    if options.dry_run {
        return show_placement(&layout, hosts, &job);
    }

    let cluster = connect(&layout, hosts)?;
    job.ranks = layout.place(&cpus(&cluster))?;
    if let Stdin::Rank(rank) = job.stdin
        && rank as usize >= job.ranks.len()
    {
        let size = job.ranks.len();
        return Err(Usage(format!("--stdin {rank}: the job has only {size} ranks")).into());
    }
    let outcome = cluster.run(&job)?;
    if let Some(failure) = outcome.failure {
        let _ = writeln!(io::stderr(), "mpihost: {failure}");
    }
    if (job.master || job.detach) && outcome.status == 0 {
        writeln!(io::stdout(), "{}", outcome.id)?;
    }
    Ok(ExitCode::from(outcome.status))
}

fn connect(layout: &Layout, options: &HostOptions) -> Result<Cluster> {
    if layout.is_local {
        return Ok(Cluster::embedded()?);
    }
    let hosts = daemons(layout.roster.hosts());
    Ok(Cluster::connect(&hosts, &options.connection())?)
}

fn cpus(cluster: &Cluster) -> Vec<u32> {
    cluster.hosts().iter().map(|host| host.info.cpus).collect()
}

/// Scripts for other launchers write `-host localhost:4` to get slots, and expect no daemon.
fn is_localhost_without_daemon(hosts: &[Host]) -> bool {
    let [host @ Host { port: None, .. }] = hosts else {
        return false;
    };
    let own_name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .to_lowercase();
    if !["localhost", "127.0.0.1", &own_name].contains(&host.identity().0.as_str()) {
        return false;
    }
    // A closed port on loopback refuses a datagram before `send` returns.
    let knock = || {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.connect((Ipv4Addr::LOCALHOST, host.port()))?;
        socket.set_read_timeout(Some(Duration::from_millis(1)))?;
        socket.send(&[])?;
        socket.recv(&mut [0])
    };
    knock().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Prints a line for each rank. Hosts are asked only if their CPUs decide the placement.
fn show_placement(layout: &Layout, options: &HostOptions, job: &Job) -> Result<ExitCode> {
    let hosts = daemons(layout.roster.hosts());
    let cpus = if layout.needs_cpus() {
        cpus(&connect(layout, options)?)
    } else {
        vec![1; hosts.len()]
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for (rank, place) in (usize::from(job.master)..).zip(layout.place(&cpus)?) {
        write!(out, "rank {rank} on {}", hosts[place.host].name)?;
        if let Some(core) = place.core {
            write!(out, ", core {core}")?;
        }
        let program = &job.programs[place.program];
        write!(out, ":")?;
        for word in [&program.command].into_iter().chain(&program.args) {
            let text = word.to_string_lossy();
            if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
                write!(out, " {text:?}")?;
            } else {
                write!(out, " {text}")?;
            }
        }
        writeln!(out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
