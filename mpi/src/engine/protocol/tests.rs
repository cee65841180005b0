//! The protocol on simulated carriers that are slow, cut frames small and refuse copies at random.

use std::collections::{HashMap, VecDeque};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wire::rank::MasterData;

use super::*;
use crate::engine::message::{Envelope, Pattern, SendMode};

const EAGER_LIMIT: usize = 600;

type Sent = (Head, Vec<u8>);

/// Everything between the ranks.
struct Wires {
    random: TestRng,
    frames: HashMap<(Rank, Rank), VecDeque<Sent>>,
    tokens: HashMap<(Rank, Rank), u64>,
    /// Every buffer in the test, by address.
    memory: HashMap<usize, Buffer>,
}

impl Wires {
    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    fn copy(&mut self, from: &Buffer, into: &Buffer, range: Range<usize>) -> bool {
        let works = self.below(4) > 0;
        let len = if works { range.len() } else { range.len() / 2 };
        into.slice(range.start, len)
            .copy_from(&from.slice(range.start, len));
        works
    }
}

/// One rank's view of the wires. Others may run while it copies.
struct End<'a> {
    rank: Rank,
    wires: &'a mut Wires,
    others: &'a mut [Option<Protocol>],
}

impl Carrier for End<'_> {
    fn put(&mut self, to: Rank, head: Head, whole: impl Body) -> Option<usize> {
        let mut body = vec![0; whole.len().min(128 + 64 * self.wires.below(4))];
        let frames = self.wires.frames.entry((self.rank, to)).or_default();
        (frames.len() < 3).then(|| {
            whole.copy_to(
                &mut body,
                [channel::Stores::Cached, channel::Stores::Bypassing][frames.len() % 2],
            );
            let len = body.len();
            assert!(whole.bytes().is_none_or(|bytes| bytes[..len] == body));
            frames.push_back((head, body));
            len
        })
    }

    fn eager_limit(&self, _: Rank) -> usize {
        EAGER_LIMIT
    }

    fn can_copy(&self, peer: Rank, len: usize) -> bool {
        len > EAGER_LIMIT && peer != 2 && self.rank != 2
    }

    fn is_far(&mut self, _: Rank) -> bool {
        self.wires.below(4) == 0
    }

    fn begin_fetch(&mut self, _: usize) -> Fetch {
        [Fetch::Stream, Fetch::Copy][self.wires.below(2)]
    }

    fn best_fetch(&self, _: usize) -> Fetch {
        Fetch::Stream
    }

    fn show_attendance(&mut self, _: Rank, _: Id, _: bool) {}

    fn is_attended(&mut self, _: Rank, send: Id) -> bool {
        send.is_multiple_of(2)
    }

    fn end_fetch(&mut self) {}

    fn read(&mut self, peer: Rank, address: usize, into: &Buffer, range: Range<usize>) -> bool {
        if self.wires.below(2) == 0 {
            turn(peer, self.wires, self.others);
        }
        self.wires
            .copy(&self.wires.memory[&address].clone(), into, range)
    }

    fn write(&mut self, _: Rank, address: usize, from: &Buffer, range: Range<usize>) -> bool {
        self.wires
            .copy(from, &self.wires.memory[&address].clone(), range)
    }

    fn offer_token(&mut self, peer: Rank, token: u64) {
        self.wires.tokens.insert((peer, self.rank), token);
    }

    fn withdraw_token(&mut self, peer: Rank) -> bool {
        self.wires.tokens.remove(&(peer, self.rank)).is_some()
    }

    fn take_token(&mut self, peer: Rank, token: u64) -> bool {
        let pair = (self.rank, peer);
        self.wires.tokens.get(&pair) == Some(&token) && self.wires.tokens.remove(&pair).is_some()
    }
}

/// Lets `rank` take a few frames and send what it can, unless it is running already.
fn turn(rank: Rank, wires: &mut Wires, ranks: &mut [Option<Protocol>]) {
    let Some(mut protocol) = ranks[rank as usize].take() else {
        return;
    };
    for from in (0..).take(ranks.len()) {
        for _ in 0..wires.below(4) {
            if let Some((head, body)) = wires.frames.entry((from, rank)).or_default().pop_front() {
                protocol.handle(from, head, &body).unwrap();
            }
        }
    }
    protocol.transmit(&mut End {
        rank,
        wires,
        others: ranks,
    });
    ranks[rank as usize] = Some(protocol);
}

struct Sim {
    wires: Wires,
    ranks: Vec<Option<Protocol>>,
}

