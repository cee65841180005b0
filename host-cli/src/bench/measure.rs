//! Runs the jobs of a benchmark, one after another, and gathers what their ranks print.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, PipeReader};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mpiproxy::gauge::{self, Effort, Line, Pair, Task};

use super::results::{self, Results, Subject, Test, median};
use super::{Baseline, findings};
use crate::client::{self, Cluster, Connection, Host, Job, Placement, Program, Stdin};
use crate::hosts::placement::Slot;

/// How often what looks slow is measured again before it is believed, and for how many pairs.
const SECOND_LOOKS: usize = 2;
const MOST_SUSPECTS: usize = 24;

/// Where a benchmark runs.
pub enum Target {
    Embedded,
    Daemons(Vec<Host>, Connection),
}

impl Target {
    pub fn connect(&self) -> Result<Cluster, client::Error> {
        match self {
            Self::Embedded => Cluster::embedded(),
            Self::Daemons(hosts, connection) => Cluster::connect(hosts, connection),
        }
    }
}

/// A benchmark under way.
pub struct Bench {
    target: Target,
    effort: Effort,
    /// The ranks of the launch and the collectives.
    slots: Vec<Slot>,
    results: Results,
    bar: ProgressBar,
}

impl Bench {
    /// `place` is given each host's number of CPUs.
    pub fn new(
        target: Target,
        effort: Effort,
        place: impl FnOnce(&[u32]) -> Result<Vec<Slot>>,
    ) -> Result<Self> {
        let states = target.connect()?.hosts().to_vec();
        let slots = place(&Vec::from_iter(states.iter().map(|host| host.info.cpus)))?;
        let describe = |state: client::HostState| results::Host {
            name: state.name,
            arch: state.info.arch,
            cores: state.info.cpus,
            ranks: 0,
        };
        let mut hosts: Vec<_> = states.into_iter().map(describe).collect();
        slots.iter().for_each(|slot| hosts[slot.host].ranks += 1);
        let style = ProgressStyle::with_template("{msg:18} [{bar:32}] {pos}/{len}  {elapsed}")?;
        Ok(Self {
            target,
            effort,
            slots,
            results: Results::new(effort == Effort::Quick, hosts),
            bar: ProgressBar::new(1)
                .with_style(style.progress_chars("=> "))
                .with_finish(ProgressFinish::AndClear),
        })
    }

    pub fn run(mut self, baseline: Option<&Baseline>) -> Result<Results> {
        let effort = self.effort;
        self.gather("hosts and links", &Task::Survey(effort))?;
        for _ in 0..SECOND_LOOKS {
            let suspects = self.numbered(findings::suspects(&self.results));
            self.look_again(Task::Pairs, suspects)?;
        }
        self.gather("message sizes", &Task::Sweep(effort, self.sound_pairs()))?;
        self.collectives()?;
        self.launch()?;
        if let Some(baseline) = baseline {
            (0..SECOND_LOOKS).try_for_each(|_| self.confirm(baseline))?;
        }
        Ok(self.results)
    }

    /// Measures again whatever got slower, so that a passing disturbance fails no script.
    fn confirm(&mut self, baseline: &Baseline) -> Result<()> {
        let (mut pairs, mut sweeps, mut launch, mut collectives) = (vec![], vec![], false, false);
        let slower = baseline.compare(&self.results)?.slower;
        for subject in slower.iter().map(|change| &change.subject) {
            match (subject.test, subject.pair()) {
                (Test::LatencyBySize | Test::BandwidthBySize, pair) => sweeps.extend(pair),
                (_, Some(pair)) => pairs.push(pair),
                (Test::Launch, None) => launch = true,
                (_, None) => collectives = true,
            }
        }
        self.look_again(Task::Pairs, self.numbered(pairs))?;
        self.look_again(Task::Sweep, self.numbered(sweeps))?;
        if collectives {
            self.collectives()?;
        }
        if launch { self.launch() } else { Ok(()) }
    }

    fn look_again(&mut self, task: fn(Effort, Vec<Pair>) -> Task, pairs: Vec<Pair>) -> Result<()> {
        match pairs.is_empty() {
            true => Ok(()),
            false => self.gather("a second look", &task(self.effort, pairs)),
        }
    }

