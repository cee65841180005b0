//! What /proc says of a rank's process and of those below it, since a script may stand between.

use std::fs;
use std::time::Duration;

use wire::inspect::Life;

use crate::proc_stat::{STATE, field};

/// The most processes of one rank that are looked at.
const MAX_PROCESSES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub life: Life,
    pub core: Option<u32>,
    pub cpu_time: Duration,
    pub memory: u64,
}

impl Usage {
    pub fn none(life: Life) -> Self {
        Self {
            life,
            core: None,
            cpu_time: Duration::ZERO,
            memory: 0,
        }
    }

    /// The use of both, with the state and core of the one that says more about the rank.
    fn join(self, other: Self) -> Self {
        let interest = |usage: &Self| match usage.life {
            Life::Stopped => 3,
            Life::Running => 2,
            Life::Blocked => 1,
            _ => 0,
        };
        Self {
            cpu_time: self.cpu_time + other.cpu_time,
            memory: self.memory + other.memory,
            ..std::cmp::max_by_key(self, other, interest)
        }
    }
}

pub fn usage(pid: u32) -> Usage {
    let (mut family, mut next) = (vec![pid], 0);
    while let Some(&parent) = family.get(next).filter(|_| family.len() < MAX_PROCESSES) {
        family.extend(children(parent));
        next += 1;
    }
    let read = |pid: &u32| parse(&fs::read(format!("/proc/{pid}/stat")).ok()?);
    let usages = family.iter().take(MAX_PROCESSES).filter_map(read);
    // A process that has just gone counts as running until its keeper has said so.
    usages
        .reduce(Usage::join)
        .unwrap_or(Usage::none(Life::Running))
}

fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace()
        .filter_map(|child| child.parse().ok())
        .collect()
}

/// Fields have the numbers of proc_pid_stat(5).
fn parse(stat: &[u8]) -> Option<Usage> {
    let number = |place| field::<u64>(stat, place);
    // With the time of children that it has waited for, so that the total never falls.
    let ticks: u64 = (14..=17).map(number).sum::<Option<_>>()?;
    Some(Usage {
        life: match field(stat, STATE)? {
            'R' => Life::Running,
            'D' => Life::Blocked,
            'T' | 't' => Life::Stopped,
            _ => Life::Sleeping,
        },
        core: number(39)?.try_into().ok(),
        cpu_time: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        memory: number(24)? * rustix::param::page_size() as u64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_state() {
        let numbers: Vec<_> = (4..=52).map(|field| field.to_string()).collect();
        let stat = [b"7 (a) R \xff) T ", numbers.join(" ").as_bytes()].concat();

        let usage = parse(&stat).unwrap();

        assert_eq!((usage.life, usage.core), (Life::Stopped, Some(39)));
        assert_eq!(usage.cpu_time, Duration::from_millis(620));
        assert_eq!(usage.memory, 24 * rustix::param::page_size() as u64);
    }
}
