//! The shape of a job's control tree, and the next hop of a packet in it.
//!
//! Hosts are numbered depth first, so the hosts at and below any node form a range, and a node
//! needs to know only its own.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Body, Packet};

/// A host's position in its job's plan.
pub type HostIndex = u32;

/// Whom a packet is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum To {
    Client,
    Host(HostIndex),
    /// It crosses each link once, however many of these lie behind it.
    Hosts(Vec<HostIndex>),
    /// The node that holds the packet and all below it.
    All,
}

/// Where a node passes a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hop {
    Child(HostIndex),
    Parent,
    Here,
}

/// One node's view of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    /// `None` at the client.
    own: Option<HostIndex>,
    children: Vec<Range<HostIndex>>,
}

impl Tree {
    /// The client's view.
    pub fn root(hosts: u32, fan_out: u32) -> Self {
        Self {
            own: None,
            children: divide(0..hosts, fan_out),
        }
    }

    /// The view of the first host in `span`.
    pub fn node(span: &Range<HostIndex>, fan_out: u32) -> Self {
        Self {
            own: Some(span.start),
            children: divide(span.start + 1..span.end, fan_out),
        }
    }

    /// Each child, followed by the hosts below it.
    pub fn children(&self) -> &[Range<HostIndex>] {
        &self.children
    }

    /// The hosts that are reached through `child`.
    pub fn span_of(&self, child: HostIndex) -> Option<Range<HostIndex>> {
        Some(self.children[self.position(child)?].clone())
    }

    fn position(&self, child: HostIndex) -> Option<usize> {
        let found = self
            .children
            .binary_search_by_key(&child, |span| span.start);
        found.ok()
    }

    /// Takes on the children of a lost child, and returns them. The lost one stays as a dead end,
    /// or its packets would pass between this node and its parent for ever.
    pub fn bypass(&mut self, child: HostIndex, fan_out: u32) -> Vec<HostIndex> {
        let Some(at) = self.position(child) else {
            return Vec::new();
        };
        let orphans = Self::node(&self.children[at], fan_out).children;
        let heads = orphans.iter().map(|span| span.start).collect();
        self.children[at].end = child + 1;
        self.children.splice(at + 1..at + 1, orphans);
        heads
    }

    pub fn hop(&self, host: HostIndex) -> Hop {
        let child = self.children.partition_point(|span| span.end <= host);
        match self.children.get(child) {
            Some(span) if span.contains(&host) => Hop::Child(span.start),
            _ if self.own == Some(host) => Hop::Here,
            _ => Hop::Parent,
        }
    }

    /// One copy of the packet for each hop that it must take. Children come first, so that they
    /// get to work while this node does.
    pub fn route(&self, packet: Packet) -> Vec<(Hop, Packet)> {
        let legs: Vec<(Hop, To)> = match packet.to {
            To::Client if self.own.is_none() => vec![(Hop::Here, To::Client)],
            To::Client => vec![(Hop::Parent, To::Client)],
            To::Host(host) => vec![(self.hop(host), To::Host(host))],
            To::Hosts(hosts) => {
                let mut groups = BTreeMap::<Hop, Vec<HostIndex>>::new();
                for host in hosts {
                    groups.entry(self.hop(host)).or_default().push(host);
                }
                let groups = groups.into_iter();
                groups.map(|(hop, hosts)| (hop, To::Hosts(hosts))).collect()
            }
            To::All => (self.children.iter())
                .map(|span| Hop::Child(span.start))
                .chain(self.own.map(|_| Hop::Here))
                .map(|hop| (hop, To::All))
                .collect(),
        };
        let bodies = std::iter::repeat_n::<Body>(packet.body, legs.len());
        legs.into_iter()
            .zip(bodies)
            .map(|((hop, to), body)| (hop, Packet { to, body }))
            .collect()
    }
}

/// Cuts `hosts` into at most `fan_out` ranges whose lengths differ by at most one.
fn divide(hosts: Range<HostIndex>, fan_out: u32) -> Vec<Range<HostIndex>> {
    let count = hosts.end.saturating_sub(hosts.start);
    let parts = count.min(fan_out);
    let edge = |part: u32| hosts.start + part * (count / parts) + part.min(count % parts);
    (0..parts).map(|part| edge(part)..edge(part + 1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Order;

    /// Every node of a tree; the client is the last.
    struct Cluster {
        trees: Vec<Tree>,
        parents: Vec<usize>,
    }

    impl Cluster {
        fn new(hosts: u32, fan_out: u32) -> Self {
            let client = hosts as usize;
            let mut trees = vec![Tree::root(hosts, fan_out); client + 1];
            let mut parents = vec![client; client + 1];
            for node in std::iter::once(client).chain(0..client) {
                for span in trees[node].children().to_vec() {
                    trees[span.start as usize] = Tree::node(&span, fan_out);
                    parents[span.start as usize] = node;
                }
            }
            Self { trees, parents }
        }

        /// Returns the nodes that the packet reaches, and how many links it crosses.
        fn send(&self, from: usize, to: To) -> (Vec<usize>, usize) {
            let body = Body::Order(Order::Start);
            let mut flying = vec![(from, Packet { to, body })];
            let (mut reached, mut crossings) = (Vec::new(), 0);
            while let Some((node, packet)) = flying.pop() {
                for (hop, packet) in self.trees[node].route(packet) {
                    let next = match hop {
                        Hop::Here => {
                            reached.push(node);
                            continue;
                        }
                        Hop::Parent => self.parents[node],
                        Hop::Child(child) => child as usize,
                    };
                    crossings += 1;
                    assert!(crossings <= 2 * self.trees.len(), "the packet circles");
                    flying.push((next, packet));
                }
            }
            reached.sort_unstable();
            (reached, crossings)
        }
    }

    #[test]
    fn a_broadcast_reaches_each_of_1024_hosts_over_one_link_each() {
        for fan_out in [1, 2, 16, 2000] {
            let cluster = Cluster::new(1024, fan_out);
            let everyone = ((0..1024).collect(), 1024);
            assert_eq!(cluster.send(1024, To::All), everyone);
            assert_eq!(cluster.send(1024, To::Hosts((0..1024).collect())), everyone);
        }
    }

    #[test]
    fn any_host_reaches_any_other_and_the_client() {
        let cluster = Cluster::new(23, 2);
        for from in 0..23 {
            assert_eq!(cluster.send(from, To::Client).0, [23]);
            for to in 0..23 {
                assert_eq!(cluster.send(from, To::Host(to)).0, [to as usize]);
            }
        }
    }

    #[test]
    fn a_thousand_hosts_lie_three_links_from_the_client() {
        let cluster = Cluster::new(1024, 16);
        let depths = (0..1024).map(|host| cluster.send(host, To::Client).1);
        assert_eq!(depths.max(), Some(3));
    }
}
