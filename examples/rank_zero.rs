//! Plays rank 0 for three workers that run `examples/squares.c`.
//!
//! ```text
//! mpihost cc -o squares examples/squares.c
//! cargo run --example rank_zero -- HOST:PORT ./squares
//! cargo run --example rank_zero -- HOST:PORT squares --plain
//! ```

use std::net::ToSocketAddrs;

use anyhow::{Context, Result, bail, ensure};
use mpihost::client::rank_zero::{Master, PLAIN_TIMEOUT, PlainJob, PlainWorker, RankZero, Wait};
use mpihost::client::{Cluster, Connection, Host, Job, Placement, Program};

const WORKERS: u16 = 3;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [daemon, worker] => lead(start_keyed(daemon, worker)?),
        [daemon, worker, flag] if flag == "--plain" => lead(start_plain(daemon, worker)?),
        _ => bail!("usage: rank_zero HOST:PORT WORKER [--plain]"),
    }
}

/// Ships the worker to a daemon that holds our key.
fn start_keyed(daemon: &str, worker: &str) -> Result<Master> {
    let (address, port) = daemon.rsplit_once(':').context("write HOST:PORT")?;
    let hosts = [Host {
        name: daemon.into(),
        address: address.into(),
        port: port.parse()?,
    }];
    let program = Program {
        command: worker.into(),
        ..Program::default()
    };
    let ranks = vec![
        Placement {
            host: 0,
            program: 0,
            core: None
        };
        WORKERS.into()
    ];
    let job = Job {
        master: true,
        ..Job::new(vec![program], ranks)
    };

    let connection = Connection::default();
    let outcome = Cluster::connect(&hosts, &connection)?.run(&job)?;
    if let Some(failure) = outcome.failure {
        bail!(failure);
    }
    Ok(Master::connect(&hosts, outcome.id, &connection)?)
}

/// Starts a program that the proxy has already, one worker on each core.
fn start_plain(daemon: &str, worker: &str) -> Result<PlainJob> {
    let proxy = daemon
        .to_socket_addrs()?
        .next()
        .context("the host has no address")?;
    let workers: Vec<_> = (0..WORKERS)
        .map(|core| PlainWorker { proxy, core })
        .collect();
    Ok(PlainJob::start(&workers, &[worker], PLAIN_TIMEOUT)?)
}

fn lead(mut job: impl RankZero) -> Result<()> {
    let share = |rank: u16| [1, 2, 3, 4].map(|n| 10 * i32::from(rank) + n);
    for rank in 1..=WORKERS {
        job.send(rank.into(), 0, &share(rank))?;
    }
    for rank in 1..=WORKERS {
        let squares: Vec<i32> = job.recv(rank.into(), 0, 4, Wait::default())?;
        println!("rank {rank}: {squares:?}");
        ensure!(
            squares == share(rank).map(|n| n * n),
            "those are not the squares"
        );
    }
    job.terminate()?;
    Ok(())
}
