//! The flags and host lists of `mpihost exec`, as scripts for other launchers write them.

use std::fs;

use harness::{Cmd, Sandbox};

/// `mpihost exec FLAGS sh -c SCRIPT`.
fn shell(sandbox: &Sandbox, flags: &str, script: &str) -> Cmd {
    let exec = sandbox.mpihost().arg("exec").words(flags);
    exec.args(["sh", "-c", script])
}

/// The hosts that a dry run gives the ranks, in order.
fn placement(sandbox: &Sandbox, line: &str) -> String {
    let dry_run = sandbox.mpihost().words("exec --dry-run").words(line);
    let table = dry_run.succeeds().stdout;
    let hosts = table
        .lines()
        .filter_map(|line| line.split([' ', ':', ',']).nth(3));
    hosts.collect()
}

fn usable_cpus(sandbox: &Sandbox) -> usize {
    let nproc = sandbox.command("nproc").env_remove("OMP_NUM_THREADS");
    nproc.succeeds().stdout.trim().parse().unwrap()
}

#[test]
fn a_dry_run_shows_the_placement_without_asking_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "\u{feff}a:2 # two\r\nB slots=1\r\n");
    for (line, hosts) in [
        ("-H a:2,b:1 p", "aab"),
        ("-host a,a,b,b p", "aabb"),
        ("-hosts n[1-2]:1 -np 3 p", "n1n2n1"),
        ("-f hosts p", "aaB"),
        ("-machinefile hosts -map-by node p", "aBa"),
        ("--hostfile hosts -ppn 2 p", "aaBB"),
        ("-hostfile hosts -N 1 -n 3 p", "aBa"),
        ("-f hosts --map-by ppr:1:node p", "aB"),
        ("-f hosts -H a p", "aa"),
        ("-f hosts -n 1 p : -n 2 q", "aaB"),
        ("-n 1 -host a:1 p : -n 2 -host b:1 q : r", "abba"),
    ] {
        assert_eq!(placement(&sandbox, line), hosts, "{line}");
    }
}

#[test]
fn a_bad_host_file_line_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "a:2\n\nb:6661\n");
    let exec = sandbox.mpihost().words("exec -f hosts true");
    exec.fails_with("hosts:3: b:6661 would mean 6661 slots");
}

#[test]
fn a_bare_host_gets_a_rank_for_each_usable_cpu() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let cpus = usable_cpus(&sandbox).min(128);

    let port = daemon.address().port();
    for flags in [format!("-H 127.0.0.1 --port {port}"), String::new()] {
        let job = shell(&sandbox, &flags, "echo").succeeds();
        assert_eq!(job.stdout.len(), cpus, "{flags}");
    }
}

#[test]
fn no_rank_starts_unless_every_host_answers() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let silent = std::net::UdpSocket::bind("127.0.0.2:0").unwrap();
    let hosts = format!(
        "{},127.0.0.2:1 port={}",
        daemon.host(1),
        silent.local_addr().unwrap().port()
    );

    let exec = sandbox
        .mpihost()
        .args(["exec", "-H", &hosts, "touch", "started"]);

    exec.fails_with("127.0.0.2");
    assert!(!sandbox.path("started").exists());
}

#[test]
fn more_ranks_than_cpus_need_no_flag_but_take_the_usual_ones() {
    let sandbox = Sandbox::new();
    for flags in [
        "",
        "--oversubscribe -allow-run-as-root --use-hwthread-cpus -oversubscribe",
    ] {
        let job = shell(&sandbox, &format!("-n 8 {flags}"), "echo").succeeds();
        assert_eq!((job.stdout.len(), job.stderr.as_str()), (8, ""));
    }
}

#[test]
fn zero_ranks_is_a_one_line_error() {
    let job = shell(&Sandbox::new(), "-n 0", "true").fails_with("from 1");
    assert_eq!(job.stderr.lines().count(), 1, "{job}");
}

#[test]
fn variables_arrive_exactly_by_every_flag() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let script = r#"printf '[%s]' "$A" "$B" "$C" "$D" "$E" "$DISPLAY" "$OMPI_MCA_btl""#;
    let job = sandbox
        .mpihost()
        .args([
            "exec",
            "-H",
            &daemon.host(1),
            "-x",
            "B=b = b",
            "-x",
            "DISPLAY",
        ])
        .args(["-genv", "C", "-c c", "-genv", "D=d", "-env", "E", "e"])
        .args(["--mca", "btl", "^tcp", "sh", "-c", script])
        .env("A", "a  =a")
        .env("DISPLAY", ":7");
    assert_eq!(
        job.succeeds().stdout,
        "[a  =a][b = b][-c c][d][e][:7][^tcp]"
    );
}

#[test]
fn the_environment_can_be_narrowed() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    for (flags, expected) in [("-genvnone", "\n"), ("-genvlist B,C", "b\n")] {
        let flags = format!(
            "-n 1 -H 127.0.0.1 --port {} {flags}",
            daemon.address().port()
        );
        let job = shell(&sandbox, &flags, "echo $A$B")
            .env("A", "a")
            .env("B", "b");
        assert_eq!(job.succeeds().stdout, expected);
    }
}

