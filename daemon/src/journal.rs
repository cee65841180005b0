//! The file in which a detached job's first host keeps its output and its outcome, for `attach`.
//!
//! The file starts with a header of fixed length, in which the outcome is filled in at the end, so
//! that a full disk leaves room to say so. Entries follow. The writer holds a lock on it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use mio::Waker;
use wire::control::{Fault, HostIndex, JobId, credit_cost};
use wire::inspect::{Entry, Page};

use crate::folders::{self, CannotWrite};

const FORMAT: &[u8] = b"mpiproxy-journal-1\n";
const HEADER_LEN: usize = 1024;
const MAX_FAILURE_LEN: usize = 900;
const PAGE_LEN: u64 = 1 << 20;
/// How long a journal is kept after its job has ended.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// What the writing thread has to say.
pub enum Written {
    /// The file is there to be read, unless `Failed` came first.
    Opened,
    Credit(HostIndex, u64),
    /// From now on entries are dropped.
    Failed(CannotWrite),
    Closed,
}

enum Item {
    Entry(HostIndex, Entry),
    End(Option<Fault>),
    Discard,
}

/// The loop's handle on the thread that writes one job's journal.
pub struct Journal {
    items: Sender<Item>,
    written: Receiver<Written>,
}

impl Journal {
    pub fn start(folder: &Path, job: JobId, waker: Arc<Waker>) -> io::Result<Self> {
        let (items, queue) = crossbeam_channel::unbounded();
        let (tell, written) = crossbeam_channel::unbounded();
        let path = path_of(folder, job);
        let say = move |news| {
            let _ = tell.send(news);
            let _ = waker.wake();
        };
        thread::Builder::new()
            .name("journal".into())
            .spawn(move || write(&path, &queue, say))?;
        Ok(Self { items, written })
    }

    /// Output earns `host` a [`Written::Credit`] once it is written.
    pub fn add(&self, host: HostIndex, entry: Entry) {
        let _ = self.items.send(Item::Entry(host, entry));
    }

    pub fn end(&self, failure: Option<Fault>) {
        let _ = self.items.send(Item::End(failure));
    }

    /// Removes the journal of a job whose id nobody was told.
    pub fn discard(&self) {
        let _ = self.items.send(Item::Discard);
    }

    pub fn next_written(&self) -> Option<Written> {
        self.written.try_recv().ok()
    }
}

fn path_of(folder: &Path, job: JobId) -> PathBuf {
    folder.join(job.to_string())
}

fn write(path: &Path, queue: &Receiver<Item>, say: impl Fn(Written)) {
    let fail = |cause| say(Written::Failed(CannotWrite::at(path)(cause)));
    let mut file = create(path).map_err(fail).ok();
    say(Written::Opened);
    let mut is_whole = true;
    for item in queue {
        match item {
            Item::Entry(host, entry) => {
                let bytes = postcard::to_stdvec(&entry).expect("every entry can be serialised");
                if let Some(file) = file.as_mut().filter(|_| is_whole) {
                    is_whole = file.write_all(&bytes).map_err(fail).is_ok();
                }
                if let Entry::Output { bytes, .. } = entry
                    && !bytes.is_empty()
                {
                    say(Written::Credit(host, credit_cost(bytes.len())));
                }
            }
            Item::End(failure) => {
                let written = file.map(|file| file.write_all_at(&header(Some(failure)), 0));
                written.transpose().map_err(fail).ok();
                break;
            }
            Item::Discard => {
                let _ = fs::remove_file(path);
                break;
            }
        }
    }
    say(Written::Closed);
}

fn create(path: &Path) -> io::Result<File> {
    let folder = path.parent().expect("a journal lies in a folder");
    folders::create_private(folder)?;
    let mut file = File::create_new(path)?;
    file.lock()?;
    file.write_all(&header(None))?;
    for old in fs::read_dir(folder)?.flatten() {
        let age = old.metadata().and_then(|metadata| metadata.modified());
        if age.is_ok_and(|since| since.elapsed().is_ok_and(|age| age > LIFETIME))
            && File::open(old.path()).is_ok_and(|old| old.try_lock_shared().is_ok())
        {
            let _ = fs::remove_file(old.path());
        }
    }
    Ok(file)
}

fn header(mut end: Option<Option<Fault>>) -> Vec<u8> {
    if let Some(Some(Fault { text, .. })) = &mut end {
        text.truncate(text.floor_char_boundary(MAX_FAILURE_LEN));
    }
    let mut header = postcard::to_extend(&end, FORMAT.to_vec()).expect("a vector has room");
    header.resize(HEADER_LEN, 0);
    header
}

/// Reads a job's journal from `offset`. `None` if there is none. This blocks.
pub fn read(folder: &Path, job: JobId, offset: u64) -> Option<Page> {
    let file = File::open(path_of(folder, job)).ok()?;
    Some(read_page(file, offset).unwrap_or_else(|cause| Page {
        bytes: Vec::new(),
        end: Some(Some(Fault::new(format!(
            "the job's first host cannot read its journal: {cause}"
        )))),
    }))
}

fn read_page(mut file: File, offset: u64) -> io::Result<Page> {
    let mut end = None;
    if file.try_lock_shared().is_ok() {
        let mut header = [0; HEADER_LEN];
        file.read_exact(&mut header)?;
        let stored = (header.strip_prefix(FORMAT))
            .and_then(|rest| postcard::from_bytes::<Option<Option<Fault>>>(rest).ok())
            .ok_or_else(|| io::Error::other("it is damaged, or of a later release"))?;
        let cut_short = Fault::new("the daemon on the job's first host died, which ended the job");
        end = Some(stored.unwrap_or(Some(cut_short)));
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset.saturating_add(HEADER_LEN as u64)))?;
    file.take(PAGE_LEN).read_to_end(&mut bytes)?;
    Ok(Page { bytes, end })
}
