//! The daemon programs that `up` can place, one for each architecture.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use mpihost::toolchain::find_program;
use mpiproxy::files::inspect::inspect;

/// ELF machine numbers, the names that `uname -m` gives them, and Rust's target for each.
const MACHINES: [(u16, &[&str], &str); 5] = [
    (62, &["x86_64"], "x86_64-unknown-linux-gnu"),
    (183, &["aarch64", "arm64"], "aarch64-unknown-linux-gnu"),
    (243, &["riscv64"], "riscv64gc-unknown-linux-gnu"),
    (21, &["ppc64le"], "powerpc64le-unknown-linux-gnu"),
    (258, &["loongarch64"], "loongarch64-unknown-linux-gnu"),
];

pub struct Build {
    pub bytes: Vec<u8>,
    pub hash: blake3::Hash,
    machine: u16,
}

impl Build {
    fn read(file: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", file.display());
        let bytes = fs::read(file).with_context(cannot_read)?;
        let Some(machine) = inspect(file).with_context(cannot_read)?.needs.machine else {
            bail!("{} is not a Linux program", file.display());
        };
        Ok(Self {
            hash: blake3::hash(&bytes),
            machine,
            bytes,
        })
    }
}

pub struct Builds(Vec<Build>);

impl Builds {
    /// Reads the user's files, and then the daemon that was installed with this command.
    pub fn read(given: &[PathBuf]) -> Result<Self> {
        let beside = env::current_exe()?.with_file_name("mpiproxy");
        let installed = find_program(&beside).or_else(|| find_program("mpiproxy".as_ref()));
        if given.is_empty() && installed.is_none() {
            bail!(
                "there is no mpiproxy beside mpihost or on PATH; \
                 install it, or pass --daemon FILE"
            );
        }
        let builds = given.iter().chain(&installed).map(|file| Build::read(file));
        Ok(Self(builds.collect::<Result<_>>()?))
    }

    /// The first build for a host whose `uname -m` says `name`.
    pub fn for_machine(&self, name: &str) -> Result<&Build> {
        let Some((machine, _, target)) = MACHINES.iter().find(|known| known.1.contains(&name))
        else {
            bail!("it is a {name:?} machine, which mpiproxy does not support");
        };
        let build = self.0.iter().find(|build| build.machine == *machine);
        build.with_context(|| {
            format!(
                "it is {name}, and there is no mpiproxy for that here; build one with \
                 `cargo build --release -p mpiproxy --target {target}`, or on that host, \
                 and pass it with --daemon FILE"
            )
        })
    }
}