impl Sim {
    fn new(seed: u8, credit: usize) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let (frames, tokens, memory) = Default::default();
        Self {
            wires: Wires {
                random,
                frames,
                tokens,
                memory,
            },
            ranks: (0..3)
                .map(|rank| Some(Protocol::with_credit(rank, 3, 1, credit)))
                .collect(),
        }
    }

    fn rank(&mut self, rank: Rank) -> &mut Protocol {
        self.ranks[rank as usize].as_mut().unwrap()
    }

    fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let buffer = Buffer::from_bytes(bytes);
        self.wires
            .memory
            .insert(buffer.address().unwrap(), buffer.clone());
        buffer
    }

    fn send(
        &mut self,
        from: Rank,
        to: Rank,
        tag: i32,
        bytes: Vec<u8>,
        mode: SendMode,
    ) -> Option<Ticket> {
        let (data, envelope) = (
            self.buffer(&bytes),
            Envelope {
                context: 0,
                source: from,
                tag,
            },
        );
        let mut end = End {
            rank: from,
            wires: &mut self.wires,
            others: &mut [],
        };
        self.ranks[from as usize]
            .as_mut()
            .unwrap()
            .send(&mut end, to, envelope, &data, mode)
    }

    fn receive(
        &mut self,
        rank: Rank,
        source: Option<u32>,
        tag: Option<i32>,
        room: usize,
    ) -> (Ticket, Buffer) {
        let into = self.buffer(&vec![0; room]);
        (
            self.rank(rank).receive(
                Pattern {
                    context: 0,
                    source,
                    tag,
                    peer: source,
                },
                &into,
            ),
            into,
        )
    }

    fn run(&mut self, turns: usize) {
        for _ in 0..turns {
            turn(
                [0, 1, 2][self.wires.below(3)],
                &mut self.wires,
                &mut self.ranks,
            );
        }
    }

    fn finish(&mut self, rank: Rank, ticket: Ticket) -> Outcome {
        for _ in 0..100_000 {
            if let Some(outcome) = self.rank(rank).outcome(&ticket) {
                self.rank(rank).release(ticket);
                return outcome;
            }
            self.run(1);
        }
        panic!("{ticket:?} on rank {rank} never finishes");
    }

    fn held_bytes(&mut self, rank: Rank) -> usize {
        let held = |waiting: &Waiting| match &waiting.content {
            receive::Content::Eager { bytes, .. } => bytes.capacity(),
            _ => 0,
        };
        self.rank(rank).waiting.values().map(held).sum()
    }
}

fn content(number: u8, len: usize) -> Vec<u8> {
    (0..251u8).cycle().skip(number.into()).take(len).collect()
}

#[test]
fn messages_of_every_kind_arrive_whole_and_in_order() {
    for seed in 0..60 {
        let mut sim = Sim::new(seed, 3000);
        let (mut sends, mut receives, mut unposted) = (Vec::new(), Vec::new(), VecDeque::new());
        for number in 0..200 {
            let [from, to] = [(); 2].map(|()| [0, 1, 2][sim.wires.below(3)]);
            let longest = [1, 100, 700, 3000][sim.wires.below(4)];
            let bytes = content(number, sim.wires.below(longest));
            let mode = if sim.wires.below(8) == 0 {
                SendMode::Synchronous
            } else {
                [SendMode::Standard, SendMode::Blocking][sim.wires.below(2)]
            };
            sends.extend(
                sim.send(from, to, number.into(), bytes.clone(), mode)
                    .map(|ticket| (from, ticket)),
            );
            unposted.push_back((from, to, i32::from(number), bytes));

            // Receives come in bursts, some before their messages and some long after.
            while (number == 199 || sim.wires.below(2) == 0)
                && let Some((from, to, tag, bytes)) = unposted.pop_front()
            {
                let room = if sim.wires.below(8) == 0 {
                    bytes.len() / 3
                } else {
                    3000
                };
                let wanted = (sim.wires.below(2) == 0).then_some(tag);
                receives.push((to, sim.receive(to, Some(from), wanted, room), tag, bytes));
            }
            let turns = sim.wires.below(12);
            sim.run(turns);
        }
        for (rank, (ticket, into), tag, bytes) in receives {
            let (outcome, len) = (sim.finish(rank, ticket), bytes.len().min(into.len()));
            let truncated = (len < bytes.len()).then_some(Failure::Truncated { sent: bytes.len() });
            assert_eq!(
                (outcome.tag, outcome.len, outcome.failure),
                (tag, len, truncated),
                "seed {seed}"
            );
            assert_eq!(into.to_vec()[..len], bytes[..len], "seed {seed}");
        }
        for (rank, ticket) in sends {
            assert_eq!(sim.finish(rank, ticket), Outcome::default());
        }
        assert!((0..3).all(|rank| sim.rank(rank).requests.values().count() == 0));
    }
}

