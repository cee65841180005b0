//! Finds the daemons, and checks each before anything is started on any.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use link::{CloseReason, ClusterKey, Endpoint};
use mio::Events;
use mpiproxy::carrier::{Carrier, Event, Loss, Peer};
use mpiproxy::files::DEFAULT_CACHE_SIZE;
use mpiproxy::{DEFAULT_ABANDON_AFTER, Daemon, PlainAccess, Settings};
use wire::control::{HostInfo, Message};

use super::{Error, Host};

/// The name of the host whose daemon is embedded.
const EMBEDDED_NAME: &str = "localhost";
/// A goodbye that is lost costs little: the daemon soon finds our port closed.
pub const GOODBYE_PATIENCE: Duration = Duration::from_millis(100);
/// How many names are resolved at once.
const RESOLVERS: usize = 32;

/// How to connect to daemons.
#[derive(Clone, Debug)]
pub struct Connection {
    /// By default `$MPIPROXY_KEY_FILE`, else `mpiproxy/key` in the user's settings.
    pub key_file: Option<PathBuf>,
    /// How long a silent host is waited for, and how long hosts wait for a silent client.
    pub dead_after: Duration,
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            key_file: None,
            dead_after: Duration::from_secs(30),
        }
    }
}

impl Connection {
    pub fn key(&self) -> Result<ClusterKey, Error> {
        let file = self
            .key_file
            .clone()
            .map_or_else(ClusterKey::default_path, Ok)?;
        Ok(ClusterKey::load(&file)?)
    }
}

/// A host whose daemon has answered.
#[derive(Clone, Debug)]
pub struct HostState {
    pub name: String,
    /// Where it answered. `None` for the embedded daemon.
    pub address: Option<SocketAddr>,
    pub round_trip: Duration,
    pub info: HostInfo,
}

/// Connections to daemons, good for one job.
///
/// Daemons give up on a client that is silent for long, so do slow work before connecting.
pub struct Cluster {
    pub(super) carrier: Carrier,
    pub(super) hosts: Vec<HostState>,
    /// By host.
    pub(super) peers: Vec<Peer>,
    pub(super) dead_after: Duration,
    /// `None` for the embedded daemon.
    pub(super) key: Option<ClusterKey>,
    embedded: Option<JoinHandle<io::Result<()>>>,
}

impl Cluster {
    /// This machine alone, served by a daemon on a thread of this process. It opens no port.
    pub fn embedded() -> Result<Self, Error> {
        let (daemon, carrier) = Daemon::embedded(Settings {
            cache: mpiproxy::folders::cache()?,
            cache_size: DEFAULT_CACHE_SIZE,
            plain: PlainAccess::default(),
            abandon_after: DEFAULT_ABANDON_AFTER,
        })?;
        let host = HostState {
            name: EMBEDDED_NAME.to_owned(),
            address: None,
            round_trip: Duration::ZERO,
            info: daemon.info(),
        };
        let thread = thread::Builder::new().name("daemon".into());
        Ok(Self {
            carrier,
            hosts: vec![host],
            peers: vec![Peer::Embedded],
            dead_after: Duration::MAX,
            key: None,
            embedded: Some(thread.spawn(|| daemon.run())?),
        })
    }

    /// Fails, naming each host that is at fault, unless all answer.
    pub fn connect(hosts: &[Host], connection: &Connection) -> Result<Self, Error> {
        let mut cluster = Self::unconnected(connection)?;
        let mut errors = Vec::new();
        for greeted in cluster.greet(hosts)? {
            match greeted {
                Ok((peer, state)) => {
                    cluster.peers.push(peer);
                    cluster.hosts.push(state);
                }
                Err(error) => errors.push(error),
            }
        }
        match errors.len() {
            0 => Ok(cluster),
            1 => Err(errors.remove(0)),
            _ => Err(Error::Several(errors)),
        }
    }

    /// In the order in which they were given.
    pub fn hosts(&self) -> &[HostState] {
        &self.hosts
    }

    pub(super) fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    fn unconnected(connection: &Connection) -> Result<Self, Error> {
        let key = connection.key()?;
        Ok(Self {
            carrier: Carrier::on_endpoint(Endpoint::client(&key)?)?,
            hosts: Vec::new(),
            peers: Vec::new(),
            dead_after: connection.dead_after,
            key: Some(key),
            embedded: None,
        })
    }

