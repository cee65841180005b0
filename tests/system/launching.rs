//! Launching on hosts that differ from the client's, over networks that misbehave.

use harness::{Cmd, Daemon, Host, Lan, Sandbox, is_running, wait_until};

fn exec(sandbox: &Sandbox, from: &Host, line: &str) -> Cmd {
    sandbox.on(from).mpihost().arg("exec").words(line)
}

/// A daemon on a host that has none of the user's files.
fn bare_daemon(sandbox: &Sandbox, host: &Host) -> Daemon {
    host.hide(sandbox.path(""));
    Daemon::start(sandbox.on(host).mpiproxy().current_dir("/"))
}

#[test]
fn a_host_without_the_users_files_gets_program_and_libraries_and_starts_at_home() {
    let (sandbox, lan) = (Sandbox::ordinary_user(), Lan::new(2));
    let _daemon = bare_daemon(&sandbox, &lan[1]);
    sandbox.write("app/lib/answer.c", "int answer(void) { return 42; }");
    sandbox.write(
        "app/main.c",
        "int answer(void); int main(void) { return answer(); }",
    );
    let cc = |line| sandbox.command("cc").words(line).succeeds();
    cc("-shared -fPIC -o app/lib/libanswer.so app/lib/answer.c");
    cc("-o app/main app/main.c -Lapp/lib -lanswer -Wl,-rpath,$ORIGIN/lib");
    let exec = |line| exec(&sandbox, &lan[0], line).current_dir(sandbox.path("app"));

    assert_eq!(exec("-H host1:1 ./main").run().code, 42);

    let (pwd, home) = (
        exec("-H host1:1 pwd").succeeds(),
        sandbox.on(&lan[1]).home(),
    );
    assert_eq!(pwd.stdout.trim_end(), home.as_os_str());
    assert!(
        pwd.stderr.contains("host1: ") && pwd.stderr.contains("is not there"),
        "{pwd}"
    );
}

#[test]
fn a_missing_interpreter_and_its_host_are_named_before_any_rank_starts() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let _daemons = (sandbox.on(&lan[0]).daemon(), bare_daemon(&sandbox, &lan[1]));
    let python = sandbox.path("python");
    std::os::unix::fs::symlink("/bin/sh", &python).unwrap();
    sandbox.script("script", format!("#!{}\ntouch started", python.display()));

    let message = format!("host1: ./script needs the interpreter {}", python.display());
    exec(&sandbox, &lan[0], "-H host0:1,host1:1 ./script").fails_with(&message);

    assert!(!sandbox.path("started").exists());
}

#[test]
fn a_full_disk_fails_the_job_that_needs_it_and_no_other() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let _daemon = bare_daemon(&sandbox, &lan[1]);
    exec(&sandbox, &lan[0], "-H host1:1 true").succeeds();
    let running = sandbox.on(&lan[1]).home().join(".cache/mpiproxy/running");
    std::fs::create_dir_all(&running).unwrap();
    lan[1]
        .command("mount")
        .words("-t tmpfs -o size=1m small")
        .arg(&running)
        .succeeds();
    sandbox.script("big", format!("#!/bin/sh\nexit\n{}", "#".repeat(3 << 20)));
    sandbox.script("small", "#!/bin/sh\n");

    exec(&sandbox, &lan[0], "-H host1:1 ./big").fails_with("No space left on device");

    let listing = || lan[1].command("ls").arg(&running).succeeds().stdout;
    wait_until("the part that fitted is removed", || listing().is_empty());
    exec(&sandbox, &lan[0], "-H host1:1 ./small").succeeds();
}

#[test]
fn a_local_job_needs_no_network_and_no_name() {
    let sandbox = Sandbox::new();
    let alone = [
        "unshare",
        "--net",
        "--uts",
        "sh",
        "-c",
        "hostname unheard-of; exec \"$@\"",
        "sh",
    ];

    let output = sandbox
        .mpihost()
        .words("exec -n 2 hostname")
        .under(alone)
        .succeeds();

    assert_eq!(output.stdout, "unheard-of\n".repeat(2));
}

#[test]
fn a_tree_finds_hosts_that_the_client_knows_as_localhost_or_that_share_an_address() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(3));
    for host in lan.hosts() {
        host.ip(
            "link add docker0 type bridge\naddr add 172.17.0.1/16 dev docker0\nlink set docker0 up",
        );
    }
    let _daemons = lan.daemons(&sandbox);
    sandbox.compile("examples/stencil.c");

    let output = exec(
        &sandbox,
        &lan[0],
        "-v --fan-out 1 -H host1:1,localhost:1,host2:1 ./stencil",
    )
    .succeeds();

    assert!(
        output.stderr.contains(&lan[1].address().to_string()),
        "{output}"
    );
}

#[test]
fn hosts_that_reach_only_the_client_talk_through_it() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(3));
    for (host, other) in [(1, 2), (2, 1)] {
        lan[host].filter(&format!(
            "ip saddr {} drop\nmeta nfproto ipv6 drop",
            lan[other].address()
        ));
    }
    let _daemons = lan.daemons(&sandbox);
    sandbox.compile("examples/stencil.c");

    exec(&sandbox, &lan[0], "-H host1:1,host2:1 ./stencil").succeeds();
}

#[test]
fn under_loss_each_rank_starts_once_and_streams_stay_whole() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let _daemons = lan.daemons(&sandbox);
    let exec = || {
        exec(
            &sandbox,
            &lan[0],
            "--fan-out 1 -H host1:1,host0:1 --stdin 1 sh -c",
        )
    };
    let input: String = (0..300_000).map(|line| format!("{line}\n")).collect();

    lan.lose(5);
    for _ in 0..200 {
        exec().arg("echo >>starts").succeeds();
    }
    lan.hosts().iter().for_each(Host::clear_filter);
    lan.lose(20);
    let output = exec().arg("cat").stdin(input.clone()).succeeds();

    assert_eq!(std::fs::read(sandbox.path("starts")).unwrap().len(), 400);
    assert!(output.stdout == input);
}

#[test]
fn a_host_that_is_cut_off_is_named_and_ends_its_own_ranks() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let _daemons = lan.daemons(&sandbox);
    let exec = exec(&sandbox, &lan[0], "--dead-after 3 -H host0:1,host1:1 sh -c");
    let mut job = exec.arg("echo $$; exec sleep 100").spawn();
    let ranks: Vec<u32> = job
        .wait_for_lines(2)
        .iter()
        .map(|pid| pid.parse().unwrap())
        .collect();

    lan.hosts().iter().for_each(|host| host.filter("drop"));

    let output = job.wait();
    assert!(output.stderr.contains("host1 is not answering"), "{output}");
    assert!(
        output.stderr.contains("lost host host1") && output.code == 1,
        "{output}"
    );
    wait_until("both sides have ended their ranks", || {
        !ranks.iter().any(|&pid| is_running(pid))
    });
}
