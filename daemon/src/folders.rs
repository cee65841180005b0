//! Where the daemon and `mpihost` keep a user's files, by the XDG Base Directory rules.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, result};

/// A file or folder of ours could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct CannotWrite {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl CannotWrite {
    /// For `map_err`.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self {
            path: path.to_owned(),
            cause,
        }
    }
}

type Result<T> = result::Result<T, CannotWrite>;

/// The folder for settings, which may not exist yet. `None` for a user without a home.
pub fn config() -> Option<PathBuf> {
    base("XDG_CONFIG_HOME", ".config")
}

/// The private folder for what can be made again, created if need be.
///
/// Users without a writable home, as in many containers, get one in the temporary folder.
pub fn cache() -> Result<PathBuf> {
    if let Some(folder) = base("XDG_CACHE_HOME", ".cache")
        && own(&folder, |folder| fs::metadata(folder)).is_ok()
    {
        return Ok(folder);
    }
    let user = rustix::process::geteuid().as_raw();
    let folder = env::temp_dir().join(format!("mpiproxy-{user}"));
    // Anyone may have put a link there.
    own(&folder, |folder| fs::symlink_metadata(folder)).map_err(CannotWrite::at(&folder))?;
    Ok(folder)
}

/// Creates a folder and its parents, closed to other users.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Writes a file so that readers see all of it or none, creating its folder if need be.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        create_private(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        Ok(file.into_temp_path().persist(path)?)
    };
    write().map_err(CannotWrite::at(path))
}

fn base(variable: &str, under_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from);
    let base = chosen
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(under_home)))?;
    Some(base.join("mpiproxy"))
}

/// Makes sure that `folder` exists and is this user's: we run programs from it.
fn own(folder: &Path, inspect: fn(&Path) -> io::Result<fs::Metadata>) -> io::Result<()> {
    let metadata = inspect(folder).or_else(|_| {
        create_private(folder)?;
        inspect(folder)
    })?;
    if metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    Err(io::Error::other(
        "it is not a folder of yours; set XDG_CACHE_HOME to one that is",
    ))
}
