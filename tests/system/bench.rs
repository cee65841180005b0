//! `mpihost bench` on networks with a fault that it should find.

use harness::{Host, Lan, Sandbox};
use serde_json::{Value, json};

/// 20 Mbit/s, in bytes.
const RATE: f64 = 2.5e6;

fn throttle(host: &Host, interface: &str) {
    let bucket = "root tbf rate 20mbit burst 32kb latency 50ms";
    let tc = host.command("tc").words("qdisc add dev").arg(interface);
    tc.words(bucket).succeeds();
}

/// The worst finding about bandwidth, and the text.
fn bench(lan: &Lan) -> (Value, String) {
    let sandbox = Sandbox::ordinary_user();
    let _daemons = lan.daemons(&sandbox);
    let output = (sandbox.on(&lan[0]).mpihost())
        .words("bench --quick -H host0:1,host1:1,host2:1 --json r.json")
        .succeeds();
    println!("{output}");
    let results = std::fs::read(sandbox.path("r.json")).unwrap();
    let results: Value = serde_json::from_slice(&results).unwrap();
    let mut findings = results["findings"].as_array().unwrap().iter();
    let worst = findings.find(|finding| finding["test"] == "bandwidth");
    (worst.expect("a finding").clone(), output.stdout)
}

fn place(finding: &Value) -> Value {
    json!([finding["kind"], finding["from"], finding["to"]])
}

#[test]
fn the_throttled_link_is_the_one_that_is_pointed_out() {
    let lan = Lan::new(3);
    // A cable of their own, so that the throttle touches no other pair.
    lan[1].ip("link add near type veth peer far");
    lan[1].give_interface("far", &lan[2]);
    for (host, end, other) in [(&lan[1], "near", &lan[2]), (&lan[2], "far", &lan[1])] {
        let (own, other) = (host.address(), other.address());
        host.ip(&format!(
            "link set {end} up\nroute add {other}/32 dev {end} src {own}"
        ));
    }
    throttle(&lan[2], "far");

    let (finding, text) = bench(&lan);

    assert_eq!(place(&finding), json!(["link", "host2", "host1"]));
    assert!(text.contains("slow link from host2 to host1: bandwidth is"));
    // The bucket's burst lets a little more through.
    assert!(finding["value"].as_f64().unwrap() < RATE * 1.25);
}

#[test]
fn a_host_with_a_throttled_interface_is_blamed_rather_than_its_links() {
    let lan = Lan::new(3);
    throttle(&lan[1], "eth0");

    let (finding, text) = bench(&lan);

    assert_eq!(place(&finding), json!(["host", "host1", null]));
    assert!(text.contains("slow host host1: bandwidth to other hosts is"));
}
