//! Host lists, as `-H` and host files give them, and the placement of ranks on them.
//!
//! Hydra's, Open MPI's and FreeNOS's forms may be mixed. Order and repeats are kept, because they
//! decide where ranks go.

mod entry;
pub mod placement;
mod range;

use std::fmt;
use std::path::{Path, PathBuf};

pub use entry::BadEntry;

use crate::text;

/// The most entries in one list, once ranges are expanded.
pub const MAX_ENTRIES: usize = 1 << 20;

/// One daemon, as the user named it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A name or an address, spelled as given, without brackets.
    pub name: String,
    /// `None` leaves the port to `--port`, or to the default.
    pub port: Option<u16>,
    /// What to resolve in place of the name, which may be an alias that only ssh knows.
    pub address: Option<String>,
    /// Who to log in as, for ssh.
    pub user: Option<String>,
}

impl Host {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            port: None,
            address: None,
            user: None,
        }
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(wire::DEFAULT_PORT)
    }

    /// Equal for all spellings of one name, or of one address, and port.
    pub fn identity(&self) -> (String, u16) {
        let name = match self.name.parse::<std::net::IpAddr>() {
            Ok(address) => address.to_string(),
            Err(_) => self.name.to_ascii_lowercase(),
        };
        (name, self.port())
    }
}

/// What an entry says about the ranks that its host takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slots {
    /// Nothing: as many as the host has usable CPUs, or one if the list names the host again.
    Unstated,
    Count(u32),
    /// One rank, pinned to this core.
    Core(u32),
}

/// One mention of a host in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub host: Host,
    pub slots: Slots,
    /// The most ranks that the host takes when the job outgrows the slots.
    pub max_slots: Option<u32>,
}

impl Entry {
    pub fn bare(host: Host) -> Self {
        Self {
            host,
            slots: Slots::Unstated,
            max_slots: None,
        }
    }
}

/// Writes a host file line that reads back as the same entry.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Host {
            name,
            port,
            address,
            user,
        } = &self.host;
        if name.contains(':') {
            write!(f, "[{name}]")?;
        } else {
            f.write_str(name)?;
        }
        match self.slots {
            Slots::Unstated => {}
            Slots::Count(count) => write!(f, " slots={count}")?,
            Slots::Core(core) => write!(f, ":{}:{core}", self.host.port())?,
        }
        if let Some(port) = port {
            write!(f, " port={port}")?;
        }
        if let Some(most) = self.max_slots {
            write!(f, " max_slots={most}")?;
        }
        if let Some(address) = address {
            write!(f, " address={address}")?;
        }
        if let Some(user) = user {
            write!(f, " user={user}")?;
        }
        Ok(())
    }
}

/// A host file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadFile {
    #[error(transparent)]
    Unreadable(#[from] text::Unreadable),
    #[error("{}:{line}: {cause}", file.display())]
    Line {
        file: PathBuf,
        line: usize,
        cause: BadEntry,
    },
    #[error("{} names no host; write one a line, such as `node1 slots=4`", .0.display())]
    Empty(PathBuf),
}

/// Parses the value of `-H`: entries separated by commas.
pub fn parse_list(list: &str) -> Result<Vec<Entry>, BadEntry> {
    let mut entries = Vec::new();
    for line in text::lines(list) {
        parse_line(line, &mut entries)?;
    }
    if entries.is_empty() {
        return Err(BadEntry::NoHost);
    }
    Ok(entries)
}

/// Reads a host file.
pub fn read_file(file: &Path) -> Result<Vec<Entry>, BadFile> {
    let mut entries = Vec::new();
    for (index, line) in text::lines(&text::read(file)?).enumerate() {
        parse_line(line, &mut entries).map_err(|cause| BadFile::Line {
            file: file.to_owned(),
            line: index + 1,
            cause,
        })?;
    }
    if entries.is_empty() {
        return Err(BadFile::Empty(file.to_owned()));
    }
    Ok(entries)
}

fn parse_line(line: &str, entries: &mut Vec<Entry>) -> Result<(), BadEntry> {
    let line = line.split_once('#').map_or(line, |(before, _)| before);
    let mut in_brackets = false;
    let separates = |c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    };
    line.split(separates)
        .try_for_each(|item| entry::parse(item, entries))
}

#[cfg(test)]
mod tests;
