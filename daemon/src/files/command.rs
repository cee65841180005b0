//! Turns a program as the client describes it into a command for this host: its directory, its
//! environment and the file to run.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use wire::control::{Fault, Needs, Plan, Program};

use super::inspect;
use crate::gauge;
use crate::keeper::Command;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Whether a variable describes one host or one login, so that each host uses its own.
pub fn belongs_to_host(name: &OsStr) -> bool {
    const NAMES: [&str; 16] = [
        "DBUS_SESSION_BUS_ADDRESS",
        "DISPLAY",
        "HOME",
        "HOST",
        "HOSTNAME",
        "HOSTTYPE",
        "KRB5CCNAME",
        "LOGNAME",
        "MACHTYPE",
        "MAIL",
        "MPIPROXY_KEY_FILE",
        "SHELL",
        "TMPDIR",
        "USER",
        "WAYLAND_DISPLAY",
        "XAUTHORITY",
    ];
    let starts_with = |prefix: &str| name.as_bytes().starts_with(prefix.as_bytes());
    NAMES.iter().any(|known| name == *known) || starts_with("SSH_") || starts_with("XDG_")
}

/// One of a job's programs, on its way to a [`Command`].
pub(super) struct Setting<'a> {
    program: &'a Program,
    caller_directory: Option<&'a Path>,
    directory: PathBuf,
    env: BTreeMap<OsString, OsString>,
    /// For the user, if ranks start somewhere that they did not ask for.
    pub note: Option<String>,
}

impl<'a> Setting<'a> {
    pub fn new(plan: &'a Plan, program: &'a Program, stage: Option<&Path>) -> Result<Self, Fault> {
        let caller_directory = plan.directory.as_deref().map(Path::new);
        let mut note = None;
        let directory = match (&program.directory, stage.or(caller_directory)) {
            (Some(chosen), base) => {
                let chosen = base.unwrap_or(Path::new("/")).join(chosen);
                enterable(&chosen).map_err(|cause| {
                    Fault::new(format!("cannot start in {}: {cause}", chosen.display()))
                })?;
                chosen
            }
            (None, Some(base)) if enterable(base).is_ok() => base.to_owned(),
            (None, base) => {
                let home = env::home_dir().filter(|home| enterable(home).is_ok());
                let home = home.unwrap_or_else(|| "/".into());
                let base = base.unwrap_or(Path::new("your directory")).display();
                note = Some(format!(
                    "{base} is not there, so ranks start in {}",
                    home.display()
                ));
                home
            }
        };

        let own = env::vars_os().filter(|(name, _)| belongs_to_host(name) || name == "PATH");
        let mut env: BTreeMap<_, _> = own.chain(plan.environment.iter().cloned()).collect();
        // The caller's may go through a link, which the user wants to see.
        if caller_directory != Some(&directory) {
            env.insert("PWD".into(), directory.clone().into());
        }
        env.extend(program.env.iter().cloned());
        Ok(Self {
            program,
            caller_directory,
            directory,
            env,
            note,
        })
    }

    /// Finds a program that the client has not described.
    pub fn find(&self) -> Result<(PathBuf, Needs), Fault> {
        let command = &self.program.command;
        if command == gauge::COMMAND {
            // Keepers are forks of the daemon, so this holds even after an upgrade has replaced it.
            return Ok(("/proc/self/exe".into(), Needs::default()));
        }
        let name = command.display();
        let path = if command.as_bytes().contains(&b'/') {
            let bases = self.caller_directory.into_iter().chain([&*self.directory]);
            let path = bases
                .map(|base| base.join(command))
                .find(|path| path.exists());
            path.ok_or_else(|| Fault::missing(format!("cannot run {name}: no such file")))?
        } else {
            let chosen = self.program.search_path.iter();
            let base = self.caller_directory.unwrap_or(&self.directory);
            let own = env::var_os("PATH").unwrap_or_default();
            let folders = (chosen.map(|folder| base.join(folder)))
                .chain(self.job_path())
                .chain(env::split_paths(&own))
                .chain([self.directory.clone()]);
            self.look_up(command, folders).ok_or_else(|| {
                Fault::missing(format!(
                    "cannot run {name}: not found on PATH; install it there, \
                     or give the path of a file to ship, as in ./{name}"
                ))
            })?
        };
        if !is_runnable(&path) {
            return Err(Fault::unrunnable(format!(
                "cannot run {name}: it is not an executable file"
            )));
        }
        // A program may be executable without being readable.
        let needs = inspect::inspect(&path).unwrap_or_default().needs;
        Ok((path, needs))
    }

    /// Checks that this host has what a file needs.
    pub fn check(&self, file: &OsStr, needs: &Needs) -> Result<(), Fault> {
        let is_command = |name: &OsString| self.look_up(name, self.job_path()).is_some();
        inspect::check(needs, &self.directory, is_command)
            .map_err(|lack| Fault::unrunnable(format!("{} {lack}", file.display())))
    }

    /// The loader searches `shipped` before the user's folders, and `fallback` after them.
    pub fn into_command(
        mut self,
        path: PathBuf,
        needs: &Needs,
        shipped: Option<PathBuf>,
        fallback: Vec<PathBuf>,
    ) -> Command {
        let users = self.env.remove(OsStr::new(LIBRARY_PATH));
        let folders: Vec<OsString> = (shipped.map(Into::into).into_iter())
            .chain(users.filter(|users| !users.is_empty()))
            .chain(fallback.into_iter().map(Into::into))
            .collect();
        self.env
            .insert(LIBRARY_PATH.into(), folders.join(OsStr::new(":")));

        // Programs find their own files by this name, so it must lead to them.
        let command = &self.program.command;
        let on_path = || self.look_up(command, self.job_path()).as_ref() == Some(&path);
        let as_typed =
            self.directory.join(command) == path || command == gauge::COMMAND || on_path();
        let (path, mut args) = match (needs.shell, as_typed) {
            (true, _) => ("/bin/sh".into(), vec!["sh".into(), path.into()]),
            (false, true) => (path.into(), vec![command.clone()]),
            (false, false) => (path.clone().into(), vec![path.into()]),
        };
        args.extend(self.program.args.iter().cloned());
        Command {
            path,
            args,
            env: self.env.into_iter().collect(),
            directory: self.directory.into(),
            pmix: needs.pmix,
        }
    }

    fn job_path(&self) -> env::SplitPaths<'_> {
        let path = self.env.get(OsStr::new("PATH"));
        env::split_paths(path.map_or(OsStr::new("/bin:/usr/bin"), OsString::as_os_str))
    }

    fn look_up(&self, name: &OsStr, folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
        let mut paths = folders.map(|folder| self.directory.join(folder).join(name));
        paths.find(|path| is_runnable(path))
    }
}

pub fn is_runnable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

fn enterable(directory: &Path) -> std::io::Result<()> {
    Ok(rustix::fs::access(directory.join("."), Access::EXEC_OK)?)
}
