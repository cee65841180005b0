//! One user's private world: a working folder, a home on each host, and a cluster key.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::{Cmd, Daemon, Host, binary, repository};

/// The user and group `nobody`.
const NOBODY: u32 = 65534;

/// A temporary folder in which commands run, away from the real user's keys, hosts and caches.
pub struct Sandbox {
    root: TempDir,
    drops_root: bool,
    key: OnceLock<PathBuf>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// A sandbox whose commands run as the user who runs the tests.
    pub fn new() -> Self {
        Self::create(false)
    }

    /// A sandbox whose commands run as `nobody` when root runs the tests. They may be unable to
    /// read the checkout, so bring files in with [`Sandbox::copy`].
    pub fn ordinary_user() -> Self {
        Self::create(rustix::process::geteuid().is_root())
    }

    fn create(drops_root: bool) -> Self {
        let root = TempDir::with_prefix("mpiproxy-test-").expect("cannot make a sandbox");
        let sandbox = Self {
            root,
            drops_root,
            key: OnceLock::new(),
        };
        sandbox.hand_over(sandbox.root.path());
        sandbox.make_folder(&sandbox.path(""));
        if drops_root {
            sandbox.make_folder(&sandbox.root.path().join("bin"));
            for name in ["mpihost", "mpiproxy"] {
                Cmd::new("cp")
                    .arg(binary(name))
                    .arg(sandbox.binary(name))
                    .succeeds();
            }
        }
        sandbox
    }

    fn hand_over(&self, path: &Path) {
        if self.drops_root {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("cannot give a file to nobody");
        }
    }

    fn make_folder(&self, folder: &Path) {
        if !folder.exists() {
            self.make_folder(folder.parent().expect("the sandbox exists"));
            fs::create_dir_all(folder).expect("cannot make a folder");
            self.hand_over(folder);
        }
    }

    /// The path of `mpihost` or `mpiproxy` that this sandbox's user can run.
    pub fn binary(&self, name: &str) -> PathBuf {
        if self.drops_root {
            self.root.path().join("bin").join(name)
        } else {
            binary(name)
        }
    }

    /// The path of `name` in the working folder, where commands start.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// Writes a file in the working folder, making its parents.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        self.make_folder(path.parent().expect("a file has a folder"));
        // A descriptor of ours could be copied by another test's fork, and would then make the
        // file "busy" to whoever executes it.
        Cmd::new("dd")
            .words("status=none")
            .arg(format!("of={}", path.display()))
            .stdin(contents.as_ref())
            .succeeds();
        self.hand_over(&path);
        path
    }

    /// Writes an executable file in the working folder.
    pub fn script(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write(name, contents);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).expect("cannot chmod");
        path
    }

    /// Copies a file, named from the root of the checkout, into the working folder.
    #[track_caller]
    pub fn copy(&self, source: impl AsRef<Path>) -> PathBuf {
        let source = repository().join(source);
        let contents =
            fs::read(&source).unwrap_or_else(|error| panic!("cannot read {source:?}: {error}"));
        self.write(source.file_name().expect("a file has a name"), contents)
    }

    /// Builds a C file, named from the root of the checkout, with `mpihost cc`. The program lands
    /// in the working folder under the file's name without `.c`.
    #[track_caller]
    pub fn compile(&self, source: impl AsRef<Path>) -> PathBuf {
        self.build(&self.copy(source))
    }

    /// Builds the program `name` in the working folder from C source text.
    #[track_caller]
    pub fn compile_text(&self, name: &str, source: &str) -> PathBuf {
        self.build(&self.write(format!("{name}.c"), source))
    }

    #[track_caller]
    fn build(&self, source: &Path) -> PathBuf {
        let program = source.with_extension("");
        self.mpihost()
            .words("cc -O1 -Wall -Werror -pthread -o")
            .arg(&program)
            .arg(source)
            .arg("-lm")
            .succeeds();
        program
    }

    /// The cluster key. It is made on first use, which starting a daemon is.
    pub fn key_file(&self) -> &Path {
        self.key.get_or_init(|| {
            let file = self.root.path().join("key");
            self.mpihost().arg("keygen").arg(&file).succeeds();
            file
        })
    }

    /// This machine, as a place to run commands.
    pub fn here(&self) -> Site<'_> {
        Site {
            sandbox: self,
            host: None,
        }
    }

    /// A test host, as a place to run commands.
    pub fn on<'a>(&'a self, host: &'a Host) -> Site<'a> {
        Site {
            sandbox: self,
            host: Some(host),
        }
    }

    /// [`Site::command`] on this machine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        self.here().command(program)
    }

    /// [`Site::mpihost`] on this machine.
    pub fn mpihost(&self) -> Cmd {
        self.here().mpihost()
    }

    /// [`Site::daemon`] on this machine.
    #[track_caller]
    pub fn daemon(&self) -> Daemon {
        self.here().daemon()
    }
}

/// A sandbox's user on one host.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    sandbox: &'a Sandbox,
    host: Option<&'a Host>,
}

impl Site<'_> {
    /// The user's home on this host. The XDG folders have their default places in it.
    pub fn home(self) -> PathBuf {
        let name = self.host.map_or("localhost", Host::name);
        self.sandbox.root.path().join("home").join(name)
    }

    /// Any program, in the working folder. `MPIPROXY_KEY_FILE` names the key once there is one.
    pub fn command(self, program: impl AsRef<OsStr>) -> Cmd {
        let Self { sandbox, host } = self;
        sandbox.make_folder(&self.home());
        // Cargo's library path for tests leads to a build of our library that users do not have.
        let unwanted = std::env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy();
            name.starts_with("XDG_") || name.starts_with("MPIPROXY_") || name == "LD_LIBRARY_PATH"
        });
        let mut command = unwanted
            .fold(Cmd::new(program), Cmd::env_remove)
            .env("HOME", self.home())
            .current_dir(sandbox.path(""));
        if let Some(key) = sandbox.key.get() {
            command = command.env("MPIPROXY_KEY_FILE", key);
        }
        if sandbox.drops_root {
            let (user, group) = (format!("--reuid={NOBODY}"), format!("--regid={NOBODY}"));
            command = command.under(["setpriv", &user, &group, "--clear-groups"]);
        }
        match host {
            Some(host) => command.under(host.entrance()),
            None => command,
        }
    }

    pub fn mpihost(self) -> Cmd {
        self.command(self.sandbox.binary("mpihost"))
    }

    /// The command of a daemon with the sandbox's key, to add flags to and give to
    /// [`Daemon::start`]. It takes a free loopback port on this machine, and the default port on a
    /// test host.
    pub fn mpiproxy(self) -> Cmd {
        self.sandbox.key_file();
        let command = self.command(self.sandbox.binary("mpiproxy"));
        match self.host {
            Some(_) => command,
            None => command.words("--listen 127.0.0.1:0"),
        }
    }

    /// A running daemon with default settings.
    #[track_caller]
    pub fn daemon(self) -> Daemon {
        Daemon::start(self.mpiproxy())
    }
}
