//! `--stage`: inputs go out, and results come back.

use std::fs;
use std::path::PathBuf;

use harness::{Output, Sandbox, Signal, wait_until};

use crate::{Shell, both_ways, daemons, exec, names_in, noise};

/// The path that ends the note which contains `words`.
fn noted(output: &Output, words: &str) -> PathBuf {
    let line = output.stderr.lines().find(|line| line.contains(words));
    line.unwrap_or_else(|| panic!("{output}"))
        .rsplit(' ')
        .next()
        .unwrap()
        .into()
}

#[test]
fn new_and_changed_files_come_back_in_a_folder_for_each_host() {
    let big = noise(5 * (120 << 10) * 8);
    both_ways(|sandbox, exec| {
        sandbox.write("data/big", &big);
        sandbox.write("data/empty", "");
        sandbox.write("unstaged", "");
        sandbox.write("edited", "old");
        let script =
            "[ $MPIPROXY_LOCAL_RANK = 0 ] || exit 0; test ! -e unstaged -a -e data/empty &&
                      mkdir out && cp data/big out/copy && touch out/none && printf new >edited";

        let output = exec
            .words("-n 4 --stage data --stage edited")
            .sh(script)
            .succeeds();

        let results = sandbox.path(noted(&output, "results are in"));
        assert!(!names_in(&results).is_empty());
        for host in names_in(&results).iter().map(|host| results.join(host)) {
            assert_eq!(names_in(&host), ["edited", "out"]);
            assert_eq!(names_in(host.join("out")), ["copy", "none"]);
            assert_eq!(fs::read(host.join("edited")).unwrap(), b"new");
            assert!(fs::read(host.join("out/copy")).unwrap() == big);
        }
        assert_eq!(fs::read(sandbox.path("edited")).unwrap(), b"old");
        let staged = sandbox.here().home().join(".cache/mpiproxy/staged");
        wait_until("the job directories are gone", || {
            names_in(&staged).is_empty()
        });
    });
}

#[test]
fn a_failed_jobs_results_come_back_too() {
    let sandbox = Sandbox::new();
    sandbox.write("deep/in", "7");

    let output = exec(&sandbox, &[], 0)
        .words("-n 1 --stage deep/in")
        .sh("cp deep/in out; exit 3")
        .run();

    assert_eq!(output.code, 3);
    let out = sandbox
        .path(noted(&output, "results are in"))
        .join("localhost/out");
    assert_eq!(fs::read(out).unwrap(), b"7");
}

#[test]
fn what_cannot_be_brought_back_stays_and_the_user_is_told_where() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "");

    let output = exec(&sandbox, &[], 0)
        .words("-n 1 --stage in ln -s in link")
        .succeeds();

    assert_eq!(
        names_in(noted(&output, "stays on localhost")),
        ["in", "link"]
    );
}

#[test]
fn results_on_a_lost_host_stay_there() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    sandbox.write("in", "");
    let mut job = exec(&sandbox, &daemon, 1)
        .words("--stage in")
        .sh("echo 42 | tee out; sleep 100")
        .spawn();
    job.wait_for_lines(1);
    let staged = sandbox.here().home().join(".cache/mpiproxy/staged");
    wait_until("it is written", || {
        staged
            .join(&names_in(&staged)[0])
            .join("out")
            .metadata()
            .is_ok_and(|out| out.len() > 0)
    });

    daemon[0].signal(Signal::KILL);

    assert_eq!(
        fs::read(noted(&job.wait(), "stays on").join("out")).unwrap(),
        b"42\n"
    );
}

#[test]
fn inputs_that_are_missing_or_clash_are_refused() {
    let sandbox = Sandbox::new();
    let (a, b) = (sandbox.write("a/same", "1"), sandbox.write("b/same", "2"));
    let exec = || exec(&sandbox, &[], 0).arg("--stage");

    exec()
        .words("missing true")
        .fails_with("cannot stage missing");
    exec()
        .arg(a)
        .arg("--stage")
        .arg(b)
        .arg("true")
        .fails_with("has the same name");
}
