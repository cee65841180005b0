//! Times an operation that several ranks do together, for about as long on any network.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::payload::Stamp;

/// How many batches a budget is cut into, and how few still give a median worth having.
const BATCHES: u32 = 10;
const FEWEST_BATCHES: usize = 3;
/// After this many budgets, one batch must do.
const OVERRUN: u32 = 10;

/// The messages that one batch sends.
#[derive(Clone, Copy)]
pub struct Batch {
    first: u64,
    count: u64,
    whole: bool,
}

impl Batch {
    pub fn stamps(self) -> impl Iterator<Item = Stamp> {
        (self.first..self.first + self.count).map(move |serial| Stamp {
            serial,
            whole: self.whole,
        })
    }
}

/// Returns the seconds that one operation takes: the median over batches.
///
/// `agree` gives all ranks the leader's number, so only its clock counts. The first and last
/// operations are not timed, and have every byte checked.
pub fn time(
    budget: Duration,
    agree: impl Fn(u64) -> Result<u64>,
    mut run: impl FnMut(Batch) -> Result<()>,
) -> Result<f64> {
    let mut first = 1;
    let mut run = |count, whole| {
        let (batch, start) = (
            Batch {
                first,
                count,
                whole,
            },
            Instant::now(),
        );
        first += count;
        run(batch).map(|()| start.elapsed())
    };
    run(1, true)?;
    let (start, mut count, mut times) = (Instant::now(), agree(1)?, Vec::new());
    while count > 0 {
        let took = run(count, false)?;
        let is_short = took < budget / BATCHES;
        times.push((count, took.as_secs_f64() / count as f64));
        // Smaller batches only served to find the size.
        times.retain(|&(size, _)| size == count);
        let allowed = match times.len() {
            ..FEWEST_BATCHES => budget * OVERRUN,
            _ => budget,
        };
        count = agree(match () {
            () if start.elapsed() > allowed => 0,
            () if is_short => count * 2,
            () => count,
        })?;
    }
    run(1, true)?;
    times.sort_by(|a, b| a.1.total_cmp(&b.1));
    Ok(times[(times.len() - 1) / 2].1)
}