#[test]
fn a_flood_fills_only_the_credit_and_its_last_message_can_still_be_received_first() {
    let mut sim = Sim::new(1, 3000);
    for tag in 0..100 {
        let _ = sim.send(0, 1, tag, content(7, 500), SendMode::Standard);
    }
    let (ticket, into) = sim.receive(1, None, Some(99), 500);
    sim.finish(1, ticket);
    assert_eq!(into.to_vec(), content(7, 500));
    assert!((1..=3000).contains(&sim.held_bytes(1)));
}

#[test]
fn a_synchronous_send_finishes_only_after_its_receive_is_posted() {
    let mut sim = Sim::new(1, 3000);
    let send = sim
        .send(0, 1, 5, Vec::new(), SendMode::Synchronous)
        .unwrap();
    sim.run(100);
    assert_eq!(sim.rank(0).outcome(&send), None);
    let _ = sim.receive(1, None, None, 0);
    assert_eq!(sim.finish(0, send), Outcome::default());
}

#[test]
fn a_cancelled_send_or_receive_never_matches() {
    let mut sim = Sim::new(1, 3000);
    let send = sim
        .send(0, 1, 5, content(1, 2000), SendMode::Standard)
        .unwrap();
    let (receive, _) = sim.receive(1, None, Some(6), 10);
    sim.run(100);
    sim.rank(0).cancel(&send);
    sim.rank(1).cancel(&receive);
    assert!(sim.finish(0, send).cancelled && sim.finish(1, receive).cancelled);

    let _ = sim.send(0, 1, 6, content(2, 10), SendMode::Standard);
    let (receive, _) = sim.receive(1, None, None, 2000);
    assert_eq!(sim.finish(1, receive).tag, 6);
}

#[test]
fn a_program_takes_no_message_from_the_one_before_or_after() {
    let mut sim = Sim::new(1, 3000);
    let _ = sim.send(0, 1, 5, content(1, 8), SendMode::Standard);
    let (head, body) = sim.wires.frames[&(0, 1)][0].clone();
    let anything = Pattern {
        context: 0,
        source: None,
        tag: None,
        peer: None,
    };
    for (epoch, handled) in [(0, Handled::NotYet), (2, Handled::Noted)] {
        let mut other = Protocol::new(1, 3, epoch, None);
        assert_eq!(other.handle(0, head, &body), Ok(handled));
        assert_eq!(other.probe(anything), None);
    }
}

fn worker_of(kind: wire::rank::Master) -> Sim {
    let mut sim = Sim::new(1, 3000);
    sim.ranks[1] = Some(Protocol::new(1, 3, 1, Some(kind)));
    sim
}

#[test]
fn a_plain_master_fills_each_receive_across_datagrams_and_keeps_the_surplus() {
    let mut sim = worker_of(wire::rank::Master::Plain);
    let (first, start) = sim.receive(1, Some(0), Some(0), 3);
    for bytes in [&[1, 2][..], &[3, 4, 5, 6], &[7]] {
        sim.rank(1).handle_master(MasterData {
            tag: 0,
            last: false,
            bytes,
        });
    }
    let (second, rest) = sim.receive(1, None, None, 4);
    assert_eq!(
        (sim.finish(1, first).len, sim.finish(1, second).len),
        (3, 4)
    );
    assert_eq!(
        (start.to_vec(), rest.to_vec()),
        (vec![1, 2, 3], vec![4, 5, 6, 7])
    );
}

#[test]
fn a_keyed_master_is_received_by_tag_and_ends_a_receive_with_its_message() {
    let mut sim = worker_of(wire::rank::Master::Keyed);
    for (tag, last, bytes) in [(1, true, &[1][..]), (2, false, &[2, 3]), (2, true, &[4])] {
        sim.rank(1).handle_master(MasterData { tag, last, bytes });
    }
    for (tag, expected) in [(2, &[2, 3, 4][..]), (1, &[1])] {
        let (receive, into) = sim.receive(1, Some(0), Some(tag), 100);
        let len = sim.finish(1, receive).len;
        assert_eq!(&into.to_vec()[..len], expected);
    }
}