    /// The first few distinct `pairs`, as the survey has them.
    fn numbered(&self, pairs: Vec<[&str; 2]>) -> Vec<Pair> {
        let names = self.results.hosts.iter().map(|host| host.name.as_str());
        let (numbers, mut seen): (HashMap<_, u32>, _) = (names.zip(0..).collect(), HashSet::new());
        (pairs.into_iter())
            .map(|pair| pair.map(|name| numbers[name]))
            .map(|[a, b]| [a.min(b), a.max(b)])
            .filter(|&pair| seen.insert(pair))
            .take(MOST_SUSPECTS)
            .collect()
    }

    /// The first host and the first link that are not slow, so that runs choose alike.
    fn sound_pairs(&self) -> Vec<Pair> {
        let suspects: HashSet<_> = findings::suspects(&self.results).into_iter().collect();
        let measured = self.results.grid(Test::Bandwidth);
        let first = |within| {
            (measured.keys().copied())
                .filter(|[a, b]| (a == b) == within)
                .min_by_key(|&[a, b]| suspects.contains(&[a, b]) || suspects.contains(&[b, a]))
        };
        self.numbered([true, false].into_iter().filter_map(first).collect())
    }

    fn collectives(&mut self) -> Result<()> {
        match self.slots.len() {
            ..2 => Ok(()),
            _ => self.gather("collectives", &Task::Collectives(self.effort)),
        }
    }

    fn launch(&mut self) -> Result<()> {
        let runs = match self.effort {
            Effort::Quick => 5,
            Effort::Full => 15,
        };
        let (job, mut times) = (self.job(&Task::Launch)?, Vec::new());
        self.bar.set_message("launch");
        self.bar.set_length(runs);
        for run in 0..runs {
            self.bar.set_position(run);
            let start = Instant::now();
            self.execute(&job).context("cannot measure the launch")?;
            times.push(start.elapsed().as_secs_f64());
        }
        let time = median(times).expect("there were runs");
        self.record(Test::Launch, None, 0, time)
    }

    fn gather(&mut self, stage: &'static str, task: &Task) -> Result<()> {
        self.bar.set_message(stage);
        self.bar.set_position(0);
        let (reader, writer) = io::pipe()?;
        let mut job = self.job(task)?;
        job.output.stdout_pattern = Some(format!("/proc/self/fd/{}", writer.as_raw_fd()).into());
        let bar = self.bar.clone();
        let listener = thread::Builder::new().spawn(move || listen(reader, &bar))?;
        let failed = || format!("cannot measure {stage}");
        self.execute(&job).with_context(failed)?;
        drop(writer);
        let lines = listener.join().expect("listening does not panic");
        for line in lines.with_context(failed)? {
            if let Line::Figure {
                test,
                pair,
                bytes,
                value,
            } = line
            {
                self.record(test, pair, bytes, value)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, test: Test, pair: Option<Pair>, bytes: u64, value: f64) -> Result<()> {
        let name = |side: usize| {
            let host = self.results.hosts.get(pair?[side] as usize);
            let name = host.map(|host| host.name.clone());
            Some(name.context("a rank told of a host that is not in its job"))
        };
        let subject = Subject {
            test,
            from: name(0).transpose()?,
            to: name(1).transpose()?,
            bytes,
        };
        self.results.record(subject, value);
        Ok(())
    }

    fn job(&self, task: &Task) -> Result<Job> {
        let program = Program {
            command: gauge::COMMAND.into(),
            args: vec![serde_json::to_string(task)?.into()],
            // Every host has it, so none remarks that it lacks ours.
            directory: Some("/".into()),
            ..Program::default()
        };
        let slots = match task {
            Task::Launch | Task::Collectives(_) => self.slots.clone(),
            _ => (0..self.results.hosts.len())
                .flat_map(|host| [Slot { host, core: None }; 2])
                .collect(),
        };
        let place = |Slot { host, core }| Placement {
            host,
            program: 0,
            core,
        };
        Ok(Job {
            stdin: Stdin::None,
            ..Job::new(vec![program], slots.into_iter().map(place).collect())
        })
    }

    fn execute(&self, job: &Job) -> Result<()> {
        let outcome = self.target.connect()?.run(job)?;
        match outcome.failure {
            Some(failure) => bail!("{failure}"),
            None if outcome.status != 0 => bail!("its job ended with status {}", outcome.status),
            None => Ok(()),
        }
    }
}

/// Moves the bar along, and returns the other lines.
fn listen(output: PipeReader, bar: &ProgressBar) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for text in BufReader::new(output).lines() {
        let text = text?;
        match serde_json::from_str(&text) {
            Ok(Line::Progress { done, total }) => {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            }
            Ok(line) => lines.push(line),
            Err(_) => log::warn!("a rank printed {text:?}"),
        }
    }
    Ok(lines)
}
