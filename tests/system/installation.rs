//! The product as users get it: from `cargo install`, which `run` does, and as a Debian package.

use std::fs;

use harness::{Cmd, Daemon, Lan, Sandbox, binary, install, repository};

#[test]
fn the_two_programs_alone_compile_and_run_c_and_cxx_for_an_ordinary_user() {
    let (sandbox, lan) = (Sandbox::ordinary_user(), Lan::new(1));
    let source = sandbox.copy("tests/programs/hello.c");
    sandbox.write("hello++.cpp", fs::read(source).unwrap());
    lan[0].hide(repository());
    let user = sandbox.on(&lan[0]);
    let _daemon = user.daemon();

    user.mpihost().words("cc hello.c -o hello").succeeds();
    user.mpihost()
        .words("c++ hello++.cpp -o hello++")
        .succeeds();

    for line in ["./hello", "./hello++", "hello.c", "-H host0 hello++.cpp"] {
        let job = user.mpihost().words("exec -n 2").words(line).succeeds();
        assert_eq!(job.sorted_lines(), ["0 of 2", "1 of 2"], "{line}");
    }
}

#[test]
fn a_daemon_that_may_not_listen_names_the_address_that_it_wanted() {
    let (sandbox, lan) = (Sandbox::ordinary_user(), Lan::new(1));

    let daemon = sandbox.on(&lan[0]).mpiproxy().words("--port 1");

    daemon.fails_with("cannot listen on [::]:1 ");
}

/// The values of `key` in a systemd unit.
fn settings<'a>(unit: &'a str, key: &str) -> Vec<&'a str> {
    let values = unit
        .lines()
        .filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    values.flat_map(str::split_whitespace).collect()
}

#[test]
fn the_debian_package_installs_a_service_that_runs_jobs_as_its_own_user() {
    install::apt(&["dpkg-dev", "systemd"]);
    let (sandbox, lan) = (Sandbox::new(), Lan::new(1));
    let root = || sandbox.on(&lan[0]);
    let build = Cmd::new(repository().join("packaging/build-deb"));
    let build = build.args([binary(""), sandbox.path("")]).succeeds();

    // The test host writes to overlays, so that this machine gains no package and no user.
    let overlay = r#"
        mkdir layers && mount -t tmpfs tmpfs layers
        mount -t tmpfs tmpfs /run
        for folder in etc usr var; do
            mkdir layers/$folder layers/$folder.work
            mount -t overlay overlay /$folder \
                -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work
        done"#;
    root().command("sh").args(["-ec", overlay]).succeeds();
    root()
        .command("dpkg")
        .args(["--install", build.stdout.trim_end()])
        .succeeds();

    let unit = "/lib/systemd/system/mpiproxy.service";
    let verified = root()
        .command("systemd-analyze")
        .args(["verify", unit])
        .succeeds();
    assert!(!verified.stderr.contains("mpiproxy"), "{verified}");

    // Started as systemd would, from the unit's own words.
    let unit = root().command("cat").arg(unit).succeeds().stdout;
    let user = settings(&unit, "User")[0];
    let cache = format!("/var/cache/{}", settings(&unit, "CacheDirectory")[0]);
    root()
        .command("install")
        .args(["-d", "-o", user, &cache])
        .succeeds();
    let service = root()
        .command("setpriv")
        .args(["--reuid", user, "--regid", user])
        .words("--clear-groups --no-new-privs --reset-env env")
        .args(["--chdir", settings(&unit, "WorkingDirectory")[0]])
        .args(settings(&unit, "Environment"))
        .arg(settings(&unit, "ExecStart")[0]);
    let daemon = Daemon::start(service);

    sandbox.copy("tests/programs/hello.c");
    let job = root()
        .command("/usr/bin/mpihost")
        .words("exec --key-file /var/lib/mpiproxy/key -H 127.0.0.1");
    let whoami = job.clone().words("-n 1 id -un").succeeds();
    assert_eq!(whoami.stdout, "mpiproxy\n");
    let hello = job.words("-n 2 hello.c").succeeds();
    assert_eq!(hello.sorted_lines(), ["0 of 2", "1 of 2"]);

    drop(daemon);
    let listing = root()
        .command("dpkg")
        .words("--listfiles mpiproxy")
        .succeeds();
    for file in [
        "man1/mpiproxy.1.gz",
        "man1/mpihost-exec.1.gz",
        "completions/mpihost",
        "doc/mpiproxy/ratios.svg",
    ] {
        assert!(listing.stdout.contains(file), "{listing}");
    }
    root().command("dpkg").words("--purge mpiproxy").succeeds();
    root()
        .command("test")
        .words("! -e /usr/bin/mpiproxy")
        .succeeds();
}
