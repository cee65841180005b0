//! Debian's NetPIPE, unchanged, checks every byte of its messages.

use harness::{Cmd, Lan, Sandbox, install};

fn build(sandbox: &Sandbox) {
    let source = install::debian_source("netpipe").join("src");
    let compile = sandbox
        .mpihost()
        .words("cc -O2 -w -DMPI -o NPmpi -I")
        .arg(&source);
    compile
        .args(["netpipe.c", "mpi.c"].map(|file| source.join(file)))
        .succeeds();
}

fn check_integrity(exec: &Cmd) {
    // Plain, then with receives posted ahead and synchronous sends.
    for mode in ["", "-a -S"] {
        let output = exec
            .clone()
            .words("-n 2 ./NPmpi -i -n 20 -u 8388608")
            .words(mode)
            .succeeds();
        let verdicts: Vec<_> = output
            .stderr
            .lines()
            .filter(|line| line.contains("times"))
            .collect();
        assert!(verdicts.len() > 40, "{output}");
        assert!(
            verdicts
                .iter()
                .all(|line| line.ends_with("Integrity check passed")),
            "{output}"
        );
    }
}

#[test]
fn netpipe_passes_its_integrity_mode_on_one_host() {
    let sandbox = Sandbox::new();
    build(&sandbox);
    check_integrity(&sandbox.mpihost().arg("exec"));
}

#[test]
fn netpipe_passes_its_integrity_mode_on_two_hosts() {
    let (lan, sandbox) = (Lan::new(2), Sandbox::new());
    build(&sandbox);
    let _daemons = lan.daemons(&sandbox);
    check_integrity(
        &sandbox
            .on(&lan[0])
            .mpihost()
            .words("exec -H host0:1,host1:1"),
    );
}
