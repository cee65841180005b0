//! Messages between real processes, by each path that their data can take.

use harness::Sandbox;

#[test]
fn long_messages_arrive_whole_when_copies_between_processes_fail() {
    let sandbox = Sandbox::ordinary_user();
    let refuser = sandbox.compile("tests/programs/refuse_process_copies.c");
    let program = sandbox.compile("tests/programs/transfers.c");
    // EPERM, ENOSYS, and success with no bytes copied.
    for refusal in ["1", "38", "0"] {
        let job = sandbox.mpihost().env("REFUSAL", refusal).words("exec -n 2");
        let output = job.arg(&refuser).arg(&program).arg("1").succeeds();
        assert_eq!((&*output.stdout, &*output.stderr), ("1 ok\n1 ok\n", ""));
    }
}

#[test]
fn a_second_program_in_a_ranks_shell_gets_none_of_the_firsts_messages() {
    let sandbox = Sandbox::new();
    sandbox.compile("tests/programs/transfers.c");
    let daemons = [sandbox.daemon(), sandbox.daemon()];
    let two_hosts = format!("--hosts={},{}", daemons[0].host(2), daemons[1].host(1));
    for hosts in ["--local", &two_hosts] {
        let job = sandbox
            .mpihost()
            .args(["exec", "-n", "3", hosts, "sh", "-c"]);
        let output = job.arg("./transfers 1 && ./transfers 2").succeeds();
        assert_eq!(
            output.sorted_lines(),
            ["1 ok", "1 ok", "1 ok", "2 ok", "2 ok", "2 ok"]
        );
    }
}
