//! Runs every collective on several placements, at lengths on both sides of every switch between
//! algorithms, against results worked out on one rank.
#![allow(unsafe_code)]

use super::*;
use crate::Class;
use crate::buffer::Buffer;
use crate::datatype::{Basic, Datatype, Kind};
use crate::op::{Operation, Reduction};
use crate::runtime::testing;

const PLACEMENTS: [&[u32]; 10] = [
    &[0],
    &[0, 0],
    &[0, 1],
    &[0, 0, 0],
    &[0; 10],
    &[0, 1, 2],
    &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
    &[0, 0, 1, 1, 1],
    &[0, 1, 0, 1, 2],
    &[0, 1, 1, 2, 3, 3, 4],
];
/// In words of 8 bytes.
const LENGTHS: [usize; 6] = [0, 1, 40, 700, 9001, 70_001];

struct Member {
    team: Team,
    me: usize,
    size: usize,
}

impl Member {
    fn run<T>(&self, operation: impl AsyncFnOnce(&Call) -> crate::Result<T>) -> T {
        self.team
            .runtime()
            .block_on(operation(&self.team.blocking_call()))
            .unwrap()
    }
}

/// Runs `test` on every rank of every placement, with hosts that are crowded and that are not.
fn everywhere(test: fn(&Member)) {
    for (hosts, crowded) in PLACEMENTS
        .into_iter()
        .flat_map(|hosts| [(hosts, false), (hosts, true)])
    {
        testing::run(hosts, move |runtime| {
            let world = runtime.world();
            let team =
                Team::new(runtime, 1, (0..world.size).collect(), world.rank).with_crowding(crowded);
            test(&Member {
                team,
                me: world.rank as usize,
                size: hosts.len(),
            });
        });
    }
}

