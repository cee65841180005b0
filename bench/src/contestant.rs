//! The MPI implementations that are timed: how each is installed, compiles and launches.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness::{Cmd, Sandbox, install};

use crate::arena::{Arena, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Ours,
    Mpich,
    OpenMpi,
}

/// Where a contestant comes from.
#[derive(Clone, Copy)]
enum Source {
    Checkout,
    /// Debian's packages, whose commands end in the given suffix.
    Debian(&'static [&'static str], &'static str),
    Conda(&'static str),
}

/// One implementation with one transport.
#[derive(Clone, Copy)]
pub struct Contestant {
    pub name: &'static str,
    family: Family,
    source: Source,
    transport: &'static [(&'static str, &'static str)],
}

pub const OURS: Contestant = Contestant {
    name: "mpiproxy",
    family: Family::Ours,
    source: Source::Checkout,
    transport: &[],
};

const fn peer(
    name: &'static str,
    family: Family,
    source: Source,
    transport: &'static [(&'static str, &'static str)],
) -> Contestant {
    Contestant {
        name,
        family,
        source,
        transport,
    }
}

const OB1: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "^ofi,uct,usnic,openib"),
    ("OMPI_MCA_coll", "^ucc"),
];
/// Open MPI leaves UCX aside on machines without InfiniBand unless told otherwise.
const UCX: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_pml_ucx_tls", "any"),
    ("OMPI_MCA_pml_ucx_devices", "any"),
    ("OMPI_MCA_btl", "self"),
];

pub const PEERS: [Contestant; 6] = [
    peer(
        "mpich4-ucx",
        Family::Mpich,
        Source::Debian(&["mpich", "libmpich-dev"], ".mpich"),
        &[],
    ),
    peer(
        "mpich5-ucx",
        Family::Mpich,
        Source::Conda("mpich=5"),
        &[("MPIR_CVAR_CH4_NETMOD", "ucx")],
    ),
    peer(
        "mpich5-ofi",
        Family::Mpich,
        Source::Conda("mpich=5"),
        &[("MPIR_CVAR_CH4_NETMOD", "ofi"), ("FI_PROVIDER", "tcp")],
    ),
    peer(
        "openmpi4-ob1",
        Family::OpenMpi,
        Source::Debian(&["openmpi-bin", "libopenmpi-dev"], ".openmpi"),
        OB1,
    ),
    peer(
        "openmpi5-ob1",
        Family::OpenMpi,
        Source::Conda("openmpi=5"),
        OB1,
    ),
    peer(
        "openmpi5-ucx",
        Family::OpenMpi,
        Source::Conda("openmpi=5"),
        UCX,
    ),
];

impl Contestant {
    /// Installs the contestant if need be, and returns the path of one of its commands.
    fn tool(&self, name: &str) -> PathBuf {
        match self.source {
            Source::Checkout => harness::binary("mpihost"),
            Source::Debian(packages, suffix) => {
                install::apt(packages);
                format!("{name}{suffix}").into()
            }
            Source::Conda(spec) => install::conda(&[spec]).join("bin").join(name),
        }
    }

    pub fn is_ours(&self) -> bool {
        self.family == Family::Ours
    }

    /// The words of a command that compiles and links C.
    pub fn compiler(&self) -> String {
        let tool = self.tool("mpicc");
        let tool = tool.display();
        match self.source {
            Source::Checkout => format!("{tool} cc"),
            Source::Debian(..) => tool.to_string(),
            Source::Conda(spec) => {
                let prefix = install::conda(&[spec]);
                format!(
                    "env MPICH_CC=cc OMPI_CC=cc {tool} -Wl,-rpath,{}/lib",
                    prefix.display()
                )
            }
        }
    }

    /// A peer's shared library, as the dynamic loader takes it.
    pub fn library(&self) -> Option<PathBuf> {
        match (self.source, self.family) {
            (Source::Checkout, _) => None,
            (Source::Debian(..), Family::Mpich) => Some("libmpich.so.12".into()),
            (Source::Debian(..), _) => Some("libmpi.so.40".into()),
            (Source::Conda(spec), _) => Some(install::conda(&[spec]).join("lib/libmpi.so")),
        }
    }

    /// Builds `source`, named from the root of the checkout, once per sandbox.
    pub fn compile(&self, sandbox: &Sandbox, source: &str) -> PathBuf {
        let source = harness::repository().join(source);
        let program = sandbox
            .path(source.file_name().expect("a file"))
            .with_extension(self.name);
        if !program.exists() {
            sandbox
                .command("env")
                .words(self.compiler())
                .words("-O3 -march=native -pthread -o")
                .arg(&program)
                .arg(source)
                .arg("-lm")
                .succeeds();
        }
        program
    }

    /// Adds the settings that choose a peer's transport.
    pub fn tune(&self, arena: &Arena<'_>, command: Cmd) -> Cmd {
        let settings = self.transport.iter().chain(transports_of(arena));
        settings.fold(command, |command, (name, value)| command.env(name, value))
    }

    /// The command that runs `program` as `ranks` ranks. Ours gets no setting; peers get their best.
    pub fn launch(
        &self,
        arena: &Arena<'_>,
        ranks: usize,
        wrapper: Option<&Path>,
        program: &[OsString],
    ) -> Cmd {
        let hosts = arena.hosts(ranks);
        let is_crowded = ranks > std::thread::available_parallelism().map_or(1, usize::from);
        let binding = if is_crowded || hosts.is_some() {
            "none"
        } else {
            "core"
        };
        let mut command = arena.command(self.tool("mpiexec"));
        command = match self.family {
            Family::Ours => command.arg("exec"),
            Family::Mpich => command
                .words("-launcher rsh -launcher-exec")
                .arg(&arena.remote_shell)
                .args(["-bind-to", binding]),
            Family::OpenMpi => command
                .words("--allow-run-as-root --oversubscribe --mca plm_rsh_agent")
                .arg(&arena.remote_shell)
                .args(["--bind-to", binding])
                .env(
                    "OMPI_MCA_mpi_yield_when_idle",
                    if is_crowded { "1" } else { "0" },
                ),
        };
        if !self.is_ours() {
            command = self.tune(arena, command);
        }
        let host_flag = if self.family == Family::Mpich {
            "-hosts"
        } else {
            "-H"
        };
        command
            .args(hosts.iter().flat_map(|hosts| [host_flag, hosts]))
            .args(["-n", &ranks.to_string()])
            .args(wrapper)
            .args(program)
    }
}

/// Tells the peers what does not work in this place, which they cannot find out themselves.
fn transports_of(arena: &Arena<'_>) -> &'static [(&'static str, &'static str)] {
    match arena.place {
        Place::OneHost => &[],
        Place::NoProcessCopies => &[
            ("UCX_TLS", "^cma"),
            ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
            ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
            ("OMPI_MCA_smsc", "^cma"),
        ],
        // UCX would see one machine, and share memory between the hosts.
        _ => &[("UCX_TLS", "tcp,self"), ("UCX_NET_DEVICES", "eth0")],
    }
}
