//! The other tests mean something only if the test hosts behave as they claim.

use harness::{Cmd, Lan, wait_until};

/// Sends `count` datagrams from the first host to a port of the last.
fn send(lan: &Lan, port: u16, count: u32) {
    let last = lan.hosts().last().unwrap().name();
    let script = format!("for _ in $(seq {count}); do echo >/dev/udp/{last}/{port}; done");
    lan[0].command("bash").args(["-c", &script]).succeeds();
}

#[test]
fn hosts_have_names_and_reach_each_other_by_cable_or_switch() {
    for count in [2, 3] {
        let lan = Lan::new(count);
        let last = lan.hosts().last().unwrap();
        let named = Cmd::new(lan.remote_shell())
            .args(["-x", last.name(), "hostname"])
            .succeeds();
        assert_eq!(named.stdout.trim(), last.name());

        last.filter("udp dport 9 counter");
        lan.limit_rate("1gbit");
        send(&lan, 9, 10);
        wait_until("all datagrams arrive", || last.counters() == [10]);
    }
}

#[test]
fn a_lossy_lan_drops_its_share() {
    let lan = Lan::new(2);
    lan.lose(20);
    send(&lan, 9, 1000);
    let dropped = lan[1].counters()[0];
    assert!(
        (100..300).contains(&dropped),
        "{dropped} of 1000 were dropped"
    );
}

#[test]
fn a_firewall_passes_only_its_port() {
    let lan = Lan::new(2);
    lan[1].filter("meta l4proto != udp drop");
    lan.open_only(6660);
    send(&lan, 6660, 5);
    send(&lan, 6661, 7);
    wait_until("the other port's are dropped", || lan[1].counters() == [7]);
}
