//! Joining a job that Hydra or Slurm has started, with no daemon.
//!
//! Ranks tell each other through the launcher's store where they run, and on several hosts swap
//! cards there. Nothing in the store is secret. On each host the first rank makes the region and
//! hands it to the others: see [`handover`].

mod handover;
mod layout;
mod store;

use std::sync::{Arc, Mutex, PoisonError};
use std::{env, io};

use channel::{Phase, Region, RegionError};
use wire::Rank;
use wire::rank::{Epoch, JobInfo};

use self::handover::Handover;
use self::layout::Introduction;
use self::store::Store;
use super::boot::{Berth, job_on_one_host, variable};
use super::os;
use crate::net::Network;

/// Variables by which other launchers say that a job has several ranks, and who sets them.
const OTHER_LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun"),
    ("PMI_SIZE", "a launcher that gives no PMI_FD"),
    ("SLURM_STEP_NUM_TASKS", "srun without --mpi=pmi2"),
    ("MV2_COMM_WORLD_SIZE", "MVAPICH's mpirun_rsh"),
];
/// Variables by which other launchers offer a service, whatever the job's size.
const OTHER_SERVICES: [(&str, &str); 2] = [
    ("PMI_PORT", "a launcher that offers PMI on a port"),
    ("PMIX_RANK", "a launcher that offers only PMIx"),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this program was started by {0}, whose ranks it cannot find; \
         start it with mpihost exec, MPICH's mpiexec, or srun --mpi=pmi2"
    )]
    Unusable(&'static str),
    #[error("the launcher's variable {0} is missing or wrong; leave it as the launcher sets it")]
    Variable(&'static str),
    #[error(
        "cannot talk to the launcher through PMI_FD: {0}; a script must keep that descriptor \
         open, and can use it for only one MPI program"
    )]
    Socket(io::Error),
    #[error("the launcher does not speak PMI as expected: {0}")]
    Protocol(#[from] pmi::client::Error),
    #[error("rank {0} runs another MPI library, or another version of this one")]
    Stranger(Rank),
    #[error("cannot share memory with the other ranks on this host: {0}")]
    Handover(#[from] io::Error),
    #[error(transparent)]
    Region(#[from] RegionError),
}

/// What is needed to take leave of the launcher.
struct Membership {
    store: Store,
    /// A child that this process forks is no member.
    process: u32,
    region: Arc<Region>,
    seat: u8,
    has_network: bool,
}

static MEMBERSHIP: Mutex<Option<Membership>> = Mutex::new(None);

/// `None` if this process was started alone.
pub fn join() -> Result<Option<Berth>, Error> {
    if env::var_os(pmi::FD_VARIABLE).is_none() {
        return unusable_launcher().map_or(Ok(None), |name| Err(Error::Unusable(name)));
    }
    let size: u32 = variable(pmi::SIZE_VARIABLE, |&size| size > 0).map_err(Error::Variable)?;
    let rank: Rank = variable(pmi::RANK_VARIABLE, |&rank| rank < size).map_err(Error::Variable)?;
    let fd = variable(pmi::FD_VARIABLE, |&fd| fd >= 0).map_err(Error::Variable)?;
    let mut store = Store::open(fd, rank)?;

    let handover = Handover::listen()?;
    let own = Introduction::of_this_process(store.program, handover.name)?;
    store.share(
        "rank",
        &postcard::to_stdvec(&own).expect("it is plain data"),
    )?;
    let introduction =
        |rank| Introduction::decode(&store.fetch("rank", rank)?).ok_or(Error::Stranger(rank));
    let everyone: Vec<_> = (0..size).map(introduction).collect::<Result<_, _>>()?;
    let (job, seat) = layout::job(&everyone, rank, job_on_one_host(size));

    let neighbours = (everyone.iter().zip(&job.places)).filter(|(_, place)| place.host == job.host);
    let neighbours: Vec<_> = neighbours.map(|(neighbour, _)| neighbour).collect();
    let region = Arc::new(handover.share(&neighbours, seat)?);
    store
        .launcher()
        .into_iter()
        .for_each(channel::allow_reads_by_descendants_of);

    *membership() = Some(Membership {
        store,
        process: std::process::id(),
        region: Arc::clone(&region),
        seat,
        has_network: neighbours.len() < everyone.len(),
    });
    os::at_exit(leave);
    Ok(Some(Berth {
        region,
        job,
        rank,
        seat,
    }))
}

/// The network of a job that was joined here. `None` under a daemon.
pub fn network(job: &JobInfo, rank: Rank, epoch: Epoch) -> Option<io::Result<Network>> {
    let mut membership = membership();
    let store = &mut membership.as_mut()?.store;
    let mut swap_cards = |own: &[u8]| {
        store.share("card", own)?;
        let card = |(rank, place): (Rank, &wire::rank::Place)| match place.host == job.host {
            true => Ok(Vec::new()),
            false => store.fetch("card", rank),
        };
        (0..)
            .zip(&job.places)
            .map(card)
            .collect::<Result<_, Error>>()
    };
    Some(Network::open_without_daemon(job, rank, epoch, |own| {
        swap_cards(own).map_err(io::Error::other)
    }))
}

/// Has the launcher end the job, if there is one.
pub fn abort(code: i32) {
    if let Some(membership) = &mut *membership() {
        membership.store.abort(code);
    }
}

/// Runs at exit, because a program may initialize again and the launcher hears only one finalize.
extern "C" fn leave() {
    let membership = MEMBERSHIP.try_lock().ok().and_then(|mut held| held.take());
    let Some(mut membership) = membership.filter(|m| m.process == std::process::id()) else {
        return;
    };
    os::flush_streams();
    if membership.region.phase(membership.seat.into()) != Phase::Finalized {
        return membership.store.desert();
    }
    // Nobody could tell a peer that we have left, so the deputy acknowledges until all are done.
    if !membership.has_network || membership.store.barrier().is_ok() {
        membership.store.finalize();
    }
}

fn membership() -> std::sync::MutexGuard<'static, Option<Membership>> {
    MEMBERSHIP.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unusable_launcher() -> Option<&'static str> {
    let size = |name| variable::<u32>(name, |_| true).ok();
    let sizes = OTHER_LAUNCHERS.map(|(name, launcher)| Some((size(name)?, launcher)));
    match sizes.into_iter().flatten().next() {
        Some((size, launcher)) => (size > 1).then_some(launcher),
        None => (OTHER_SERVICES.into_iter())
            .find_map(|(name, launcher)| env::var_os(name).map(|_| launcher)),
    }
}