#[test]
fn arguments_that_look_like_ours_reach_the_program() {
    let sandbox = Sandbox::new();
    let words = ["", "a   b", "$X", "--", "--mca", "-n", ":", "--help"];
    let job = sandbox
        .mpihost()
        .words("exec -n 1 -- printf [%s]")
        .args(words);
    assert_eq!(
        job.succeeds().stdout,
        "[][a   b][$X][--][--mca][-n][:][--help]"
    );
}

#[test]
fn several_programs_make_one_job() {
    let sandbox = Sandbox::new();
    sandbox.script(
        "say",
        "#!/bin/sh\necho $MPIPROXY_RANK/$MPIPROXY_SIZE $1 $V\n",
    );
    sandbox.write(
        "config",
        "-n 1 -env V v ./say a\n# second\n-n 2 ./say 'b'\n",
    );
    for line in ["-n 1 -env V v ./say a : -n 2 ./say b", "-configfile config"] {
        let job = sandbox.mpihost().arg("exec").words(line).succeeds();
        assert_eq!(job.sorted_lines(), ["0/3 a v", "1/3 b", "2/3 b"], "{line}");
    }
}

#[test]
fn a_later_programs_own_export_wins() {
    let line = "exec -x V=1 printenv V : -x V=2 printenv V : printenv V";
    let job = Sandbox::new().mpihost().words(line).succeeds();
    assert_eq!(job.sorted_lines(), ["1", "1", "2"]);
}

#[test]
fn a_bare_name_is_found_by_path_or_in_the_current_folder() {
    let sandbox = Sandbox::new();
    sandbox.script("tools/greet", "#!/bin/sh\necho tools\n");
    sandbox.script("greet", "#!/bin/sh\necho here\n");
    for (line, expected) in [("-path none:tools greet", "tools\n"), ("greet", "here\n")] {
        let job = sandbox.mpihost().words("exec -n 1").words(line);
        assert_eq!(job.succeeds().stdout, expected);
    }
}

#[test]
fn wdir_must_exist() {
    let sandbox = Sandbox::new();
    sandbox.write("inner/file", "inside");
    let job = shell(&sandbox, "-n 1 -wdir inner", "cat file").succeeds();
    assert_eq!(job.stdout, "inside");
    shell(&sandbox, "-n 1 -wdir outer", "true").fails_with("outer");
}

#[test]
fn only_core_binding_narrows_a_ranks_cpus() {
    let sandbox = Sandbox::new();
    let all = usable_cpus(&sandbox);
    for (flags, cpus) in [("", all), ("-bind-to none", all), ("--bind-to core", 1)] {
        let job = shell(&sandbox, &format!("-n 1 {flags}"), "nproc");
        let job = job.env_remove("OMP_NUM_THREADS").succeeds();
        assert_eq!(job.stdout, format!("{cpus}\n"), "{flags}");
    }
}

#[test]
fn a_freenos_line_pins_its_rank() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    sandbox.write("hosts", format!("{0}:1\n{0}:0\n", daemon.address()));

    let script = "grep Cpus_allowed_list /proc/self/status | cut -f 2";
    let job = shell(&sandbox, "-l -f hosts", script).succeeds();

    let core = |line: &&str| line[4..].parse().unwrap();
    let cores: Vec<u32> = job.sorted_lines().iter().map(core).collect();
    assert!(cores[0] > cores[1] || usable_cpus(&sandbox) == 1, "{job}");
}

#[test]
fn stdin_goes_to_the_chosen_ranks() {
    let sandbox = Sandbox::new();
    for (flag, expected) in [
        ("", vec!["[0] in"]),
        ("--stdin 1", vec!["[1] in"]),
        ("-stdin all", vec!["[0] in", "[1] in"]),
        ("--stdin none", vec![]),
    ] {
        let job = shell(&sandbox, &format!("-n 2 --tag-output {flag}"), "cat");
        assert_eq!(job.stdin("in\n").succeeds().sorted_lines(), expected);
    }
    shell(&sandbox, "-n 2 --stdin 2", "cat").fails_with("only 2 ranks");
}

#[test]
fn output_can_go_to_a_file_for_each_rank() {
    let sandbox = Sandbox::new();
    let script = "echo out $MPIPROXY_RANK; echo err >&2";
    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap();

    shell(&sandbox, "-n 2 --output-filename 100%real", script).succeeds();
    shell(
        &sandbox,
        "-n 2 -outfile-pattern o.%r -errfile-pattern e.%r",
        script,
    )
    .succeeds();

    assert_eq!(
        [read("100%real/rank.1/stdout"), read("o.1")],
        ["out 1\n"; 2]
    );
    assert_eq!([read("100%real/rank.0/stderr"), read("e.0")], ["err\n"; 2]);
}

#[test]
fn a_time_limit_ends_the_job() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "-n 2 --timeout 0.2", "sleep 100").fails_with("time");
    let job = shell(&sandbox, "-n 2", "sleep 100");
    job.env("MPIEXEC_TIMEOUT", "0.2").fails_with("time");
}
