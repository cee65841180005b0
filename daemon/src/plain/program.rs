//! Opens the program that a plain Exec names. This may be slow, so it runs off the event loop.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use lz4_flex::frame::FrameDecoder;
use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};

/// The most that an LZ4 frame may expand to.
pub const MAX_EXPANDED: u64 = 256 << 20;

const LZ4_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";

/// Why a program cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("cannot open it: {0}")]
    Open(#[from] io::Error),
    #[error("it is outside the folder given by --bin-dir")]
    Outside,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is not an ELF program, an LZ4 frame or a script that starts with #!")]
    NotAProgram,
    #[error("it is not executable; run chmod +x on it")]
    NotExecutable,
    #[error("its LZ4 frame is damaged: {0}")]
    Damaged(io::Error),
    #[error("its LZ4 frame expands to over {} MiB", MAX_EXPANDED >> 20)]
    TooLarge,
    #[error("its LZ4 frame holds no ELF program")]
    NotElf,
}

/// A program that is ready to start.
#[derive(Debug)]
pub struct Program {
    pub path: PathBuf,
    /// The sealed memory that the path leads to, for a program that was compressed.
    _memory: Option<Arc<OwnedFd>>,
}

/// The folder of `--bin-dir`.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    /// The frames that are expanded now, so that all workers of a program share one copy.
    expanded: Mutex<HashMap<Version, Weak<OwnedFd>>>,
}

/// A file's device, inode and time of last change.
type Version = (u64, u64, i64, i64);

/// Splits an Exec's command as FreeNOS does: at spaces, with no quoting, up to the first NUL.
pub fn split(command: &[u8]) -> Vec<OsString> {
    let text = command.split(|&byte| byte == 0).next().unwrap_or_default();
    let words = text
        .split(|&byte| byte == b' ')
        .filter(|word| !word.is_empty());
    words
        .map(|word| OsStr::from_bytes(word).to_owned())
        .collect()
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            expanded: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds `name`, following only paths and links that end inside the folder.
    pub fn open(&self, name: &OsStr) -> Result<Program, Unusable> {
        if Path::new(name).is_absolute() {
            return Err(Unusable::Outside);
        }
        // O_PATH opens no device or pipe, and pins the file whose place is then checked.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let pinned = rustix::fs::open(self.path.join(name), flags, Mode::empty())
            .map_err(io::Error::from)?;
        let handle = path_of(&pinned)?;
        let path = handle.read_link()?;
        if !path.starts_with(self.path.canonicalize()?) {
            return Err(Unusable::Outside);
        }
        let metadata = handle.metadata()?;
        if !metadata.is_file() {
            return Err(Unusable::NotAFile);
        }
        let file = File::open(&handle)?;
        if starts_with(&file, LZ4_MAGIC) {
            let version = (
                metadata.dev(),
                metadata.ino(),
                metadata.ctime(),
                metadata.ctime_nsec(),
            );
            let memory = self.expand_once(version, file)?;
            return Ok(Program {
                path: path_of(&memory)?,
                _memory: Some(memory),
            });
        }
        if !starts_with(&file, ELF_MAGIC) && !starts_with(&file, *b"#!") {
            return Err(Unusable::NotAProgram);
        }
        if metadata.mode() & 0o111 == 0 {
            return Err(Unusable::NotExecutable);
        }
        Ok(Program {
            path,
            _memory: None,
        })
    }

    fn expand_once(&self, version: Version, frame: File) -> Result<Arc<OwnedFd>, Unusable> {
        let mut expanded = self.expanded.lock().expect("expanding does not panic");
        expanded.retain(|_, memory| memory.strong_count() > 0);
        if let Some(memory) = expanded.get(&version).and_then(Weak::upgrade) {
            return Ok(memory);
        }
        let memory = Arc::new(expand(frame)?);
        expanded.insert(version, Arc::downgrade(&memory));
        Ok(memory)
    }
}

/// A path by which this process and its children reach an open file.
fn path_of(file: &OwnedFd) -> io::Result<PathBuf> {
    Ok(Path::new("/proc/self/fd")
        .canonicalize()?
        .join(file.as_raw_fd().to_string()))
}

fn starts_with<const N: usize>(file: &File, magic: [u8; N]) -> bool {
    let mut start = [0; N];
    file.read_exact_at(&mut start, 0).is_ok() && start == magic
}

fn expand(frame: File) -> Result<OwnedFd, Unusable> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut memory =
        File::from(rustix::fs::memfd_create("mpiproxy-program", flags).map_err(io::Error::from)?);
    let mut decoder = FrameDecoder::new(Whole(BufReader::new(frame)));
    let mut room = MAX_EXPANDED + 1;
    // `lz4` reads a file of several frames as one.
    while !decoder.get_mut().0.fill_buf()?.is_empty() {
        room -=
            io::copy(&mut decoder.by_ref().take(room), &mut memory).map_err(Unusable::Damaged)?;
        if room == 0 {
            return Err(Unusable::TooLarge);
        }
    }
    if !starts_with(&memory, ELF_MAGIC) {
        return Err(Unusable::NotElf);
    }
    let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&memory, seals).map_err(io::Error::from)?;
    Ok(memory.into())
}

/// Turns the end of a file into an error. The decoder would take an end between two blocks for
/// the end of the frame, and skip the checks that follow the last block.
struct Whole<R>(R);

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it is cut short")),
            len => Ok(len),
        }
    }
}
