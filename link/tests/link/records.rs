//! Links as ranks use them, with records that span datagrams, on the simulated network.

use std::time::{Duration, Instant};

use mpiproxy_link::{
    Assembler, Burst, Cipher, Config, Delay, Delivery, Departure, Direction, Kind, Label, Lane,
    Link, MAX_DATAGRAM, MAX_MESSAGE, Session,
};

use crate::network::{CLEAR, Network, Weather, address, forecast};
use crate::traffic::Traffic;

const CONFIG: Config = Config {
    window: 2 << 20,
    ack_delay: Duration::from_micros(100),
    patience: Duration::from_millis(1),
    initial_rtt: Duration::from_millis(1),
    spanning: true,
};
const ID: u64 = 0x0012_3456_789a_bcde;

fn is_ours(label: Label) -> bool {
    label == Label::new(Kind::ToRank, ID)
}

/// Links in pairs: each even one talks to the odd one after it.
struct Links {
    network: Network,
    links: Vec<Link>,
    assembler: Assembler,
    burst: Burst,
    /// The queue in front of a 1 Gbit/s wire that all even links share, in bytes.
    bottleneck: Option<u32>,
    wire_free_at: Instant,
    /// The chance that a socket is full.
    busy: f64,
    /// The length of each record that has arrived at an odd link.
    records: Vec<usize>,
}

impl Links {
    fn new(seed: u64, weather: Weather, pairs: usize) -> Self {
        let cipher = [Cipher::Aegis128X2, Cipher::ChaCha20Poly1305][usize::from(seed % 2 == 1)];
        let direction = |from: usize| Direction {
            label: Label::new(Kind::ToRank, ID),
            secret: [from.to_le_bytes()[0]; 32],
        };
        let link = |index: usize| {
            let mut link = Link::new(CONFIG);
            link.start(&Session {
                cipher,
                outgoing: direction(index),
                incoming: direction(index ^ 1),
            });
            link
        };
        let network = Network::new(seed, weather);
        Self {
            wire_free_at: network.now,
            network,
            links: (0..2 * pairs).map(link).collect(),
            assembler: Assembler::default(),
            burst: Burst::default(),
            bottleneck: None,
            busy: 0.0,
            records: Vec::new(),
        }
    }

    fn send(&mut self, from: usize, message: &[u8]) -> bool {
        self.links[from]
            .send(Lane::Data, message.len(), |out| {
                out.copy_from_slice(message)
            })
            .is_ok()
    }

    fn send_at_once(&mut self, from: usize, message: &[u8]) -> Result<(), Delay> {
        let (now, parts) = (self.network.now, message.split_at(message.len() / 3));
        self.links[from].send_at_once(now, Lane::Data, parts.into(), |burst| {
            if self.network.rng.f64() < self.busy {
                return Departure::Busy;
            }
            for datagram in burst.datagrams() {
                self.network.send(now, from, from ^ 1, datagram);
            }
            Departure::Sent
        })
    }

    /// Passes messages to `deliver` with their sender.
    fn step(&mut self, mut deliver: impl FnMut(usize, &[u8])) {
        const BYTE: Duration = Duration::from_nanos(8);
        let now = self.network.now;
        for (from, link) in self.links.iter_mut().enumerate() {
            while link.poll_transmit(now, &mut self.burst) {
                if self.network.rng.f64() < self.busy {
                    link.on_departure(now, &Departure::Busy);
                    continue;
                }
                for datagram in self.burst.datagrams() {
                    let mut leaves = now;
                    if let Some(queue) = self.bottleneck.filter(|_| from % 2 == 0) {
                        leaves = self.wire_free_at.max(now)
                            + BYTE * u32::try_from(datagram.len()).unwrap();
                        if leaves > now + BYTE * queue {
                            continue;
                        }
                        self.wire_free_at = leaves;
                    }
                    self.network.send(leaves, from, from ^ 1, datagram);
                }
            }
        }
        self.network
            .log
            .iter_mut()
            .rev()
            .take_while(|d| !d.bytes.is_empty())
            .for_each(|d| d.bytes = Vec::new());
        let mut arrivals = self
            .network
            .advance(self.links.iter().filter_map(Link::deadline).min());
        // As the kernel may, join a sender's full datagrams with what follows them.
        arrivals.dedup_by(|next, run| {
            let joins = next.from == run.from
                && run.bytes.len() % MAX_DATAGRAM == 0
                && self.network.rng.u8(..32) > 0;
            run.bytes.extend(next.bytes.iter().filter(|_| joins));
            joins
        });
        for mut run in arrivals {
            self.assembler.feed(
                address(run.from),
                &mut run.bytes,
                MAX_DATAGRAM,
                is_ours,
                |record| {
                    if run.to % 2 == 1 {
                        self.records.push(record.len());
                    }
                    _ = self.links[run.to].receive(self.network.now, record, |delivery| {
                        let Delivery::Message(_, message) = delivery else {
                            panic!("{delivery:?}")
                        };
                        deliver(run.from, message);
                        true
                    });
                },
            );
        }
    }

