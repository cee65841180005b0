//! What differs between the guests' architectures, and how to build for each.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Cmd, binary, cargo, install, target_folder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64", alias = "x86-64", alias = "amd64")]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.choose("x86_64", "aarch64"))
    }
}

impl Arch {
    fn choose(self, x86_64: &'static str, aarch64: &'static str) -> &'static str {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    pub(super) fn debian_name(self) -> &'static str {
        self.choose("amd64", "arm64")
    }

    pub(super) fn console(self) -> &'static str {
        self.choose("ttyS0", "ttyAMA0")
    }

    pub(super) fn machine(self) -> &'static str {
        self.choose("-machine q35 -cpu max", "-machine virt -cpu cortex-a72")
    }

    /// Where programs look for the dynamic loader.
    pub(super) fn loader(self) -> &'static Path {
        Path::new(self.choose("lib64/ld-linux-x86-64.so.2", "lib/ld-linux-aarch64.so.1"))
    }

    pub(super) fn compiler(self) -> String {
        format!("{self}-linux-gnu-gcc")
    }

    /// Makes an `mpihost` command compile for this architecture.
    pub fn aim(self, mpihost: Cmd) -> Cmd {
        self.install_tools();
        mpihost
            .env("MPIPROXY_CC", self.compiler())
            .env("MPIPROXY_CXX", format!("{self}-linux-gnu-g++"))
    }

    fn is_native(self) -> bool {
        self.to_string() == std::env::consts::ARCH
    }

    /// Installs the emulator and the C and C++ compilers.
    pub fn install_tools(self) {
        let compilers = match self.is_native() {
            true => "build-essential".to_owned(),
            false => format!("crossbuild-essential-{}", self.debian_name()),
        };
        install::apt(&[
            self.choose("qemu-system-x86", "qemu-system-arm"),
            "cpio",
            &compilers,
        ]);
    }

    fn rust_target(self) -> String {
        format!("{self}-unknown-linux-gnu")
    }

    /// `cargo SUBCOMMAND` for this architecture, by a compiler from conda-forge if the installed
    /// one lacks the standard library for it.
    pub fn cargo(self, subcommand: &str) -> Cmd {
        self.install_tools();
        let target = self.rust_target();
        let libraries = Cmd::new("rustc")
            .words("--print target-libdir --target")
            .arg(&target)
            .succeeds()
            .stdout;
        let mut cargo = cargo();
        if !Path::new(libraries.trim_end()).exists() {
            let version = env!("CARGO_PKG_RUST_VERSION");
            let prefix = install::conda(&[
                &format!("rust={version}"),
                &format!("rust-std-{target}={version}"),
            ]);
            cargo = cargo.env("RUSTC", prefix.join("bin/rustc"));
        }
        let linker = format!(
            "CARGO_TARGET_{}_LINKER",
            target.to_uppercase().replace('-', "_")
        );
        cargo
            .args([subcommand, "--locked", "--target", &target])
            .env(linker, self.compiler())
            .env("CARGO_TARGET_DIR", target_folder().join("guest"))
    }

    /// An `mpiproxy` that runs on this architecture.
    pub(super) fn daemon(self) -> PathBuf {
        if self.is_native() {
            return binary("mpiproxy");
        }
        self.cargo("build")
            .words("-p mpiproxy --bin mpiproxy")
            .succeeds();
        target_folder()
            .join("guest")
            .join(self.rust_target())
            .join("debug/mpiproxy")
    }
}
