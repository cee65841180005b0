//! `mpihost up`: places the daemon and the key on each host, starts it, and checks that it answers.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use link::ClusterKey;
use mpihost::client::{self, HostState};
use mpihost::hosts::placement::Roster;
use mpihost::hosts::{Entry, Host};

use super::builds::Builds;
use super::ssh::{Ssh, in_parallel};
use super::{List, report, select};
use crate::command::host_options::daemons;
use crate::command::{HostOptions, Usage};

#[derive(clap::Args)]
#[command(mut_arg("local", |local| local.hide(true)))]
pub struct Arguments {
    /// The mpiproxy to place on hosts of its architecture; may be repeated [default: the one
    /// beside mpihost]
    #[arg(long, value_name = "FILE")]
    daemon: Vec<PathBuf>,

    /// The only address that the daemons listen on [default: all]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<IpAddr>,

    #[command(flatten)]
    ssh: Ssh,

    #[command(flatten)]
    hosts: HostOptions,
}

/// What ssh achieved on a host.
struct Placed {
    state: &'static str,
    /// Where ssh reached the host, if its name does not resolve here.
    address: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Some(mut entries) = arguments.hosts.entries()? else {
        bail!(Usage("name the hosts, as in `mpihost up -H a,b,c`".into()));
    };
    let (remembered, started) = (List::remembered()?, List::started()?);
    let builds = Builds::read(&arguments.daemon)?;
    let key = cluster_key(&arguments.hosts)?;
    let roster = Roster::of(&entries);
    let mut hosts = roster.hosts().to_vec();

    let placed = in_parallel(&hosts, |host| place(arguments, host, &builds, &key));
    for (host, placed) in hosts.iter_mut().zip(&placed) {
        if let Ok(Placed { address, .. }) = placed {
            host.address = address.clone().or(host.address.take());
        }
    }
    let ours = select(&hosts, &placed, Result::is_ok);
    started.replace(&ours, ours.iter().cloned().map(Entry::bare).collect())?;

    let answers = client::probe(&daemons(&hosts), &arguments.hosts.connection())?;
    let results: Vec<_> = placed.into_iter().zip(answers).map(judge).collect();
    entries.retain_mut(|entry| {
        let number = roster.number(&entry.host);
        entry.host.address.clone_from(&hosts[number].address);
        results[number].is_ok()
    });
    if !entries.is_empty() {
        remembered.write(&entries)?;
    }
    report(&hosts, &results)
}

fn cluster_key(options: &HostOptions) -> Result<ClusterKey> {
    let file = options.key_file.clone();
    let file = file.map_or_else(ClusterKey::default_path, Ok)?;
    let (key, is_new) = ClusterKey::load_or_make(&file)?;
    if is_new {
        let file = file.display();
        writeln!(io::stderr(), "mpihost: made the cluster key {file}")?;
    }
    Ok(key)
}

fn place(arguments: &Arguments, host: &Host, builds: &Builds, key: &ClusterKey) -> Result<Placed> {
    let key = key.to_text();
    let listen = match arguments.listen {
        Some(address) => format!("--listen={}", SocketAddr::new(address, host.port())),
        None => format!("--port={}", host.port()),
    };
    let mut session = arguments.ssh.call(host, "up", &[key.trim(), &listen])?;

    // After the machine's type comes SSH_CONNECTION: our address and port, then the host's.
    let greeting = session.answer()?;
    let words: Vec<_> = greeting.split(' ').collect();
    let ["machine", "Linux", machine, connection @ ..] = &words[..] else {
        bail!("it does not run Linux: {greeting:?}");
    };
    let build = builds.for_machine(machine)?;
    session.send(format!("{} {}\n", build.hash, build.bytes.len()).as_bytes());
    let mut answer = session.answer()?;
    if answer == "send" {
        session.send(&build.bytes);
        session.end_input();
        answer = session.answer()?;
    }

    let state = match answer.as_str() {
        "started" => "started",
        "running" => "already running",
        "replaced" => "upgraded",
        "busy" => "not upgraded, since it is running jobs",
        _ => bail!("it gave the unexpected answer {answer:?}"),
    };
    let address = connection
        .get(2)
        .and_then(|word| word.parse::<IpAddr>().ok());
    let address = address.filter(|_| (host.name.as_str(), 0).to_socket_addrs().is_err());
    let address = address.map(|address| address.to_string());
    Ok(Placed { state, address })
}

/// A host is up if it answers, even where ssh failed: a service may be running the daemon.
fn judge((placed, answer): (Result<Placed>, Result<HostState, client::Error>)) -> Result<String> {
    let describe = |state: &str, HostState { info, .. }: HostState| {
        format!(
            "{state} (mpiproxy {}, {}, {} CPUs)",
            info.version, info.arch, info.cpus
        )
    };
    match (placed, answer) {
        (Ok(placed), Ok(answer)) => Ok(describe(placed.state, answer)),
        (Ok(placed), Err(error)) => Err(anyhow!("{}, but: {error}", placed.state)),
        (Err(error), Ok(answer)) => {
            let state = describe("a daemon answers already", answer);
            Ok(format!(
                "{state}; it is left as it is, after this: {error:#}"
            ))
        }
        (Err(error), Err(_)) => Err(error),
    }
}
