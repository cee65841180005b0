//! What `mpihost down` does to the lists of hosts, with an ssh that reaches nobody.

use std::fs;
use std::path::PathBuf;

use harness::{Cmd, Sandbox};

const OWN_LIST: &str = "# The lab\nmine:2\n";

fn list(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.here().home().join(".config/mpiproxy").join(name)
}

fn down(sandbox: &Sandbox) -> Cmd {
    sandbox.script("ssh", "#!/bin/sh\necho \"$@\" >>logins\nexit 255\n");
    sandbox.mpihost().words("down --ssh ./ssh")
}

#[test]
fn a_host_listed_by_hand_is_visited_only_by_name_and_never_dropped() {
    let sandbox = Sandbox::new();
    let own = sandbox.write(list(&sandbox, "hosts"), OWN_LIST);

    down(&sandbox).succeeds();
    assert!(!sandbox.path("logins").exists());
    down(&sandbox).words("-H mine").fails_with("mine: ssh");

    assert_eq!(fs::read_to_string(own).unwrap(), OWN_LIST);
}

#[test]
fn a_bare_down_visits_only_what_up_started_and_restores_the_users_default() {
    let sandbox = Sandbox::new();
    sandbox.write(list(&sandbox, "hosts"), OWN_LIST);
    sandbox.write(list(&sandbox, "up"), "placed:1\nservice:1\n");
    let started = sandbox.write(list(&sandbox, "started"), "placed\n");

    down(&sandbox).fails_with("placed: ssh");

    let logins = fs::read_to_string(sandbox.path("logins")).unwrap();
    assert_eq!(logins.lines().count(), 1, "{logins}");
    assert!(fs::read_to_string(started).unwrap().contains("placed"));
    let dry_run = sandbox.mpihost().words("exec --dry-run -n 1 p");
    assert_eq!(dry_run.succeeds().stdout, "rank 0 on mine: p\n");
}
