//! What each rank says of itself, and the job that follows from that.
//!
//! The launcher's own map of hosts is not used: ranks in separate containers of one host cannot
//! share memory, and ranks that a launcher takes for two hosts may.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use channel::MAX_RANKS;
use rustix::thread::CpuSet;
use serde::{Deserialize, Serialize};
use wire::Rank;
use wire::rank::{JobInfo, Place};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Introduction {
    version: u8,
    /// The same for ranks that share a kernel, its sockets and its process numbers.
    machine: [u8; 16],
    program: u32,
    pub process: u32,
    /// Names its socket for the handover.
    pub socket: u64,
    /// A bit for each CPU that it may use, since launchers often give each rank its own.
    cpus: Vec<u8>,
}

impl Introduction {
    pub fn of_this_process(program: u32, socket: u64) -> io::Result<Self> {
        let mut machine = blake3::Hasher::new();
        machine.update(&fs::read("/proc/sys/kernel/random/boot_id")?);
        for space in ["/proc/self/ns/net", "/proc/self/ns/pid"] {
            machine.update(&fs::metadata(space)?.ino().to_le_bytes());
        }
        let set = rustix::thread::sched_getaffinity(None)?;
        let mut cpus = Vec::new();
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)) {
            cpus.resize(cpu / 8 + 1, 0);
            cpus[cpu / 8] |= 1 << (cpu % 8);
        }
        Ok(Self {
            version: link::VERSION,
            machine: *machine
                .finalize()
                .as_bytes()
                .first_chunk()
                .expect("a hash is longer"),
            program,
            process: std::process::id(),
            socket,
            cpus,
        })
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        (postcard::from_bytes(bytes).ok()).filter(|decoded: &Self| decoded.version == link::VERSION)
    }
}

/// Fills in `job`, and gives the seat of `rank`. A machine with more ranks than a region has seats
/// counts as several hosts.
pub fn job(everyone: &[Introduction], rank: Rank, mut job: JobInfo) -> (JobInfo, u8) {
    let (mut counts, mut hosts, mut own_seat) = (HashMap::new(), HashMap::new(), 0);
    job.places.clear();
    for (
        index,
        Introduction {
            machine, program, ..
        },
    ) in everyone.iter().enumerate()
    {
        let count = counts.entry(machine).or_insert(0);
        let next = u32::try_from(hosts.len()).expect("there are no more hosts than ranks");
        let host = *hosts.entry((machine, *count / MAX_RANKS)).or_insert(next);
        if index == rank as usize {
            (job.host, own_seat) = (host, *count % MAX_RANKS);
        }
        *count += 1;
        job.places.push(Place {
            host,
            program: *program,
        });
    }
    let machine = everyone[rank as usize].machine;
    let neighbours = || everyone.iter().filter(|other| other.machine == machine);
    let byte = |index| {
        neighbours()
            .filter_map(|other| other.cpus.get(index))
            .fold(0, |all, bits| all | bits)
    };
    job.cpus = (0..CpuSet::MAX_CPU / 8).map(byte).map(u8::count_ones).sum();
    if hosts.len() > 1 {
        job.bind = Ipv6Addr::UNSPECIFIED.into();
    }
    (job, own_seat.try_into().expect("seats fit a byte"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::boot::job_on_one_host;

    fn on(machine: u8, cpus: &[u8]) -> Introduction {
        Introduction {
            machine: [machine; 16],
            cpus: cpus.to_vec(),
            ..Introduction::default()
        }
    }

    #[test]
    fn ranks_that_are_pinned_apart_count_all_their_cpus() {
        let everyone = [on(9, &[1]), on(4, &[255]), on(9, &[0, 3]), on(9, &[1])];

        let (job, seat) = job(&everyone, 2, job_on_one_host(4));

        let hosts: Vec<_> = job.places.iter().map(|place| place.host).collect();
        assert_eq!(
            (hosts, job.host, seat, job.cpus),
            (vec![0, 1, 0, 0], 0, 1, 3)
        );
    }

    #[test]
    fn a_machine_with_more_ranks_than_seats_is_two_hosts() {
        let everyone = vec![on(1, &[1]); 130];
        let (job, seat) = job(&everyone, 129, job_on_one_host(130));
        assert_eq!((job.places[127].host, job.host, seat), (0, 1, 1));
    }
}
