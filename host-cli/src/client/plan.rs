//! Checks a [`Job`] against its cluster, and turns it into the plan that every host gets.

use std::collections::HashSet;
use std::path::PathBuf;

use mpiproxy::files::belongs_to_host;
use wire::control::{self, Contact, JobId, Plan};
use wire::rank::{Master, Place};

use super::manifest::Manifest;
use super::{Cluster, Error, HostState, Job, Stdin};

/// The output on its way from all hosts together, and the least for one host of many.
const TOTAL_WINDOW: usize = 4 << 20;
const MIN_WINDOW: usize = 32 << 10;

pub struct Prepared {
    pub plan: Plan,
    /// For each host of the plan, its index in the cluster. Hosts without ranks take no part.
    pub members: Vec<usize>,
    /// Where each file that hosts may ask for is read from, by its number.
    pub sources: Vec<PathBuf>,
}

pub fn prepare(cluster: &Cluster, job: &Job) -> Result<Prepared, Error> {
    check(cluster, job)?;
    let mut members = Vec::new();
    let mut indices = vec![None; cluster.hosts.len()];
    let mut places = Vec::from_iter(job.master.then_some(Place {
        host: Place::CLIENT,
        program: 0,
    }));
    let mut pins = Vec::new();
    for placement in &job.ranks {
        let host = *indices[placement.host].get_or_insert_with(|| {
            members.push(placement.host);
            narrow(members.len() - 1)
        });
        pins.extend(placement.core.map(|core| (narrow(places.len()), core)));
        places.push(Place {
            host,
            program: narrow(placement.program),
        });
    }

    let local = cluster.is_embedded();
    let mut manifest = Manifest::default();
    let mut programs = Vec::new();
    for program in &job.programs {
        programs.push(control::Program {
            command: program.command.clone(),
            args: program.args.clone(),
            env: program.env.clone(),
            directory: program.directory.clone().map(Into::into),
            search_path: program.search_path.iter().map(Into::into).collect(),
            files: if local {
                Vec::new()
            } else {
                manifest.add_program(program, &job.environment)?
            },
        });
    }
    job.stage.iter().try_for_each(|path| manifest.stage(path))?;
    let mut environment = job.environment.clone();
    environment.retain(|(name, _)| local || !belongs_to_host(name));
    let sources = manifest.sources();
    let plan = Plan {
        id: JobId(u64::from_ne_bytes(link::random())),
        key: link::random(),
        hosts: members
            .iter()
            .map(|&host| contact(&cluster.hosts[host]))
            .collect(),
        fan_out: job.fan_out,
        places,
        pins,
        binding: job.binding,
        programs,
        environment,
        directory: std::env::current_dir().ok().map(Into::into),
        shipments: manifest.shipments,
        staged: !job.stage.is_empty(),
        inputs: manifest.inputs,
        stdin: if job.master || job.detach {
            Stdin::None
        } else {
            job.stdin
        },
        master: job.master.then_some(Master::Keyed),
        detach: job.detach,
        keep_going: job.keep_going,
        timeout: job.timeout,
        trace_pmi: job.trace_pmi,
        window: narrow((TOTAL_WINDOW / members.len()).clamp(MIN_WINDOW, TOTAL_WINDOW / 2)),
        dead_after: cluster.dead_after,
    };
    Ok(Prepared {
        plan,
        members,
        sources,
    })
}

fn check(cluster: &Cluster, job: &Job) -> Result<(), Error> {
    let size = job.ranks.len() + usize::from(job.master);
    let misplaced = |rank: &super::Placement| {
        rank.host >= cluster.hosts.len() || rank.program >= job.programs.len()
    };
    let faults = [
        (job.ranks.is_empty(), "it has no ranks to start"),
        (
            job.ranks.iter().any(misplaced),
            "a rank's host or program is not listed",
        ),
        (job.fan_out == 0, "its fan-out is 0"),
        (
            matches!(job.stdin, Stdin::Rank(rank) if rank as usize >= size),
            "it has no such rank as is to read standard input",
        ),
        (
            (job.master || job.detach) && cluster.is_embedded(),
            "it would outlive this command, so it needs a daemon; start mpiproxy and name its host \
             with -H, or run `mpihost up`",
        ),
        (
            (job.master || job.detach) && !job.stage.is_empty(),
            "nobody would stay to bring its results back; drop --stage",
        ),
        (
            job.master && (job.detach || job.keep_going),
            "a job with a master can neither be detached nor keep going",
        ),
    ];
    if let Some((_, why)) = faults.into_iter().find(|(found, _)| *found) {
        return Err(Error::Job(why));
    }
    let mut counts = vec![0; cluster.hosts.len()];
    job.ranks.iter().for_each(|rank| counts[rank.host] += 1);
    match counts
        .iter()
        .zip(&cluster.hosts)
        .find(|(ranks, _)| **ranks > channel::MAX_RANKS)
    {
        Some((&ranks, host)) => Err(Error::TooManyRanks {
            host: host.name.clone(),
            ranks,
        }),
        None => Ok(()),
    }
}

fn contact(host: &HostState) -> Contact {
    if let Some(address) = host.address {
        log::info!("{} answers at {address}", host.name);
    }
    let mut seen = HashSet::new();
    let addresses = host.address.iter().chain(&host.info.addresses).copied();
    Contact {
        name: host.name.clone(),
        instance: host.info.instance,
        addresses: addresses.filter(|&address| seen.insert(address)).collect(),
    }
}

pub fn narrow(count: usize) -> u32 {
    u32::try_from(count).expect("a job has fewer than 2^32 of anything")
}
