//! Lists the files that a job's hosts may need: programs, their libraries, and staged inputs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use mpiproxy::files::inspect::{self, Inspection};
use wire::control::{Input, InputKind, Needs, Shipment};

use super::plan::narrow;
use super::{Error, Program, libraries};
use crate::toolchain::is_program;

/// The list must fit in one message.
const MAX_INPUTS: usize = 200_000;
const MAX_INPUT_NAMES: usize = wire::control::MAX_MESSAGE / 2;

#[derive(Default)]
pub struct Manifest {
    pub shipments: Vec<Shipment>,
    pub inputs: Vec<Input>,
    /// What each name in the job directory is a copy of.
    origins: HashMap<PathBuf, PathBuf>,
    name_bytes: usize,
}

impl Manifest {
    /// Returns the numbers of the program's files: none if it is for hosts to find.
    pub fn add_program(
        &mut self,
        program: &Program,
        environment: &[(OsString, OsString)],
    ) -> Result<Vec<u32>, Error> {
        let command = Path::new(&program.command);
        let elsewhere = program
            .directory
            .as_ref()
            .map(|directory| directory.join(command));
        let mut paths = [command.to_owned()].into_iter().chain(elsewhere);
        let is_path = program.command.as_encoded_bytes().contains(&b'/');
        let Some(path) = paths.find(|path| is_path && path.exists()) else {
            return Ok(Vec::new());
        };
        let unrunnable = |path: &Path| {
            let path = path.to_owned();
            |cause| Error::Program { path, cause }
        };
        let (path, found) = examine(&path).map_err(unrunnable(command))?;
        let mut variables = environment.iter().chain(&program.env);
        let search_path = variables.rfind(|(name, _)| name == "LD_LIBRARY_PATH");
        let libraries = libraries::find(&path, &found, search_path.map(|(_, value)| value));
        let files = [(path, found.needs)].into_iter().chain(libraries);
        files
            .map(|(path, needs)| self.add(&path, needs).map_err(unrunnable(&path)))
            .collect()
    }

    fn add(&mut self, path: &Path, needs: Needs) -> io::Result<u32> {
        if let Some(known) = self.shipments.iter().position(|known| known.path == path) {
            return Ok(narrow(known));
        }
        let cache = mpiproxy::folders::cache().map_err(io::Error::other)?;
        let (len, hash) = mpiproxy::files::fingerprint(&cache, path)?;
        self.shipments.push(Shipment {
            path: path.into(),
            len,
            hash,
            needs,
        });
        Ok(narrow(self.shipments.len() - 1))
    }

    /// A path within the current directory keeps its place, so that the program's arguments need
    /// no change. Any other goes to the top, under its last name.
    pub fn stage(&mut self, path: &Path) -> Result<(), Error> {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        let name: PathBuf = match parts
            .clone()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            true => parts.collect(),
            false => path.file_name().unwrap_or_default().into(),
        };
        let mut pending = vec![(path.to_owned(), name)];
        while let Some((origin, name)) = pending.pop() {
            let staged = self.stage_one(&origin, &name, &mut pending);
            staged.map_err(|cause| Error::Stage {
                path: origin,
                cause,
            })?;
        }
        Ok(())
    }

    /// Links are followed. The kernel's limit on links in one path ends a circle of them.
    fn stage_one(
        &mut self,
        origin: &Path,
        name: &Path,
        pending: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<()> {
        let metadata = fs::metadata(origin)?;
        let kind = if metadata.is_dir() {
            for entry in fs::read_dir(origin)? {
                let entry = entry?;
                pending.push((entry.path(), name.join(entry.file_name())));
            }
            InputKind::Folder
        } else if metadata.is_file() {
            // Now, rather than when half of it has been sent.
            fs::File::open(origin)?;
            let executable = metadata.permissions().mode() & 0o100 != 0;
            InputKind::File {
                len: metadata.len(),
                executable,
            }
        } else {
            return Err(io::Error::other("it is neither a file nor a folder"));
        };
        if let Some(other) = self.origins.get(name) {
            let mergeable = other.is_dir() && metadata.is_dir();
            if mergeable || fs::canonicalize(other)? == fs::canonicalize(origin)? {
                return Ok(());
            }
            let other = other.display();
            return Err(io::Error::other(format!(
                "{other} has the same name; rename one"
            )));
        }
        self.name_bytes += name.as_os_str().len();
        if self.inputs.len() == MAX_INPUTS || self.name_bytes > MAX_INPUT_NAMES {
            return Err(io::Error::other(format!(
                "the limit is {MAX_INPUTS} files, with {} MiB of names; stage an archive",
                MAX_INPUT_NAMES >> 20
            )));
        }
        if !name.as_os_str().is_empty() {
            self.origins.insert(name.to_owned(), origin.to_owned());
            self.inputs.push(Input {
                path: name.into(),
                kind,
            });
        }
        Ok(())
    }

    /// Where each file is read from, by its number.
    pub fn sources(&self) -> Vec<PathBuf> {
        let shipments = self
            .shipments
            .iter()
            .map(|shipment| (&shipment.path).into());
        let inputs = self
            .inputs
            .iter()
            .map(|input| self.origins[Path::new(&input.path)].clone());
        shipments.chain(inputs).collect()
    }
}

/// Returns the absolute path, with links kept: a virtual environment lives in them.
fn examine(path: &Path) -> io::Result<(PathBuf, Inspection)> {
    if !is_program(&fs::metadata(path)?) {
        return Err(io::Error::other("it is not an executable file"));
    }
    Ok((std::path::absolute(path)?, inspect::inspect(path)?))
}
