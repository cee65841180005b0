//! Networks on loopback sockets, joined by a stand-in for the daemons.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::*;

pub(super) fn job(size: u32) -> JobInfo {
    JobInfo {
        size,
        places: Vec::new(),
        host: 0,
        host_name: String::new(),
        master: None,
        keep_going: false,
        key: [9; 32],
        bind: Ipv4Addr::LOCALHOST.into(),
        addresses: Vec::new(),
        cpus: 1,
        keeper: 0,
    }
}

#[derive(Default)]
struct World {
    ranks: Vec<Network>,
    facts: HashMap<(Rank, Fact), Vec<u8>>,
    lookups: Vec<(usize, Rank, Fact)>,
    /// Every datagram that the daemons have carried, with its receiver.
    relayed: Vec<(Rank, Vec<u8>)>,
    /// The daemons drop one datagram in this many.
    drop_every: Option<usize>,
    /// Ranks whose sockets lose everything.
    walled: Vec<usize>,
    received: HashMap<(Rank, usize), Vec<Vec<u8>>>,
}

impl World {
    fn new(job: &JobInfo) -> Self {
        Self {
            ranks: (0..job.size)
                .map(|rank| Network::open(job, rank, 1).unwrap())
                .collect(),
            ..Self::default()
        }
    }

    fn step(&mut self) {
        for (rank, index) in (0..).zip(0..self.ranks.len()) {
            let network = &mut self.ranks[index];
            if self.walled.contains(&index) {
                while network.inlet.read(|_| false, |_| {}) {}
            }
            network.poll(|from, message| {
                self.received
                    .entry((from, index))
                    .or_default()
                    .push(message.to_vec());
            });
            let carried = self.relayed.len();
            network.drain_notes(|note| {
                match note {
                    FromRank::Publish { fact, value } => {
                        _ = self.facts.insert((rank, fact), value.to_vec())
                    }
                    FromRank::Lookup { rank, fact } => self.lookups.push((index, rank, fact)),
                    FromRank::Relay { to, datagram } => self.relayed.push((to, datagram.to_vec())),
                    FromRank::Master(_) => unreachable!(),
                }
                true
            });
            for (count, (to, datagram)) in self.relayed.iter().enumerate().skip(carried) {
                assert!(datagram.len() <= link::MAX_RELAYED);
                if self.drop_every.is_none_or(|every| count % every != 0) {
                    self.ranks[*to as usize].handle(ToRank::Relayed { datagram });
                }
            }
        }
        self.lookups.retain(|&(asker, rank, fact)| {
            let found = self.facts.get(&(rank, fact));
            found
                .inspect(|value| self.ranks[asker].handle(ToRank::Found { rank, fact, value }))
                .is_none()
        });
    }

    fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < Duration::from_secs(60), "no progress");
            self.step();
        }
    }

    /// Sends messages of many sizes and checks that they arrive.
    fn transfer(&mut self, from: Rank, to: Rank, count: usize) {
        let message = |n: usize| -> Vec<u8> {
            let len = [0, 8, 1500, 20_000, MAX_MESSAGE][n % 5];
            (0..len).map(|i| (i * 7 + n).to_le_bytes()[0]).collect()
        };
        for message in (0..count).map(message) {
            let fill = |out: &mut [u8]| out.copy_from_slice(&message);
            let parts = Some(message.split_at(message.len().min(24)).into());
            self.run_until(|world| world.ranks[from as usize].send(to, message.len(), parts, fill));
        }
        self.run_until(|world| world.ranks[from as usize].settle());
        let received = self.received.remove(&(from, to as usize)).unwrap();
        assert!(received.into_iter().eq((0..count).map(message)));
    }

    /// Transfers until a whole transfer has bypassed the daemons.
    fn go_direct(&mut self) {
        self.run_until(|world| {
            world.relayed.clear();
            world.transfer(0, 1, 10);
            world.relayed.is_empty()
        });
    }
}

#[test]
fn messages_start_through_the_daemons_and_move_to_sockets() {
    let has_ipv6 = std::net::UdpSocket::bind("[::1]:0").is_ok();
    let binds = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    for &bind in &binds[..1 + usize::from(has_ipv6)] {
        let mut world = World::new(&JobInfo { bind, ..job(2) });
        world.transfer(0, 1, 1);
        assert!(!world.relayed.is_empty());
        world.go_direct();
        world.transfer(1, 0, 300);
    }
}

#[test]
fn lossy_daemons_alone_carry_everything() {
    let mut world = World::new(&job(2));
    (world.walled, world.drop_every) = (vec![0, 1], Some(7));
    world.transfer(0, 1, 50);
    assert!(world.relayed.len() > 800);
}

#[test]
fn a_direct_path_that_fails_either_way_is_left_and_found_again() {
    for walled in [0, 1] {
        let mut world = World::new(&job(2));
        world.go_direct();
        world.walled = vec![walled];
        world.transfer(0, 1, 20);
        assert!(!world.relayed.is_empty());
        world.walled.clear();
        world.go_direct();
    }
}

#[test]
fn a_lone_message_leaves_at_once_and_a_burst_is_packed() {
    let mut world = World::new(&job(2));
    world.walled = vec![0, 1];
    world.transfer(0, 1, 1);
    let network = &mut world.ranks[0];
    network.flush();
    let datagrams = |network: &mut Network| {
        let mut count = 0;
        network.drain_notes(|_| {
            count += 1;
            true
        });
        count
    };
    datagrams(network);
    assert!(network.send(1, 8, None, |out| out.fill(1)));
    assert!(datagrams(network) > 0);
    assert!((0..1000).all(|_| network.send(1, 8, None, |out| out.fill(2))));
    network.flush();
    assert!(datagrams(network) < 500);
}

#[test]
fn a_later_program_does_not_take_an_earlier_ones_messages() {
    let mut first = World::new(&job(2));
    first.transfer(0, 1, 5);
    let mut second = World::new(&job(2));
    for (to, datagram) in &first.relayed {
        second.ranks[*to as usize].handle(ToRank::Relayed { datagram });
    }
    second.transfer(0, 1, 3);
    assert!(second.received.is_empty());
}

#[test]
fn settling_ends_when_the_receiver_has_left() {
    let mut world = World::new(&job(2));
    world.transfer(0, 1, 1);
    (world.walled, world.drop_every) = (vec![0, 1], Some(1));
    assert!(world.ranks[0].send(1, 0, None, |_| {}));
    assert!(!world.ranks[0].settle());
    world.facts.insert((1, Fact::Left(1)), Vec::new());
    world.run_until(|world| world.ranks[0].settle());
}

#[test]
fn one_rank_serves_more_peers_than_it_has_sockets() {
    let mut world = World::new(&job(60));
    for peer in 1..60 {
        world.transfer(0, peer, 25);
        world.transfer(peer, 0, 2);
    }
    assert_eq!(world.ranks[0].peers.stored, 0);
}

#[test]
fn memory_for_peers_that_do_not_answer_is_bounded() {
    let mut network = Network::open(&job(1000), 0, 1).unwrap();
    for peer in 1..1000 {
        assert!(network.send(peer, 20_000, None, |_| {}));
        while network.send(peer, 20_000, None, |_| {}) {}
    }
    assert!(network.peers.stored < MAX_STORED + 1000 * 20_002);
}
