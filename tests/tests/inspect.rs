//! `mpihost hosts`, `ps` and `why`, on real jobs across two daemons on loopback.

use std::net::UdpSocket;

use harness::{Cmd, Daemon, Process, Sandbox, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

/// Two daemons with two slots each.
struct Cluster {
    daemons: [Daemon; 2],
    sandbox: Sandbox,
}

impl Cluster {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.compile("tests/programs/hang.c");
        let daemons = [sandbox.daemon(), sandbox.daemon()];
        sandbox.write(
            "hosts",
            daemons.each_ref().map(|daemon| daemon.host(2)).join("\n"),
        );
        Self { daemons, sandbox }
    }

    fn name(&self, host: usize) -> String {
        self.daemons[host].address().to_string()
    }

    fn mpihost(&self, command: &str) -> Cmd {
        self.sandbox.mpihost().arg(command).words("-f hosts")
    }

    /// Starts `hang`, with its ranks dealt to the hosts in turn.
    fn hang(&self, ranks: usize, way: &str) -> Process {
        let job = self
            .mpihost("exec")
            .words(format!("--map-by node -n {ranks} ./hang {way}"))
            .spawn();
        job.wait_for_lines(ranks);
        job
    }

    fn why(&self) -> String {
        self.mpihost("why").succeeds().stdout
    }

    /// Asks until the ranks have come far enough for `why` to say all of `texts`.
    fn why_says(&self, texts: &[&str]) -> String {
        let mut said = String::new();
        wait_until(&format!("why says {texts:?}"), || {
            said = self.why();
            println!("{said}");
            texts.iter().all(|text| said.contains(text))
        });
        said
    }

    fn ranks(&self) -> Value {
        let jobs = json_of(self.mpihost("ps"));
        json_of(self.mpihost("ps").arg(jobs[0]["id"].as_str().unwrap()))
    }
}

