//! Shows a host's jobs to `mpihost hosts`, `ps`, `why` and `attach`.
//!
//! The daemon's loop only keeps each job's [`Roll`] current. Replies are made on other threads,
//! from that, the job's region and /proc. Orders for a job are handed to the loop.

pub mod local;
mod process;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use channel::{Desk, Phase, Region, Way};
use crossbeam_channel::{Receiver, Sender};
use mio::Waker;
use wire::Rank;
use wire::control::{HostIndex, JobId, MpiState, Plan, Status};
use wire::inspect::{Context, JobView, Life, Query, RankView, Reply, Sent};

use crate::journal;
use crate::keeper::Seat;

/// How much of a command line is shown, in bytes.
const MAX_COMMAND: usize = 4096;

/// How far a rank's process has come.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Starting,
    Started { pid: u32 },
    Exited(Status),
}

/// One job's ranks on this host.
pub struct Roll {
    region: Arc<Region>,
    since: Instant,
    seats: Mutex<Vec<(Rank, Stage)>>,
}

impl Roll {
    pub fn new(region: Arc<Region>, ranks: &[Rank]) -> Arc<Self> {
        Arc::new(Self {
            region,
            since: Instant::now(),
            seats: Mutex::new(ranks.iter().map(|&rank| (rank, Stage::Starting)).collect()),
        })
    }

    pub fn note(&self, seat: Seat, stage: Stage) {
        if let Some((_, own)) = locked(&self.seats).get_mut(seat) {
            *own = stage;
        }
    }

    fn seats(&self) -> Vec<(Rank, Stage)> {
        locked(&self.seats).clone()
    }
}

/// All jobs of a daemon. Clones see the same, and a job leaves when its roll is dropped.
#[derive(Clone)]
pub struct Lookout {
    entries: Arc<Mutex<Vec<Entry>>>,
    pub(crate) journals: Arc<Path>,
    orders: (Sender<Query>, Receiver<Query>),
    waker: Arc<Waker>,
}

struct Entry(Weak<Plan>, HostIndex, Weak<Roll>);

/// An entry, held while a reply is made.
struct Part(Arc<Plan>, HostIndex, Arc<Roll>);

impl Lookout {
    /// `waker` is woken when there is a [`Self::next_order`].
    pub(crate) fn new(journals: PathBuf, waker: Arc<Waker>) -> Self {
        Self {
            entries: Arc::default(),
            journals: journals.into(),
            orders: crossbeam_channel::unbounded(),
            waker,
        }
    }

    pub(crate) fn next_order(&self) -> Option<Query> {
        self.orders.1.try_recv().ok()
    }

    pub fn add(&self, plan: &Arc<Plan>, host: HostIndex, roll: &Arc<Roll>) {
        let mut entries = locked(&self.entries);
        entries.retain(|Entry(.., roll)| roll.strong_count() > 0);
        entries.push(Entry(Arc::downgrade(plan), host, Arc::downgrade(roll)));
    }

    pub fn reply(&self, query: Query) -> Reply {
        let hold =
            |Entry(plan, host, roll): &Entry| Some(Part(plan.upgrade()?, *host, roll.upgrade()?));
        let parts: Vec<_> = locked(&self.entries).iter().filter_map(hold).collect();
        let of = |id: JobId| parts.iter().filter(move |Part(plan, ..)| plan.id == id);
        match query {
            Query::Jobs => Reply::Jobs(parts.iter().map(Part::job).collect()),
            Query::Hosts(id) => {
                let hosts = of(id).next().map(|Part(plan, ..)| plan.hosts.clone());
                Reply::Hosts(hosts.unwrap_or_default())
            }
            Query::Ranks(id) => Reply::Ranks(of(id).flat_map(|part| part.ranks(false)).collect()),
            Query::Ask(id) => Reply::Ranks(of(id).flat_map(|part| part.ranks(true)).collect()),
            // Only a link has any, and the loop replies for those.
            Query::Losses => Reply::Losses { sent: 0, lost: 0 },
            Query::Journal { job, offset } => {
                Reply::Journal(journal::read(&self.journals, job, offset))
            }
            Query::Signal { .. } | Query::Terminate(_) => {
                let _ = self.orders.0.send(query);
                let _ = self.waker.wake();
                Reply::Passed
            }
        }
    }
}

impl Part {
    fn job(&self) -> JobView {
        let Self(plan, index, roll) = self;
        let seats = roll.seats().into_iter();
        let running = seats.filter(|(_, stage)| !matches!(stage, Stage::Exited(_)));
        JobView {
            id: plan.id,
            size: plan.size(),
            command: command_line(plan),
            age: roll.since.elapsed(),
            has_master: plan.master.is_some(),
            index: *index,
            host: plan.name(*index).to_owned(),
            hosts: plan.host_count(),
            running: running.map(|_| 1).sum(),
        }
    }

    fn ranks(&self, ask: bool) -> Vec<RankView> {
        let Self(plan, index, roll) = self;
        let view = |(seat, (rank, stage))| {
            let desk = Desk::new(&roll.region, seat);
            let (pid, usage) = match stage {
                Stage::Starting => (None, process::Usage::none(Life::Starting)),
                Stage::Started { pid } => (Some(pid), process::usage(pid)),
                Stage::Exited(status) => (None, process::Usage::none(Life::Exited(status))),
            };
            let bookmark = |(context, tag)| Some((Context(context), i32::try_from(tag).ok()?));
            RankView {
                rank,
                host: plan.name(*index).to_owned(),
                pid,
                life: usage.life,
                mpi: match roll.region.phase(seat) {
                    Phase::Fresh => MpiState::Unused,
                    Phase::Active | Phase::Aborted(_) => MpiState::Active,
                    Phase::Finalized => MpiState::Finalized,
                },
                core: usage.core,
                cpu_time: usage.cpu_time,
                memory: usage.memory,
                sent: Sent {
                    ring: desk.sent(Way::Ring),
                    direct: desk.sent(Way::Direct),
                    relay: desk.sent(Way::Relay),
                },
                wait: (desk.read_answer()).and_then(|answer| postcard::from_bytes(&answer).ok()),
                collectives: desk.bookmarks().filter_map(bookmark).collect(),
                // Last, so that the rank's waking is not taken for its state.
                question: if ask { desk.ask() } else { desk.question() },
            }
        };
        roll.seats().into_iter().enumerate().map(view).collect()
    }
}

fn command_line(plan: &Plan) -> Vec<String> {
    let separator = OsString::from(":");
    let words = plan.programs.iter().flat_map(|program| {
        [&separator, &program.command]
            .into_iter()
            .chain(&program.args)
    });
    let (mut line, mut room) = (Vec::new(), MAX_COMMAND);
    for word in words.skip(1).map(|word| word.to_string_lossy()) {
        if word.len() >= room {
            line.push(format!("{}…", &word[..word.floor_char_boundary(room)]));
            break;
        }
        room -= word.len() + 1;
        line.push(word.into_owned());
    }
    line
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use wire::control::Program;

    use super::*;

    #[test]
    fn a_long_command_line_is_cut_between_characters() {
        let program = |command: &str, arg: String| Program {
            command: command.into(),
            args: vec![arg.into()],
            ..Program::default()
        };
        let plan = Plan {
            programs: vec![program("a", "b".into()), program("cd", "é".repeat(9999))],
            ..Plan::default()
        };

        let line = command_line(&plan);

        assert_eq!(line[..4], ["a", "b", ":", "cd"]);
        assert_eq!(line[4], "é".repeat(2043) + "…");
    }
}