    /// Tries all addresses of all hosts at once, and keeps the first of each host that answers.
    fn greet(&mut self, hosts: &[Host]) -> io::Result<Vec<Greeted>> {
        let mut outcomes: Vec<Option<Greeted>> = Vec::new();
        let mut attempts = HashMap::new();
        for (index, addresses) in resolve_all(hosts).into_iter().enumerate() {
            for &address in addresses.iter().flatten() {
                if let Some(peer) = self.carrier.connect(address) {
                    self.carrier.send(peer, Message::Hello);
                    attempts.insert(peer, (index, address));
                }
            }
            outcomes.push(addresses.err().map(Err));
        }
        let mut ready = Events::with_capacity(1);
        while !attempts.is_empty() {
            let (peer, answer) = match self.carrier.next_event() {
                Some(Event::Message(peer, Message::Welcome(info))) => (peer, Ok(info)),
                Some(Event::Lost(peer, cause)) => (peer, Err(cause)),
                Some(_) => continue,
                None => {
                    self.carrier.wait(&mut ready, None)?;
                    continue;
                }
            };
            let greeted =
                |outcome: &Option<Greeted>| matches!(outcome, Some(Ok((p, _))) if *p == peer);
            let attempt = attempts.remove(&peer);
            let Some(index) = attempt
                .map(|(index, _)| index)
                .or(outcomes.iter().position(greeted))
            else {
                continue;
            };
            let name = hosts[index].name.clone();
            match answer {
                Ok(info) => {
                    for (other, _) in attempts.extract_if(|_, (host, _)| *host == index) {
                        self.carrier.close(other);
                    }
                    let address = attempt.map(|(_, address)| address);
                    let round_trip = self
                        .carrier
                        .stats(peer)
                        .map_or(Duration::ZERO, |stats| stats.rtt);
                    outcomes[index] = Some(Ok((
                        peer,
                        HostState {
                            name,
                            address,
                            round_trip,
                            info,
                        },
                    )));
                }
                Err(cause) => {
                    self.carrier.close(peer);
                    if !matches!(&outcomes[index], Some(Err(Error::Host { cause, .. })) if is_telling(cause))
                    {
                        outcomes[index] = Some(Err(Error::Host { host: name, cause }));
                    }
                }
            }
        }
        Ok(outcomes.into_iter().flatten().collect())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.carrier.shut_down(GOODBYE_PATIENCE);
        // It returns once it has cleared the job away.
        if let Some(Ok(Err(error))) = self.embedded.take().map(JoinHandle::join) {
            log::error!("the embedded daemon failed: {error}");
        }
    }
}

type Greeted = Result<(Peer, HostState), Error>;

/// Asks each host how it is. One that cannot be reached does not spoil the others' answers.
pub fn probe(
    hosts: &[Host],
    connection: &Connection,
) -> Result<Vec<Result<HostState, Error>>, Error> {
    let greeted = Cluster::unconnected(connection)?.greet(hosts)?.into_iter();
    Ok(greeted.map(|greeted| Ok(greeted?.1)).collect())
}

/// Whether a daemon was there, which says more than finding none at the host's other addresses.
fn is_telling(cause: &Loss) -> bool {
    use CloseReason::{NoAnswer, NoRoute, PortUnreachable};
    !matches!(cause, Loss::Closed(NoAnswer | NoRoute | PortUnreachable))
}

fn resolve_all(hosts: &[Host]) -> Vec<Result<Vec<SocketAddr>, Error>> {
    let is_name = |host: &&Host| host.address.parse::<IpAddr>().is_err();
    let resolve_each = |hosts: &[Host]| hosts.iter().map(resolve).collect::<Vec<_>>();
    if hosts.iter().filter(is_name).count() <= 2 {
        return resolve_each(hosts);
    }
    thread::scope(|scope| {
        let shares = hosts.chunks(hosts.len().div_ceil(RESOLVERS));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| resolve_each(share)))
            .collect();
        let resolved = threads.into_iter().map(|thread| thread.join());
        resolved
            .flat_map(|share| share.expect("resolving does not panic"))
            .collect()
    })
}

fn resolve(host: &Host) -> Result<Vec<SocketAddr>, Error> {
    let found = (host.address.as_str(), host.port).to_socket_addrs();
    found
        .map(Vec::from_iter)
        .and_then(|found| match found.is_empty() {
            true => Err(io::Error::other("it has no address")),
            false => Ok(found),
        })
        .map_err(|cause| Error::Resolve {
            host: host.name.clone(),
            cause,
        })
}
