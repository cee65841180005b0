//! Programs on our library under other launchers, with no daemon anywhere.

use harness::{Cmd, Lan, Output, Process, Sandbox, install, wait_until};

const FIVE_RANKS: [&str; 5] = [
    "rank 0 of 5, 3 here, program 0, sum 15",
    "rank 1 of 5, 3 here, program 0, sum 15",
    "rank 2 of 5, 3 here, program 0, sum 15",
    "rank 3 of 5, 2 here, program 0, sum 15",
    "rank 4 of 5, 2 here, program 0, sum 15",
];

struct Hydra {
    sandbox: Sandbox,
    lan: Lan,
}

impl Hydra {
    fn new() -> Self {
        install::apt(&["mpich"]);
        let sandbox = Sandbox::new();
        sandbox.compile("tests/programs/world.c");
        Self {
            sandbox,
            lan: Lan::new(2),
        }
    }

    fn exec(&self, line: &str) -> Cmd {
        (self.sandbox.on(&self.lan[0]).command("mpiexec.hydra"))
            .words("-launcher rsh -launcher-exec")
            .arg(self.lan.remote_shell())
            .words("-hosts host0:3,host1:2")
            .words(line)
    }
}

#[test]
fn hydra_runs_our_library_on_two_hosts_despite_loss() {
    let hydra = Hydra::new();
    hydra.lan.split_bursts();
    for host in hydra.lan.hosts() {
        host.filter("meta l4proto udp numgen random mod 10 == 0 counter drop");
    }

    let output = hydra.exec("-n 5 ./world").succeeds();

    assert_eq!(output.sorted_lines(), FIVE_RANKS);
    assert!(hydra.lan[1].counters()[0] > 0, "no data went over UDP");
}

#[test]
fn hydra_runs_two_programs_on_one_host_as_an_ordinary_user() {
    install::apt(&["mpich"]);
    let (sandbox, lan) = (Sandbox::ordinary_user(), Lan::new(1));
    sandbox.compile("tests/programs/world.c");

    let output = sandbox
        .on(&lan[0])
        .command("mpiexec.hydra")
        .words("-n 1 ./world : -n 1 ./world")
        .succeeds();

    let expected = [
        "rank 0 of 2, 2 here, program 0, sum 3",
        "rank 1 of 2, 2 here, program 1, sum 3",
    ];
    assert_eq!(output.sorted_lines(), expected);
}

#[test]
fn hydra_serves_three_rounds_of_sessions() {
    let output = Hydra::new().exec("-n 5 ./world sessions 3").succeeds();
    assert_eq!(
        output.stdout.matches("of 5 ranks, sum 15").count(),
        3,
        "{output}"
    );
}

#[test]
fn hydra_ends_the_job_with_the_code_of_an_abort() {
    let output = Hydra::new().exec("-n 5 ./world abort").run();
    assert_eq!(output.code, 7, "{output}");
}

#[test]
fn open_mpis_launcher_is_refused_rather_than_run_singletons() {
    install::apt(&["openmpi-bin"]);
    let (sandbox, lan) = (Sandbox::new(), Lan::new(1));
    sandbox.compile("tests/programs/world.c");

    let output = (sandbox.on(&lan[0]).command("mpirun.openmpi"))
        .words("--allow-run-as-root --oversubscribe -n 2 ./world")
        .fails_with("started by Open MPI's mpirun");

    assert!(!output.stdout.contains("of 1"), "{output}");
}

/// A controller on the first host, and a node daemon on each.
struct Slurm {
    _daemons: Vec<Process>,
    sandbox: Sandbox,
    lan: Lan,
}

impl Slurm {
    fn start() -> Self {
        install::apt(&["slurmctld", "slurmd", "slurm-client"]);
        let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
        let folder = sandbox.path("").display().to_string();
        // Nothing but the test reaches these hosts, so nobody needs to be authenticated.
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=host0\nSlurmUser=root\n\
             AuthType=auth/none\nCredType=cred/none\nMailProg=/bin/true\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             SlurmdParameters=config_overrides\nReturnToService=2\nKillWait=1\n\
             StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/spool-%n\n\
             SlurmctldPidFile={folder}/slurmctld.pid\nSlurmdPidFile={folder}/slurmd-%n.pid\n\
             NodeName=host[0-1] CPUs=3\nPartitionName=all Nodes=ALL Default=YES\n"
        );
        sandbox.write("slurm.conf", configuration);
        // Unlike the second version, the first leaves the machine's cgroups alone until they are used.
        sandbox.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        let mut slurm = Self {
            _daemons: Vec::new(),
            sandbox,
            lan,
        };
        let daemons = [
            (0, "/usr/sbin/slurmctld"),
            (0, "/usr/sbin/slurmd"),
            (1, "/usr/sbin/slurmd"),
        ];
        slurm._daemons = daemons
            .map(|(host, name)| slurm.command(host, name).arg("-D").spawn())
            .into();
        wait_until("both nodes are idle", || {
            slurm.command(0, "sinfo").words("-h -o %t:%D").run().stdout == "idle:2\n"
        });
        slurm
    }

    fn command(&self, host: usize, program: &str) -> Cmd {
        let command = self.sandbox.on(&self.lan[host]).command(program);
        command.env("SLURM_CONF", self.sandbox.path("slurm.conf"))
    }

    fn run(&self, line: &str) -> Output {
        self.command(0, "srun").words(line).run()
    }
}

#[test]
fn srun_runs_our_library_with_pmi2_and_is_refused_without() {
    let slurm = Slurm::start();
    slurm.sandbox.compile("tests/programs/world.c");

    let output = slurm.run("--mpi=pmi2 -N 2 -n 5 ./world");
    assert_eq!(
        (output.code, output.sorted_lines()),
        (0, FIVE_RANKS.into()),
        "{output}"
    );

    let output = slurm.run("--mpi=none -N 2 -n 2 ./world");
    assert!(
        output.code != 0 && output.stderr.contains("srun without --mpi=pmi2"),
        "{output}"
    );

    for mishap in ["abort", "leave"] {
        let output = slurm.run(&format!("--mpi=pmi2 -N 2 -n 5 ./world {mishap}"));
        assert_ne!(output.code, 0, "{output}");
    }
}

mod full {
    use super::*;

    #[test]
    fn a_firewall_between_hydras_hosts_is_named() {
        let hydra = Hydra::new();
        hydra.lan[1].filter("meta l4proto udp drop");
        hydra
            .exec("-n 5 ./world")
            .fails_with("let UDP pass between the hosts");
    }
}
