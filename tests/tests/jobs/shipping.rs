//! Programs and libraries that a host lacks.
//!
//! All daemons here see the client's files. A path through `/proc/self/cwd` is one that they do
//! not share, since they run in another directory.

use std::fs;
use std::path::PathBuf;

use harness::{Cmd, Daemon, Sandbox, Signal, wait_until};

use crate::{daemons, exec, names_in, noise};

const APART: &str = "/proc/self/cwd";

fn cache(sandbox: &Sandbox, number: usize) -> PathBuf {
    sandbox.path(format!("../cache{number}/mpiproxy"))
}

fn apart(sandbox: &Sandbox, count: usize, flags: &str) -> Vec<Daemon> {
    let daemon = |number| {
        let command = sandbox.here().mpiproxy().words(flags).current_dir("/");
        Daemon::start(command.env("XDG_CACHE_HOME", cache(sandbox, number).parent().unwrap()))
    };
    (0..count).map(daemon).collect()
}

/// A script that prints `word` and its own path, padded to `len` bytes that do not compress.
fn program(sandbox: &Sandbox, word: &str, len: usize) -> String {
    let script = format!("#!/bin/sh\necho {word} $0; exit\n");
    sandbox.script("prog", [script.into_bytes(), noise(len)].concat());
    format!("{APART}/prog")
}

/// Runs a job, and returns its output and how many files it sent.
fn count_sent(exec: Cmd, program: &str) -> (String, usize) {
    let output = exec.args(["-v", program]).succeeds();
    (output.stdout, output.stderr.matches("sending ").count())
}

#[test]
fn a_program_is_sent_once_under_its_own_name_and_again_when_rebuilt() {
    let sandbox = Sandbox::ordinary_user();
    let daemon = apart(&sandbox, 1, "");
    let run = |program: &str| count_sent(exec(&sandbox, &daemon, 1), program);
    let prog = program(&sandbox, "old", 1_000_000);

    let (first, second) = (run(&prog), run(&prog));
    let rebuilt = run(&program(&sandbox, "new", 1_000_000));

    assert!(
        first.0.contains("/running/") && first.0.ends_with("/prog\n"),
        "{first:?}"
    );
    assert_eq!([first.1, second.1, rebuilt.1], [1, 0, 1]);
    assert!(second.0.starts_with("old ") && rebuilt.0.starts_with("new "));
    assert_eq!(names_in(cache(&sandbox, 0).join("running")), [""; 0]);
}

#[test]
fn a_rebuild_that_keeps_length_and_date_is_noticed_after_hashes_are_remembered() {
    let sandbox = Sandbox::new();
    let daemon = apart(&sandbox, 1, "");
    let run = || {
        exec(&sandbox, &daemon, 1)
            .arg(format!("{APART}/prog"))
            .succeeds()
            .stdout
    };
    let backdate = || {
        sandbox
            .command("touch")
            .words("-d 2020-01-01 prog")
            .succeeds()
    };
    program(&sandbox, "old", 1_000_000);
    backdate();
    let hashes = sandbox.here().home().join(".cache/mpiproxy/hashes");
    wait_until("the hash is remembered", || {
        run().starts_with("old") && hashes.exists()
    });

    program(&sandbox, "new", 1_000_000);
    backdate();

    assert!(run().starts_with("new"));
}

#[test]
fn a_program_that_the_host_has_runs_in_place() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    program(&sandbox, "in", 0);
    std::os::unix::fs::symlink("prog", sandbox.path("python")).unwrap();

    let (output, sent) = count_sent(exec(&sandbox, &daemon, 1), "./python");

    assert_eq!(
        (output, sent),
        (format!("in {}\n", sandbox.path("python").display()), 0)
    );
}

