//! A job directory: staged inputs go in, and whatever ranks have written comes out.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use wire::control::{Report, credit_cost};

use super::block::{self, BLOCK_LEN};
use super::cache::Stamp;

/// Joins a path that came over the network to `folder`, unless it would lead out.
pub fn inside(folder: &Path, path: &OsStr) -> io::Result<PathBuf> {
    let mut components = Path::new(path).components();
    if path.is_empty() || !components.all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other("its name leads out of the job's folder"));
    }
    Ok(folder.join(path))
}

pub(super) struct Stage {
    directory: PathBuf,
    /// The inputs as they arrived. Those that still look so are not results.
    inputs: HashMap<PathBuf, Stamp>,
    /// What is yet to be looked at, relative to the directory.
    unvisited: Vec<PathBuf>,
    sending: Option<(PathBuf, File, bool)>,
    /// Whether some result could not be sent.
    pub kept: bool,
}

impl Stage {
    pub fn create(directory: PathBuf) -> io::Result<Self> {
        crate::folders::create_private(&directory)?;
        Ok(Self {
            directory,
            inputs: HashMap::new(),
            unvisited: vec![PathBuf::new()],
            sending: None,
            kept: false,
        })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn input_arrived(&mut self, path: PathBuf, file: &File) -> io::Result<()> {
        // Set back, so that a write within the same tick of the file system's clock shows.
        file.set_modified(SystemTime::now() - Duration::from_secs(3))?;
        self.inputs.insert(path, Stamp::of(&file.metadata()?));
        Ok(())
    }

    /// Reports results until `budget` is spent. Returns whether all have been.
    pub fn collect(&mut self, budget: u64, reports: &mut Vec<Report>) -> bool {
        let mut spent = 0;
        while spent < budget {
            let (path, outcome) = match self.sending.take() {
                Some((path, file, executable)) => {
                    let outcome = block::read(&file).map(|block| {
                        spent += credit_cost(block.bytes.len());
                        self.sending =
                            (block.len == BLOCK_LEN).then(|| (path.clone(), file, executable));
                        let path = path.clone().into();
                        reports.push(Report::Result {
                            path,
                            executable,
                            block,
                        });
                    });
                    (path, outcome)
                }
                None => match self.unvisited.pop() {
                    Some(path) => (path.clone(), self.visit(path)),
                    None => return true,
                },
            };
            // One note is enough: the client goes on to say where the rest is.
            if let Err(cause) = outcome
                && !std::mem::replace(&mut self.kept, true)
            {
                let path = path.display();
                reports.push(Report::Note(format!("cannot bring back {path}: {cause}")));
            }
        }
        false
    }

    fn visit(&mut self, path: PathBuf) -> io::Result<()> {
        let whole = self.directory.join(&path);
        let metadata = fs::symlink_metadata(&whole)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(whole)? {
                self.unvisited.push(path.join(entry?.file_name()));
            }
        } else if !metadata.is_file() {
            return Err(io::Error::other("it is neither a file nor a folder"));
        } else if self.inputs.get(&whole) != Some(&Stamp::of(&metadata)) {
            let executable = metadata.permissions().mode() & 0o100 != 0;
            self.sending = Some((path, File::open(whole)?, executable));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_its_folder() {
        let joined = |path: &str| inside(Path::new("/job"), path.as_ref()).ok();

        assert_eq!(joined("a/b"), Some("/job/a/b".into()));
        for path in ["", ".", "..", "/etc/x", "a/../../x"] {
            assert_eq!(joined(path), None, "{path}");
        }
    }
}
