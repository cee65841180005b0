//! What all jobs of a daemon share: this machine, and the means to act on it.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use wire::control::{Fault, HostInfo};

use crate::carrier::{Carrier, Peer};
use crate::files::{Cache, Depot};
use crate::lookout::Lookout;
use crate::master::Desk;
use crate::ranks::{Cores, READ_LEN};
use crate::watch::{JobKey, Watcher};
use crate::workers::Workers;

/// A depot on its way back from a worker, and how its step went.
pub type Returned = (JobKey, Box<Depot>, Result<(), Fault>);

pub struct Host {
    pub carrier: Carrier,
    /// The job that each connection belongs to.
    pub owners: HashMap<Peer, JobKey>,
    pub workers: Workers<Returned>,
    pub cache: Arc<Cache>,
    pub cores: Cores,
    pub desk: Desk,
    pub lookout: Lookout,
    pub instance: u64,
    pub cpus: u32,
    /// `None` for an embedded daemon.
    pub listening: Option<SocketAddr>,
    /// For reading pipes into.
    pub buffer: Vec<u8>,
}

impl Host {
    pub fn new(
        lookout: Lookout,
        mut carrier: Carrier,
        cache: Cache,
        desk: Desk,
    ) -> io::Result<Self> {
        // Unlike the affinity mask, this knows of a container's CPU quota.
        let cpus = std::thread::available_parallelism()?.get();
        Ok(Self {
            owners: HashMap::new(),
            workers: Workers::new(carrier.waker()),
            cache: Arc::new(cache),
            lookout,
            cores: Cores::of_this_process()?,
            desk,
            instance: u64::from_ne_bytes(link::random()),
            cpus: cpus.try_into().unwrap_or(u32::MAX),
            listening: carrier.endpoint().map(|endpoint| endpoint.local_addr()),
            buffer: vec![0; READ_LEN],
            carrier,
        })
    }

    pub fn watcher(&self, job: JobKey) -> Watcher<'_> {
        let registry = self.carrier.registry();
        Watcher { registry, job }
    }

    pub fn close(&mut self, peer: Peer) {
        self.owners.remove(&peer);
        self.carrier.close(peer);
    }

    pub fn info(&self, jobs: usize) -> HostInfo {
        let port = self.listening.map_or(0, |address| address.port());
        let addresses = self.addresses().into_iter();
        HostInfo {
            instance: self.instance,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cpus: self.cpus,
            jobs: jobs.try_into().unwrap_or(u32::MAX),
            addresses: addresses.map(|ip| SocketAddr::new(ip, port)).collect(),
        }
    }

    /// The address that ranks bind, so that they listen no wider than the daemon.
    pub fn bind_address(&self) -> IpAddr {
        self.listening
            .map_or(Ipv4Addr::LOCALHOST.into(), |address| address.ip())
    }

    /// Where other hosts may reach this one. Asked afresh each time, since interfaces come and go.
    pub fn addresses(&self) -> Vec<IpAddr> {
        link::own_addresses(self.bind_address())
    }
}
