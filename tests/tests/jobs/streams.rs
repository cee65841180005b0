//! Standard input, output and error.

use std::io::Read;
use std::process::Stdio;

use harness::{Sandbox, wait_until};

use crate::{Shell, both_ways, daemons, exec, noise, status_field};

#[test]
fn binary_input_comes_back_unchanged_from_a_rank_that_starts_late() {
    let data = noise(20 << 20);
    both_ways(|_, exec| {
        let script = "sleep 0.3; tee /dev/stderr";
        let output = exec
            .words("-n 4 --stdin 3")
            .sh(script)
            .stdin(data.clone())
            .run();

        assert_eq!(output.code, 0);
        assert!(output.stdout_bytes == data);
        assert!(output.stderr == String::from_utf8_lossy(&data));
    });
}

#[test]
fn input_can_go_to_all_ranks_and_one_that_ignores_it_holds_up_nobody() {
    both_ways(|_, exec| {
        let exec = exec.words("-n 4 --stdin all").stdin(vec![b'x'; 9_000_000]);

        let output = exec.sh("[ $MPIPROXY_RANK = 2 ] || wc -c").succeeds();

        assert_eq!(output.stdout, "9000000\n".repeat(3));
    });
}

#[test]
fn a_reader_that_starts_late_loses_nothing_and_costs_no_memory() {
    let sandbox = Sandbox::new();
    let daemon = daemons(&sandbox, 1);
    let writer = exec(&sandbox, &daemon, 2).sh("touch begun; head -c 100000000 /dev/zero");
    let mut job = writer
        .to_std()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the ranks write", || sandbox.path("begun").exists());

    let other = exec(&sandbox, &daemon, 1)
        .sh("sleep 1; echo unhindered")
        .succeeds();
    let mut stdout = job.stdout.take().unwrap();
    let mut drain =
        |len| std::io::copy(&mut stdout.by_ref().take(len), &mut std::io::sink()).unwrap();
    let most = drain(190_000_000);
    let peaks =
        [job.id(), daemon[0].id()].map(|pid| status_field(pid, "VmHWM").parse::<u32>().unwrap());

    assert_eq!(most + drain(u64::MAX), 200_000_000);
    assert!(job.wait().unwrap().success());
    assert_eq!(other.stdout, "unhindered\n");
    assert!(peaks.iter().all(|&kib| kib < 32 << 10), "{peaks:?}");
}

#[test]
fn tagged_lines_written_in_halves_stay_whole() {
    both_ways(|_, exec| {
        let script = "i=0; while [ $i -lt 10000 ]; do printf 'r%s ' $MPIPROXY_RANK; echo $i; i=$((i+1)); done";

        let output = exec.words("-n 8 -l").sh(script).succeeds();

        let line = |(rank, i)| format!("[{rank}] r{rank} {i}");
        let pairs = (0..8).flat_map(|rank| (0..10_000).map(move |i| (rank, i)));
        let mut expected: Vec<String> = pairs.map(line).collect();
        expected.sort();
        assert!(output.sorted_lines() == expected);
    });
}

#[test]
fn lines_of_a_mebibyte_never_mix() {
    both_ways(|_, exec| {
        let script =
            r"for i in 1 2 3; do head -c 1048575 /dev/zero | tr '\0' $MPIPROXY_RANK; echo; done";

        let output = exec.words("-n 4").sh(script).succeeds();

        let expected: Vec<_> = (0..12)
            .map(|line| (line / 3).to_string().repeat(1_048_575))
            .collect();
        assert!(output.sorted_lines() == expected);
    });
}

#[test]
fn a_prompt_shows_before_its_answer_is_typed() {
    both_ways(|_, exec| {
        let script = "[ $MPIPROXY_RANK != 0 ] || { printf 'N = '; read n; echo got $n; }";
        let mut job = exec.words("-n 4").sh(script).spawn();

        job.wait_for_stdout("N = ");
        job.write_stdin("5\n");

        assert_eq!(job.wait().stdout, "N = got 5\n");
    });
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    both_ways(|_, exec| {
        let pipeline = [
            "sh",
            "-c",
            "{ \"$@\"; echo status $? >&2; } | head -1",
            "sh",
        ];

        let output = exec.words("-n 4 yes").under(pipeline).succeeds();

        assert_eq!((&*output.stdout, &*output.stderr), ("y\n", "status 141\n"));
    });
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let sandbox = Sandbox::new();
    let full = ["sh", "-c", "exec \"$@\" >/dev/full", "sh"];

    let echo = exec(&sandbox, &[], 0).words("-n 1 echo lost").under(full);

    echo.fails_with("cannot write standard output: No space left");
}

#[test]
fn each_rank_can_have_its_own_file() {
    both_ways(|sandbox, exec| {
        let exec = exec.words("-n 4 --outfile-pattern logs/%r.txt --errfile-pattern logs/%r.txt");

        let output = exec.sh("echo out $MPIPROXY_RANK; echo err >&2").succeeds();

        let third = std::fs::read_to_string(sandbox.path("logs/3.txt")).unwrap();
        assert!(
            third == "out 3\nerr\n" || third == "err\nout 3\n",
            "{third}"
        );
        assert_eq!(output.stdout + &output.stderr, "");
    });
}
