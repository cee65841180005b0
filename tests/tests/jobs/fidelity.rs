//! What a rank is given: arguments, environment, directory, signals and CPUs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use harness::{Daemon, Sandbox};

use crate::{Shell, both_ways, daemons, exec};

#[test]
fn each_rank_knows_its_number() {
    let sandbox = Sandbox::ordinary_user();
    let daemons = daemons(&sandbox, 2);

    let script = "echo $MPIPROXY_RANK/$MPIPROXY_SIZE/$MPIPROXY_LOCAL_RANK";
    let output = exec(&sandbox, &daemons, 2).sh(script).succeeds();

    assert_eq!(output.sorted_lines(), ["0/4/0", "1/4/1", "2/4/0", "3/4/1"]);
    assert_eq!(output.stderr, "");
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let long = vec![b'x'; 100_000];
    let words: [&[u8]; 9] = [
        b"", b"a   b", b"$X", b"--", b"--mca", b"-n", b"\xff\n'", &long, &long,
    ];
    both_ways(|_, exec| {
        let printf = exec.words("-n 1 printf <%s>");

        let output = printf.args(words.map(OsStr::from_bytes)).succeeds();

        assert!(output.stdout_bytes == words.map(|word| [b"<", word, b">"].concat()).concat());
    });
}

#[test]
fn the_environment_arrives_byte_for_byte() {
    both_ways(|_, exec| {
        let exec = exec
            .env("A", OsStr::from_bytes(b"a = \xfe\n"))
            .env("LD_LIBRARY_PATH", "/my libs");
        let exec = exec.args(["-n", "1", "-x", "B=b  =", "-genv", "C", ""]);

        let output = exec
            .sh(r#"printf '%s|' "$A" "$B" "${C-unset}" "${LD_LIBRARY_PATH%%:*}""#)
            .succeeds();

        assert_eq!(output.stdout_bytes, b"a = \xfe\n|b  =||/my libs|");
    });
}

#[test]
fn what_belongs_to_a_host_stays_there() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(
        sandbox
            .here()
            .mpiproxy()
            .env("USER", "theirs")
            .env_remove("DISPLAY"),
    );

    let exec = exec(&sandbox, std::slice::from_ref(&daemon), 1)
        .env("USER", "mine")
        .env("DISPLAY", ":7");
    let output = exec.sh("echo $USER ${DISPLAY-none}").succeeds();

    assert_eq!(output.stdout, "theirs none\n");
}

#[test]
fn ranks_start_in_the_callers_directory_or_the_one_named() {
    both_ways(|sandbox, exec| {
        let inner = sandbox
            .write("inner/file", "")
            .parent()
            .unwrap()
            .canonicalize()
            .unwrap();
        let pwd = |flags: &str| exec.clone().words(flags).words("-n 1 pwd -P");

        assert_eq!(
            pwd("").succeeds().stdout.trim_end(),
            inner.parent().unwrap().as_os_str()
        );
        assert_eq!(
            pwd("-wdir inner").succeeds().stdout.trim_end(),
            inner.as_os_str()
        );
        pwd("-wdir /no/such").fails_with("cannot start in /no/such");
    });
}

#[test]
fn ranks_inherit_no_descriptor_and_no_ignored_signal() {
    let sandbox = Sandbox::new();
    let careless = [
        "sh",
        "-c",
        "trap '' INT HUP; exec 7</dev/null; exec \"$@\"",
        "sh",
    ];
    let daemon = [Daemon::start(sandbox.here().mpiproxy().under(careless))];

    let signals = exec(&sandbox, &daemon, 1)
        .words("grep -E Sig(Blk|Ign) /proc/self/status")
        .succeeds();
    let seventh = exec(&sandbox, &daemon, 1)
        .words("readlink /proc/self/fd/7")
        .run();

    // The last 31 bits are the standard signals; the C library keeps the next ones for itself.
    let is_clear = |line: &&str| line.ends_with("00000000") || line.ends_with("80000000");
    assert_eq!(
        signals.stdout.lines().filter(is_clear).count(),
        2,
        "{signals}"
    );
    assert_ne!(seventh.stdout, "/dev/null\n");
}

#[test]
fn only_binding_to_cores_narrows_a_ranks_cpus() {
    let sandbox = Sandbox::new();
    let allowed = "grep Cpus_allowed_list /proc/self/status";
    let all = sandbox
        .command("sh")
        .args(["-c", allowed])
        .succeeds()
        .stdout;
    let exec = || exec(&sandbox, &[], 0).words("-n 2");

    let (free, bound) = (
        exec().sh(allowed).succeeds(),
        exec().words("--bind-to core").sh(allowed).succeeds(),
    );

    assert_eq!(free.stdout, all.repeat(2));
    assert!(!bound.stdout.contains([',', '-']), "{bound}");
    assert_eq!(
        bound.sorted_lines()[0] != bound.sorted_lines()[1],
        all.contains([',', '-'])
    );
}

#[test]
fn a_129th_rank_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();

    exec(&sandbox, &[], 0)
        .words("-n 129 touch started")
        .fails_with("128 ranks");
    assert!(!sandbox.path("started").exists());

    let output = exec(&sandbox, &[], 0).words("-n 128 echo").succeeds();
    assert_eq!(output.stdout, "\n".repeat(128));
}

#[test]
fn a_program_that_cannot_run_is_named_with_the_shells_status() {
    both_ways(|sandbox, exec| {
        sandbox.write("data", "");
        sandbox.script("orphan", "#!/no/such/python\n");
        sandbox.script("dos", "#!/bin/sh\r\n");
        for (program, status, message) in [
            ("no-such-command", 127, "no-such-command: not found"),
            ("./missing", 127, "./missing: no such file"),
            ("./data", 126, "not an executable file"),
            ("./orphan", 126, "needs the interpreter /no/such/python"),
            ("./dos", 126, "Windows line ends"),
        ] {
            assert_eq!(exec.clone().arg(program).fails_with(message).code, status);
        }
    });
}

#[test]
fn a_script_without_a_first_line_goes_to_the_shell() {
    both_ways(|sandbox, exec| {
        sandbox.script("bare", "echo $1\n");
        assert_eq!(exec.words("-n 1 ./bare word").succeeds().stdout, "word\n");
    });
}
