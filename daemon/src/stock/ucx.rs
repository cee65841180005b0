//! Spares programs that load UCX, as most builds of MPICH and Open MPI do, a slow and useless start.
//!
//! As it loads, UCX patches eight of libc's memory calls, and spins for up to 50 ms over each. The
//! patches keep its caches of registered memory true. Without them it keeps no such caches, which
//! is never wrong, and costs nothing on a host where no device registers memory.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const DEVICE_FOLDER: &str = "/dev";

/// RDMA cards, kernel modules that map between processes, and GPUs.
const REGISTRARS: [&str; 8] = [
    "infiniband",
    "kgni0",
    "knem",
    "xpmem",
    "nvidiactl",
    "kfd",
    "dxg",
    "accel",
];

/// A user who sets one of these has a plan of their own for the patches or the caches.
const SETTINGS: [&str; 3] = ["UCX_MEM_", "UCX_MEMTYPE_", "UCX_RCACHE_"];

/// The variable that leaves the patches out, unless the host's `devices` or the user may want them.
pub fn shortcut(
    devices: &Path,
    environment: &[(OsString, OsString)],
) -> Option<(&'static str, &'static OsStr)> {
    let is_setting = |(name, _): &(OsString, OsString)| {
        (SETTINGS.iter()).any(|start| name.as_bytes().starts_with(start.as_bytes()))
    };
    let is_wanted = environment.iter().any(is_setting)
        || REGISTRARS.iter().any(|name| devices.join(name).exists());
    (!is_wanted).then(|| ("UCX_MEM_EVENTS", OsStr::new("no")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_stay_for_a_device_or_a_user_that_may_want_them() {
        let devices = tempfile::tempdir().unwrap();
        let with = |name: &str| shortcut(devices.path(), &[(name.into(), "y".into())]);

        assert!(with("UCX_TLS").is_some());
        assert_eq!(with("UCX_RCACHE_ENABLE"), None);
        std::fs::create_dir(devices.path().join("infiniband")).unwrap();
        assert_eq!(with("UCX_TLS"), None);
    }
}
