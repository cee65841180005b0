//! A job of 1,024 hosts on a simulated network: the real tree, logbooks and supervisor, joined by
//! links that keep order within a lane, take random times, and lose what a dying host holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wire::control::{Body, Contact, Hop, Packet, Stream, Tree};
use wire::rank::Place;

use super::*;

const FAN_OUT: u32 = 16;
const LINES: u8 = 40;
/// In microseconds, as all times here.
const LATENCY: Range<u64> = 50..150;
const DETECTION_TIME: u64 = 1_250_000;

enum Event {
    Arrive(Packet),
    /// The host's rank writes this line, or exits after the last.
    Write(u8),
    Die,
    Lose(HostIndex),
    AdoptedBy(HostIndex),
}

struct Node {
    tree: Tree,
    parent: HostIndex,
    logbook: Logbook,
    is_alive: bool,
    has_started: bool,
    told_of: BTreeSet<Rank>,
    sent: usize,
}

struct World {
    /// The client is the last.
    nodes: Vec<Node>,
    client: HostIndex,
    supervisor: Supervisor,
    /// By rank, the lines that reached the client.
    output: Vec<Vec<u8>>,
    events: BTreeMap<(u64, usize), (HostIndex, Event)>,
    /// When the last packet arrives on each lane of each link.
    busy_until: HashMap<(HostIndex, HostIndex, usize), u64>,
    count: usize,
    now: u64,
    all_started_at: u64,
    rng: fastrand::Rng,
}

impl World {
    fn new(hosts: u32, seed: u64) -> Self {
        let plan = Plan {
            hosts: vec![Contact::default(); hosts as usize],
            places: (0..hosts).map(|host| Place { host, program: 0 }).collect(),
            fan_out: FAN_OUT,
            keep_going: true,
            ..Plan::default()
        };
        let node = |host| Node {
            tree: plan.root(),
            parent: hosts,
            logbook: Logbook::new(host, true),
            is_alive: true,
            has_started: false,
            told_of: BTreeSet::new(),
            sent: 0,
        };
        let mut nodes: Vec<_> = (0..=hosts).map(node).collect();
        for parent in std::iter::once(hosts).chain(0..hosts) {
            for span in nodes[parent as usize].tree.children().to_vec() {
                let child = &mut nodes[span.start as usize];
                (child.tree, child.parent) = (Tree::node(&span, FAN_OUT), parent);
            }
        }
        let mut world = Self {
            nodes,
            client: hosts,
            supervisor: Supervisor::new(Arc::new(plan), Instant::now()),
            output: vec![Vec::new(); hosts as usize],
            events: BTreeMap::new(),
            busy_until: HashMap::new(),
            count: 0,
            now: 0,
            all_started_at: 0,
            rng: fastrand::Rng::with_seed(seed),
        };
        (0..hosts).for_each(|host| world.report(host, Report::Ready { directory: None }));
        world
    }

    fn at(&mut self, time: u64, node: HostIndex, event: Event) {
        self.count += 1;
        self.events.insert((time, self.count), (node, event));
    }

    fn run(&mut self) {
        while let Some(((time, _), (node, event))) = self.events.pop_first() {
            assert!(self.count < 5_000_000, "packets circle");
            self.now = time;
            if self.nodes[node as usize].is_alive {
                self.handle(node, event);
            }
            while let Some(action) = self.supervisor.next_action() {
                match action {
                    Action::Order(to, order) => self.order(self.client, to, order),
                    Action::Started => self.all_started_at = time,
                    _ => {}
                }
            }
        }
    }

    fn handle(&mut self, at: HostIndex, event: Event) {
        match event {
            Event::Arrive(packet) => self.send(at, packet),
            Event::Write(LINES) => {
                self.report(at, Report::Done);
                self.report(at, Report::Drained { kept: false });
            }
            Event::Write(line) => {
                let (rank, stream, bytes) = (at, Stream::Stdout, vec![line]);
                self.report(
                    at,
                    Report::Output {
                        rank,
                        stream,
                        bytes,
                    },
                );
                self.at(self.now + 100_000, at, Event::Write(line + 1));
            }
            Event::Die => {
                self.nodes[at as usize].is_alive = false;
                let parent = self.nodes[at as usize].parent;
                self.at(self.now + DETECTION_TIME, parent, Event::Lose(at));
            }
            Event::Lose(child) => {
                for orphan in self.nodes[at as usize].tree.bypass(child, FAN_OUT) {
                    match self.nodes[orphan as usize].is_alive {
                        true => self.at(self.now + 1, orphan, Event::AdoptedBy(at)),
                        false => self.at(self.now + DETECTION_TIME, at, Event::Lose(orphan)),
                    }
                }
                let (span, why) = (child..child + 1, String::new());
                match at == self.client {
                    true => self.hear(child, Report::Lost { span, why }),
                    false => self.report(at, Report::Lost { span, why }),
                }
            }
            Event::AdoptedBy(parent) => {
                self.nodes[at as usize].parent = parent;
                self.order(at, To::All, Order::Repeat);
            }
        }
    }

