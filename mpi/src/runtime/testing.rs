//! A job inside one process, for tests of the code above the runtime.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use channel::Region;
use wire::rank::JobInfo;

use super::Runtime;
use super::boot::{Berth, job_on_one_host};

/// A rank that fails leaves the others waiting for ever.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Runs `program` as one thread per rank and returns the results by rank. All ranks share rings, but
/// `World::host_of` reports `hosts`.
///
/// # Panics
/// As soon as a rank does, or when they take too long.
pub fn run<T: Send + 'static>(
    hosts: &[u32],
    program: impl Fn(&'static Runtime) -> T + Send + Sync + 'static,
) -> Vec<T> {
    let size = u8::try_from(hosts.len()).expect("few ranks");
    let job: JobInfo = job_on_one_host(size.into());
    let region = Arc::new(Region::create(hosts.len(), &[]).expect("a region"));
    let (program, (finish, finished)) = (Arc::new(program), channel());
    for seat in 0..size {
        let berth = Berth {
            region: Arc::clone(&region),
            job: job.clone(),
            rank: seat.into(),
            seat,
        };
        let (hosts, program, finish) = (hosts.to_vec(), Arc::clone(&program), finish.clone());
        std::thread::spawn(move || {
            let rank = std::panic::AssertUnwindSafe(|| {
                let (mut world, engine, bell) = berth.take().expect("a free seat");
                world.hosts = hosts;
                let runtime = Runtime::start(world, engine, bell).expect("no network to fail");
                let result = program(runtime);
                runtime.quiesce();
                result
            });
            // Nobody listens once another rank has failed.
            let _ = finish.send((seat, std::panic::catch_unwind(rank)));
        });
    }
    let next = |_| {
        let (seat, result) = finished.recv_timeout(TIME_LIMIT).expect("the ranks hang");
        (
            seat,
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    };
    let results: std::collections::BTreeMap<_, _> = (0..size).map(next).collect();
    results.into_values().collect()
}
