//! Commands with deadlines, and running processes whose output can be watched.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{PATIENCE, Signal, poll};

/// Tests that a script starts in the background ignore SIGINT, and children would inherit that.
/// A handler is not inherited, so they get the default, as in a terminal.
fn restore_interrupt() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let always = Arc::new(true.into());
        signal_hook::flag::register_conditional_default(Signal::INT.as_raw(), always)
            .expect("cannot handle SIGINT");
    });
}

/// A command to run. Unlike [`Command`], it is built by value and never waits without a limit.
#[derive(Clone)]
#[must_use]
pub struct Cmd {
    /// Programs that change the host or the user and then run the rest of their arguments.
    wrappers: Vec<OsString>,
    words: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    folder: Option<PathBuf>,
    input: Vec<u8>,
    timeout: Duration,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            wrappers: Vec::new(),
            words: vec![program.as_ref().to_owned()],
            env: Vec::new(),
            folder: None,
            input: Vec::new(),
            timeout: PATIENCE,
        }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words
            .extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Adds each word of `line` as an argument. There is no quoting.
    pub fn words(self, line: impl AsRef<str>) -> Self {
        self.args(line.as_ref().split_whitespace())
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env
            .push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = Some(folder.as_ref().to_owned());
        self
    }

    /// What [`Cmd::run`] writes to standard input before closing it.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// The limit of each wait, in place of [`PATIENCE`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs the command through `wrapper`, such as `taskset -c 0`, outside any earlier wrapper.
    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrappers.splice(
            0..0,
            wrapper.into_iter().map(|word| word.as_ref().to_owned()),
        );
        self
    }

    /// The same command for a test that sets up the streams itself.
    pub fn to_std(&self) -> Command {
        restore_interrupt();
        let mut words = self.wrappers.clone();
        if let (Some(folder), false) = (&self.folder, words.is_empty()) {
            // Entering a mount namespace forgets the current folder.
            words.extend(["env".into(), "--chdir".into(), folder.into()]);
        }
        words.extend_from_slice(&self.words);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    /// Starts the command with its standard input open.
    #[track_caller]
    pub fn spawn(self) -> Process {
        let line = self
            .words
            .join(OsStr::new(" "))
            .to_string_lossy()
            .into_owned();
        let started = Instant::now();
        let mut child = self
            .to_std()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        Process {
            line,
            started,
            timeout: self.timeout,
            stdin: child.stdin.take(),
            stdout: Capture::start(child.stdout.take().expect("piped")),
            stderr: Capture::start(child.stderr.take().expect("piped")),
            child,
        }
    }

    /// Runs the command to its end, whatever its status.
    #[track_caller]
    pub fn run(mut self) -> Output {
        let input = std::mem::take(&mut self.input);
        let mut process = self.spawn();
        let mut stdin = process.stdin.take().expect("piped");
        // A command is free to exit without reading.
        thread::spawn(move || stdin.write_all(&input).ok());
        process.wait()
    }

    /// Runs the command and insists on status 0.
    #[track_caller]
    pub fn succeeds(self) -> Output {
        let output = self.run();
        assert_eq!(output.code, 0, "{output}");
        output
    }

    /// Runs the command and insists that it fails with `message` on standard error.
    #[track_caller]
    pub fn fails_with(self, message: &str) -> Output {
        let output = self.run();
        assert!(
            output.code != 0 && output.stderr.contains(message),
            "expected a failure that says {message:?}, but {output}"
        );
        output
    }
}

/// How a command ended. Its `Display` is a report for assertions.
#[derive(Clone, Debug)]
pub struct Output {
    line: String,
    /// The status as a shell reports it: 128 plus the number of a fatal signal.
    pub code: i32,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Output {
    /// The lines of standard output, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let streams = report(&self.stdout, &self.stderr);
        write!(
            f,
            "`{}` ended with status {}{streams}",
            self.line, self.code
        )
    }
}

fn report(stdout: &str, stderr: &str) -> String {
    let tail =
        |text: &str| text[text.floor_char_boundary(text.len().saturating_sub(6000))..].to_owned();
    format!(
        "\n--- stdout\n{}\n--- stderr\n{}",
        tail(stdout),
        tail(stderr)
    )
}

/// A running command. Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    line: String,
    started: Instant,
    timeout: Duration,
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        crate::signal(self.id(), signal);
    }

    pub fn is_running(&self) -> bool {
        crate::is_running(self.id())
    }

    #[track_caller]
    pub fn write_stdin(&mut self, bytes: impl AsRef<[u8]>) {
        let stdin = self.stdin.as_mut().expect("standard input is closed");
        stdin
            .write_all(bytes.as_ref())
            .expect("cannot write to standard input");
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until standard output contains `text`, and returns all of it so far.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        self.wait_for(&self.stdout, text, |all| all.contains(text))
    }

    /// Waits until standard error contains `text`, and returns all of it so far.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        self.wait_until_stderr(text, |all| all.contains(text))
    }

    #[track_caller]
    pub(crate) fn wait_until_stderr(&self, what: &str, found: impl Fn(&str) -> bool) -> String {
        self.wait_for(&self.stderr, what, found)
    }

    /// Waits for `count` whole lines of standard output, and returns them.
    #[track_caller]
    pub fn wait_for_lines(&self, count: usize) -> Vec<String> {
        let what = format!("{count} lines");
        let all = self.wait_for(&self.stdout, &what, |all| {
            all.matches('\n').count() >= count
        });
        all.lines().take(count).map(str::to_owned).collect()
    }

    #[track_caller]
    fn wait_for(&self, stream: &Capture, what: &str, found: impl Fn(&str) -> bool) -> String {
        poll(self.timeout, || {
            (stream.is_closed() || found(&stream.text())).then_some(())
        });
        let all = stream.text();
        assert!(found(&all), "`{}` never printed {what:?}", self.line);
        all
    }

    /// Waits until the process has exited and its output has ended.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let status = poll(self.timeout, || self.child.try_wait().expect("cannot wait"));
        let elapsed = self.started.elapsed();
        let Some(status) = status else {
            panic!("`{}` still runs after {:?}", self.line, self.timeout);
        };
        let closed = || (self.stdout.is_closed() && self.stderr.is_closed()).then_some(());
        assert!(
            poll(self.timeout, closed).is_some(),
            "`{}` left a process behind that holds its output open",
            self.line
        );
        Output {
            line: self.line.clone(),
            code: status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap_or_default()),
            stdout: self.stdout(),
            stdout_bytes: self.stdout.bytes(),
            stderr: self.stderr(),
            elapsed,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has ended already.
        self.child.kill().ok();
        self.child.wait().ok();
        let (stdout, stderr) = (self.stdout(), self.stderr());
        if thread::panicking() && !(stdout.is_empty() && stderr.is_empty()) {
            eprintln!("=== `{}`{}", self.line, report(&stdout, &stderr));
        }
    }
}

/// Everything that a pipe has yielded so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(len @ 1..) = pipe.read(&mut chunk) {
                sink.lock()
                    .expect("no holder panics")
                    .extend_from_slice(&chunk[..len]);
            }
        });
        Self { bytes, reader }
    }

    fn bytes(&self) -> Vec<u8> {
        self.bytes.lock().expect("no holder panics").clone()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }
}
