//! The flags that choose hosts, shared by every command that needs some.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use mpihost::client::{self, Connection};
use mpihost::hosts::{self, Entry, Host};

use super::Usage;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Hosts")]
pub struct HostOptions {
    /// Hosts, such as a:2,b or node[01-04] [default: those of the last `mpihost up`, else those
    /// in ~/.config/mpiproxy/hosts, else this machine]
    #[arg(short = 'H', long, visible_alias = "host", value_name = "LIST")]
    pub hosts: Vec<String>,

    /// Read hosts from a file, one a line
    #[arg(short = 'f', long, visible_alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,

    /// The daemons' UDP port, for hosts that name none [default: 6660]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub port: Option<u16>,

    /// Use this machine alone, with no daemon, even after `mpihost up`
    #[arg(long, conflicts_with_all = ["hosts", "hostfile"])]
    pub local: bool,

    /// The cluster key [default: $MPIPROXY_KEY_FILE, else ~/.config/mpiproxy/key]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    /// Give up on a host that is silent for this long [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds)]
    pub dead_after: Option<Duration>,
}

impl HostOptions {
    /// The chosen hosts in order. `None` stands for this machine, with the embedded daemon.
    pub fn entries(&self) -> Result<Option<Vec<Entry>>> {
        self.catalogue()?.choose(&self.hosts)
    }

    /// Reads the host file, or else the default hosts.
    pub fn catalogue(&self) -> Result<Catalogue> {
        let file = match &self.hostfile {
            _ if self.local => None,
            Some(file) => Some(file.clone()),
            None => default_file(),
        };
        Ok(Catalogue {
            entries: file.map(|file| hosts::read_file(&file)).transpose()?,
            has_slots: self.hostfile.is_some(),
            port: self.port,
        })
    }

    pub fn connection(&self) -> Connection {
        let defaults = Connection::default();
        Connection {
            key_file: self.key_file.clone(),
            dead_after: self.dead_after.unwrap_or(defaults.dead_after),
        }
    }
}

/// The hosts that are known before `-H` picks among them or names others.
pub struct Catalogue {
    entries: Option<Vec<Entry>>,
    /// Whether a host that `-H` names without a count gets its slots from here.
    has_slots: bool,
    port: Option<u16>,
}

impl Catalogue {
    /// The hosts that the values of `-H` name, or all known ones if there are no values.
    pub fn choose(&self, lists: &[String]) -> Result<Option<Vec<Entry>>> {
        let mut chosen = Vec::new();
        for list in lists {
            let parsed = hosts::parse_list(list);
            chosen.extend(parsed.map_err(|cause| Usage(format!("-H {list:?}: {cause}")))?);
        }
        let mut chosen = match (&self.entries, chosen.is_empty()) {
            (None, true) => return Ok(None),
            (None, false) => chosen,
            (Some(known), true) => known.clone(),
            (Some(known), false) => self.complete(chosen, known),
        };
        for entry in &mut chosen {
            entry.host.port = entry.host.port.or(self.port);
        }
        Ok(Some(chosen))
    }

    /// Fills in what `chosen` leaves open, from the entries of `known` that have the same name.
    fn complete(&self, chosen: Vec<Entry>, known: &[Entry]) -> Vec<Entry> {
        let mut by_name: HashMap<String, Vec<&Entry>> = HashMap::new();
        for entry in known {
            let (name, _) = entry.host.identity();
            by_name.entry(name).or_default().push(entry);
        }
        let mut completed = Vec::new();
        for mut entry in chosen {
            match by_name.get(&entry.host.identity().0) {
                Some(same)
                    if self.has_slots && entry == Entry::bare(Host::named(&entry.host.name)) =>
                {
                    completed.extend(same.iter().copied().cloned());
                    continue;
                }
                Some(same) => {
                    let (host, known) = (&mut entry.host, same[0].host.clone());
                    host.port = host.port.or(self.port).or(known.port);
                    host.user = host.user.take().or(known.user);
                    host.address = host.address.take().or(known.address);
                }
                None => {}
            }
            completed.push(entry);
        }
        completed
    }
}

/// The host file that `mpihost up` writes.
pub fn remembered_file() -> Option<PathBuf> {
    Some(mpiproxy::folders::config()?.join("up"))
}

/// The hosts of the last `up`, or else the user's own list, which no command changes.
fn default_file() -> Option<PathBuf> {
    let remembered = remembered_file()?;
    let own = remembered.with_file_name("hosts");
    [remembered, own].into_iter().find(|file| file.exists())
}

/// The hosts as the client library takes them.
pub fn daemons(hosts: &[Host]) -> Vec<client::Host> {
    let mut ports: HashMap<String, u32> = HashMap::new();
    for host in hosts {
        *ports.entry(host.identity().0).or_default() += 1;
    }
    let daemon = |host: &Host| client::Host {
        // Messages and result folders must tell two daemons on one host apart.
        name: match ports[&host.identity().0] {
            1 => host.name.clone(),
            _ => format!("{}:{}", host.name, host.port()),
        },
        address: host.address.clone().unwrap_or_else(|| host.name.clone()),
        port: host.port(),
    };
    hosts.iter().map(daemon).collect()
}
