//! What another account on the same machine can do to a job: nothing.

use harness::{Sandbox, is_running};

#[test]
fn another_user_can_neither_see_nor_open_nor_end_a_job() {
    let (owner, stranger) = (Sandbox::new(), Sandbox::ordinary_user());
    let daemon = owner.daemon();
    stranger.key_file();
    for hosts in ["--local".to_owned(), format!("--hosts={}", daemon.host(1))] {
        let script = "echo $$ $MPIPROXY_JOB $MPIPROXY_REGION; exec sleep 100";
        let job = owner
            .mpihost()
            .args(["exec", &hosts, "sh", "-c", script])
            .spawn();
        let line = job.wait_for_lines(1).remove(0);
        let [pid, id, region] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };

        let listing = stranger.mpihost().args(["ps", &hosts]).run();
        let ending = stranger.mpihost().args(["terminate", &hosts, id]).run();
        let signalling = stranger
            .mpihost()
            .args(["signal", &hosts, id, "KILL"])
            .run();

        assert!(!listing.stdout.contains(id), "{listing}");
        assert!(ending.code != 0 && signalling.code != 0);
        for secret in [region.as_ref(), owner.key_file()] {
            stranger
                .command("cat")
                .arg(secret)
                .fails_with("Permission denied");
        }
        assert!(is_running(pid.parse().unwrap()));
    }
}
