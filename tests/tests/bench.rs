//! `mpihost bench`, on loopback and on saved results.

use std::fs;

use harness::{Cmd, Daemon, Sandbox, Signal, wait_until};
use serde_json::{Value, json};

fn daemons(sandbox: &Sandbox, count: usize) -> Vec<Daemon> {
    let daemons: Vec<_> = (0..count).map(|_| sandbox.daemon()).collect();
    let entries: Vec<_> = daemons.iter().map(|daemon| daemon.host(1)).collect();
    sandbox.write("hosts", entries.join("\n"));
    daemons
}

fn bench(sandbox: &Sandbox, flags: &str) -> Cmd {
    sandbox.mpihost().arg("bench").words(flags)
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap()
}

fn figures<'a>(results: &'a Value, test: &str) -> Vec<&'a Value> {
    let all = results["figures"].as_array().unwrap().iter();
    all.filter(|figure| figure["test"] == test).collect()
}

/// Results of two hosts, with this bandwidth from the first to the second.
fn saved([a, b]: [&str; 2], bandwidth: f64) -> Value {
    let figure = |test, from, to, value| json!({"test": test, "from": from, "to": to, "bytes": 8, "value": value});
    let hosts = [a, b].map(|name| json!({"name": name, "arch": name, "cores": 1, "ranks": 1}));
    json!({
        "format": 1, "version": a, "started": b, "quick": true, "hosts": hosts,
        "figures": [
            figure("bandwidth", a, b, bandwidth),
            figure("bandwidth", b, a, 1e9),
            figure("latency", a, b, 1e-5),
            figure("bandwidth_by_size", a, b, 1e6),
        ],
    })
}

#[test]
fn two_hosts_are_measured_in_every_way_with_no_compiler_at_hand() {
    let sandbox = Sandbox::ordinary_user();
    let daemons = daemons(&sandbox, 2);
    let [a, b] = [0, 1].map(|host| daemons[host].address().to_string());

    let output = sandbox
        .command("env")
        .arg("PATH=/nowhere")
        .arg(sandbox.binary("mpihost"))
        .words("bench --quick -f hosts --json r.json --csv r.csv --html r.html")
        .succeeds();

    assert_eq!(output.stderr, "");
    for text in ["Within hosts", "Between hosts", "On 2 ranks", "█"] {
        assert!(output.stdout.contains(text), "{output}");
    }
    assert!(!output.stdout.contains('\x1b'));
    let results: Value = serde_json::from_str(&read(&sandbox, "r.json")).unwrap();
    assert_eq!(results["format"], 1);
    let pairs = |test| {
        let ends = |figure: &Value| ["from", "to"].map(|end| figure[end].to_string());
        let mut pairs: Vec<_> = figures(&results, test).into_iter().map(ends).collect();
        pairs.dedup();
        pairs.len()
    };
    let tests = ["compute", "latency", "message_rate", "bandwidth"];
    assert_eq!(tests.map(pairs), [2, 3, 3, 4]);
    assert_eq!(["latency_by_size", "bandwidth_by_size"].map(pairs), [2, 2]);
    let whole = "launch barrier broadcast allreduce allgather alltoall";
    assert!(whole.split(' ').all(|test| pairs(test) == 1), "{results}");

    let (all, csv) = (
        results["figures"].as_array().unwrap(),
        read(&sandbox, "r.csv"),
    );
    assert!(all.iter().all(|one| one["value"].as_f64().unwrap() > 0.0));
    assert_eq!(csv.lines().count(), 1 + all.len());
    assert!(
        csv.contains(&format!("\nbandwidth,{b},{a},262144,")),
        "{csv}"
    );
    let page = read(&sandbox, "r.html");
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(page.contains(&format!("<title>from {b} to {a}: ")));
    assert!(!page.contains("src=") && !page.contains("href="));
    assert_eq!(
        bench(&sandbox, "--load r.json").succeeds().stdout,
        output.stdout
    );
}

#[test]
fn with_no_hosts_it_measures_this_machine() {
    let output = bench(&Sandbox::ordinary_user(), "--quick --json").succeeds();

    let results: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(figures(&results, "latency")[0]["to"], "localhost");
    assert_eq!(figures(&results, "launch").len(), 1);
    assert_eq!(results["findings"], json!([]));
}

#[test]
fn hosts_that_are_measured_side_by_side_still_get_every_link_measured() {
    let sandbox = Sandbox::new();
    let _daemons = daemons(&sandbox, 7);

    let command = bench(&sandbox, "--quick -f hosts --json");
    let output = command.timeout(harness::PATIENCE * 3).succeeds();

    let results: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(figures(&results, "bandwidth").len(), 7 * 7);
}

#[test]
fn a_host_that_goes_away_is_named_and_no_results_are_saved() {
    let sandbox = Sandbox::new();
    let daemons = daemons(&sandbox, 2);
    let mut run = bench(&sandbox, "-f hosts --json r.json").spawn();
    wait_until("its ranks run", || {
        let jobs = sandbox.mpihost().words("ps -f hosts").succeeds();
        jobs.stdout.contains("mpiproxy-gauge")
    });

    daemons[1].signal(Signal::TERM);

    let output = run.wait();
    assert_eq!(output.code, 1, "{output}");
    assert!(output.stderr.contains("cannot measure"), "{output}");
    let name = daemons[1].address().to_string();
    assert!(output.stderr.contains(&name), "{output}");
    assert!(!sandbox.path("r.json").exists());
}

