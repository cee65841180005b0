//! The examples at the largest size of one host, and across hosts on good and bad networks.

use harness::{Cmd, Lan, Sandbox};

/// Runs each example by `exec`, as an ordinary user would: straight from its source.
fn run_examples(sandbox: &Sandbox, exec: &Cmd, ranks: u32) {
    for (example, verdict) in [
        (
            "ping",
            format!("{0} of {0} other ranks answered: correct", ranks - 1),
        ),
        (
            "primes",
            format!("664579 up to 10000000, on {ranks} ranks: correct"),
        ),
        ("stencil", format!("on {ranks} ranks: correct")),
    ] {
        let source = sandbox.copy(format!("examples/{example}.c"));
        let output = exec
            .clone()
            .words(format!("-n {ranks}"))
            .arg(source)
            .succeeds();
        assert!(output.stdout.contains(&verdict), "{output}");
    }
}

/// Five ranks on two hosts, after `mishap` has befallen their network.
fn across_two_hosts(mishap: impl FnOnce(&Lan)) -> Lan {
    let (lan, sandbox) = (Lan::new(2), Sandbox::ordinary_user());
    mishap(&lan);
    // The second host has no copy of the programs.
    lan[1].hide(sandbox.path(""));
    let _daemons = lan.daemons(&sandbox);
    run_examples(
        &sandbox,
        &sandbox
            .on(&lan[0])
            .mpihost()
            .words("exec -H host0:2,host1:3"),
        5,
    );
    lan
}

#[test]
fn the_examples_run_with_128_ranks_on_one_host() {
    let sandbox = Sandbox::ordinary_user();
    run_examples(&sandbox, &sandbox.mpihost().arg("exec"), 128);
}

#[test]
fn the_examples_run_on_two_hosts_and_ranks_talk_directly() {
    let lan = across_two_hosts(|lan| lan[1].filter("udp sport != 6660 udp dport != 6660 counter"));
    assert!(lan[1].counters()[0] > 100);
}

#[test]
fn the_examples_run_at_5_percent_loss() {
    let lan = across_two_hosts(|lan| lan.lose(5));
    assert!(lan.hosts().iter().all(|host| host.counters()[0] > 10));
}

#[test]
fn the_examples_run_with_only_port_6660_open() {
    across_two_hosts(|lan| lan.open_only(6660));
}

#[test]
fn no_datagram_is_over_1448_bytes_directly_or_relayed() {
    for relayed in [false, true] {
        let lan = across_two_hosts(|lan| {
            lan.split_bursts();
            for host in lan.hosts() {
                // The UDP length includes its own 8-byte header.
                host.filter("udp length > 1456 counter\nudp length > 1000 counter");
            }
            if relayed {
                lan.open_only(6660);
            }
        });
        for host in lan.hosts() {
            let counters = host.counters();
            assert!(counters[0] == 0 && counters[1] > 1000, "{counters:?}");
        }
    }
}
