//! The variables by which stock MPI libraries find their job, and the names in them.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pmi::Process;
use wire::control::{HostIndex, Plan};
use wire::rank;

use super::litter::SHARED_MEMORY;
use super::{Stock, ucx};
use crate::keeper::{self, Command};

/// Where a rank finds its PMI socket. Scripts use the low numbers, and a program behind a wrapper
/// that has closed it should find nothing there rather than one of its own files.
pub const PMI_FD: RawFd = 50;

const PREFIX: &str = "mpiproxy-";

/// How the names begin that a launcher gives its own ranks. Ours must not inherit those of an outer job.
const OF_ONE_JOB: [&str; 12] = [
    rank::REGION_VARIABLE,
    "PMI_ID",
    "PMI_JOBID",
    "PMI_PORT",
    "PMI_SPAWNED",
    "PMIX_BFROP_",
    "PMIX_DSTORE_",
    "PMIX_HOSTNAME",
    "PMIX_PTL_",
    "PMIX_SERVER_",
    "PMIX_SYSTEM_",
    "PMIX_VERSION",
];

/// Where Open MPI's parts put their shared memory. Version 5 calls "vader" "sm".
const BACKING_FOLDERS: [&str; 4] = [
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
];

/// Names that no other job has, and no other user can foresee.
pub struct Names {
    /// Knowing it admits a process to the PMIx server, so it names no file.
    pub job: String,
    /// For all of Open MPI's files. It is made only if the job uses PMIx.
    pub folder: PathBuf,
    /// By this, Omni-Path's driver tells jobs apart.
    fabric_key: String,
}

impl Names {
    pub fn new(plan: &Plan, host: HostIndex) -> Self {
        let words =
            blake3::Hash::from(blake3::derive_key("mpiproxy: names for PMI", &plan.key)).to_hex();
        let parent = Some(Path::new(SHARED_MEMORY)).filter(|parent| parent.is_dir());
        let parent = parent.map_or_else(std::env::temp_dir, Path::to_owned);
        // Whoever sees the folder on one host must not be able to take its name on the next.
        let own = blake3::hash(format!("{words} {host}").as_bytes()).to_hex();
        Self {
            job: format!("{PREFIX}{}", &words[..24]),
            folder: parent.join(format!("{PREFIX}{}", &own[..16])),
            fabric_key: format!("{:0>16}-{:0>16}", &words[40..52], &words[52..]),
        }
    }
}

impl Stock {
    /// Adds what all processes of a program get, and keeps the command for spawning.
    pub fn equip(&mut self, process: Process, command: &mut Command) {
        let folder = self.names.folder.as_os_str();
        let is_stale = |(name, value): &(OsString, OsString)| {
            let is_outer_folder = || {
                BACKING_FOLDERS.iter().any(|known| name == known)
                    && Path::new(value)
                        .file_name()
                        .is_some_and(|last| last.as_bytes().starts_with(PREFIX.as_bytes()))
            };
            OF_ONE_JOB
                .iter()
                .any(|start| name.as_bytes().starts_with(start.as_bytes()))
                || is_outer_folder()
        };
        command.env.retain(|variable| !is_stale(variable));

        let defaults = [
            // MPICH 5 would try PMIx, and fail.
            ("MPIR_CVAR_PMI_VERSION", OsStr::new("1")),
            // Open MPI 4 would not know this launcher, and run each rank alone.
            ("OMPI_MCA_schizo", OsStr::new("ompi")),
            (
                "OMPI_MCA_orte_precondition_transports",
                self.names.fabric_key.as_ref(),
            ),
            // It makes waiting ranks yield.
            (
                "OMPI_MCA_mpi_oversubscribe",
                OsStr::new(if self.is_crowded { "1" } else { "0" }),
            ),
        ];
        for (name, value) in defaults
            .into_iter()
            .chain(BACKING_FOLDERS.map(|name| (name, folder)))
            .chain(ucx::shortcut(ucx::DEVICE_FOLDER.as_ref(), &command.env))
        {
            if command.env.iter().all(|(given, _)| given != name) {
                command.env.push((name.into(), value.into()));
            }
        }
        for (name, value) in pmix::job_variables(&self.names.job, self.host, self.helper.address) {
            command.set(name.into(), value.into());
        }
        if let Some(place) = self.plan.places.get(process as usize) {
            self.commands.push((place.program, command.clone()));
        }
    }

    /// What tells one process who it is.
    pub fn variables(&self, process: Process) -> Vec<(OsString, OsString)> {
        let world = self.world_of(process);
        let (rank, size) = (process - world.first, world.size());
        let (before, here) = self.server.position(process);
        let numbers = [
            (rank::RANK_VARIABLE, rank),
            (rank::SIZE_VARIABLE, size),
            (rank::LOCAL_RANK_VARIABLE, before),
            (pmi::FD_VARIABLE, PMI_FD.cast_unsigned()),
            (pmi::RANK_VARIABLE, rank),
            (pmi::SIZE_VARIABLE, size),
            // Scripts written for the libraries' own launchers read these.
            ("MPI_LOCALRANKID", before),
            ("MPI_LOCALNRANKS", here),
            ("OMPI_COMM_WORLD_RANK", rank),
            ("OMPI_COMM_WORLD_SIZE", size),
            ("OMPI_COMM_WORLD_LOCAL_RANK", before),
            ("OMPI_COMM_WORLD_LOCAL_SIZE", here),
        ];
        (numbers
            .into_iter()
            .chain(world.parent.map(|_| ("PMI_SPAWNED", 1))))
        .map(|(name, number)| (name, number.to_string()))
        .chain(pmix::rank_variables(world, rank))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
    }

    pub(super) fn helper_setup(&self, keeper: u32) -> pmix::Setup {
        let is_setting = |(name, _): &&(OsString, OsString)| {
            let name = name.as_bytes();
            [&b"PMIX_MCA_"[..], b"HWLOC_"]
                .iter()
                .any(|start| name.starts_with(start))
                || [
                    &b"HOME"[..],
                    b"PATH",
                    b"PMIX_INSTALL_PREFIX",
                    b"PMIX_PREFIX",
                ]
                .contains(&name)
        };
        let environment = self
            .commands
            .iter()
            .take(1)
            .flat_map(|(_, command)| &command.env);
        pmix::Setup {
            job: self.names.job.clone(),
            host: self.host,
            host_names: self.host_names(),
            folder: self.names.folder.clone(),
            environment: environment.filter(is_setting).cloned().collect(),
            processes: Box::new(move || {
                let processes = keeper::descendants_of(keeper.cast_signed())
                    .into_iter()
                    .flatten();
                processes
                    .map(|pid| pid.as_raw_nonzero().get().cast_unsigned())
                    .collect()
            }),
        }
    }

    /// libpmix knows this host by its own name, and takes names that agree up to a dot for one host.
    fn host_names(&self) -> Vec<String> {
        let own = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let mut taken = HashSet::from([own.split('.').next().unwrap_or_default().to_owned()]);
        let name = |host| {
            let mut name = self
                .plan
                .name(host)
                .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            while host != self.host && !taken.insert(name.clone()) {
                name = format!("{name}-{host}");
            }
            if host == self.host { own.clone() } else { name }
        };
        (0..self.plan.host_count()).map(name).collect()
    }
}
