//! Reads the text files that users write, however their editors saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The longest host file or configuration file, in MiB.
const MAX_MIB: u64 = 64;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", file.display())]
pub struct Unreadable {
    pub file: PathBuf,
    pub cause: io::Error,
}

/// Reads UTF-8, or whatever a byte-order mark announces.
pub fn read(file: &Path) -> Result<String, Unreadable> {
    let read = || {
        let mut bytes = Vec::new();
        let mut limited = File::open(file)?.take((MAX_MIB << 20) + 1);
        limited.read_to_end(&mut bytes)?;
        if limited.limit() == 0 {
            return Err(io::Error::other(format!("it is over {MAX_MIB} MiB long")));
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    read().map_err(|cause| Unreadable {
        file: file.to_owned(),
        cause,
    })
}

/// Splits at LF, CRLF and CR. Joining files leaves byte-order marks at the start of lines.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.trim_end_matches('\r').split('\r'))
        .map(|line| line.trim_start_matches('\u{feff}'))
}
