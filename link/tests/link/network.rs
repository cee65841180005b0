//! A seeded network with a clock of its own, and endpoints on it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mpiproxy_link::{
    Burst, ClusterKey, Departure, Event, LinkId, MAX_DATAGRAM, Switchboard, earliest,
};

/// What happens to datagrams. Chances are from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub loss: f64,
    pub duplication: f64,
    pub corruption: f64,
    /// The chance of taking up to three times the delay, and so being overtaken.
    pub reordering: f64,
    pub delay: Duration,
    /// Longer datagrams vanish without a word.
    pub mtu: usize,
}

pub const CLEAR: Weather = Weather {
    loss: 0.0,
    duplication: 0.0,
    corruption: 0.0,
    reordering: 0.0,
    delay: Duration::from_micros(20),
    mtu: MAX_DATAGRAM,
};

pub const STORM: Weather = Weather {
    loss: 0.2,
    duplication: 0.05,
    corruption: 0.02,
    reordering: 0.1,
    ..CLEAR
};

/// Clear, a storm, and each mishap alone.
pub fn forecast() -> [Weather; 9] {
    let delay = Duration::from_millis(50);
    [
        CLEAR,
        STORM,
        Weather { delay, ..STORM },
        Weather { delay, ..CLEAR },
        Weather {
            loss: 0.01,
            ..CLEAR
        },
        Weather {
            duplication: 0.5,
            ..CLEAR
        },
        Weather {
            corruption: 0.1,
            ..CLEAR
        },
        Weather {
            reordering: 0.3,
            ..CLEAR
        },
        Weather { mtu: 1232, ..CLEAR },
    ]
}

impl Weather {
    /// The copies of a datagram that arrive, and when.
    pub fn strike(&self, rng: &mut fastrand::Rng, datagram: &[u8]) -> Vec<(Duration, Vec<u8>)> {
        assert!(datagram.len() <= MAX_DATAGRAM);
        let mut copies = Vec::new();
        for _ in 0..1 + usize::from(rng.f64() < self.duplication) {
            let mut bytes = datagram.to_vec();
            if rng.f64() < self.corruption {
                bytes[rng.usize(..datagram.len())] ^= 1 << rng.u8(..8);
            }
            let detour = if rng.f64() < self.reordering {
                2.0 * rng.f64()
            } else {
                0.0
            };
            if rng.f64() >= self.loss && bytes.len() <= self.mtu {
                copies.push((self.delay.mul_f64(1.0 + detour), bytes));
            }
        }
        copies
    }
}

#[derive(Clone)]
pub struct Datagram {
    pub from: usize,
    pub to: usize,
    pub bytes: Vec<u8>,
}

pub struct Network {
    pub now: Instant,
    pub weather: Weather,
    pub rng: fastrand::Rng,
    /// Everything that was ever sent.
    pub log: Vec<Datagram>,
    under_way: BTreeMap<(Instant, usize, usize), Datagram>,
    steps: u32,
}

impl Network {
    pub fn new(seed: u64, weather: Weather) -> Self {
        Self {
            now: Instant::now(),
            weather,
            rng: fastrand::Rng::with_seed(seed),
            log: Vec::new(),
            under_way: BTreeMap::new(),
            steps: 0,
        }
    }

    /// Sends a datagram that leaves its last queue at `at`.
    pub fn send(&mut self, at: Instant, from: usize, to: usize, bytes: &[u8]) {
        for (copy, (delay, bytes)) in self
            .weather
            .strike(&mut self.rng, bytes)
            .into_iter()
            .enumerate()
        {
            self.under_way.insert(
                (at + delay, self.log.len(), copy),
                Datagram { from, to, bytes },
            );
        }
        let bytes = bytes.to_vec();
        self.log.push(Datagram { from, to, bytes });
    }

    /// Moves the clock to the next arrival or to `deadline`, and returns what has arrived.
    pub fn advance(&mut self, deadline: Option<Instant>) -> Vec<Datagram> {
        self.steps += 1;
        assert!(self.steps < 2_000_000, "no end in {:?}", self.weather);
        assert!(
            deadline.is_none_or(|at| at > self.now),
            "a timer would spin"
        );
        let arrival = self.under_way.first_key_value().map(|(key, _)| key.0);
        self.now = earliest(arrival, deadline).expect("nothing will ever happen");
        let due = self
            .under_way
            .extract_if(..(self.now, usize::MAX, 0), |_, _| true);
        due.map(|(_, datagram)| datagram).collect()
    }
}

pub fn address(host: usize) -> SocketAddr {
    ([127, 0, 0, 1], u16::try_from(host).unwrap()).into()
}

pub fn switchboard(key: &ClusterKey) -> Switchboard {
    Switchboard::new(key, true, |_| MAX_DATAGRAM)
}

/// Two endpoints. Datagrams to any other host vanish.
pub struct Pair {
    pub network: Network,
    pub key: ClusterKey,
    pub hosts: [Switchboard; 2],
    pub events: [Vec<Event>; 2],
    burst: Burst,
}

impl Pair {
    pub fn new(seed: u64, weather: Weather) -> Self {
        let key = ClusterKey::generate();
        Self {
            network: Network::new(seed, weather),
            hosts: [switchboard(&key), switchboard(&key)],
            key,
            events: Default::default(),
            burst: Burst::default(),
        }
    }

    pub fn dial(&mut self) -> LinkId {
        self.hosts[0].connect(address(1), self.network.now)
    }

    /// Opens a link from host 0 to host 1, and returns what each calls it.
    pub fn connect(&mut self) -> [LinkId; 2] {
        let ours = self.dial();
        self.run_until(|pair| !pair.events[1].is_empty());
        let [dialled, accepted] = std::mem::take(&mut self.events);
        assert_eq!(dialled[0], Event::Connected(ours));
        let Event::Accepted(theirs) = accepted[0] else {
            panic!("{accepted:?}")
        };
        [ours, theirs]
    }

    fn step(&mut self, limit: Option<Instant>) {
        let now = self.network.now;
        for (index, host) in self.hosts.iter_mut().enumerate() {
            host.transmit(now, &mut self.burst, |route, burst| {
                for datagram in burst.datagrams() {
                    self.network
                        .send(now, index, route.remote.port().into(), datagram);
                }
                Departure::Sent
            });
        }
        let deadlines = self.hosts.iter().filter_map(Switchboard::deadline);
        for mut datagram in self.network.advance(deadlines.chain(limit).min()) {
            if let Some(host) = self.hosts.get_mut(datagram.to) {
                host.handle_datagram(
                    self.network.now,
                    address(datagram.from).into(),
                    &mut datagram.bytes,
                );
            }
        }
        for (host, events) in self.hosts.iter_mut().zip(&mut self.events) {
            host.handle_timeout(self.network.now);
            events.extend(std::iter::from_fn(|| host.next_event()));
        }
    }

    /// Returns how long it took.
    pub fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Duration {
        let start = self.network.now;
        while !done(self) {
            self.step(None);
        }
        self.network.now - start
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.network.now + time;
        while self.network.now < end {
            self.step(Some(end));
        }
    }
}
