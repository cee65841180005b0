//! A job's connections from this host: to its parent, to its children, and the short cuts that
//! spare relayed datagrams the way round through the tree.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wire::Rank;
use wire::control::{Exec, Hop, HostIndex, HostInfo, Message, Plan, Tree};

use crate::carrier::{Loss, Peer};
use crate::host::Host;
use crate::watch::JobKey;

/// Ranks that can reach each other stop relaying before this many datagrams, and cost no handshake.
const SHORTCUT_AFTER: u32 = 16;

/// The connection to another host.
enum Way {
    /// One link to each of its addresses, until one leads to the right daemon.
    Dialling {
        candidates: Vec<Peer>,
        backlog: Vec<Message>,
    },
    Open(Peer),
    Lost,
}

pub struct Neighbours {
    key: JobKey,
    plan: Arc<Plan>,
    own: HostIndex,
    pub tree: Tree,
    /// `None` once it has gone.
    pub parent: Option<Peer>,
    /// To children and by short cuts.
    ways: HashMap<HostIndex, Way>,
    /// The host behind each connection but the parent's.
    hosts: HashMap<Peer, HostIndex>,
    /// How many datagrams have gone round through the tree to each host.
    detours: HashMap<HostIndex, u32>,
}

impl Neighbours {
    /// Passes the job on to this host's children.
    pub fn new(
        host: &mut Host,
        key: JobKey,
        plan: Arc<Plan>,
        span: &Range<HostIndex>,
        parent: Option<Peer>,
    ) -> Self {
        let mut neighbours = Self {
            key,
            own: span.start,
            tree: Tree::node(span, plan.fan_out),
            plan,
            parent,
            ways: HashMap::new(),
            hosts: HashMap::new(),
            detours: HashMap::new(),
        };
        host.owners.extend(parent.map(|parent| (parent, key)));
        neighbours.await_parent(host, true);
        for span in neighbours.tree.children().to_vec() {
            let plan = Plan::clone(&neighbours.plan);
            neighbours.dial(
                host,
                span.start,
                Message::Exec(Box::new(Exec { span, plan })),
            );
        }
        neighbours
    }

    /// Says whether silence from the parent counts. A suspended client's does not.
    pub fn await_parent(&self, host: &mut Host, counts: bool) {
        if let Some(parent) = self.parent {
            host.carrier
                .set_dead_after(parent, counts.then_some(self.plan.dead_after));
        }
    }

    fn dial(&mut self, host: &mut Host, to: HostIndex, first: Message) {
        let mut candidates = Vec::new();
        for &address in &self.plan.clone().hosts[to as usize].addresses {
            if let Some(peer) = host.carrier.connect(address) {
                host.carrier.send(peer, Message::Hello);
                self.adopt(host, peer, to);
                candidates.push(peer);
            }
        }
        let backlog = vec![first];
        self.ways.insert(
            to,
            Way::Dialling {
                candidates,
                backlog,
            },
        );
    }

    fn adopt(&mut self, host: &mut Host, peer: Peer, behind: HostIndex) {
        host.owners.insert(peer, self.key);
        host.carrier
            .set_dead_after(peer, Some(self.plan.dead_after));
        self.hosts.insert(peer, behind);
    }

    /// Takes a short cut that another host has opened, for both directions.
    pub fn accept_shortcut(&mut self, host: &mut Host, peer: Peer, from: HostIndex) {
        self.adopt(host, peer, from);
        self.ways.entry(from).or_insert(Way::Open(peer));
    }

    /// Handles the answer to a dialled link.
    pub fn on_welcome(&mut self, host: &mut Host, peer: Peer, info: &HostInfo) -> Result<(), Loss> {
        let Some(&to) = self.hosts.get(&peer) else {
            return Ok(());
        };
        let Some(Way::Dialling {
            candidates,
            backlog,
        }) = self.ways.get_mut(&to)
        else {
            return Ok(());
        };
        if info.instance != self.plan.hosts[to as usize].instance {
            return Err(Loss::Stranger);
        }
        for other in candidates.drain(..).filter(|&other| other != peer) {
            self.hosts.remove(&other);
            host.close(other);
        }
        backlog
            .drain(..)
            .for_each(|message| host.carrier.send(peer, message));
        self.ways.insert(to, Way::Open(peer));
        Ok(())
    }

    /// Forgets a connection. If it was the last to a child, returns the hosts that are cut off,
    /// and whether they had ever been reached. A job that keeps going adopts those below the child.
    pub fn on_lost(&mut self, host: &mut Host, peer: Peer) -> Option<(Range<HostIndex>, bool)> {
        let to = self.hosts.remove(&peer)?;
        let way = self.ways.get_mut(&to)?;
        let reached = match way {
            Way::Open(open) if *open == peer => true,
            Way::Dialling { candidates, .. } if candidates.contains(&peer) => {
                candidates.retain(|&candidate| candidate != peer);
                candidates.is_empty().then_some(false)?
            }
            _ => return None,
        };
        *way = Way::Lost;
        if self.plan.keep_going {
            for orphan in self.tree.bypass(to, self.plan.fan_out) {
                let offer = Message::Adopt {
                    job: self.plan.id,
                    host: orphan,
                    by_client: false,
                };
                self.dial(host, orphan, offer);
            }
        }
        Some((self.tree.span_of(to)?, reached))
    }

    /// The hosts that are reached through this peer, if it is a child.
    pub fn below(&self, peer: Peer) -> Option<Range<HostIndex>> {
        let to = *self.hosts.get(&peer)?;
        self.tree
            .span_of(to)
            .filter(|_| self.open(to) == Some(peer))
    }

    fn open(&self, to: HostIndex) -> Option<Peer> {
        match self.ways.get(&to) {
            Some(&Way::Open(peer)) => Some(peer),
            _ => None,
        }
    }

    pub fn send_to_child(&mut self, host: &mut Host, child: HostIndex, message: Message) {
        match self.ways.get_mut(&child) {
            Some(Way::Open(peer)) => host.carrier.send(*peer, message),
            Some(Way::Dialling { backlog, .. }) => backlog.push(message),
            Some(Way::Lost) | None => {}
        }
    }

    /// Passes a datagram on towards `rank`, which is on the host `to`. `ours` says that a rank of
    /// this host sent it, and so that a short cut from here would pay.
    pub fn relay(
        &mut self,
        host: &mut Host,
        to: HostIndex,
        rank: Rank,
        datagram: &[u8],
        ours: bool,
    ) {
        let along_tree = || match self.tree.hop(to) {
            Hop::Child(child) => self.open(child),
            Hop::Parent | Hop::Here => self.parent,
        };
        if let Some(peer) = self.open(to).or_else(along_tree) {
            host.carrier.relay(peer, rank, datagram);
        }
        if ours && !self.ways.contains_key(&to) {
            let detours = self.detours.entry(to).or_default();
            *detours += 1;
            if *detours == SHORTCUT_AFTER {
                let (job, from) = (self.plan.id, self.own);
                self.dial(host, to, Message::Shortcut { job, from, to });
            }
        }
    }

    /// Closes everything, which tells the children that the job is over.
    pub fn close(&mut self, host: &mut Host) {
        let peers = self.hosts.drain().map(|(peer, _)| peer);
        peers
            .chain(self.parent.take())
            .for_each(|peer| host.close(peer));
        self.ways.values_mut().for_each(|way| *way = Way::Lost);
    }
}
