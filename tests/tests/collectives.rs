//! Datatypes and collectives as C and Rust programs meet them.

use harness::{Sandbox, cargo, target_folder};

#[test]
fn mistakes_long_lived_operations_and_unusual_types_follow_the_standard() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("tests/programs/datatype_edges.c");
    for ranks in [1, 2, 5] {
        let run = sandbox
            .mpihost()
            .words(format!("exec -n {ranks}"))
            .arg(&program)
            .succeeds();
        assert_eq!(run.stdout, "all hold\n");
    }
}

#[test]
fn a_collective_gives_the_same_results_in_every_form_and_on_two_hosts() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("tests/programs/random.c");
    let daemons = [sandbox.daemon(), sandbox.daemon()];
    let run = |hosts: String, forms: &str| {
        let exec = sandbox
            .mpihost()
            .words("exec -n 5")
            .arg(hosts)
            .arg(&program);
        exec.args(["1", "150", forms]).succeeds().stdout
    };

    let blocking = run("--local".to_owned(), "blocking");

    assert_eq!(blocking.lines().count(), 150);
    assert_eq!(
        run(
            format!("--hosts={},{}", daemons[0].host(2), daemons[1].host(3)),
            "any"
        ),
        blocking
    );
}

#[test]
fn the_rust_examples_run_on_two_hosts() {
    cargo().words("build --workspace --examples").succeeds();
    let sandbox = Sandbox::new();
    let daemons = [sandbox.daemon(), sandbox.daemon()];
    let hosts = format!("{},{}", daemons[0].host(2), daemons[1].host(1));
    for (example, output) in [
        ("pi", "pi is 3.141592654 on 3 ranks\n"),
        ("sort", "sorted 1500000 keys on 3 ranks\n"),
    ] {
        let program = target_folder().join("debug/examples").join(example);
        let run = sandbox
            .mpihost()
            .args(["exec", "-n", "3", "-H", &hosts])
            .arg(program)
            .succeeds();
        assert_eq!(run.stdout, output);
    }
}
