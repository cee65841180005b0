//! Finding the job that this process belongs to, and taking a seat in it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::{env, io};

use channel::{Bell, Port, Region, RegionError, SeatTaken};
use wire::Rank;
use wire::rank::{JobInfo, LOCAL_RANK_VARIABLE, Place, RANK_VARIABLE, REGION_VARIABLE};

use super::launcher;
use super::world::World;
use crate::engine::{Engine, Remote};
use crate::net::Network;

#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    #[error(
        "{0} does not fit the job that {REGION_VARIABLE} names; leave both as mpihost sets them"
    )]
    Variable(&'static str),
    #[error(transparent)]
    Launcher(#[from] launcher::Error),
    #[error(transparent)]
    Region(#[from] RegionError),
    #[error(transparent)]
    SeatTaken(#[from] SeatTaken),
    #[error("cannot set up this rank's sockets: {0}")]
    Io(#[from] io::Error),
}

/// Where in which job a rank belongs.
pub struct Berth {
    pub region: Arc<Region>,
    pub job: JobInfo,
    pub rank: Rank,
    pub seat: u8,
}

impl Berth {
    /// The berth that the launcher has prepared, or else a world of one.
    pub fn find() -> Result<Self, AttachError> {
        // The linker would drop what nothing refers to.
        std::hint::black_box(&super::os::MARK);
        let Some(path) = env::var_os(REGION_VARIABLE) else {
            if let Some(berth) = launcher::join()? {
                return Ok(berth);
            }
            return Ok(Self {
                region: Arc::new(Region::create(1, &[])?),
                job: job_on_one_host(1),
                rank: 0,
                seat: 0,
            });
        };
        let region = Arc::new(Region::open(path)?);
        let job: JobInfo =
            postcard::from_bytes(&region.info()?).map_err(|_| RegionError::Foreign)?;
        let rank = variable(RANK_VARIABLE, |rank| *rank < job.size);
        let rank = rank.map_err(AttachError::Variable)?;
        let is_seat = |seat: &u8| usize::from(*seat) < region.ranks();
        let seat = variable(LOCAL_RANK_VARIABLE, is_seat).map_err(AttachError::Variable)?;
        channel::allow_reads_by_descendants_of(job.keeper);
        Ok(Self {
            region,
            job,
            rank,
            seat,
        })
    }

    pub fn take(self) -> Result<(World, Engine, Bell), AttachError> {
        let Self {
            region,
            job,
            rank,
            seat,
        } = self;
        let world = World::new(&job, rank, region.ranks());
        let port = Port::new(Arc::clone(&region), seat.into())?;
        let (bell, remote) = if job
            .places
            .iter()
            .all(|place| [job.host, Place::CLIENT].contains(&place.host))
        {
            (Bell::on_futex(region, seat.into()), None)
        } else {
            let network = launcher::network(&job, rank, port.epoch())
                .unwrap_or_else(|| Network::open(&job, rank, port.epoch()))?;
            (
                Bell::on_socket(region, seat.into())?,
                Some(Remote::new(network)?),
            )
        };
        Ok((world, Engine::new(&job, rank, seat, port, remote), bell))
    }
}

/// The value of an environment variable, or its name if it is missing or does not fit.
pub(super) fn variable<T: std::str::FromStr>(
    name: &'static str,
    fits: impl Fn(&T) -> bool,
) -> Result<T, &'static str> {
    let value = env::var(name).ok().and_then(|text| text.parse().ok());
    value.filter(fits).ok_or(name)
}

/// A job that no daemon has described.
pub fn job_on_one_host(size: u32) -> JobInfo {
    JobInfo {
        size,
        places: vec![
            Place {
                host: 0,
                program: 0
            };
            size as usize
        ],
        host: 0,
        host_name: rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned(),
        master: None,
        keep_going: false,
        key: [0; 32],
        bind: Ipv4Addr::LOCALHOST.into(),
        addresses: Vec::new(),
        cpus: rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count()),
        keeper: 0,
    }
}
