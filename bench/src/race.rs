//! Runs one suite on every contestant, and compares their times.

use std::process::{Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use harness::{Cmd, Sandbox, Signal};

use crate::arena::{Arena, Place};
use crate::contestant::{Contestant, OURS};
use crate::distance::Distance;
use crate::program::Program;
use crate::spells::{Entrant, gather};
use crate::suites::Suite;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const START_LIMIT: Duration = Duration::from_secs(5);
const STARTS_PER_ROUND: usize = 3;

/// One work at one size. Times are in microseconds.
pub struct Figure {
    pub work: &'static str,
    pub size: String,
    pub target: f64,
    pub ours: f64,
    /// The spell that all the times are from, if they are.
    pub spell: Option<Distance>,
    pub best_peer: Option<(&'static str, f64)>,
}

impl Figure {
    pub fn ratio(&self) -> Option<f64> {
        self.best_peer.map(|(_, time)| time / self.ours)
    }
}

/// The figures of each row of `suite`: every contestant's median of at least `rounds` runs.
pub fn run(
    suite: &Suite,
    peers: &[Contestant],
    rounds: usize,
    sandbox: &Sandbox,
) -> Vec<Vec<Figure>> {
    if suite.program == Program::Stock {
        return vec![crate::stock::run(suite, peers, rounds, sandbox)];
    }
    let arena = Arena::new(suite.place, sandbox);
    let peers = if suite.place == Place::Relayed {
        &[]
    } else {
        peers
    };
    // TCP takes a minute for one round there, and a mean is over a long batch anyway.
    let rounds = if suite.place == Place::Lossy {
        1
    } else {
        rounds
    };
    let mut entrants: Vec<_> = [OURS].iter().chain(peers).map(Entrant::new).collect();
    // A rate limit or loss sets the time there, and one run may outlast a spell.
    let is_sensitive =
        suite.program.times_itself() && !matches!(suite.place, Place::Limited(_) | Place::Lossy);
    let probe = || is_sensitive.then(Distance::probe);
    let spell = gather(&mut entrants, rounds, probe, |entrant| {
        let outcome = time(suite, &entrant.contestant, &arena, sandbox);
        outcome
            .inspect_err(|output| {
                let (name, suite) = (entrant.contestant.name, suite.name);
                assert!(!entrant.contestant.is_ours(), "{suite} failed: {output}");
                println!("{name} is left out of {suite}, since it failed: {output}");
            })
            .ok()
    });

    let mut cases = 0..;
    let mut figure = |work, size, target| {
        let case = cases.next().expect("endless");
        let mut times = entrants.iter().map(|entrant| {
            let times = entrant.runs_in(spell).map(|run| run[case]);
            (entrant.contestant.name, median(times))
        });
        let (_, ours) = times.next().expect("ours runs first");
        Figure {
            work,
            size: suite.program.describe(size),
            target,
            ours,
            spell,
            best_peer: times.min_by(|a, b| a.1.total_cmp(&b.1)),
        }
    };
    suite
        .rows
        .iter()
        .map(|row| {
            row.sizes
                .iter()
                .map(|&size| figure(row.work, size, row.target))
                .collect()
        })
        .collect()
}

/// One time for each size of each row, or the last words of a job that failed.
fn time(
    suite: &Suite,
    contestant: &Contestant,
    arena: &Arena<'_>,
    sandbox: &Sandbox,
) -> Result<Vec<f64>, String> {
    if !suite.program.times_itself() {
        let time = |&size: &usize| {
            let program = suite.program.words(contestant, sandbox, size);
            // Pinning takes a shell, which would outlast our start.
            let wrapper = arena.rank_wrapper.as_deref().filter(|_| size > 0);
            time_whole(
                suite,
                sandbox,
                &contestant.launch(arena, suite.ranks, wrapper, &program),
            )
        };
        return suite.rows[0].sizes.iter().map(time).collect();
    }
    let program = suite.program.words(contestant, sandbox, 0);
    let cases: Vec<_> = suite
        .rows
        .iter()
        .flat_map(|row| row.sizes.iter().map(|size| format!("{}:{size}", row.work)))
        .collect();
    let output = contestant
        .launch(arena, suite.ranks, arena.rank_wrapper.as_deref(), &program)
        .arg(suite.ranks.to_string())
        .arg(if suite.place == Place::Lossy {
            "mean"
        } else {
            "median"
        })
        .args(&cases)
        .timeout(TIME_LIMIT)
        .run();
    let time_of = |case: &String| {
        output
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix(case)?.strip_prefix(' ')?.parse().ok())
    };
    cases
        .iter()
        .map(time_of)
        .collect::<Option<_>>()
        .ok_or_else(|| first_lines(&output.stderr))
}

/// Times a command from its start to its exit.
pub fn time_whole(suite: &Suite, sandbox: &Sandbox, command: &Cmd) -> Result<f64, String> {
    let is_short = matches!(suite.program, Program::Start | Program::Stock);
    let limit = if is_short { START_LIMIT } else { TIME_LIMIT };
    let once = |_| {
        let (time, output) = run_timed(command, limit)?;
        let has_passed = suite.program.has_passed(
            sandbox,
            suite.ranks,
            &String::from_utf8_lossy(&output.stdout),
        );
        (output.status.success() && has_passed)
            .then_some(time)
            .ok_or_else(|| first_lines(&String::from_utf8_lossy(&output.stderr)))
    };
    (0..if is_short { STARTS_PER_ROUND } else { 1 })
        .map(once)
        .collect::<Result<Vec<_>, _>>()
        .map(median)
}

/// Waits without polling, which would blur a short time. MPICH 4 can hang as it finalizes.
fn run_timed(command: &Cmd, limit: Duration) -> Result<(f64, Output), String> {
    let mut command = command.to_std();
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let start = Instant::now();
    let child = command.spawn().map_err(|error| error.to_string())?;
    let (pid, (done, ended)) = (child.id(), mpsc::channel());
    thread::spawn(move || done.send((child.wait_with_output(), start.elapsed())).ok());
    let Ok((output, time)) = ended.recv_timeout(limit) else {
        harness::signal(pid, Signal::TERM);
        let _ = ended.recv_timeout(limit);
        return Err(format!("it still ran after {limit:?}"));
    };
    Ok((
        time.as_secs_f64() * 1e6,
        output.map_err(|error| error.to_string())?,
    ))
}

fn first_lines(text: &str) -> String {
    text.lines().take(4).collect::<Vec<_>>().join(" / ")
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
