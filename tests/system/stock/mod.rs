//! Programs that are linked to MPICH or Open MPI, under mpihost on two hosts.

mod clients;
mod endings;
mod services;
mod worlds;

use std::path::PathBuf;

use harness::{Cmd, Daemon, Lan, Sandbox, install};

/// What `world` prints on [`Cluster::exec`]'s three slots.
const THREE_RANKS: [&str; 3] = [
    "rank 0 of 3, 2 here, program 0, sum 6",
    "rank 1 of 3, 2 here, program 0, sum 6",
    "rank 2 of 3, 1 here, program 0, sum 6",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Library {
    Mpich4,
    Mpich5,
    OpenMpi4,
    OpenMpi5,
}

impl Library {
    /// Installs it, and returns its prefix if it is conda-forge's and not Debian's.
    fn install(self) -> Option<PathBuf> {
        match self {
            Self::Mpich4 => install::apt(&["mpich", "libmpich-dev"]),
            Self::OpenMpi4 => install::apt(&["openmpi-bin", "libopenmpi-dev"]),
            Self::Mpich5 => return Some(install::conda(&["mpich=5"])),
            Self::OpenMpi5 => return Some(install::conda(&["openmpi=5"])),
        }
        None
    }

    /// Builds a file of `tests/programs` with the wrapper `compiler`, under the file's stem.
    fn compile(self, sandbox: &Sandbox, compiler: &str, source: &str) {
        let command = match (self.install(), self) {
            (Some(prefix), _) => (sandbox.command(prefix.join("bin").join(compiler)))
                .arg(format!("-Wl,-rpath,{}/lib", prefix.display())),
            (None, Self::Mpich4) => sandbox.command(format!("{compiler}.mpich")),
            (None, _) => sandbox.command(format!("{compiler}.openmpi")),
        };
        let source = sandbox.copy(format!("tests/programs/{source}"));
        (command.env("MPICH_CC", "cc").env("OMPI_CC", "cc"))
            .arg(&source)
            .arg("-o")
            .arg(source.with_extension(""))
            .succeeds();
    }
}

/// Two hosts with daemons. Each has its own shared memory and temporary folder.
struct Cluster {
    daemons: Vec<Daemon>,
    lan: Lan,
    sandbox: Sandbox,
}

impl Cluster {
    fn new(sandbox: Sandbox) -> Self {
        let lan = Lan::new(2);
        let daemon = |host| {
            let daemon = sandbox.on(host).mpiproxy();
            host.hide("/dev/shm");
            host.hide("/var/tmp");
            Daemon::start(daemon.env("TMPDIR", "/var/tmp"))
        };
        Self {
            daemons: lan.hosts().iter().map(daemon).collect(),
            lan,
            sandbox,
        }
    }

    /// With `world.c` built. Debian's libraries run as an ordinary user, who may be unable to read
    /// the cache where the others are.
    fn with(library: Library) -> Self {
        let sandbox = match library.install() {
            Some(_) => Sandbox::new(),
            None => Sandbox::ordinary_user(),
        };
        library.compile(&sandbox, "mpicc", "world.c");
        Self::new(sandbox)
    }

    /// `mpihost` on the first host.
    fn mpihost(&self) -> Cmd {
        self.sandbox.on(&self.lan[0]).mpihost()
    }

    /// A job with two slots on the first host and one on the second.
    fn exec(&self, line: &str) -> Cmd {
        self.mpihost().words("exec -H host0:2,host1:1").words(line)
    }

    /// What is in the hosts' shared memory and temporary folders.
    fn litter(&self) -> String {
        let list = |host: &harness::Host| {
            let find = host.command("find").words("/dev/shm /var/tmp -mindepth 1");
            find.run().stdout
        };
        self.lan.hosts().iter().map(list).collect()
    }

    #[track_caller]
    fn wait_until_tidy(&self, after: &str) {
        let is_tidy = || self.litter().is_empty().then_some(());
        let tidied = harness::poll(harness::PATIENCE, is_tidy);
        assert!(tidied.is_some(), "left after {after}:\n{}", self.litter());
    }
}

/// Makes a test of a claim for each of the libraries named.
macro_rules! for_libraries {
    ($claim:ident: $($name:ident = $library:ident),+) => {
        mod $claim {
            $(#[test]
            fn $name() {
                super::$claim(crate::stock::Library::$library);
            })+
        }
    };
    ($claim:ident) => {
        for_libraries!($claim: mpich_4 = Mpich4, mpich_5 = Mpich5, open_mpi_4 = OpenMpi4, open_mpi_5 = OpenMpi5);
    };
}
use for_libraries;
