//! The copy of the MPI library that this build carries, for ranks to load and `mpihost cc` to link.

use std::fs;
use std::path::{Path, PathBuf};

use crate::folders::{self, CannotWrite};

/// The name by which programs ask for the library.
pub const SONAME: &str = "libmpi_abi.so.1";

/// The library itself.
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));

/// Tells this build of the library from others.
const ID: &str = env!("LIBRARY_ID");

/// Returns a folder under `cache` that holds the library and nothing else, for `LD_LIBRARY_PATH`.
///
/// It costs one `stat` once the library is there, so call it for every job: caches get wiped.
pub fn unpack(cache: &Path) -> Result<PathBuf, CannotWrite> {
    let folder = cache.join("library").join(ID);
    let file = folder.join(SONAME);
    // The length shows a file that a power cut left short.
    if !fs::metadata(&file).is_ok_and(|found| found.len() == BYTES.len() as u64) {
        folders::write_atomically(&file, BYTES, 0o755)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_replaced() {
        let cache = tempfile::tempdir().unwrap();
        let file = unpack(cache.path()).unwrap().join(SONAME);
        fs::write(&file, b"").unwrap();

        unpack(cache.path()).unwrap();

        assert!(fs::read(&file).unwrap() == BYTES);
    }
}
