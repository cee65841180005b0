//! Shell scripts that speak PMI by hand.

use harness::Sandbox;

use crate::{both_ways, daemons, exec};

/// `ask` sends a line, and leaves the reply in `reply`.
const PRELUDE: &str = r#"
    ask() { echo "$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask cmd=init pmi_version=1 pmi_subversion=1
"#;

const SWAP: &str = r#"
    ask cmd=get_my_kvsname; name=${reply##*kvsname=}; name=${name%% *}
    ask cmd=put kvsname=$name key=k$PMI_RANK value=from$PMI_RANK
    ask cmd=barrier_in
    ask cmd=get kvsname=$name key=k$(((PMI_RANK + 1) % PMI_SIZE)); value=${reply##*value=}
    echo $PMI_RANK ${value%% *}
    ask cmd=finalize
"#;

fn bash(script: &str) -> [String; 3] {
    ["bash".into(), "-c".into(), format!("{PRELUDE}{script}")]
}

#[test]
fn the_exchange_is_shown_only_when_it_is_traced() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);

    let quiet = exec(&sandbox, &daemons, 1).args(bash(SWAP)).succeeds();
    let traced = exec(&sandbox, &daemons, 1).arg("--trace-pmi");
    let traced = traced.args(bash(SWAP)).succeeds();

    assert_eq!(quiet.sorted_lines(), ["0 from1", "1 from0"]);
    assert_eq!(quiet.stderr, "");
    for line in ["rank 1 asks cmd=barrier_in", "rank 0 gets cmd=barrier_out"] {
        assert!(traced.stderr.contains(line), "{traced}");
    }
}

#[test]
fn an_abort_ends_the_job_with_its_code() {
    both_ways(|_, exec| {
        let script = "[ $PMI_RANK = 2 ] && ask cmd=abort exitcode=7; sleep 100";
        let output = exec.words("-n 3 --oversubscribe").args(bash(script)).run();
        assert_eq!(output.code, 7, "{output}");
    });
}

#[test]
fn a_malformed_line_fails_its_job_alone() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let script = format!("echo waiting >&2; read -r _; {SWAP}");
    let mut other = exec(&sandbox, &daemons, 1).args(bash(&script)).spawn();
    other.wait_for_stderr("waiting");

    exec(&sandbox, &daemons, 1)
        .args(bash("[ $PMI_RANK = 1 ] && ask nonsense; sleep 100"))
        .fails_with("rank 1 broke the PMI protocol");

    other.close_stdin();
    let output = other.wait();
    assert_eq!(output.sorted_lines(), ["0 from1", "1 from0"], "{output}");
    assert_eq!(output.code, 0);
}
