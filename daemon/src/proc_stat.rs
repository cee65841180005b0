//! Reads the line in /proc/PID/stat, for the keeper and the lookout.

use std::str::FromStr;

/// The first field after the process's name.
pub const STATE: usize = 3;

/// The field that proc_pid_stat(5) gives this `number`, from [`STATE`] on.
pub fn field<T: FromStr>(stat: &[u8], number: usize) -> Option<T> {
    // The line reads `pid (name) state parent ...`, and the name may hold any byte.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.nth(number - STATE)?.parse().ok()
}
