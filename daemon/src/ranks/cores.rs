//! Which of the daemon's CPUs have ranks on them, so that concurrent jobs spread out.

use std::io;
use std::sync::Arc;

use rustix::thread::CpuSet;

/// A rank's claim on a CPU, which is the CPU's number. Its reference count is the CPU's load.
pub type Core = Arc<usize>;

pub struct Cores(Vec<Core>);

impl Cores {
    pub fn of_this_process() -> io::Result<Self> {
        let set = rustix::thread::sched_getaffinity(None)?;
        let usable = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu));
        Ok(Self(usable.map(Arc::new).collect()))
    }

    /// The CPU at this position, counting round.
    pub fn nth(&self, position: u32) -> Core {
        Arc::clone(&self.0[position as usize % self.0.len()])
    }

    pub fn least_used(&self) -> Core {
        let least = self.0.iter().min_by_key(|core| Arc::strong_count(core));
        Arc::clone(least.expect("a running process has a CPU"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_core_is_shared_while_another_is_free() {
        let cores = Cores([2, 3, 6].map(Arc::new).into());
        let (pinned, first) = (cores.nth(4), cores.least_used());
        assert_eq!([*pinned, *first, *cores.least_used()], [3, 2, 6]);

        drop(first);

        assert_eq!(*cores.least_used(), 2);
    }
}
