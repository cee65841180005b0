//! Who gets the PMIx port, who may use it, and what happens when there is none.

use harness::{Sandbox, Signal};

use super::{Cluster, Library, THREE_RANKS};

impl Cluster {
    /// The first host's listening TCP ports whose line in `ss` has `holder`.
    fn ports(&self, holder: &str) -> Vec<String> {
        let sockets = self.lan[0].command("ss").words("-Hltnp").succeeds().stdout;
        let lines = sockets.lines().filter(|line| line.contains(holder));
        let port = |line: &str| {
            Some(
                line.split_whitespace()
                    .nth(3)?
                    .rsplit_once(':')?
                    .1
                    .to_owned(),
            )
        };
        lines.map(|line| port(line).unwrap()).collect()
    }
}

#[test]
fn a_program_on_our_library_gets_no_port() {
    let cluster = Cluster::new(Sandbox::new());
    let ports_of_a_job = || {
        let mut job = (cluster.mpihost().words("exec --local -n 1 ./world wait")).spawn();
        job.wait_for_stdout("waiting");
        let ports = cluster.ports(&format!("pid={},", job.id()));
        job.signal(Signal::TERM);
        job.wait();
        ports.len()
    };

    cluster.sandbox.compile("tests/programs/world.c");
    assert_eq!(ports_of_a_job(), 0);

    (cluster.sandbox).script("world", "#!/bin/sh\necho waiting\nsleep 100\n");
    assert_eq!(ports_of_a_job(), 1);
}

#[test]
fn another_user_at_the_ports_does_the_job_no_harm() {
    // It stays silent on half of its connections, and on the others greets with the job's own name.
    const STRANGER: &str = r#"
import socket, sys
held, answers = [], 0
for port in sys.argv[2:]:
    for turn in range(100):
        try:
            held.append(socket.create_connection(("127.0.0.1", int(port)), 0.5))
        except OSError:
            break
        try:
            if turn % 2:
                held[-1].sendall(sys.argv[1].encode() + bytes(64))
                answers += len(held[-1].recv(1))
        except ConnectionError:
            pass
print(len(held), "connections,", answers, "answers", flush=True)
sys.stdin.read()"#;
    // Rank 0 brings the server up, and the others wait for the stranger.
    const WRAPPER: &str = "#!/bin/sh\n\
        [ $PMIX_RANK = 0 ] && echo $PMIX_NAMESPACE >name && exec ./world\n\
        for turn in $(seq 600); do [ -e go ] && exec ./world; sleep 0.1; done\n";
    let cluster = Cluster::new(Sandbox::new());
    Library::OpenMpi4.compile(&cluster.sandbox, "mpicc", "world.c");
    cluster.sandbox.script("wrapper", WRAPPER);
    let mut job = cluster.exec("--trace-pmi ./wrapper").spawn();
    job.wait_for_stderr("rank 0 connects");
    let name = std::fs::read_to_string(cluster.sandbox.path("name")).unwrap();
    let ports = cluster.ports("mpi-pmix");
    assert_eq!(ports.len(), 2, "the gate's and libpmix's");

    let other = Sandbox::ordinary_user();
    let python = other.on(&cluster.lan[0]).command("/usr/bin/python3");
    let stranger = python
        .args(["-c", STRANGER, name.trim()])
        .args(ports)
        .spawn();
    assert_eq!(stranger.wait_for_lines(1), ["100 connections, 0 answers"]);
    cluster.sandbox.write("go", "");

    let output = job.wait();
    assert_eq!(
        (output.code, output.sorted_lines()),
        (0, THREE_RANKS.into()),
        "{output}"
    );
}

#[test]
fn a_missing_libpmix_is_named_with_its_package() {
    // It stands for an Open MPI that has a PMIx client built in.
    const CLIENT: &str =
        "printf '%s\\0' $PMIX_NAMESPACE >/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; sleep 100";
    let cluster = Cluster::with(Library::OpenMpi4);
    let hide = "mount --bind /dev/null $(realpath /usr/lib/*/libpmix.so.2)";
    (cluster.lan[1].command("sh").args(["-c", hide])).succeeds();

    let linked = cluster.exec("./world").fails_with("libpmix2");
    let behind_a_script = cluster.exec("sh -c ./world").fails_with("libpmix");
    let built_in = cluster.exec("bash -c").arg(CLIENT).fails_with("libpmix2");

    assert_eq!(linked.stdout, "");
    assert_eq!(behind_a_script.stdout, "");
    assert!(
        built_in.stderr.contains("host1: the program needs PMIx"),
        "{built_in}"
    );
}

#[test]
fn without_loopback_no_rank_runs_alone_unnoticed() {
    let cluster = Cluster::with(Library::OpenMpi5);
    cluster.lan[0].ip("link set lo down");
    let exec = cluster.mpihost().words("exec --local -n 2");

    exec.clone().arg("./world").fails_with("ip link set lo up");
    let unknown = exec.arg("true").succeeds();

    assert!(unknown.stderr.contains("ip link set lo up"), "{unknown}");
}

mod full {
    use super::*;

    #[test]
    fn a_rust_program_does_not_miss_the_port() {
        harness::cargo()
            .words("build --workspace --examples")
            .succeeds();
        let cluster = Cluster::new(Sandbox::new());
        cluster.lan[0].ip("link set lo down");

        let pi = harness::target_folder().join("debug/examples/pi");
        let output = cluster
            .mpihost()
            .words("exec --local -n 2")
            .arg(pi)
            .succeeds();

        assert_eq!(output.stderr, "");
    }
}
