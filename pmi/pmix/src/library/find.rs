//! Which libpmix to load.
//!
//! The best is the one that the job's own processes have mapped: it is there even if it came with
//! conda or a module, and server and clients are then of one version.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SONAME: &str = "libpmix.so.2";

/// The files to load in turn. The last is libpmix; the others are what the job found for it, perhaps
/// along an `LD_LIBRARY_PATH` that this process was not started with.
pub fn candidates(processes: &[u32]) -> impl Iterator<Item = Vec<PathBuf>> {
    let maps = processes
        .iter()
        .filter_map(|id| fs::read(format!("/proc/{id}/maps")).ok());
    let jobs = maps.filter_map(|maps| files_in(&maps)).take(1);
    jobs.chain([vec![SONAME.into()]])
}

fn files_in(maps: &[u8]) -> Option<Vec<PathBuf>> {
    let mapped = |stem: &str| {
        maps.split(|&byte| byte == b'\n').find_map(|line| {
            let path = Path::new(OsStr::from_bytes(
                &line[line.iter().position(|&byte| byte == b'/')?..],
            ));
            let rest = path.file_name()?.as_bytes().strip_prefix(stem.as_bytes())?;
            // Python's wheels put a hash after the name.
            matches!(rest, [b'.' | b'-', ..]).then(|| path.to_owned())
        })
    };
    let library = mapped("libpmix")?;
    let needed = ["libevent_core", "libevent_pthreads", "libhwloc"];
    Some(
        needed
            .into_iter()
            .filter_map(mapped)
            .chain([library])
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mapped_library_comes_after_what_it_needs() {
        let maps = b"1-2 r--p 0 08:01 5  /opt/my env/libpmix_extra.so\n\
            2-3 r--p 0 08:01 6  /opt/my env/libpmix.so.2.13.8\n\
            3-4 rw-p 0 00:00 0  [heap]\n\
            4-5 r--p 0 08:01 7  /lib/libhwloc.so.15\n";
        let expected = ["/lib/libhwloc.so.15", "/opt/my env/libpmix.so.2.13.8"];
        assert_eq!(files_in(maps).unwrap(), expected.map(PathBuf::from));
        assert_eq!(files_in(b"4-5 r--p 0 08:01 7  /lib/libhwloc.so.15\n"), None);
    }
}
