//! Stores what ranks wrote in their job directories: in a new folder, with one for each host.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use mpiproxy::files::block::{self, BLOCK_LEN};
use mpiproxy::files::inside;
use mpiproxy::folders::CannotWrite;
use wire::control::{Block, HostIndex, Plan};

#[derive(Default)]
struct HostResults {
    name: String,
    folder: PathBuf,
    /// The job directory on the host, for as long as it may hold something that we do not.
    remote: Option<OsString>,
    /// The file whose last block has not come.
    writing: Option<(PathBuf, File)>,
    failed: bool,
}

pub struct Results {
    folder: PathBuf,
    hosts: Vec<HostResults>,
    any: bool,
}

impl Results {
    pub fn new(plan: &Plan) -> Self {
        let folder = PathBuf::from(format!("results-{}", plan.id));
        let mut hosts = Vec::<HostResults>::new();
        for (index, host) in plan.hosts.iter().enumerate().filter(|_| plan.staged) {
            let mut own = folder.join(host.name.replace('/', "_"));
            if hosts.iter().any(|other| other.folder == own) {
                own.as_mut_os_string().push(format!("+{index}"));
            }
            hosts.push(HostResults {
                name: host.name.clone(),
                folder: own,
                ..HostResults::default()
            });
        }
        Self {
            folder,
            hosts,
            any: false,
        }
    }

    pub fn on_ready(&mut self, host: HostIndex, directory: Option<OsString>) {
        if let Some(host) = self.hosts.get_mut(host as usize) {
            host.remote = directory;
        }
    }

    /// After one failure, the rest of that host's results is left where it is.
    pub fn store(
        &mut self,
        host: HostIndex,
        path: &OsStr,
        executable: bool,
        block: &Block,
    ) -> Result<(), CannotWrite> {
        let Some(host) = self
            .hosts
            .get_mut(host as usize)
            .filter(|host| !host.failed)
        else {
            return Ok(());
        };
        if let Err(cause) = host.store(path, executable, block) {
            host.failed = true;
            host.discard_partial();
            return Err(CannotWrite::at(&host.folder.join(path))(cause));
        }
        self.any = true;
        Ok(())
    }

    /// Returns whether the host may now remove its job directory.
    pub fn on_drained(&mut self, host: HostIndex, kept: bool) -> bool {
        let host = self.hosts.get_mut(host as usize);
        host.is_some_and(|host| {
            host.discard_partial();
            !kept && !host.failed && host.remote.take().is_some()
        })
    }

    /// Tells where the results are.
    pub fn finish(&mut self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.any {
            notes.push(format!("results are in {}", self.folder.display()));
        }
        for host in &mut self.hosts {
            host.discard_partial();
            if let Some(remote) = &host.remote {
                let (name, remote) = (&host.name, remote.display());
                notes.push(format!(
                    "what was not brought back stays on {name} in {remote}"
                ));
            }
        }
        notes
    }
}

impl HostResults {
    fn store(&mut self, path: &OsStr, executable: bool, block: &Block) -> io::Result<()> {
        let path = inside(&self.folder, path)?;
        if self.writing.as_ref().is_none_or(|(open, _)| *open != path) {
            self.discard_partial();
            fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
            let mode = if executable { 0o777 } else { 0o666 };
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&path)?;
            self.writing = Some((path, file));
        }
        if let Some((_, file)) = &mut self.writing {
            file.write_all(&block::expand(block)?)?;
        }
        self.writing.take_if(|_| block.len < BLOCK_LEN);
        Ok(())
    }

    /// Half a result could be taken for a whole one.
    fn discard_partial(&mut self) {
        if let Some((path, _)) = self.writing.take() {
            let _ = fs::remove_file(path);
        }
    }
}
