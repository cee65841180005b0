//! The hosts and network that a suite runs on, the same for every contestant.

use std::ffi::OsStr;
use std::path::PathBuf;

use harness::{Cmd, Daemon, Lan, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    OneHost,
    /// One host that refuses `process_vm_readv`, as some containers do.
    NoProcessCopies,
    /// Two network namespaces on a veth pair, with one CPU each.
    TwoHosts,
    /// Two hosts whose cable has this rate.
    Limited(&'static str),
    /// Two hosts whose cable loses 1% of single packets.
    Lossy,
    /// Two hosts whose firewalls pass only the daemons' port. No peer can run there.
    Relayed,
}

pub struct Arena<'a> {
    pub place: Place,
    sandbox: &'a Sandbox,
    _daemons: Vec<Daemon>,
    lan: Lan,
    /// What the peers use in place of ssh.
    pub remote_shell: PathBuf,
    /// Runs its arguments as this place has ranks run.
    pub rank_wrapper: Option<PathBuf>,
}

impl<'a> Arena<'a> {
    /// Even a one-host job gets a test host, so that the peers' sockets reach nothing else.
    pub fn new(place: Place, sandbox: &'a Sandbox) -> Self {
        let lan = Lan::new(2);
        match place {
            Place::Limited(rate) => lan.limit_rate(rate),
            Place::Lossy => lan.lose(1),
            Place::Relayed => lan.open_only(6660),
            Place::OneHost | Place::NoProcessCopies | Place::TwoHosts => {}
        }
        let daemon =
            |(cpu, host)| Daemon::start(sandbox.on(host).mpiproxy().under(["taskset", "-c", cpu]));
        let (daemons, rank_wrapper) = match place {
            Place::OneHost => (Vec::new(), None),
            Place::NoProcessCopies => (
                Vec::new(),
                Some(sandbox.compile("tests/programs/refuse_process_copies.c")),
            ),
            _ => {
                let pin = "#!/bin/sh\nname=$(hostname)\nexec taskset -c \"${name#host}\" \"$@\"\n";
                let daemons = ["0", "1"]
                    .into_iter()
                    .zip(lan.hosts())
                    .map(daemon)
                    .collect();
                (daemons, Some(sandbox.script("on-own-cpu", pin)))
            }
        };
        Self {
            place,
            sandbox,
            _daemons: daemons,
            remote_shell: lan.remote_shell(),
            lan,
            rank_wrapper,
        }
    }

    /// The value of `-H` that spreads `ranks` evenly, if there are two hosts.
    pub fn hosts(&self, ranks: usize) -> Option<String> {
        let is_one_host = matches!(self.place, Place::OneHost | Place::NoProcessCopies);
        (!is_one_host).then(|| format!("host0:{},host1:{}", ranks.div_ceil(2), ranks / 2))
    }

    /// A command on the first host.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        self.sandbox.on(&self.lan[0]).command(program)
    }
}