fn json_of(command: Cmd) -> Value {
    serde_json::from_str(&command.arg("--json").succeeds().stdout).unwrap()
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

#[test]
fn a_receive_cycle_across_two_hosts_is_a_deadlock() {
    let cluster = Cluster::new();
    let _job = cluster.hang(2, "cycle");

    cluster.why_says(&[
        "deadlock: rank 0 waits for rank 1, which waits for rank 0\n",
        "MPI_Recv waits for a message from rank 1, tag 0, on MPI_COMM_WORLD",
    ]);

    let report = json_of(cluster.mpihost("why"));
    assert_eq!(report["verdict"], "deadlock");
    assert_eq!(report["cycles"], json!([[0, 1]]));
    assert_eq!(
        column(&report["ranks"], "host"),
        json!([cluster.name(0), cluster.name(1)])
    );
    assert!(report["ranks"][1]["seconds"].as_f64().unwrap() > 0.0);
    let receive = json!({
        "action": "receive", "peer": 0, "tag": 0, "communicator": "MPI_COMM_WORLD", "collective": false,
    });
    assert_eq!(report["ranks"][1]["waits_for"], json!([receive]));
}

#[test]
fn one_of_a_jobs_hosts_leads_to_the_others() {
    let cluster = Cluster::new();
    let _job = cluster.hang(2, "cycle");
    cluster.why_says(&["deadlock"]);

    let why = cluster
        .sandbox
        .mpihost()
        .words("why -H")
        .arg(cluster.daemons[1].host(1));

    assert_eq!(json_of(why)["verdict"], "deadlock");
}

#[test]
fn ranks_that_all_send_first_take_one_row() {
    let cluster = Cluster::new();
    let _job = cluster.hang(6, "sends");

    let doing = "MPI_Send waits to send to its own rank +1, tag 3, on MPI_COMM_WORLD";
    cluster.why_says(&["deadlock", "\n0-5 ", doing]);
}

#[test]
fn a_message_with_the_wrong_tag_is_a_near_miss() {
    let cluster = Cluster::new();
    let _job = cluster.hang(2, "tag");

    cluster.why_says(&[
        "deadlock",
        "MPI_Finalize",
        "near miss: rank 1 wants tag 8 from rank 0, but a message of 4 B with tag 7 has come",
    ]);
}

#[test]
fn a_rank_that_skips_a_collective_is_named() {
    let cluster = Cluster::new();
    let _job = cluster.hang(4, "skip");

    cluster.why_says(&[
        "deadlock",
        "\n0-1,3 ",
        "missing from MPI_Allreduce on MPI_COMM_WORLD: rank 2\n",
    ]);
}

#[test]
fn ranks_that_have_done_their_part_of_a_collective_are_not_missing() {
    let cluster = Cluster::new();
    let _job = cluster.hang(3, "late");

    let said = cluster.why_says(&[
        "sleeping outside MPI",
        "missing from MPI_Gather on MPI_COMM_WORLD: rank 2\n",
    ]);

    assert!(!said.contains("deadlock"));
}

#[test]
fn nor_are_they_missing_from_one_that_does_not_block() {
    let cluster = Cluster::new();
    let _job = cluster.hang(3, "overlap");

    let said = cluster.why_says(&["collective on MPI_COMM_WORLD: rank 2\n"]);

    assert!(!said.contains("deadlock"));
}

#[test]
fn a_deadlock_among_some_ranks_is_found_while_another_lives() {
    let cluster = Cluster::new();
    let _job = cluster.hang(3, "part");

    cluster.why_says(&[
        "deadlock: rank 0 waits for rank 1, which waits for rank 0\n",
        "MPI_Probe waits for news of a message from rank 1, tag 1, on pair\\u{1b}[2J\n",
        "MPI_Recv waits for a message from any rank, any tag, on pair\\u{1b}[2J\n",
    ]);

    assert_eq!(json_of(cluster.mpihost("why"))["stuck"], json!([0, 1]));
}

#[test]
fn a_slow_job_is_not_deadlocked_and_finishes_after_being_asked() {
    let cluster = Cluster::new();
    let mut job = cluster.hang(4, "slow");

    let said = cluster.why_says(&[
        "waiting: 3 of 4 ranks",
        "missing from MPI_Bcast on MPI_COMM_WORLD: rank 0\n",
    ]);
    job.write_stdin("\n");

    assert!(!said.contains("deadlock"));
    assert_eq!(job.wait().code, 0);
}

#[test]
fn a_job_whose_ranks_nearly_always_wait_is_not_deadlocked() {
    let cluster = Cluster::new();
    let _job = cluster.hang(3, "token");
    for _ in 0..20 {
        let said = cluster.why();
        assert!(
            !said.contains("deadlock") && !said.contains("stuck"),
            "{said}"
        );
    }

    // Now the token rests, in a ring, on the network or with the stopped rank.
    let pid = cluster.ranks()[1]["pid"].as_u64().unwrap();
    harness::signal(pid.try_into().unwrap(), Signal::STOP);

    cluster.why_says(&["waiting: 2 of 3 ranks", "stopped"]);
}

#[test]
fn ranks_that_poll_show_what_for() {
    let cluster = Cluster::new();
    let _job = cluster.hang(2, "polls");

    cluster.why_says(&[
        "waiting: 2 of 2",
        "MPI_Test polls for a message from rank 0, tag 4, on",
    ]);
}

#[test]
fn a_cycle_that_another_thread_could_end_is_no_deadlock() {
    let cluster = Cluster::new();
    let _job = cluster.hang(2, "threads");

    let said = cluster.why_says(&[
        "cycle: rank 0 waits for rank 1",
        "only another thread of rank 1 ",
    ]);

    assert!(!said.contains("deadlock"));
}

#[test]
fn a_time_out_says_why_before_it_ends_the_job() {
    let cluster = Cluster::new();
    for exec in [
        cluster.mpihost("exec"),
        cluster.sandbox.mpihost().arg("exec"),
    ] {
        let mut job = exec.words("--timeout 3 -n 3 ./hang cycle").spawn();

        let output = job.wait();

        let (why, end) = (
            output.stderr.find("deadlock: rank 0"),
            output.stderr.find("timed out"),
        );
        assert!(why.is_some() && why < end, "{}", output.stderr);
        assert_eq!(
            (output.code, &*output.stdout),
            (124, "ready\nready\nready\n")
        );
    }
}

#[test]
fn a_job_without_hosts_can_be_looked_at_too() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("tests/programs/hang.c");
    let job = sandbox
        .mpihost()
        .words("exec -n 2")
        .arg(&program)
        .arg("cycle")
        .spawn();
    job.wait_for_lines(2);

    // Other tests run such jobs too, and may have suspended one.
    let jobs: Value =
        serde_json::from_str(&sandbox.mpihost().words("ps --json").run().stdout).unwrap();
    let ours = jobs
        .as_array()
        .unwrap()
        .iter()
        .find(|job| job["command"] == json!([program, "cycle"]));
    let id = ours.unwrap()["id"].as_str().unwrap();

    let why = || sandbox.mpihost().arg("why").arg(&id[..10]).run().stdout;
    wait_until("why names the deadlock", || why().starts_with("deadlock"));
}

