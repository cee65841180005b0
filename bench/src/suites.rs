//! What is timed, and the least ratio to the best peer that each row should reach.

use crate::arena::Place;
use crate::program::Program;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// No work that a peer also does should fall below this.
const PAR: f64 = 0.9;

/// One kind of work at several sizes, all with one target.
pub struct Row {
    /// A work of a program that times itself, or else the program's name.
    pub work: &'static str,
    pub sizes: Vec<usize>,
    pub target: f64,
}

/// The rows that run in one job.
pub struct Suite {
    pub name: &'static str,
    pub place: Place,
    pub ranks: usize,
    pub program: Program,
    pub rows: Vec<Row>,
}

impl Suite {
    fn of(self, program: Program) -> Self {
        Self { program, ..self }
    }

    /// Whether it runs only when named.
    pub fn is_wide(&self) -> bool {
        self.name.starts_with("wide-")
    }

    /// Whether its rows count towards the headline mean: messages, without loss.
    pub fn is_headline(&self) -> bool {
        !self.is_wide() && self.place != Place::Lossy && self.program == Program::Messages
    }
}

fn row(work: &'static str, sizes: &[usize], target: f64) -> Row {
    Row {
        work,
        sizes: sizes.to_vec(),
        target,
    }
}

fn suite(
    name: &'static str,
    place: Place,
    ranks: usize,
    rows: impl IntoIterator<Item = Row>,
) -> Suite {
    Suite {
        name,
        place,
        ranks,
        program: Program::Messages,
        rows: rows.into_iter().collect(),
    }
}

fn crowd(name: &'static str, ranks: usize, barrier: f64) -> Suite {
    let rows = [
        row("barrier", &[0], barrier),
        row("allreduce", &[8], 2.0),
        row("alltoall", &[8, KIB], 1.5),
    ];
    suite(name, Place::OneHost, ranks, rows)
}

/// Sizes on both sides of every power of two up to 64 MiB, where protocols tend to change.
fn sweep() -> [Row; 1] {
    let sizes = (3..=26).flat_map(|power| [1 << power, (1 << power) + 1]);
    [row(
        "pingpong",
        &[0].into_iter().chain(sizes).collect::<Vec<_>>(),
        PAR,
    )]
}

fn collectives(sizes: &[usize]) -> Vec<Row> {
    let works = [
        "bcast",
        "reduce",
        "allreduce",
        "iallreduce",
        "reduce_scatter",
        "scan",
        "gather",
        "scatter",
        "allgather",
        "alltoall",
    ];
    works.map(|work| row(work, sizes, PAR)).into()
}

fn patterns() -> Vec<Row> {
    vec![
        row("exchange", &[8, 4 * KIB, 48 * KIB, 200_000, 4 * MIB], PAR),
        row("stream", &[KIB, 16 * KIB], PAR),
        row("wildcard", &[8], PAR),
        row("vector", &[KIB, 64 * KIB, 2 * MIB], PAR),
        row("posted", &[8], PAR),
        row("unexpected", &[8], PAR),
        row("split", &[0], PAR),
    ]
}

/// What other languages' programs do, with `more` works.
fn bindings(more: &[&'static str]) -> Vec<Row> {
    let works = ["pingpong", "allreduce"].iter().chain(more);
    works
        .map(|work| row(work, &[8, 4 * KIB, MIB], PAR))
        .collect()
}

/// Its sizes are the sides of the plate.
fn stencil() -> [Row; 1] {
    [row("stencil", &[200, 2000], PAR)]
}

pub fn all() -> Vec<Suite> {
    use Place::{Limited, Lossy, NoProcessCopies, OneHost, Relayed, TwoHosts};
    let large = [16 * KIB, 70_001, 256 * KIB, 1_000_003, 4 * MIB];
    let mixed = [8, 4 * KIB, 512 * KIB];
    vec![
        suite(
            "one-host",
            OneHost,
            2,
            [
                row("pingpong", &[1, 8, 32], 1.4),
                row("pingpong", &[100, KIB, 4 * KIB], 1.25),
                row("pingpong", &large, 1.4),
                row("stream", &[8], 2.5),
                row("allreduce", &[8], 1.7),
                row("allreduce", &[MIB], 1.2),
                row("bcast", &[60_000, 64 * KIB], 1.4),
                row("alltoall", &[4000, 4 * KIB], 1.25),
            ],
        ),
        crowd("5-ranks", 5, 1.2),
        crowd("7-ranks", 7, 1.2),
        crowd("8-ranks", 8, 2.0),
        suite(
            "two-hosts",
            TwoHosts,
            2,
            [
                row("pingpong", &[8, 100], 1.5),
                row("allreduce", &[8], 1.7),
                row("stream", &[8], 20.0),
                row("pingpong", &large, 0.75),
            ],
        ),
        suite(
            "1-gbit",
            Limited("1gbit"),
            2,
            [row("pingpong", &[8 * MIB], 0.93)],
        ),
        suite(
            "10-gbit",
            Limited("10gbit"),
            2,
            [row("pingpong", &[32 * MIB], 0.93)],
        ),
        suite(
            "loss",
            Lossy,
            2,
            [
                row("pingpong", &[8], 50.0),
                row("pingpong", &[50 * MIB], 1.5),
            ],
        ),
        suite("start-one-host", OneHost, 4, [row("start", &[0], 15.0)]).of(Program::Start),
        suite("start-two-hosts", TwoHosts, 4, [row("start", &[0], 12.0)]).of(Program::Start),
        suite("stock-one-host", OneHost, 2, [row("start", &[0], 1.0)]).of(Program::Stock),
        suite("stock-two-hosts", TwoHosts, 2, [row("start", &[0], 1.0)]).of(Program::Stock),
        suite("wide-sizes-one-host", OneHost, 2, sweep()),
        suite("wide-sizes-two-hosts", TwoHosts, 2, sweep()),
        suite("wide-patterns-one-host", OneHost, 2, patterns()),
        suite("wide-patterns-two-hosts", TwoHosts, 2, patterns()),
        suite("wide-threads", OneHost, 2, [row("threads", &[8], PAR)]),
        suite("wide-collectives-one-host", OneHost, 2, collectives(&mixed)),
        suite("wide-collectives-5-ranks", OneHost, 5, collectives(&mixed)),
        suite(
            "wide-collectives-two-hosts",
            TwoHosts,
            2,
            collectives(&mixed),
        ),
        suite(
            "wide-128-ranks",
            OneHost,
            128,
            [
                row("barrier", &[0], PAR),
                row("allreduce", &[8], PAR),
                row("alltoall", &[8, KIB], PAR),
            ],
        ),
        suite(
            "wide-no-process-copies",
            NoProcessCopies,
            2,
            [row("pingpong", &large, PAR), row("exchange", &large, PAR)],
        ),
        suite("wide-rust", OneHost, 2, bindings(&[])).of(Program::Rust),
        suite("wide-python", OneHost, 2, bindings(&["pickled"])).of(Program::Python),
        suite("wide-stencil-one-host", OneHost, 2, stencil()).of(Program::Stencil),
        suite("wide-stencil-two-hosts", TwoHosts, 2, stencil()).of(Program::Stencil),
        suite("wide-hpcc", OneHost, 2, [row("hpcc", &[1500], PAR)]).of(Program::HpcChallenge),
        suite("wide-relay", Relayed, 2, [row("pingpong", &[8, MIB], PAR)]),
    ]
}
