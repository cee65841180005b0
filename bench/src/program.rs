//! What a suite runs, and how each contestant gets it built.

use std::ffi::OsString;

use harness::install::{self, SLOW};
use harness::{Cmd, Sandbox};

use crate::contestant::Contestant;

const MPI4PY: &str = "mpi4py==4.1.2";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Program {
    /// `programs/messages.c`, which times its own works.
    Messages,
    /// The same on our Rust API. Peers run the C program.
    Rust,
    /// The same on mpi4py: built from source for us, and from its wheel for the peers.
    Python,
    /// These are timed from the command to its exit.
    Start,
    Stencil,
    HpcChallenge,
    /// A peer's own `Start`, under mpihost and under its own launcher.
    Stock,
}

impl Program {
    pub fn times_itself(self) -> bool {
        matches!(self, Self::Messages | Self::Rust | Self::Python)
    }

    /// What `size` means to it, for a table.
    pub fn describe(self, size: usize) -> String {
        match size {
            _ if self.times_itself() => crate::report::bytes(size),
            0 => String::new(),
            _ => format!("{size} × {size}"),
        }
    }

    /// The words that run it. `size` is that of a program that does not time itself.
    pub fn words(self, contestant: &Contestant, sandbox: &Sandbox, size: usize) -> Vec<OsString> {
        let compiled = |source| contestant.compile(sandbox, source).into();
        match self {
            Self::Rust if contestant.is_ours() => {
                let build = "build --locked --release -p mpiproxy-mpi --example messages";
                harness::cargo().words(build).succeeds();
                vec![
                    harness::target_folder()
                        .join("release/examples/messages")
                        .into(),
                ]
            }
            Self::Messages | Self::Rust => vec![compiled("bench/programs/messages.c")],
            Self::Python => python(contestant, sandbox),
            Self::Start | Self::Stock => vec![compiled("bench/programs/start.c")],
            Self::Stencil => {
                let steps = 2_000_000_000 / (size * size + 2000);
                vec![
                    compiled("examples/stencil.c"),
                    size.to_string().into(),
                    steps.to_string().into(),
                ]
            }
            Self::HpcChallenge => {
                let compiler = contestant.compiler();
                // It uses MPI-1 calls, which Open MPI's header hides.
                let flags = "-O3 -DOMPI_OMIT_MPI1_COMPAT_DECLS=0";
                let hpcc = harness::hpcc::build(sandbox, contestant.name, &compiler, flags);
                harness::hpcc::configure(sandbox, &hpcc, 2, size);
                vec![hpcc.into()]
            }
        }
    }

    /// Whether a run that does not time itself got the right answer with `ranks` ranks.
    pub fn has_passed(self, sandbox: &Sandbox, ranks: usize, stdout: &str) -> bool {
        match self {
            Self::HpcChallenge => harness::hpcc::take_verdict(sandbox, ranks).is_ok(),
            _ => stdout.contains(&format!("{ranks} ranks")),
        }
    }
}

fn python(contestant: &Contestant, sandbox: &Sandbox) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec!["env".into()];
    let environment = match contestant.library() {
        Some(library) => {
            words.push(format!("MPI4PY_LIBMPI={}", library.display()).into());
            install::pip(&[MPI4PY])
        }
        None => install::cached("mpi4py-optimised", |folder| {
            let prefix = sandbox.mpihost().arg("prefix").succeeds().stdout;
            Cmd::new("python3").words("-m venv").arg(folder).succeeds();
            Cmd::new(folder.join("bin/pip"))
                .words("install --quiet --no-cache-dir --no-binary mpi4py")
                .arg(MPI4PY)
                .env("MPICC", format!("{}/bin/mpicc", prefix.trim_end()))
                .env("CFLAGS", "-O2 -g0")
                .timeout(SLOW)
                .succeeds();
        }),
    };
    let script = sandbox.copy("bench/programs/messages.py");
    words.extend([environment.join("bin/python"), script].map(Into::into));
    words
}
