//! Building programs against our library: the installation prefix, the compiler wrappers, and the
//! cache of programs that were given as source files.

mod compiler;
mod prefix;
mod source;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use compiler::{Compiler, Language};
use mpiproxy::folders::CannotWrite;
pub use prefix::{Prefix, Tool};
pub use source::compile_cached;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Write(#[from] CannotWrite),
    #[error("cannot find this program's own file: {0}; is /proc mounted?")]
    OwnPath(io::Error),
    #[error("cannot run the compiler {command:?}: {cause}; install one, or name it in {variable}")]
    NoCompiler {
        command: OsString,
        variable: &'static str,
        cause: io::Error,
    },
    #[error("{0} has an unmatched quote")]
    Quoting(&'static str),
    #[error("cannot read {}: {cause}", file.display())]
    NoSource { file: PathBuf, cause: io::Error },
    #[error("{} did not compile", .0.display())]
    Failed(PathBuf),
}

/// Changes whenever the file is written or replaced, even with its dates put back.
fn stamp(file: &Path) -> io::Result<String> {
    let found = fs::metadata(file)?;
    let (inode, size) = (found.ino(), found.size());
    let (seconds, nanoseconds) = (found.ctime(), found.ctime_nsec());
    Ok(format!("{inode}-{size}-{seconds}.{nanoseconds}"))
}

/// A short file name that stands for all of `parts`.
fn name_for(parts: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_ref().as_bytes()).update(b"\0");
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

/// Finds the program that a shell would run for `command`.
pub fn find_program(command: &Path) -> Option<PathBuf> {
    let can_run = |file: &Path| fs::metadata(file).is_ok_and(|found| is_program(&found));
    if command.as_os_str().as_bytes().contains(&b'/') {
        return can_run(command).then(|| command.to_owned());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(command))
        .find(|candidate| can_run(candidate))
}

pub(crate) fn is_program(file: &fs::Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}