#[test]
fn only_a_slow_down_beyond_the_threshold_fails() {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", saved(["a", "b"], 1e9).to_string());
    sandbox.write("new.json", saved(["a", "b"], 6e8).to_string());
    sandbox.write("other.json", saved(["c", "d"], 1e9).to_string());
    let compare = |flags: &str| bench(&sandbox, "--compare old.json --load").words(flags);

    let slower = compare("new.json").run();

    assert_eq!(slower.code, 3, "{slower}");
    let row = "bandwidth  from a to b   8 B  1.00 GB/s  600 MB/s     67%";
    assert!(slower.stdout.contains(row), "{slower}");
    compare("new.json --threshold 70").succeeds();
    bench(&sandbox, "--compare new.json --load old.json").succeeds();
    compare("new.json --csv").fails_with("1 of 4 figures got slower by more than 50%");
    compare("other.json").fails_with("the earlier results are of other hosts");
}

#[test]
fn a_somewhat_slow_host_does_not_hide_its_very_slow_link() {
    let sandbox = Sandbox::new();
    let mut results = saved(["a", "b"], 2e6);
    let third = json!({"name": "c", "arch": "x86_64", "cores": 1, "ranks": 1});
    results["hosts"].as_array_mut().unwrap().push(third);
    for (from, to, value) in [
        ("a", "c", 4e8),
        ("c", "a", 1e9),
        ("b", "c", 1e9),
        ("c", "b", 1e9),
    ] {
        let figure =
            json!({"test": "bandwidth", "from": from, "to": to, "bytes": 8, "value": value});
        results["figures"].as_array_mut().unwrap().push(figure);
    }
    sandbox.write("r.json", results.to_string());

    let output = bench(&sandbox, "--load r.json").succeeds();

    let ending = "slow link from a to b: bandwidth is 2.00 MB/s, 500 times worse than the typical 1.00 GB/s\n\
                  slow host a: bandwidth to other hosts is 400 MB/s, 2.50 times worse than the typical 1.00 GB/s\n";
    assert!(output.stdout.ends_with(ending), "{output}");
}

#[test]
fn a_run_fails_against_figures_that_no_machine_reaches() {
    let sandbox = Sandbox::new();
    let mut old = saved(["localhost", "b"], 1e9);
    old["figures"] = json!([
        {"test": "latency", "from": "localhost", "to": "localhost", "bytes": 8, "value": 1e-12},
    ]);
    sandbox.write("old.json", old.to_string());

    let output = bench(&sandbox, "--quick --compare old.json --json").run();

    assert_eq!(output.code, 3, "{output}");
    let results: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(results["comparison"]["slower"][0]["old"], 1e-12);
}

#[test]
fn bad_files_and_flags_are_refused_before_any_host_is_asked() {
    let sandbox = Sandbox::new();
    let with = |field: &str, value: Value| {
        let mut results = saved(["a", "b"], 1e9);
        *results.pointer_mut(field).unwrap() = value;
        results.to_string()
    };
    let bench = |flags| bench(&sandbox, flags).words("-f no-such-hosts");
    let cases = [
        ("{\"format\": 1, \"hos".into(), "it is not JSON"),
        ("[]".into(), "it has no format number"),
        (with("/format", json!(2)), "it has format 2"),
        (with("/hosts", json!(3)), "it is damaged"),
        (with("/figures", json!([])), "it has no figures"),
        (
            with("/figures/0/value", json!(0)),
            "its bandwidth (from a to b) is 0",
        ),
        (
            with("/figures/0/to", json!("z")),
            "its bandwidth (from a to z) names an unlisted host",
        ),
    ];
    for (text, cause) in cases {
        sandbox.write("old.json", text);
        bench("--compare old.json").fails_with(&format!("cannot use old.json: {cause}"));
    }
    bench("--compare none.json").fails_with("cannot read none.json");
    bench("--html none/page.html").fails_with("cannot write none/page.html");
    bench("--json --csv").fails_with("only one of");
    bench("--compare old.json --threshold nan").fails_with("write a percentage");
}

#[test]
fn host_names_stay_text_in_a_terminal_a_spreadsheet_and_a_browser() {
    let sandbox = Sandbox::new();
    let names = ["=1+1,\"x\";@y", "'><script>\x1b[2J"];
    sandbox.write("r.json", saved(names, 1e6).to_string());
    let show = |flags| {
        bench(&sandbox, "--load r.json")
            .words(flags)
            .succeeds()
            .stdout
    };

    let [text, csv, page] = ["--compare r.json", "--csv", "--html"].map(show);

    assert!(text.contains(r"<script>\u{1b}[2J"), "{text}");
    assert!(csv.contains(r#"latency,"'=1+1,""x"";'@y","#), "{csv}");
    assert!(page.contains("&#x27;&gt;&lt;script&gt;") && !page.contains("<script"));
    assert!(![text, csv, page].concat().contains('\x1b'));
}
