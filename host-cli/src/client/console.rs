//! Writes the ranks' output, and our own notes between their lines.
//!
//! A thread does it, so that a reader that stalls holds up only the ranks that write: their
//! credit comes back once their bytes are written.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use mio::Waker;
use mpiproxy::folders::CannotWrite;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use wire::Rank;
use wire::control::{HostIndex, Plan, Stream, credit_cost};

use super::merge::{Merge, Piece};
use super::{Error, Output};

enum Item {
    Piece(HostIndex, Piece),
    Note(String),
    /// Write all that waits, and end the last line of standard error.
    FreshLine,
}

/// What the writing thread has to say.
pub enum Written {
    Credit(HostIndex, u64),
    /// From now on this file's output is dropped.
    Failed(CannotWrite),
    Finished,
}

/// The loop's side. Its thread starts with the first thing to write: many jobs have none.
pub struct Console {
    unstarted: Option<Writer>,
    items: Option<Sender<Item>>,
    written: Receiver<Written>,
    finished: bool,
    shares_stderr: bool,
}

impl Console {
    /// Creates the files that `output` asks for.
    pub fn new(plan: &Plan, output: &Output, waker: Arc<Waker>) -> Result<Self, Error> {
        let (items, queue) = crossbeam_channel::unbounded();
        let (tell, written) = crossbeam_channel::unbounded();
        let mut writer = Writer {
            queue,
            tell,
            waker,
            sinks: Vec::new(),
            stderr: 0,
            files: HashMap::new(),
            owed: vec![0; plan.hosts.len()],
            credit_step: u64::from(plan.window) / 4,
        };
        writer.open(plan, output)?;
        Ok(Self {
            shares_stderr: writer.stderr == 0,
            unstarted: Some(writer),
            items: Some(items),
            written,
            finished: false,
        })
    }

    pub fn write(&mut self, host: HostIndex, piece: Piece) -> io::Result<()> {
        self.send(Item::Piece(host, piece))
    }

    pub fn note(&mut self, text: String) -> io::Result<()> {
        self.send(Item::Note(text))
    }

    fn send(&mut self, item: Item) -> io::Result<()> {
        if let Some(items) = &self.items {
            let _ = items.send(item);
            if let Some(writer) = self.unstarted.take() {
                thread::Builder::new()
                    .name("output".into())
                    .spawn(|| writer.run())?;
            }
        }
        Ok(())
    }

    /// Says that nothing more will come. With `fresh_line`, the caller has a message to add.
    pub fn close(&mut self, fresh_line: bool) {
        if let Some(items) = self.items.take().filter(|_| fresh_line) {
            let _ = items.send(Item::FreshLine);
        }
        self.finished |= self.unstarted.take().is_some();
    }

    /// Whether standard error is the same file as standard output.
    pub fn shares_stderr(&self) -> bool {
        self.shares_stderr
    }

    /// Whether it is closed and everything is written.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn next_written(&mut self) -> Option<Written> {
        let written = self.written.try_recv().ok()?;
        self.finished |= matches!(written, Written::Finished);
        Some(written)
    }
}

/// A file that output goes to. Standard output and error are one sink if they are one file.
struct Sink {
    /// `None` for the standard streams.
    file: Option<(PathBuf, File)>,
    merge: Merge,
    /// By stream.
    failed: [bool; 2],
}

struct Writer {
    queue: Receiver<Item>,
    tell: Sender<Written>,
    waker: Arc<Waker>,
    /// The first is standard output's.
    sinks: Vec<Sink>,
    stderr: usize,
    files: HashMap<(Rank, Stream), usize>,
    /// By host, credit that is not yet worth a message.
    owed: Vec<u64>,
    credit_step: u64,
}

impl Writer {
    fn open(&mut self, plan: &Plan, output: &Output) -> Result<(), CannotWrite> {
        let sink = |file, is_terminal| Sink {
            file,
            merge: Merge::new(output.tag, is_terminal),
            failed: [false; 2],
        };
        let identity = |fd| {
            rustix::fs::fstat(fd)
                .ok()
                .map(|stat| (stat.st_dev, stat.st_ino))
        };
        self.stderr = usize::from(identity(stdout()) != identity(stderr()));
        for &fd in &[stdout(), stderr()][..=self.stderr] {
            self.sinks.push(sink(None, rustix::termios::isatty(fd)));
        }
        let patterns = [
            (Stream::Stdout, &output.stdout_pattern),
            (Stream::Stderr, &output.stderr_pattern),
        ];
        let mut opened = HashMap::new();
        for (stream, pattern) in patterns {
            let Some(pattern) = pattern else { continue };
            mpiproxy::raise_file_limit();
            for (rank, host) in
                (0..plan.size()).filter_map(|rank| Some((rank, plan.host_of(rank)?)))
            {
                let path = expand(pattern, rank, plan.name(host));
                if !opened.contains_key(&path) {
                    let file = create(&path).map_err(CannotWrite::at(&path))?;
                    opened.insert(path.clone(), self.sinks.len());
                    self.sinks.push(sink(Some((path.clone(), file)), false));
                }
                self.files.insert((rank, stream), opened[&path]);
            }
        }
        Ok(())
    }

