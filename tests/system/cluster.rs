//! `mpihost up` and `down`, through a real sshd on each test host.

use std::fs;
use std::path::PathBuf;

use harness::{Cmd, Lan, Process, Sandbox, Signal, install, is_running, wait_until};

/// An ordinary user on host0, with ssh to host1 and host2 and neither key nor daemon anywhere.
struct Office {
    _servers: Vec<Process>,
    sandbox: Sandbox,
    lan: Lan,
}

impl Office {
    fn new() -> Self {
        install::apt(&["openssh-client", "libwrap0"]);
        let (sandbox, lan) = (Sandbox::ordinary_user(), Lan::new(3));
        sandbox
            .command("ssh-keygen")
            .args(["-t", "ed25519", "-N", "", "-f", "id"])
            .succeeds();
        let work = sandbox.path("");
        let work = work.display();
        sandbox.write(
            "ssh_config",
            format!(
                "IdentityFile {work}/id\nUserKnownHostsFile /dev/null\nStrictHostKeyChecking no\n\
                 LogLevel ERROR\nBatchMode yes\nPort 2222\nUser tester\nHost alias\nHostName 10.77.0.3\n"
            ),
        );
        sandbox.script("sshd", fs::read(unpacked_sshd()).unwrap());
        let servers = (1..3)
            .map(|host| start_sshd(&sandbox, &lan[host]))
            .collect();
        Self {
            _servers: servers,
            sandbox,
            lan,
        }
    }

    fn mpihost(&self, line: &str) -> Cmd {
        let command = self.sandbox.on(&self.lan[0]).mpihost().words(line);
        command.env("MPIPROXY_SSH", "ssh -F ssh_config")
    }

    fn state(&self, host: usize) -> PathBuf {
        self.sandbox
            .on(&self.lan[host])
            .home()
            .join(".local/state/mpiproxy")
    }

    /// The process of each daemon that `up` has placed on `host`.
    fn daemons(&self, host: usize) -> Vec<u32> {
        let folders = fs::read_dir(self.state(host))
            .into_iter()
            .flatten()
            .flatten();
        let pids = folders.filter_map(|folder| fs::read_to_string(folder.path().join("pid")).ok());
        pids.filter_map(|pid| pid.trim().parse().ok()).collect()
    }
}

impl Drop for Office {
    fn drop(&mut self) {
        for pid in [self.daemons(1), self.daemons(2)].concat() {
            if is_running(pid) {
                harness::signal(pid, Signal::KILL);
            }
        }
    }
}

/// Debian's sshd, only unpacked: installing it would open a port on this machine.
fn unpacked_sshd() -> PathBuf {
    let folder = install::cached("sshd", |folder| {
        let download = "apt-get -qq -o Acquire::Retries=3 download openssh-server";
        let script =
            format!("{download} || {{ apt-get -qq update; {download}; }}; dpkg -x *.deb .");
        let unpack = Cmd::new("sh").args(["-c", &script]).current_dir(folder);
        unpack.timeout(install::SLOW).succeeds();
    });
    folder.join("usr/sbin/sshd")
}

/// Runs sshd as the sandbox's user, who gets a shell and a home on that host alone.
fn start_sshd(sandbox: &Sandbox, host: &harness::Host) -> Process {
    let site = sandbox.on(host);
    let users = format!(
        "root:x:0:0::/root:/bin/sh\ntester:*:65534:65534::{}:/bin/sh\n",
        site.home().display()
    );
    let users = sandbox.write(format!("passwd.{}", host.name()), users);
    host.command("mount")
        .arg("--bind")
        .arg(users)
        .arg("/etc/passwd")
        .succeeds();
    let key = sandbox.path("id");
    let server = site
        .command(sandbox.path("sshd"))
        .words("-D -e -f /dev/null -p 2222 -oStrictModes=no -oPidFile=none")
        .arg(format!("-oListenAddress={}", host.address()))
        .arg(format!("-oHostKey={}", key.display()))
        .arg(format!("-oAuthorizedKeysFile={}.pub", key.display()))
        .spawn();
    server.wait_for_stderr("Server listening");
    server
}

#[test]
fn two_commands_lead_from_nothing_to_a_job_and_down_undoes_it() {
    let office = Office::new();
    office.sandbox.copy("tests/programs/hello.c");

    office.mpihost("up -H host1:1,host2:2").succeeds();
    let job = office.mpihost("exec hello.c").succeeds();

    assert_eq!(job.sorted_lines(), ["0 of 3", "1 of 3", "2 of 3"]);
    assert_eq!(
        office.mpihost("exec -n 1 hostname").succeeds().stdout,
        "host1\n"
    );
    assert_eq!(
        office
            .mpihost("exec --local -n 1 hostname")
            .succeeds()
            .stdout,
        "host0\n"
    );
    // A shell starts background programs with SIGINT ignored, which ranks must not inherit.
    let interrupted = office.mpihost("exec -n 1 sh -c").arg("kill -INT $$");
    interrupted.fails_with("SIGINT");

    let daemons = [office.daemons(1), office.daemons(2)].concat();
    office.mpihost("down").succeeds();

    assert!(daemons.len() == 2 && !daemons.into_iter().any(is_running));
    assert!(!office.state(1).exists() && !office.state(2).exists());
    assert_eq!(
        office.mpihost("exec -n 1 hostname").succeeds().stdout,
        "host0\n"
    );
}

