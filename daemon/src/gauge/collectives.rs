//! Times collective operations on all ranks, and checks their results.

use anyhow::{Context, Result};
use mpi::{Comm, Operation};

use super::payload::{Stamp, WORD};
use super::{Effort, Line, Test, progress, stopwatch};

type Collective = fn(&Comm, Stamp, &mut [u64], &mut [u64]) -> Result<()>;

/// The sizes are of one rank's part.
const TRIALS: [(Test, usize, Collective); 8] = [
    (Test::Barrier, 0, barrier),
    (Test::Broadcast, WORD, broadcast),
    (Test::Broadcast, 256 << 10, broadcast),
    (Test::Allreduce, WORD, allreduce),
    (Test::Allreduce, 256 << 10, allreduce),
    (Test::Allgather, WORD, allgather),
    (Test::Allgather, 1 << 10, allgather),
    (Test::Alltoall, 1 << 10, alltoall),
];
/// All-to-all joins every rank to every other, which beyond this would take most of the run.
const MOST_FOR_ALLTOALL: u32 = 512;

pub fn measure(world: &Comm, effort: Effort) -> Result<()> {
    let ranks = world.size() as usize;
    let agree = |count| {
        let mut count = [count];
        world.broadcast(&mut count, 0)?;
        Ok(count[0])
    };
    for (done, (test, bytes, collective)) in TRIALS.into_iter().enumerate() {
        progress(world, done, TRIALS.len())?;
        let parts = match test {
            Test::Alltoall if world.size() > MOST_FOR_ALLTOALL => continue,
            Test::Alltoall => [ranks, ranks],
            Test::Allgather => [1, ranks],
            _ => [1, 0],
        };
        let [mut own, mut all] = parts.map(|parts| vec![0; parts * bytes / WORD]);
        let time = stopwatch::time(effort.budget(), agree, |batch| {
            (batch.stamps()).try_for_each(|stamp| collective(world, stamp, &mut own, &mut all))?;
            // Rank 0 keeps the time, and may be the first to finish.
            Ok(world.barrier()?)
        });
        let figure = Line::Figure {
            test,
            pair: None,
            bytes: bytes as u64,
            value: time.with_context(|| format!("{test:?} on {}", world.host_name()))?,
        };
        if world.rank() == 0 {
            figure.print()?;
        }
    }
    Ok(())
}

fn barrier(world: &Comm, _: Stamp, _: &mut [u64], _: &mut [u64]) -> Result<()> {
    Ok(world.barrier()?)
}

fn broadcast(world: &Comm, stamp: Stamp, data: &mut [u64], _: &mut [u64]) -> Result<()> {
    // A root that stayed the same would run ahead, and we would time a stream.
    let root = (stamp.serial % 2 * u64::from(world.size() - 1)).try_into()?;
    if world.rank() == root {
        stamp.write(data);
    }
    world.broadcast(data, root)?;
    stamp.check(data)
}

fn allreduce(world: &Comm, stamp: Stamp, data: &mut [u64], _: &mut [u64]) -> Result<()> {
    stamp.write(data);
    world.allreduce(data, Operation::Sum)?;
    stamp.check_sum(data, world.size().into())
}

fn allgather(world: &Comm, stamp: Stamp, own: &mut [u64], all: &mut [u64]) -> Result<()> {
    stamp.part(world.rank().into()).write(own);
    world.allgather(own, all)?;
    ((0..).zip(all.chunks(own.len()))).try_for_each(|(rank, part)| stamp.part(rank).check(part))
}

fn alltoall(world: &Comm, stamp: Stamp, data: &mut [u64], into: &mut [u64]) -> Result<()> {
    let (me, len) = (world.rank().into(), data.len() / world.size() as usize);
    let between = |from: u64, to: u64| stamp.part(from * u64::from(world.size()) + to);
    ((0..).zip(data.chunks_mut(len))).for_each(|(to, part)| between(me, to).write(part));
    world.alltoall(data, into)?;
    ((0..).zip(into.chunks(len))).try_for_each(|(from, part)| between(from, me).check(part))
}