    fn report(&mut self, host: HostIndex, report: Report) {
        let packet = self.nodes[host as usize].logbook.enter(report);
        self.send(host, packet);
    }

    fn order(&mut self, from: HostIndex, to: To, order: Order) {
        let body = Body::Order(order);
        self.send(from, Packet { to, body });
    }

    fn send(&mut self, from: HostIndex, packet: Packet) {
        for (hop, packet) in self.nodes[from as usize].tree.route(packet) {
            let next = match (hop, packet.body.clone()) {
                (Hop::Child(child), _) => child,
                (Hop::Parent, _) => self.nodes[from as usize].parent,
                (Hop::Here, Body::Order(order)) => {
                    self.obey(from, order);
                    continue;
                }
                (Hop::Here, Body::Report(origin, report)) => {
                    if self.supervisor.admit(origin, &report) {
                        self.hear(origin.host, report);
                    }
                    continue;
                }
                (Hop::Here, Body::Exchange(_)) => continue,
            };
            self.nodes[from as usize].sent += 1;
            let lane = (from, next, packet.body.lane() as usize);
            let arrival = self.busy_until.entry(lane).or_default();
            *arrival = (self.now + self.rng.u64(LATENCY)).max(*arrival);
            let arrival = *arrival;
            self.at(arrival, next, Event::Arrive(packet));
        }
    }

    fn hear(&mut self, from: HostIndex, report: Report) {
        self.supervisor.on_report(Instant::now(), from, &report);
        if let Report::Output { rank, bytes, .. } = report {
            self.output[rank as usize].extend(bytes);
        }
    }

    fn obey(&mut self, host: HostIndex, order: Order) {
        let node = &mut self.nodes[host as usize];
        match order {
            Order::Start if !std::mem::replace(&mut node.has_started, true) => {
                self.report(host, Report::Started);
                self.at(self.now + 1000, host, Event::Write(0));
            }
            Order::Dead(ranks) => node.told_of.extend(ranks),
            Order::Heard(counts) => node.logbook.on_heard(counts),
            Order::Repeat => {
                for packet in node.logbook.repeat() {
                    self.send(host, packet);
                }
            }
            _ => {}
        }
    }
}

#[test]
fn a_launch_takes_three_crossings_of_a_tree_that_is_three_deep() {
    let mut world = World::new(1024, 1);

    world.run();

    assert!(world.supervisor.is_over() && world.supervisor.failure().is_none());
    assert!((1..=3 * 3 * LATENCY.end).contains(&world.all_started_at));
    // The start goes to each child once. The rest are receipts for output, two for each host.
    assert_eq!(world.nodes[1024].sent, 16 + 2 * 1024);
}

#[test]
fn survivors_of_inner_hosts_hear_of_each_death_and_lose_no_output() {
    for seed in 0..4 {
        let mut world = World::new(1024, seed);
        // A child of the client, one of its own children, and some hosts anywhere.
        let anywhere: Vec<_> = (0..6).map(|_| world.rng.u32(0..1024)).collect();
        let doomed: BTreeSet<_> = [64, 65].into_iter().chain(anywhere).collect();
        for &host in &doomed {
            let time = world.rng.u64(2000..900_000);
            world.at(time, host, Event::Die);
        }

        world.run();

        assert!(world.supervisor.is_over(), "seed {seed}");
        assert_eq!(world.supervisor.failure().unwrap().status, 1);
        for host in (0..1024).filter(|host| !doomed.contains(host)) {
            assert_eq!(world.nodes[host as usize].told_of, doomed, "seed {seed}");
            assert_eq!(world.output[host as usize], Vec::from_iter(0..LINES));
        }
    }
}