#[test]
fn a_list_written_by_hand_outlasts_up_and_down() {
    let office = Office::new();
    let (home, text) = (office.sandbox.on(&office.lan[0]).home(), "host2:1 # mine\n");
    let list = home.join(".config/mpiproxy/hosts");
    office.sandbox.write(&list, text);
    let default = || office.mpihost("exec --dry-run p").succeeds().stdout;

    office.mpihost("up -H host1:1,host2:1").succeeds();
    assert_eq!(default(), "rank 0 on host1: p\nrank 1 on host2: p\n");
    office.mpihost("down").succeeds();

    assert_eq!(default(), "rank 0 on host2: p\n");
    assert_eq!(fs::read_to_string(list).unwrap(), text);
}

#[test]
fn each_host_gets_one_login_and_no_command_line_holds_the_key() {
    let office = Office::new();
    office.sandbox.script(
        "logging-ssh",
        "#!/bin/sh\necho \"$@\" >>logins\nexec ssh -F ssh_config \"$@\"\n",
    );

    office
        .mpihost("up --ssh ./logging-ssh -H host1,host2,HOST1")
        .succeeds();

    let logins = fs::read_to_string(office.sandbox.path("logins")).unwrap();
    assert_eq!(
        logins.lines().filter(|line| line.ends_with(" sh")).count(),
        2,
        "{logins}"
    );
    assert_eq!(logins.lines().count(), 2, "{logins}");
    let key = office.state(1).join("host1-6660/key");
    let mode = Cmd::new("stat").words("-c %a").arg(&key).succeeds().stdout;
    assert_eq!(mode, "600\n");
    let daemon = fs::read(format!("/proc/{}/cmdline", office.daemons(1)[0])).unwrap();
    assert!(!String::from_utf8_lossy(&daemon).contains(fs::read_to_string(key).unwrap().trim()));
}

#[test]
fn up_again_changes_nothing_and_upgrades_only_idle_daemons() {
    let office = Office::new();
    office.mpihost("up -H host1,host2").succeeds();
    let before = [office.daemons(1), office.daemons(2)];

    let again = office.mpihost("up").succeeds();
    assert_eq!(
        again.stdout.matches("already running").count(),
        2,
        "{again}"
    );
    assert_eq!([office.daemons(1), office.daemons(2)], before);

    let mut job = office.mpihost("exec -H host1:1 cat").spawn();
    job.write_stdin("before\n");
    job.wait_for_stdout("before");
    let newer = [
        fs::read(office.sandbox.binary("mpiproxy")).unwrap(),
        vec![0],
    ]
    .concat();
    office.sandbox.script("newer", newer);
    let upgrade = office.mpihost("up --daemon newer").succeeds();

    assert!(upgrade.stdout.contains("host1: not upgraded"), "{upgrade}");
    assert!(upgrade.stdout.contains("host2: upgraded"), "{upgrade}");
    assert_ne!(office.daemons(2), before[1]);
    office.mpihost("down -H host1").fails_with("running jobs");
    job.write_stdin("after\n");
    job.wait_for_stdout("after");

    office.mpihost("down --force").succeeds();
    assert_ne!(job.wait().code, 0);
    wait_until("the daemon has ended", || !is_running(before[0][0]));
}

#[test]
fn hosts_that_fail_are_named_and_the_others_serve() {
    let office = Office::new();
    office.lan[2].filter("udp dport 6660 drop");

    let up = office
        .mpihost("up -H host0,host1:1,host2")
        .fails_with("host0: ssh failed");

    assert!(
        up.stderr.contains("host2: started, but") && up.stderr.contains("firewall"),
        "{up}"
    );
    assert_eq!(office.mpihost("exec hostname").succeeds().stdout, "host1\n");
    office.mpihost("down").succeeds();
    assert!(!office.state(2).exists());
}

#[test]
fn an_ssh_alias_and_another_port_are_remembered() {
    let office = Office::new();

    office.mpihost("up -H alias --port 7000").succeeds();

    for line in ["exec -n 1 hostname", "exec -H alias:1 hostname"] {
        assert_eq!(office.mpihost(line).succeeds().stdout, "host2\n");
    }
}

#[test]
fn another_architecture_is_told_how_to_get_its_daemon() {
    let office = Office::new();
    let uname = office.sandbox.script(
        "uname",
        "#!/bin/sh\n[ \"$1\" = -s ] && echo Linux || echo riscv64\n",
    );
    office.lan[1]
        .command("mount")
        .arg("--bind")
        .arg(uname)
        .arg("/bin/uname")
        .succeeds();

    office
        .mpihost("up -H host1")
        .fails_with("--target riscv64gc-unknown-linux-gnu");

    // A file for that architecture is placed there, where this one is found not to run.
    let mut foreign = fs::read(office.sandbox.binary("mpiproxy")).unwrap();
    foreign[18] = 243;
    office.sandbox.script("foreign", foreign);
    office
        .mpihost("up -H host1 --daemon foreign")
        .fails_with("does not run there");
}
