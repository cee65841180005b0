//! The cluster key and its file: one line, `mpiproxy-key-1:` and 64 hexadecimal digits.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fmt};

const PREFIX: &str = "mpiproxy-key-1:";
const PATH_VARIABLE: &str = "MPIPROXY_KEY_FILE";
/// Enough for a key among comments; a wrong path may name something endless.
const MAX_FILE: u64 = 64 << 10;

/// The secret whose holders may use a cluster's daemons.
#[derive(Clone, PartialEq, Eq)]
pub struct ClusterKey([u8; 32]);

/// Why there is no key to use.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "there is no key file {0}; copy the cluster's key there, or make one with `mpihost keygen`"
    )]
    Missing(PathBuf),
    #[error("cannot read the key file {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "other users have access to the key file {path} (mode {mode:03o}); run `chmod 600` on it"
    )]
    Exposed { path: PathBuf, mode: u32 },
    #[error(
        "{0} is not a key file: it should hold one line, `{PREFIX}` and 64 hexadecimal digits; \
         copy it again, or make a new one with `mpihost keygen`"
    )]
    Malformed(PathBuf),
    #[error("the key file {0} exists already; remove it first if no cluster needs it")]
    Exists(PathBuf),
    #[error("cannot write the key file {path}: {cause}")]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error("there is no home folder to keep the key in; set {PATH_VARIABLE}")]
    NoHome,
}

impl ClusterKey {
    pub fn generate() -> Self {
        Self(crate::random())
    }

    /// `MPIPROXY_KEY_FILE`, else `mpiproxy/key` in the XDG configuration folder.
    pub fn default_path() -> Result<PathBuf, KeyError> {
        if let Some(path) = env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty()) {
            return Ok(path.into());
        }
        env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".config")))
            .map(|folder| folder.join("mpiproxy/key"))
            .ok_or(KeyError::NoHome)
    }

    /// Reads a key file, unless other users can read or change it.
    pub fn load(path: &Path) -> Result<Self, KeyError> {
        let read = || {
            let file = File::open(path)?;
            let mut bytes = Vec::new();
            (&file).take(MAX_FILE).read_to_end(&mut bytes)?;
            io::Result::Ok((file.metadata()?.mode() & 0o777, bytes))
        };
        let path = path.to_owned();
        match read() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(KeyError::Missing(path)),
            Err(cause) => Err(KeyError::Unreadable { path, cause }),
            Ok((mode, _)) if mode & 0o066 != 0 => Err(KeyError::Exposed { path, mode }),
            Ok((_, bytes)) => {
                Self::from_text(&String::from_utf8_lossy(&bytes)).ok_or(KeyError::Malformed(path))
            }
        }
    }

    /// Reads a key file, or makes it if there is none. Also says whether this call made it.
    pub fn load_or_make(path: &Path) -> Result<(Self, bool), KeyError> {
        match Self::load(path) {
            Err(KeyError::Missing(_)) => {}
            loaded => return Ok((loaded?, false)),
        }
        let key = Self::generate();
        match key.save(path) {
            // Hosts that share a home may all have tried at once.
            Err(KeyError::Exists(_)) => Ok((Self::load(path)?, false)),
            saved => saved.map(|()| (key, true)),
        }
    }

    /// Creates a private key file and its folder. The file appears whole, and replaces nothing.
    pub fn save(&self, path: &Path) -> Result<(), KeyError> {
        let write = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(self.to_text().as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(path)?;
            io::Result::Ok(())
        };
        write().map_err(|cause| match path.to_owned() {
            path if path.is_file() => KeyError::Exists(path),
            path => KeyError::Unwritable { path, cause },
        })
    }

    /// The contents of a key file.
    pub fn to_text(&self) -> String {
        format!("{PREFIX}{}\n", hex::encode(self.0))
    }

    /// Parses a key file, allowing for what editors add: a byte-order mark, blanks and comments.
    pub fn from_text(text: &str) -> Option<Self> {
        let mut lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(|line| line.split_once('#').map_or(line, |(key, _)| key).trim())
            .filter(|line| !line.is_empty());
        let digits = lines.next()?.strip_prefix(PREFIX)?;
        let mut key = [0; 32];
        hex::decode_to_slice(digits.trim_start(), &mut key).ok()?;
        lines.next().is_none().then_some(Self(key))
    }

    /// A key for one purpose, which reveals nothing of the keys for others.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.0)
    }
}

impl fmt::Debug for ClusterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClusterKey(..)")
    }
}
