//! Finds every process below this one, whichever session or group it has moved to.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;

use crate::proc_stat::field;

/// Fields of /proc/PID/stat.
const PARENT: usize = 4;
const FLAGS: usize = 9;

/// Parents come before their children. `None` where /proc cannot tell: it is missing, or numbers
/// processes for another PID namespace.
pub fn descendants() -> Option<Vec<Pid>> {
    descendants_of(rustix::process::getpid().as_raw_nonzero().get())
}

pub fn descendants_of(root: i32) -> Option<Vec<Pid>> {
    let own = rustix::process::getpid().as_raw_nonzero().get();
    if fs::read_link("/proc/self").ok()?.to_str()?.parse() != Ok(own) {
        return None;
    }
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for entry in fs::read_dir("/proc").ok()?.flatten() {
        if let Some(pid) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok())
            && let Ok(stat) = fs::read(entry.path().join("stat"))
            && let Some(parent) = field(&stat, PARENT)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = vec![root];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    Some(
        found[1..]
            .iter()
            .copied()
            .filter_map(Pid::from_raw)
            .collect(),
    )
}

/// Whether a process has begun to die, so that others may have noticed before it can be reaped.
pub fn is_exiting(pid: Pid) -> bool {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
    field::<u32>(&stat, FLAGS).is_some_and(|flags| flags & libc::PF_EXITING.cast_unsigned() != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        assert_eq!(field(b"7 (a) S 1 \xff) R 42 7 7 0", PARENT), Some(42));
    }

    #[test]
    fn a_child_that_has_yet_to_be_reaped_is_exiting() {
        use rustix::process::{WaitId, WaitIdOptions, getpid, waitid};
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let pid = Pid::from_child(&child);
        waitid(
            WaitId::Pid(pid),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )
        .unwrap();

        assert!(is_exiting(pid) && !is_exiting(getpid()));
        child.wait().unwrap();
    }
}
