//! Turns the programs of a spawn into commands for this host. They take after the job's own.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pmi::exchange::Program;
use pmi::{Process, World};

use super::Stock;
use crate::files::is_runnable;
use crate::keeper::Command;

/// The most processes of one job on one host at a time, once it spawns.
const MAX_PROCESSES: usize = 4096;

impl Stock {
    /// This host's share of `world`, or why it cannot be started.
    pub(super) fn commands_for(
        &self,
        world: &World,
        programs: &[Program],
    ) -> Result<Vec<(Command, Vec<Process>)>, String> {
        let host = self.plan.name(self.host);
        if !self.may_spawn {
            return Err(format!("the job has ended on {host}"));
        } else if self.members.len() + world.ranks_on(self.host).count() > MAX_PROCESSES {
            return Err(format!(
                "{host} would run more than {MAX_PROCESSES} processes of the job"
            ));
        }
        let mut processes = vec![Vec::new(); programs.len()];
        for rank in world.ranks_on(self.host) {
            let list = processes.get_mut(world.places[rank as usize].program as usize);
            list.ok_or("a process has no program")?
                .push(world.first + rank);
        }
        let shares = programs
            .iter()
            .zip(processes)
            .filter(|(_, processes)| !processes.is_empty());
        let command = |(program, processes)| Ok((self.command_for(program, host)?, processes));
        shares.map(command).collect()
    }

    fn command_for(&self, program: &Program, host: &str) -> Result<Command, String> {
        let name = OsStr::from_bytes(&program.command);
        // The job's own program may have been shipped, and lie elsewhere on each host.
        let namesake = (self.commands.iter())
            .find(|(_, own)| Path::new(&own.path).file_name() == Path::new(name).file_name());
        let model = namesake.or(self.commands.first());
        let mut command = model
            .ok_or_else(|| format!("the job has not started on {host}"))?
            .1
            .clone();
        for (name, value) in &program.env {
            command.set(owned(name), owned(value));
        }
        if let Some(directory) = &program.directory {
            let directory = Path::new(&command.directory).join(owned(directory));
            if !directory.is_dir() {
                return Err(format!("{host} has no folder {}", directory.display()));
            }
            command.set("PWD".into(), directory.clone().into());
            command.directory = directory.into();
        }
        let is_as_typed =
            namesake.is_some_and(|&(index, _)| self.plan.programs[index as usize].command == name);
        match (is_as_typed, find(name, program, &command)) {
            (false, Some(path)) => command.path = path.into(),
            _ if namesake.is_some() => {}
            _ => return Err(format!("{host} has no program {}", name.display())),
        }
        command.args = vec![command.path.clone()];
        command
            .args
            .extend(program.args.iter().map(|arg| owned(arg)));
        Ok(command)
    }
}

fn find(name: &OsStr, program: &Program, command: &Command) -> Option<PathBuf> {
    let chosen = program.search_path.as_deref().map(OsStr::from_bytes);
    let path = command
        .env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map(|(_, path)| path.as_os_str());
    let lists = [chosen, path]
        .into_iter()
        .flatten()
        .filter(|_| !name.as_bytes().contains(&b'/'));
    let folders = lists.flat_map(env::split_paths).chain([PathBuf::new()]);
    let mut paths = folders.map(|folder| Path::new(&command.directory).join(folder).join(name));
    paths.find(|path| is_runnable(path))
}

fn owned(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}
