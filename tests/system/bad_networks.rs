//! Jobs on networks that are slow, lossy, narrow or changing.

use harness::{Cmd, Daemon, Lan, Sandbox, wait_until};

/// A job that checks messages of up to `bytes`, with its daemons.
fn traffic(sandbox: &Sandbox, lan: &Lan, hosts: &str, bytes: usize) -> (Vec<Daemon>, Cmd) {
    let program = sandbox.compile("tests/programs/traffic.c");
    let daemons = lan.daemons(sandbox);
    let exec = sandbox.on(&lan[0]).mpihost().args(["exec", "-H", hosts]);
    (daemons, exec.arg(program).arg(bytes.to_string()))
}

/// Checks that three ranks start once each and get the right data.
#[track_caller]
fn check(lan: &Lan, hosts: &str, bytes: usize) {
    let sandbox = Sandbox::ordinary_user();
    let (_daemons, job) = traffic(&sandbox, lan, hosts, bytes);
    let lines = [
        "rank 0 started",
        "rank 1 started",
        "rank 2 started",
        "round 1 is right",
    ];
    assert_eq!(job.succeeds().sorted_lines(), lines);
}

const HOSTS: &str = "host0:1,host1:2";
const BULK: usize = 4 << 20;

#[test]
fn a_job_is_right_at_20_percent_loss_with_duplicates_reordering_50_ms_delay_and_mtu_1280() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let cable = lan[0]
        .command(sandbox.compile("tests/programs/bad_cable.c"))
        .spawn();
    cable.wait_for_stdout("ready");
    lan[0].ip("link delete eth0");
    lan[0].give_interface("far", &lan[1]);
    for (host, end) in lan.hosts().iter().zip(["near", "far"]) {
        host.ip(&format!(
            "address add {}/24 dev {end}\nlink set {end} mtu 1280 up",
            host.address()
        ));
    }
    check(&lan, HOSTS, 100_000);
}

#[test]
fn bulk_data_is_right_at_20_percent_loss() {
    let lan = Lan::new(2);
    lan.lose(20);
    check(&lan, HOSTS, BULK);
}

#[test]
fn datagrams_fit_an_mtu_of_1280_without_fragments() {
    for is_relayed in [false, true] {
        let lan = Lan::new(2);
        for host in lan.hosts() {
            host.ip("link set eth0 mtu 1280");
        }
        if is_relayed {
            lan.open_only(6660);
        }
        check(&lan, HOSTS, BULK);
        for host in lan.hosts() {
            let counters = host.command("nstat").words("-asz IpFragCreates").succeeds();
            assert_eq!(
                counters.stdout.split_whitespace().nth(2),
                Some("0"),
                "{counters}"
            );
        }
    }
}

#[test]
fn a_path_that_silently_drops_long_datagrams_gets_shorter_ones() {
    let lan = Lan::new(2);
    lan.split_bursts();
    for host in lan.hosts() {
        host.filter("meta length > 1280 counter drop");
    }
    check(&lan, HOSTS, BULK);
    assert!(lan[1].counters()[0] > 0);
}

#[test]
fn a_job_runs_on_interfaces_without_any_offload() {
    harness::install::apt(&["ethtool"]);
    let lan = Lan::new(2);
    for host in lan.hosts() {
        host.command("ethtool")
            .words("-K eth0 tx off sg off gso off gro off tx-udp-segmentation off")
            .succeeds();
    }
    check(&lan, HOSTS, BULK);
}

#[test]
fn ranks_talk_directly_over_ipv6_alone() {
    let lan = Lan::new(2);
    for (number, host) in (1..).zip(lan.hosts()) {
        host.ip(&format!(
            "address flush dev eth0\naddress add fd77::{number}/64 dev eth0 nodad"
        ));
    }
    lan[1].filter("meta nfproto ipv6 udp sport != 6660 udp dport != 6660 counter");
    check(&lan, "[fd77::1]:1,[fd77::2]:2", BULK);
    assert!(lan[1].counters()[0] > 0);
}

#[test]
fn a_running_job_falls_back_to_the_daemons_and_returns_to_direct_paths() {
    let (sandbox, lan) = (Sandbox::new(), Lan::new(2));
    let (_daemons, job) = traffic(&sandbox, &lan, "host0:1,host1:1", 500_000);
    let mut job = job.spawn();
    let mut round = 1;
    let mut next_round = || {
        round += 1;
        job.write_stdin("\n");
        job.wait_for_stdout(&format!("round {round} is right"));
    };
    for _ in 0..2 {
        lan.hosts().iter().for_each(|host| host.clear_filter());
        lan[1].filter("udp sport != 6660 udp dport != 6660 meta length > 1000 counter");
        wait_until("data goes directly", || {
            next_round();
            lan[1].counters()[0] > 0
        });
        lan.open_only(6660);
        next_round();
    }
    job.close_stdin();
    assert_eq!(job.wait().code, 0);
}