/// Words that differ for each seed and position.
fn words(seed: usize, len: usize) -> Vec<u64> {
    (0..len)
        .map(|index| ((seed * 1_000_003 + index + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .collect()
}

fn buffer(words: &[u64]) -> Buffer {
    Buffer::from_bytes(bytemuck::cast_slice(words))
}

#[track_caller]
fn assert_holds(buffer: &Buffer, words: &[u64]) {
    assert!(
        buffer.to_vec() == bytemuck::cast_slice::<u64, u8>(words),
        "wrong {} words",
        words.len()
    );
}

/// Composes the maps `x ↦ high * x + low`: associative, but not commutative.
fn compose(left: u64, right: u64) -> u64 {
    let ([a, b], [c, d]) = (
        bytemuck::cast::<u64, [u32; 2]>(left),
        bytemuck::cast::<u64, [u32; 2]>(right),
    );
    bytemuck::cast([a.wrapping_mul(c), a.wrapping_mul(d).wrapping_add(b)])
}

type Rule = fn(u64, u64) -> u64;

fn reductions() -> [(Reduction, Rule); 2] {
    let word = Datatype::from(Basic::new(Kind::Unsigned, 8));
    let function = |left: *mut u8, right: *mut u8, count| {
        let (left, right) = (left.cast::<u64>(), right.cast::<u64>());
        // SAFETY: a reduction passes two arrays of `count` words.
        (0..count)
            .for_each(|at| unsafe { *right.add(at) = compose(*left.add(at), *right.add(at)) });
    };
    [
        (
            Reduction::predefined(Operation::Sum, &word).unwrap(),
            u64::wrapping_add,
        ),
        (Reduction::custom(function, false, word), compose),
    ]
}

fn combined(ranks: std::ops::Range<usize>, len: usize, rule: Rule) -> Vec<u64> {
    let combine = |left: Vec<u64>, right| {
        left.into_iter()
            .zip(right)
            .map(|(a, b)| rule(a, b))
            .collect()
    };
    ranks
        .map(|rank| words(rank, len))
        .reduce(combine)
        .unwrap_or_default()
}

/// Runs `test` with each reduction and length, on this rank's operand and a buffer for the result.
fn each_reduction(
    member: &Member,
    test: impl Fn(&Buffer, &Buffer, &Reduction, &dyn Fn(usize) -> Vec<u64>),
) {
    for ((op, rule), len) in reductions()
        .iter()
        .flat_map(|reduction| LENGTHS.map(|len| (reduction, len)))
    {
        for in_place in [false, true] {
            let mine = buffer(&words(member.me, len));
            let out = if in_place {
                mine.clone()
            } else {
                Buffer::zeroed(mine.len())
            };
            test(&mine, &out, op, &|end| combined(0..end, len, *rule));
        }
    }
}

/// Blocks for ranks, even and then of mixed lengths, with each block's length in words.
fn each_shape(size: usize, test: impl Fn(&Blocks, &dyn Fn(usize) -> usize)) {
    for len in &LENGTHS[..5] {
        test(
            &Blocks::split(Buffer::zeroed(8 * len * size), size),
            &|_| *len,
        );
        let mixed = |rank: usize| [*len, 3, 0][rank % 3];
        test(
            &Blocks::Listed(
                (0..size)
                    .map(|rank| Buffer::zeroed(8 * mixed(rank)))
                    .collect(),
            ),
            &mixed,
        );
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_come() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    static ARRIVED: [AtomicUsize; 20] = [const { AtomicUsize::new(0) }; 20];
    everywhere(|member| {
        for arrived in &ARRIVED {
            arrived.fetch_add(1, SeqCst);
            member.run(async |call| call.barrier().await);
            assert_eq!(arrived.load(SeqCst), member.size);
        }
        member.run(async |call| call.barrier().await);
        ARRIVED.iter().for_each(|arrived| arrived.store(0, SeqCst));
    });
}

#[test]
fn a_broadcast_reaches_all_from_any_root() {
    everywhere(|member| {
        for (root, len) in (0..member.size).flat_map(|root| LENGTHS.map(|len| (root, len))) {
            let data = buffer(&words(member.me, len));
            member.run(async |call| call.broadcast(root, &data).await);
            assert_holds(&data, &words(root, len));
        }
    });
}

#[test]
fn reductions_keep_rank_order() {
    everywhere(|member| {
        each_reduction(member, |mine, out, op, expected| {
            member.run(async |call| call.allreduce(mine, out, op).await);
            assert_holds(out, &expected(member.size));
        });
        for root in [member.size / 2, member.size - 1] {
            each_reduction(member, |mine, out, op, expected| {
                member.run(async |call| call.reduce(root, mine, out, op).await);
                if member.me == root {
                    assert_holds(out, &expected(member.size));
                }
            });
        }
    });
}

#[test]
fn scans_give_each_rank_its_prefix() {
    everywhere(|member| {
        each_reduction(member, |mine, out, op, expected| {
            member.run(async |call| call.scan(mine, out, op).await);
            assert_holds(out, &expected(member.me + 1));
        });
        each_reduction(member, |mine, out, op, expected| {
            member.run(async |call| call.exclusive_scan(mine, out, op).await);
            if member.me > 0 {
                assert_holds(out, &expected(member.me));
            }
        });
    });
}

#[test]
fn a_scattered_reduction_gives_each_rank_its_block() {
    everywhere(|&Member { ref team, me, size }| {
        for ((op, rule), in_place) in reductions().into_iter().zip([true, false]) {
            each_shape(size, |blocks, len| {
                let total = blocks.total() / 8;
                let whole = buffer(&words(me, total));
                let out = if in_place {
                    whole.slice(0, 8 * len(me))
                } else {
                    Buffer::zeroed(8 * len(me))
                };
                let (call, mine) = (team.call(), blocks.shaped(whole));
                team.runtime()
                    .block_on(call.reduce_scatter(&mine, &out, in_place, &op))
                    .unwrap();
                assert_holds(
                    &out,
                    &combined(0..size, total, rule)[(0..me).map(len).sum()..][..len(me)],
                );
            });
        }
    });
}

#[test]
fn floating_point_sums_have_the_same_bits_on_every_rank() {
    everywhere(|member| {
        let sum = Reduction::predefined(Operation::Sum, &Basic::new(Kind::Real, 8).into()).unwrap();
        for len in LENGTHS {
            let values = words(member.me, len)
                .into_iter()
                .map(|word| (1.0 / word as f64).to_bits());
            let data = buffer(&values.collect::<Vec<_>>());
            member.run(async |call| call.allreduce(&data, &data, &sum).await);
            assert!(member.run(async |call| call.share(0, data.to_vec()).await) == data.to_vec());
        }
    });
}

#[test]
fn gathered_blocks_scatter_back() {
    everywhere(|member @ &Member { me, size, .. }| {
        each_shape(size, |blocks, len| {
            let (root, mine) = (size / 2, buffer(&words(me, len(me))));
            let everyones: Vec<u64> = (0..size).flat_map(|rank| words(rank, len(rank))).collect();
            member.run(async |call| call.gather(root, &mine, blocks).await);
            if me == root {
                assert_holds(&blocks.whole(), &everyones);
            }
            let back = Buffer::zeroed(mine.len());
            member.run(async |call| call.scatter(root, blocks, &back).await);
            assert_holds(&back, &words(me, len(me)));
            member.run(async |call| call.allgather(&mine, blocks).await);
            assert_holds(&blocks.whole(), &everyones);
        });
    });
}

#[test]
fn an_exchange_in_place_undoes_an_exchange() {
    everywhere(|member @ &Member { me, size, .. }| {
        for len in &LENGTHS[..5] {
            let sent: Vec<u64> = (0..size)
                .flat_map(|to| words(me * size + to, *len))
                .collect();
            let received: Vec<u64> = (0..size)
                .flat_map(|from| words(from * size + me, *len))
                .collect();
            let [from, into] = [(); 2].map(|()| Blocks::split(buffer(&sent), size));
            member.run(async |call| call.alltoall(Some(&from), &into).await);
            assert_holds(&into.whole(), &received);
            member.run(async |call| call.alltoall(None, &into).await);
            assert_holds(&into.whole(), &sent);
        }
    });
}

#[test]
fn each_side_of_an_intercommunicator_gets_what_the_other_gives() {
    testing::run(&[0, 1, 0, 0, 1], |runtime| {
        let (me, sides) = (runtime.world().rank, [0..2, 2..5]);
        let (ours, theirs) = (
            sides[usize::from(me >= 2)].clone(),
            sides[usize::from(me < 2)].clone(),
        );
        let team = Team::inter(
            runtime,
            1,
            ours.clone().collect(),
            me - ours.start,
            theirs.clone().collect(),
        );
        let member = Member {
            me: team.me(),
            size: team.size(),
            team,
        };
        member.run(async |call| call.barrier().await);
        let greeting = |rank: u32| vec![rank.to_le_bytes()[0]; 20 * rank as usize];
        assert_eq!(
            member.run(async |call| call.swap(greeting(me)).await),
            greeting(theirs.start)
        );

        let theirs = theirs.start as usize..theirs.end as usize;
        for len in [6, 60_000] {
            let ([_, (op, rule)], mine) = (reductions(), buffer(&words(me as usize, len)));
            let (out, expected) = (
                Buffer::zeroed(mine.len()),
                combined(theirs.clone(), len, rule),
            );
            member.run(async |call| call.across()?.allreduce(&mine, &out, &op).await);
            assert_holds(&out, &expected);

            let (blocks, each) = (Blocks::split(mine.clone(), member.size), len / member.size);
            let out = out.slice(0, 8 * each);
            member.run(async |call| call.across()?.reduce_scatter(&blocks, &out, &op).await);
            assert_holds(&out, &expected[member.me * each..][..each]);

            let all = Blocks::split(Buffer::zeroed(mine.len() * theirs.len()), theirs.len());
            member.run(async |call| call.across()?.allgather(&mine, &all).await);
            assert_holds(
                &all.whole(),
                &theirs
                    .clone()
                    .flat_map(|rank| words(rank, len))
                    .collect::<Vec<_>>(),
            );
        }
    });
}

#[test]
fn a_rank_that_expects_too_little_fails_alone_and_the_team_goes_on() {
    let failures = testing::run(&[0, 0, 0], |runtime| {
        let me = runtime.world().rank;
        let team = Team::new(runtime, 1, (0..3).collect(), me);
        let data = Buffer::zeroed(if me == 1 { 400 } else { 800 });
        let failure = runtime.block_on(team.call().broadcast(0, &data)).err();
        runtime.block_on(team.call().barrier()).unwrap();
        failure.map(|error| error.class())
    });
    assert_eq!(failures, [None, Some(Class::Truncate), None]);
}
