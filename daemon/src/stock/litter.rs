//! The files that MPICH leaves in shared memory when it is killed. It cannot be told to put them
//! elsewhere, as Open MPI can.

use std::path::{Path, PathBuf};

use pmi::{Process, World};

pub const SHARED_MEMORY: &str = "/dev/shm";

/// MPICH 5 names them after a hash of the world's name, and the host's number in it.
pub fn of_mpich(world: &World, process: Process) -> [PathBuf; 2] {
    let (hash, node) = (
        fnv1a(&world.name),
        world.nodes()[(process - world.first) as usize],
    );
    ["shm", "vci"]
        .map(|kind| Path::new(SHARED_MEMORY).join(format!("mpich_{kind}_{hash:x}_{node}")))
}

fn fnv1a(text: &str) -> u32 {
    (text.bytes()).fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
