//! Sorts keys that are spread over the ranks, so that each rank ends up with one range of them.
//!
//!     cargo build --release --example sort && mpihost exec -n 4 target/release/examples/sort

use mpi::{Comm, Operation};

const KEYS_PER_RANK: u64 = 500_000;
const TAG: i32 = 0;

fn main() -> mpi::Result<()> {
    mpi::run(|world| {
        let first = u64::from(world.rank()) * KEYS_PER_RANK;
        let scramble = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let keys: Vec<u64> = (first..first + KEYS_PER_RANK).map(scramble).collect();
        let before = summary(world, &keys)?;

        let keys = sort(world, keys)?;

        assert_eq!(summary(world, &keys)?, before, "keys were lost or changed");
        let mut ends = vec![0; 2 * world.size() as usize];
        world.gather(&[keys[0], keys[keys.len() - 1]], &mut ends, 0)?;
        if world.rank() == 0 {
            assert!(ends.is_sorted(), "the ranks' ranges overlap");
            println!("sorted {} keys on {} ranks", before[0], world.size());
        }
        Ok(())
    })
}

fn sort(world: &Comm, keys: Vec<u64>) -> mpi::Result<Vec<u64>> {
    let mut buckets = vec![Vec::new(); world.size() as usize];
    for key in keys {
        buckets[(((key >> 32) * u64::from(world.size())) >> 32) as usize].push(key);
    }
    // The sends go on while this rank receives, and the scope ends when they are done.
    let mut mine = world.scope(|scope| {
        for (rank, bucket) in (0..).zip(&buckets) {
            scope.send(bucket, rank, TAG)?;
        }
        let mut mine = Vec::new();
        for _ in 0..world.size() {
            mine.append(&mut world.receive_vec::<u64>(None, TAG)?.0);
        }
        Ok(mine)
    })?;
    mine.sort_unstable();
    Ok(mine)
}

/// How many keys all ranks have, and their sum.
fn summary(world: &Comm, keys: &[u64]) -> mpi::Result<[u64; 2]> {
    let mut summary = [
        keys.len() as u64,
        keys.iter().copied().fold(0, u64::wrapping_add),
    ];
    world.allreduce(&mut summary, Operation::Sum)?;
    Ok(summary)
}
