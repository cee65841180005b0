//! The parts of plain mode that need a network or the `lz4` program.

use harness::{Daemon, Lan, Sandbox, Site, install};

/// Plays FreeNOS's mpiping with `program` on each line of the file `hosts`.
pub fn ping(site: Site<'_>, program: &str, workers: u32) {
    let run = |line: String| site.mpihost().words(line).succeeds().stdout;
    let job = run(format!("exec --plain -f hosts --timeout 60 {program}"));
    for rank in 1..=workers {
        run(format!("send --plain {job} {rank} 0xaabbccdd"));
        assert_eq!(
            run(format!("recv --plain --timeout 60 {job} {rank}")),
            format!("{}\n", 0x1234_5678)
        );
    }
    run(format!("terminate --plain {job}"));
}

#[test]
fn replies_come_from_whichever_of_the_daemon_s_addresses_was_asked() {
    let (lan, sandbox) = (Lan::new(2), Sandbox::ordinary_user());
    sandbox.compile("tests/programs/worker.c");
    lan[0].ip("address add fd00::1/64 dev eth0 nodad");
    lan[1].ip("address add 10.77.0.99/24 dev eth0\naddress add fd00::2/64 dev eth0 nodad\naddress add fd00::3/64 dev eth0 nodad");
    let flags = "--allow-plain 10.77.0.0/24 --allow-plain fd00::/64 --bin-dir .";
    let _daemon = Daemon::start(sandbox.on(&lan[1]).mpiproxy().words(flags));

    // The client, like FreeNOS's, takes replies only from the address that it asked.
    sandbox.write(
        "hosts",
        "10.77.0.2:6660:0\n10.77.0.99:6660:1\n[fd00::2]:6660:2\n[fd00::3]:6660:3\n",
    );
    ping(sandbox.on(&lan[0]), "worker", 4);
}

#[test]
fn programs_run_however_lz4_compressed_them() {
    install::apt(&["lz4"]);
    let sandbox = Sandbox::ordinary_user();
    sandbox.compile("tests/programs/worker.c");
    // Several blocks long.
    sandbox
        .command("sh")
        .args(["-c", "seq 200000 >>worker"])
        .succeeds();
    let daemon = Daemon::start(
        sandbox
            .here()
            .mpiproxy()
            .words("--allow-plain 127.0.0.1 --bin-dir ."),
    );
    sandbox.write("hosts", format!("{}:1\n", daemon.address()));

    for options in ["", "-9 -B5 --content-size", "-B4 -BD -BX", "--no-frame-crc"] {
        sandbox
            .command("lz4")
            .words(format!("-q -f {options} worker packed"))
            .succeeds();
        ping(sandbox.here(), "packed", 1);
    }
}
