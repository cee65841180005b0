use super::findings::{Kind, find};
use super::results::{Host, Subject, Test};
use super::*;

/// Hosts named `n0`, `n1`, ..., with links of 1 GB/s and 10 µs unless `slowness` says otherwise.
fn cluster(hosts: usize, slowness: impl Fn(usize, usize) -> f64) -> Results {
    let host = |number| Host {
        name: format!("n{number}"),
        arch: "x86_64".into(),
        cores: 4,
        ranks: 4,
    };
    let mut results = Results::new(true, (0..hosts).map(host).collect());
    for (from, to) in (0..hosts).flat_map(|from| (0..hosts).map(move |to| (from, to))) {
        results.record(subject(Test::Bandwidth, from, to), 1e9 / slowness(from, to));
        if from <= to {
            results.record(subject(Test::Latency, from, to), 1e-5);
        }
    }
    results
}

fn subject(test: Test, from: usize, to: usize) -> Subject {
    Subject {
        test,
        from: Some(format!("n{from}")),
        to: Some(format!("n{to}")),
        bytes: 8,
    }
}

fn sentences(results: &Results) -> Vec<String> {
    find(results).iter().map(ToString::to_string).collect()
}

fn ten_if(is_slow: bool) -> f64 {
    if is_slow { 10.0 } else { 1.0 }
}

#[test]
fn links_that_differ_a_little_are_not_pointed_out() {
    let results = cluster(8, |from, to| 1.0 + ((from + to) % 5) as f64 / 5.0);

    assert_eq!(find(&results), []);
}

#[test]
fn one_slow_direction_is_a_slow_link_in_a_cluster_of_any_size() {
    for hosts in [2, 3, 5, 100] {
        let results = cluster(hosts, |from, to| ten_if((from, to) == (1, 0)));

        let sentence = "slow link from n1 to n0: bandwidth is 100 MB/s, \
                        10.0 times worse than the typical 1.00 GB/s";
        assert_eq!(sentences(&results), [sentence]);
    }
}

#[test]
fn a_host_whose_links_are_all_slow_is_blamed_instead_of_them() {
    for hosts in [3, 4, 5, 100] {
        let results = cluster(hosts, |from, to| ten_if((from == 2) != (to == 2)));

        let places = find(&results).into_iter().map(|f| (f.kind, f.from, f.to));
        let culprit = || Some("n2".to_owned());
        assert_eq!(
            Vec::from_iter(places),
            [(Kind::Host, culprit(), None), (Kind::Host, None, culprit())]
        );
    }
}

#[test]
fn a_slow_core_and_a_long_way_are_each_told_once_and_the_worst_first() {
    let mut results = cluster(4, |_, _| 1.0);
    for host in 0..4 {
        results.record(subject(Test::Compute, host, host), 1e9 / ten_if(host == 3));
    }
    results.figures.insert(subject(Test::Latency, 0, 1), 1e-3);

    assert_eq!(
        sentences(&results),
        [
            "slow link from n0 to n1: latency is 1.00 ms, 100 times worse than the typical 10.0 µs",
            "slow host n3: compute within it is 100 M/s, 10.0 times worse than the typical 1.00 G/s",
        ]
    );
}

#[test]
fn of_two_measurements_the_better_one_stays() {
    let mut results = cluster(2, |_, _| 1.0);
    let (bandwidth, latency) = (subject(Test::Bandwidth, 0, 1), subject(Test::Latency, 0, 1));

    results.record(bandwidth.clone(), 1e8);
    results.record(latency.clone(), 1e-6);

    assert_eq!(results.figures[&bandwidth], 1e9);
    assert_eq!(results.figures[&latency], 1e-6);
}

#[test]
fn collectives_are_compared_only_on_the_same_ranks() {
    let with_barrier = |hosts, seconds| {
        let mut results = cluster(hosts, |_, _| 1.0);
        let barrier = Subject {
            from: None,
            to: None,
            ..subject(Test::Barrier, 0, 0)
        };
        results.record(barrier, seconds);
        results
    };
    let baseline = Baseline {
        results: with_barrier(2, 1e-5),
        threshold_percent: 50.0,
    };

    let [same, grown] = [2, 3].map(|hosts| baseline.compare(&with_barrier(hosts, 2e-5)).unwrap());

    assert_eq!(same.verdict(), "1 of 8 figures got slower by more than 50%");
    assert_eq!((grown.is_slower(), grown.unmatched), (false, 1));
}

#[test]
fn a_large_cluster_takes_a_row_for_each_host_and_not_for_each_link() {
    let text = text(&cluster(100, |from, _| ten_if(from == 42)), None);

    assert!(text.lines().count() < 220, "{text}");
    assert!(
        text.contains("n42   10.0 µs   100 MB/s  1.00 GB/s"),
        "{text}"
    );
}