    fn run(mut self) {
        let mut held = Vec::new();
        loop {
            held.retain(|&sink: &usize| self.sinks[sink].merge.deadline().is_some());
            let deadlines = held
                .iter()
                .filter_map(|&sink| self.sinks[sink].merge.deadline());
            let item = match deadlines.min() {
                Some(deadline) => self.queue.recv_deadline(deadline),
                None => self.queue.recv().map_err(RecvTimeoutError::from),
            };
            match item {
                Ok(Item::Piece(host, piece)) => {
                    let sink = self.take(host, piece);
                    held.extend((!held.contains(&sink)).then_some(sink));
                }
                Ok(Item::Note(text)) => self.note(&text),
                Ok(Item::FreshLine) => {
                    self.step(self.stderr, Merge::finish);
                    self.step(self.stderr, |merge, _, out| merge.break_line(out));
                }
                Err(RecvTimeoutError::Timeout) => held
                    .iter()
                    .for_each(|&sink| self.step(sink, Merge::release)),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        held.iter().for_each(|&sink| self.step(sink, Merge::finish));
        self.say(Written::Finished);
    }

    /// Returns the sink that the piece went to.
    fn take(&mut self, host: HostIndex, piece: Piece) -> usize {
        let standard = if piece.stream == Stream::Stdout {
            0
        } else {
            self.stderr
        };
        let sink = *self
            .files
            .get(&(piece.rank, piece.stream))
            .unwrap_or(&standard);
        let len = piece.bytes.len();
        self.step(sink, |merge, now, out| merge.push(now, piece, out));
        let owed = &mut self.owed[host as usize];
        *owed += if len > 0 { credit_cost(len) } else { 0 };
        if *owed >= self.credit_step {
            let credit = std::mem::take(owed);
            self.say(Written::Credit(host, credit));
        }
        sink
    }

    fn note(&mut self, text: &str) {
        self.step(self.stderr, |merge, _, out| merge.break_line(out));
        let _ = write_all(stderr(), format!("mpihost: {text}\n").as_bytes());
    }

    /// Writes what a step of a sink's merge lets out.
    fn step(&mut self, sink: usize, step: impl FnOnce(&mut Merge, Instant, &mut Vec<Piece>)) {
        let mut out = Vec::new();
        step(&mut self.sinks[sink].merge, Instant::now(), &mut out);
        for piece in out {
            let Sink { file, failed, .. } = &mut self.sinks[sink];
            let (path, fd) = match (&*file, piece.stream) {
                (Some((path, file)), _) => (path.as_path(), file.as_fd()),
                (None, Stream::Stdout) => (Path::new("standard output"), stdout()),
                (None, Stream::Stderr) => (Path::new("standard error"), stderr()),
            };
            let failed = &mut failed[piece.stream as usize];
            if !*failed && let Err(cause) = write_all(fd, &piece.bytes) {
                *failed = true;
                let failure = CannotWrite::at(path)(cause);
                self.say(Written::Failed(failure));
            }
        }
    }

    fn say(&self, written: Written) {
        let _ = self.tell.send(written);
        let _ = self.waker.wake();
    }
}

/// Another process may have made the descriptor non-blocking.
fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => {
                _ = rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)
}

fn expand(pattern: &Path, rank: Rank, host: &str) -> PathBuf {
    let (mut rest, mut path) = (pattern.as_os_str().as_bytes(), Vec::new());
    loop {
        let (text, tail) = match rest {
            [] => return OsString::from_vec(path).into(),
            [b'%', b'r', tail @ ..] => (rank.to_string().into_bytes(), tail),
            [b'%', b'h', tail @ ..] => (host.replace('/', "_").into_bytes(), tail),
            [byte @ b'%', b'%', tail @ ..] | [byte, tail @ ..] => (vec![*byte], tail),
        };
        path.extend(text);
        rest = tail;
    }
}