#[test]
fn a_program_reaches_every_leaf_of_a_tree_in_one_sending() {
    let sandbox = Sandbox::new();
    let daemons = apart(&sandbox, 7, "");
    let prog = program(&sandbox, "leaf", 9_000_000);
    exec(&sandbox, &daemons[..1], 1).arg(&prog).succeeds();

    let (output, sent) = count_sent(exec(&sandbox, &daemons, 1).words("--fan-out 2"), &prog);

    assert_eq!((output.matches("leaf").count(), sent), (7, 1));
}

#[test]
fn libraries_go_along_but_the_c_library_does_not() {
    let sandbox = Sandbox::new();
    let daemon = apart(&sandbox, 1, "");
    let cc = |line: &str| sandbox.command("cc").words(line).succeeds();
    let inner = |number| {
        sandbox.write(
            "lib/inner.c",
            format!("int inner(void) {{ return {number}; }}"),
        );
        cc("-shared -fPIC -o lib/libinner.so lib/inner.c");
    };
    inner(1);
    sandbox.write(
        "outer.c",
        "int inner(void); int outer(void) { return inner() + 40; }",
    );
    sandbox.write(
        "main.c",
        "#include <stdio.h>\nint outer(void); int main() { printf(\"%d\", outer()); }",
    );
    cc("-shared -fPIC -o lib/libouter.so outer.c -Llib -linner");
    cc("-o main main.c -Llib -louter -Wl,-rpath-link,lib");
    let exec = exec(&sandbox, &daemon, 1)
        .words("-wdir /")
        .env("LD_LIBRARY_PATH", format!("{APART}/lib"));

    assert_eq!(count_sent(exec.clone(), "./main"), ("41".into(), 2));
    inner(2);
    assert_eq!(count_sent(exec, "./main"), ("42".into(), 1));
}

#[test]
fn a_wrong_architecture_is_named_before_any_rank_starts() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let mut foreign = fs::read("/bin/true").unwrap();
    // ELF's `e_machine`.
    foreign[18..20].copy_from_slice(&22u16.to_le_bytes());
    sandbox.script("foreign", foreign);

    let exec = exec(&sandbox, &daemons, 1).words("-n 1 touch started : -n 1 ./foreign");

    exec.fails_with(&format!(
        "{}: ./foreign is built for s390x",
        daemons[1].address()
    ));
    assert!(!sandbox.path("started").exists());
}

#[test]
fn the_cache_keeps_to_its_size() {
    let sandbox = Sandbox::new();
    let daemon = apart(&sandbox, 1, "--cache-size 1");

    for (word, len) in [
        ("a", 400_000),
        ("b", 400_000),
        ("c", 400_000),
        ("huge", 3_000_000),
    ] {
        exec(&sandbox, &daemon, 1)
            .arg(program(&sandbox, word, len))
            .succeeds();
    }

    assert_eq!(names_in(cache(&sandbox, 0).join("shipped")).len(), 2);
}

#[test]
fn jobs_that_ship_one_program_at_once_all_run() {
    let sandbox = Sandbox::new();
    let daemon = apart(&sandbox, 1, "");
    sandbox.script(
        "echo",
        [fs::read("/bin/echo").unwrap(), noise(2_000_000)].concat(),
    );

    let job = |_| {
        exec(&sandbox, &daemon, 2)
            .words(format!("{APART}/echo ran"))
            .spawn()
    };
    let jobs: Vec<_> = (0..12).map(job).collect();

    for mut job in jobs {
        assert_eq!(job.wait().stdout, "ran\nran\n");
    }
}

#[test]
fn a_killed_daemon_leaves_no_job_folder() {
    let sandbox = Sandbox::new();
    let daemon = apart(&sandbox, 1, "");
    sandbox.script("prog", "#!/bin/sh\necho up; sleep 100");
    let job = exec(&sandbox, &daemon, 1)
        .arg(format!("{APART}/prog"))
        .spawn();
    job.wait_for_lines(1);
    let running = || names_in(cache(&sandbox, 0).join("running")).len();
    assert_eq!(running(), 1);

    daemon[0].signal(Signal::KILL);

    wait_until("the folder is gone", || running() == 0);
}
