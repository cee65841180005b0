//! One ssh session with a host, in which `remote.sh` runs; and many of them at once.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, bail};
use mpihost::hosts::Host;

const SCRIPT: &str = include_str!("remote.sh");

/// Bounds our processes, and the logins at a jump host.
const SESSIONS_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Ssh {
    /// The command that logs in to a host, with any flags of its own
    #[arg(
        long = "ssh",
        value_name = "COMMAND",
        env = "MPIPROXY_SSH",
        default_value = "ssh"
    )]
    command: String,
}

impl Ssh {
    /// Logs in to `host` and calls the script's `function`, for that host's daemon.
    pub fn call(&self, host: &Host, function: &str, arguments: &[&str]) -> Result<Session> {
        let words = shlex::split(&self.command).unwrap_or_default();
        let Some((program, flags)) = words.split_first() else {
            bail!("--ssh {:?} is not a command", self.command);
        };
        let destination = match &host.user {
            Some(user) => format!("{user}@{}", host.name),
            None => host.name.clone(),
        };
        // The first value of an option counts, so the user's own flags win.
        let mut child = Command::new(program)
            .args(flags)
            .args(["-T", "-oConnectTimeout=10", "-oServerAliveInterval=10"])
            .args([&destination, "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;

        let mut errors = child.stderr.take().expect("it is piped");
        let mut session = Session {
            input: child.stdin.take(),
            output: BufReader::new(child.stdout.take().expect("it is piped")),
            errors: Some(thread::spawn(move || {
                let mut bytes = Vec::new();
                let _ = errors.by_ref().take(1 << 16).read_to_end(&mut bytes);
                let _ = io::copy(&mut errors, &mut io::sink());
                bytes
            })),
            child,
        };
        let (name, port) = host.identity();
        let folder = format!("{name}-{port}");
        let call = shlex::try_join([function, &folder].iter().chain(arguments).copied())?;
        // One compound command: the shell has read all of it before any of it reads our data.
        session.send(format!("{{\n{SCRIPT}\n{call}\nexit\n}}\n").as_bytes());
        Ok(session)
    }
}

pub struct Session {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    errors: Option<JoinHandle<Vec<u8>>>,
}

impl Session {
    /// If the session has ended, the next [`Session::answer`] says why.
    pub fn send(&mut self, bytes: &[u8]) {
        if let Some(input) = &mut self.input {
            let _ = input.write_all(bytes);
        }
    }

    pub fn end_input(&mut self) {
        self.input = None;
    }

    /// The script's next line, or else what ssh and the script said on stderr.
    pub fn answer(&mut self) -> Result<String> {
        for line in self.output.by_ref().split(b'\n') {
            if let Some((_, answer)) = String::from_utf8_lossy(&line?).split_once("mpiproxy: ") {
                return Ok(answer.to_owned());
            }
        }
        self.end_input();
        let status = self.child.wait()?;
        let errors = self.errors.take().and_then(|reader| reader.join().ok());
        let errors = String::from_utf8_lossy(&errors.unwrap_or_default()).into_owned();
        let lines: Vec<_> = errors
            .lines()
            .map(|line| line.trim().replace(char::is_control, " "))
            .filter(|line| !line.is_empty())
            .collect();
        Err(match (status.code(), lines.join("; ")) {
            (_, text) if text.is_empty() => anyhow!("ssh ended without an answer ({status})"),
            (Some(255), text) => anyhow!("ssh failed: {text}"),
            (_, text) => anyhow!(text),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The script ends when its input does.
        self.end_input();
        let _ = self.child.wait();
    }
}

/// Runs `visit` for all hosts side by side, and returns the results in their order.
pub fn in_parallel<T: Send>(hosts: &[Host], visit: impl Fn(&Host) -> T + Sync) -> Vec<T> {
    let mut results: Vec<Option<T>> = hosts.iter().map(|_| None).collect();
    let queue = Mutex::new(hosts.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..hosts.len().min(SESSIONS_AT_ONCE) {
            scope.spawn(|| {
                while let Some((host, result)) = next() {
                    *result = Some(visit(host));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_whose_job_ends_during_up_is_not_stopped_without_a_successor() {
        let state = tempfile::tempdir().unwrap();
        let story = r#"
            is_running() { true; }
            is_busy() { [ -z "${asked-}" ] && asked=yes; }
            stop() { say stopped; }
            echo newer 1 | up host key"#;

        let output = Command::new("sh")
            .args(["-c", &format!("{SCRIPT}{story}")])
            .env("XDG_STATE_HOME", state.path())
            .output()
            .unwrap();

        let said = String::from_utf8_lossy(&output.stdout);
        let after_greeting: Vec<_> = said.lines().skip(1).collect();
        assert_eq!(after_greeting, ["mpiproxy: busy"]);
    }
}