    /// Has every even link send all it can, and returns the bytes that each got through.
    fn flood(&mut self, time: Duration) -> Vec<usize> {
        let (end, mut bytes) = (self.network.now + time, vec![0; self.links.len() / 2]);
        while self.network.now < end {
            for link in self.links.iter_mut().step_by(2) {
                while link.send(Lane::Data, MAX_MESSAGE, |_| {}).is_ok() {}
            }
            self.step(|from, message| bytes[from / 2] += message.len());
        }
        bytes
    }
}

#[test]
fn spanning_records_deliver_once_and_in_order_in_any_weather() {
    for (seed, weather) in (0..36).zip(forecast().into_iter().cycle()) {
        let mut links = Links::new(seed, weather, 1);
        links.busy = if seed < 18 { 0.0 } else { 0.2 };
        let mut flows = [Traffic::new(seed, 3 << 20), Traffic::new(!seed, 200_000)];
        while !(flows.iter().all(Traffic::is_done) && links.links.iter().all(Link::is_settled)) {
            for (from, traffic) in flows.iter_mut().enumerate() {
                traffic.offer(|message| links.send(from, message));
            }
            links.step(|from, message| flows[from].check(message));
        }
    }
}

#[test]
fn messages_sent_at_once_mix_with_queued_ones_and_survive_any_weather() {
    for (seed, weather) in (0..36).zip(forecast().into_iter().cycle()) {
        let mut links = Links::new(seed, weather, 1);
        links.busy = if seed < 18 { 0.0 } else { 0.2 };
        let (mut traffic, mut at_once) = (Traffic::new(seed, 1 << 20), 0);
        while !(traffic.is_done() && links.links[0].is_settled()) {
            traffic.offer(|message| {
                let outcome = links.send_at_once(0, message);
                at_once += usize::from(outcome.is_ok());
                match outcome {
                    // A short queue, so that it often runs empty.
                    Err(Delay::Queue) => {
                        links.links[0].unsent(Lane::Data) == 0 && links.send(0, message)
                    }
                    outcome => outcome.is_ok(),
                }
            });
            links.step(|_, message| traffic.check(message));
        }
        assert!(at_once > 0, "{weather:?}");
    }
}

#[test]
fn records_shrink_under_loss_and_grow_back() {
    let mut links = Links::new(0, CLEAR, 1);
    let mut typical_record = |loss, millis| {
        links.network.weather.loss = loss;
        links.flood(Duration::from_millis(millis));
        let mut latest = links.records.split_off(links.records.len() - 41);
        *latest.select_nth_unstable(20).1
    };
    assert!(typical_record(0.0, 1) > MAX_MESSAGE);
    assert!(typical_record(0.05, 10) <= MAX_DATAGRAM);
    assert!(typical_record(0.0, 8) > MAX_MESSAGE);
}

#[test]
fn a_reply_carries_the_acknowledgement() {
    let mut links = Links::new(0, CLEAR, 1);
    for turn in 0..1000 {
        assert!(links.send(turn % 2, b"ping"));
        links.step(|_, _| {});
    }
    assert_eq!(links.network.log.len(), 1000);
}

#[test]
fn a_lost_ping_costs_a_fraction_of_a_millisecond() {
    let mut links = Links::new(
        0,
        Weather {
            loss: 0.01,
            ..CLEAR
        },
        1,
    );
    let start = links.network.now;
    for turn in 0..10_000 {
        assert!(links.send(turn % 2, b"ping"));
        let mut has_arrived = false;
        while !has_arrived {
            links.step(|_, _| has_arrived = true);
        }
    }
    assert!((links.network.now - start) / 10_000 < CLEAR.delay + Duration::from_micros(4));
}

#[test]
fn senders_share_a_bottleneck_fairly_and_keep_it_full() {
    for (senders, queue) in [
        (1, 64 << 10),
        (4, 128 << 10),
        (4, 1 << 20),
        (4, 8 << 20),
        (8, 1 << 20),
        (16, 256 << 10),
    ] {
        let mut links = Links::new(0, CLEAR, senders);
        links.bottleneck = Some(queue);
        links.flood(Duration::from_millis(200));
        let shares: Vec<f64> = links
            .flood(Duration::from_millis(500))
            .iter()
            .map(|&n| n as f64)
            .collect();
        let total: f64 = shares.iter().sum();
        let squares: f64 = shares.iter().map(|share| share * share).sum();
        let (used, jain_index) = (total / 62.5e6, total * total / squares / senders as f64);
        assert!(
            used > 0.88 && jain_index > 0.9,
            "{senders} senders, queue {queue}: {used} {shares:?}"
        );
    }
}