#[test]
fn of_other_programs_only_process_states_show() {
    let cluster = Cluster::new();
    let job = cluster
        .mpihost("exec")
        .words("-n 3 sh -c")
        .arg("echo; sleep 120")
        .spawn();
    job.wait_for_lines(3);

    cluster.why_says(&[
        "another MPI library we can see no more than process states",
        "\n0-2 ",
        "sleeping",
    ]);

    assert_eq!(
        column(&cluster.ranks(), "sent_bytes"),
        json!([null, null, null])
    );
}

#[test]
fn ps_shows_each_rank_and_the_ways_that_its_data_took() {
    let cluster = Cluster::new();
    let _job = cluster.hang(3, "traffic");
    cluster.why_says(&["missing from MPI_Finalize on MPI_COMM_WORLD: rank 0\n"]);

    let mut ranks = Value::Null;
    wait_until("rank 0 computes while the others wait", || {
        ranks = cluster.ranks();
        column(&ranks, "state") == json!(["running", "waiting", "waiting"])
            && ranks[0]["cpu_percent"].as_f64() > Some(0.0)
    });

    assert_eq!(
        column(&ranks, "host"),
        json!([0, 1, 0].map(|host| cluster.name(host)))
    );
    let number = |path: &str| ranks[0].pointer(path).unwrap().as_u64().unwrap();
    let command = std::fs::read(format!("/proc/{}/cmdline", number("/pid"))).unwrap();
    assert!(command.ends_with(b"hang\0traffic\0"));
    assert!(number("/memory_bytes") > 1 << 20 && ranks[0]["core"].is_u64());
    assert_eq!(number("/sent_bytes/ring"), 32 << 20);
    let (direct, relay) = (number("/sent_bytes/direct"), number("/sent_bytes/relay"));
    assert!(
        relay > 0 && direct > 0 && direct + relay > 32 << 20,
        "{ranks}"
    );
}

#[test]
fn ps_lists_a_job_once_and_keeps_its_command_line_as_text() {
    let cluster = Cluster::new();
    assert_eq!(json_of(cluster.mpihost("ps")), json!([]));
    let words = ["sh", "-c", "echo; sleep 120", "\x1b]0;x\x07\n"];
    let job = cluster.mpihost("exec").args(words).spawn();
    job.wait_for_lines(4);

    let (jobs, table) = (
        json_of(cluster.mpihost("ps")),
        cluster.mpihost("ps").succeeds().stdout,
    );

    assert_eq!(column(&jobs, "command"), json!([words]));
    assert_eq!(jobs[0]["hosts"], json!([cluster.name(0), cluster.name(1)]));
    let row = table.lines().nth(1).unwrap();
    assert!(row.starts_with(jobs[0]["id"].as_str().unwrap()), "{table}");
    assert!(
        row.ends_with(r#"sh -c "echo; sleep 120" "\u{1b}]0;x\u{7}\n""#),
        "{table}"
    );
    cluster
        .mpihost("why")
        .arg("nonsense")
        .fails_with("no job \"nonsense\" is running");
}

#[test]
fn hosts_shows_used_cores_and_why_a_host_does_not_answer() {
    let cluster = Cluster::new();
    let _job = cluster.hang(1, "cycle");
    let strangers = Sandbox::new();
    let stranger = strangers.daemon();
    let socket = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (deaf, closed) = (socket(), socket().local_addr().unwrap());
    let ports = [
        cluster.daemons[0].address(),
        stranger.address(),
        deaf.local_addr().unwrap(),
        closed,
    ];
    cluster.sandbox.write(
        "hosts",
        ports
            .map(|address| format!("127.0.0.1 port={}\n", address.port()))
            .concat(),
    );

    let output = cluster.mpihost("hosts").arg("--json").run();

    let hosts: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.code, 1);
    assert_eq!(
        column(&hosts, "state"),
        json!(["up", "wrong-key", "silent", "down"])
    );
    let up = &hosts[0];
    assert_eq!((&up["used_cores"], &up["jobs"]), (&json!(1), &json!(1)));
    assert_eq!(
        up["free_cores"].as_u64(),
        up["cores"].as_u64().map(|cores| cores - 1)
    );
    assert_eq!(up["arch"], std::env::consts::ARCH);
    assert!(up["round_trip_seconds"].as_f64() > Some(0.0));
    for (host, remedy) in [(1, "same key file"), (2, "firewall"), (3, "mpihost up")] {
        assert!(
            hosts[host]["problem"].as_str().unwrap().contains(remedy),
            "{hosts}"
        );
    }
}
