//! Puts the same query to several daemons. One that fails is dropped, and spoils no other's reply.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use link::{ClusterKey, Endpoint};
use mio::Events;
use mpiproxy::carrier::{Carrier, Event, Peer};
use mpiproxy::lookout::local;
use wire::control::Message;
use wire::inspect::{Query, Reply};

use crate::client::GOODBYE_PATIENCE;

/// Daemons to look at, numbered in the order in which they were added.
pub struct Observer {
    carrier: Option<Carrier>,
    /// `None` for one that has been dropped.
    sources: Vec<Option<Source>>,
    /// How long a reply is waited for.
    pub patience: Duration,
    /// Why daemons were dropped, for the user.
    pub complaints: Vec<String>,
}

enum Source {
    Linked { name: String, peer: Peer },
    Embedded { instance: u64 },
}

impl Observer {
    fn new(carrier: Option<Carrier>) -> Self {
        Self {
            carrier,
            sources: Vec::new(),
            patience: Duration::from_secs(3),
            complaints: Vec::new(),
        }
    }

    /// One to which daemons that hold `key` can be added.
    pub fn keyed(key: &ClusterKey) -> io::Result<Self> {
        Ok(Self::new(Some(Carrier::on_endpoint(Endpoint::client(
            key,
        )?)?)))
    }

    /// For this user's jobs that run on this machine without a daemon of its own.
    pub fn local() -> io::Result<Self> {
        Ok(Self::embedded(local::instances()?))
    }

    pub(crate) fn embedded(instances: impl IntoIterator<Item = u64>) -> Self {
        let mut observer = Self::new(None);
        let source = |instance| Some(Source::Embedded { instance });
        observer.sources.extend(instances.into_iter().map(source));
        observer
    }

    /// Returns the daemon's number.
    pub fn add(&mut self, name: &str, address: SocketAddr) -> usize {
        let peer = (self.carrier.as_mut()).and_then(|carrier| carrier.connect(address));
        let name = name.to_owned();
        self.sources
            .push(peer.map(|peer| Source::Linked { name, peer }));
        self.sources.len() - 1
    }

    /// Drops the daemons whose numbers are not `wanted`.
    pub(super) fn retain(&mut self, wanted: impl Fn(usize) -> bool) {
        for number in (0..self.sources.len()).filter(|&number| !wanted(number)) {
            self.remove(number);
        }
    }

    /// What the link to a daemon knows of its path.
    pub(super) fn stats(&self, number: usize) -> Option<link::Stats> {
        match self.sources.get(number)? {
            Some(Source::Linked { peer, .. }) => self.carrier.as_ref()?.stats(*peer),
            _ => None,
        }
    }

    /// The replies, each with its daemon's number.
    pub(super) fn query(&mut self, query: Query) -> io::Result<Vec<(usize, Reply)>> {
        let (mut replies, mut pending) = (Vec::new(), HashMap::new());
        for number in 0..self.sources.len() {
            match (&self.sources[number], &mut self.carrier) {
                (Some(Source::Linked { peer, .. }), Some(carrier)) => {
                    carrier.send(*peer, Message::Inspect(query));
                    pending.insert(*peer, number);
                }
                (&Some(Source::Embedded { instance }), _) => {
                    match local::ask(instance, query, self.patience) {
                        Ok(reply) => replies.push((number, reply)),
                        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                            self.give_up(number, "no reply; it may be suspended, which fg undoes");
                        }
                        // Its job has ended, or it is another user's.
                        Err(_) => drop(self.remove(number)),
                    }
                }
                _ => {}
            }
        }

        let (due, mut ready) = (Instant::now() + self.patience, Events::with_capacity(1));
        while let Some(carrier) = self.carrier.as_mut().filter(|_| !pending.is_empty()) {
            match carrier.next_event() {
                Some(Event::Message(peer, Message::Inspected(reply))) => {
                    replies.extend(pending.remove(&peer).map(|number| (number, reply)));
                }
                Some(Event::Lost(peer, cause)) => {
                    if let Some(number) = pending.remove(&peer) {
                        self.give_up(number, &cause.to_string());
                    }
                }
                Some(_) => {}
                None if Instant::now() < due => carrier.wait(&mut ready, Some(due))?,
                None => break,
            }
        }
        for number in pending.into_values() {
            self.give_up(number, "no reply in time; check the host and the network");
        }
        Ok(replies)
    }

    fn give_up(&mut self, number: usize, why: &str) {
        let whom = match self.remove(number) {
            Some(Source::Linked { name, .. }) => format!("host {name}"),
            _ => "a local job".into(),
        };
        self.complaints.push(format!("cannot see {whom}: {why}"));
    }

    fn remove(&mut self, number: usize) -> Option<Source> {
        let source = self.sources[number].take();
        if let (Some(Source::Linked { peer, .. }), Some(carrier)) = (&source, &mut self.carrier) {
            carrier.close(*peer);
        }
        source
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        if let Some(carrier) = &mut self.carrier {
            carrier.shut_down(GOODBYE_PATIENCE);
        }
    }
}
