//! One job's mapping on one host. The daemon creates it and ranks open it.
//!
//! It is a memfd sealed against resizing: no file is left behind, a small `/dev/shm` does not
//! matter, and no rank can shrink it under the others.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags};

use crate::MAX_RANKS;
use crate::layout::Layout;
use crate::seat::{Phase, Seat};

/// Changes with the layout, or with what ranks and daemons say through it.
const MAGIC: [u8; 8] = *b"mpiprox1";

#[derive(Debug, thiserror::Error)]
pub enum RegionError {
    #[error(
        "cannot run {0} ranks of one job on one host: the limit is {MAX_RANKS}; \
         use fewer ranks or add a host"
    )]
    RankCount(usize),
    #[error(
        "the job's shared memory was made by another version of mpiproxy; \
         rebuild the program against this one"
    )]
    Foreign,
    #[error("cannot map the job's shared memory: {0}")]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub struct Region {
    file: File,
    map: MmapRaw,
    layout: Layout,
}

impl Region {
    /// Makes a region with seats for `ranks`, and stores `info` for them to read.
    pub fn create(ranks: usize, info: &[u8]) -> Result<Self, RegionError> {
        let count = u8::try_from(ranks).map_err(|_| RegionError::RankCount(ranks))?;
        let layout = checked_layout(count)?;
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file =
            File::from(rustix::fs::memfd_create("mpiproxy", flags).map_err(io::Error::from)?);
        file.set_len((layout.info() + info.len()) as u64)?;
        file.write_all_at(&[&MAGIC[..], &[count]].concat(), 0)?;
        file.write_all_at(info, layout.info() as u64)?;
        let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
        rustix::fs::fcntl_add_seals(&file, seals).map_err(io::Error::from)?;
        let region = Self::map(file, layout)?;
        // Another job's keeper, forked from the daemon, must not keep this memory alive.
        region.map.advise(memmap2::Advice::DontFork)?;
        Ok(region)
    }

    /// Opens a region by the path of a descriptor that holds it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, RegionError> {
        Self::from_file(File::options().read(true).write(true).open(path)?)
    }

    /// Maps a region that another process created.
    pub fn from_file(file: File) -> Result<Self, RegionError> {
        let mut preamble = [0; MAGIC.len() + 1];
        file.read_exact_at(&mut preamble, 0)?;
        let [magic @ .., count] = preamble;
        let sealed =
            rustix::fs::fcntl_get_seals(&file).is_ok_and(|s| s.contains(SealFlags::SHRINK));
        if magic != MAGIC || !sealed {
            return Err(RegionError::Foreign);
        }
        Self::map(file, checked_layout(count)?)
    }

    fn map(file: File, layout: Layout) -> Result<Self, RegionError> {
        let map = MmapRaw::map_raw(&file)?;
        if map.len() < layout.info() {
            return Err(RegionError::Foreign);
        }
        // A core dump would otherwise bring every untouched page into being.
        map.advise(memmap2::Advice::DontDump)?;
        Ok(Self { file, map, layout })
    }

    pub fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    /// What the daemon stored at creation.
    pub fn info(&self) -> io::Result<Vec<u8>> {
        let mut info = vec![0; self.map.len() - self.layout.info()];
        self.file
            .read_exact_at(&mut info, self.layout.info() as u64)?;
        Ok(info)
    }

    /// How far the rank in `seat` has come.
    pub fn phase(&self, seat: usize) -> Phase {
        self.seat(seat).phase()
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn seat(&self, seat: usize) -> &Seat {
        // SAFETY: the layout puts each seat inside the mapping, aligned. A seat is all atomics, so
        // any bytes are valid and other processes may change them.
        unsafe { &*self.map.as_ptr().add(self.layout.seat(seat)).cast() }
    }

    pub(crate) fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.map.len());
        let start = self.map.as_mut_ptr().wrapping_add(range.start);
        Span {
            start: NonNull::new(start).expect("mappings are not at null"),
            len: range.len(),
            _region: Arc::clone(self),
        }
    }
}

impl AsFd for Region {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn checked_layout(ranks: u8) -> Result<Layout, RegionError> {
    match usize::from(ranks) {
        ranks @ 1..=MAX_RANKS => Ok(Layout::new(ranks)),
        ranks => Err(RegionError::RankCount(ranks)),
    }
}

/// A part of a region, which it keeps mapped.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    start: NonNull<u8>,
    len: usize,
    _region: Arc<Region>,
}

// SAFETY: the memory is shared with other processes anyway, and belongs to no thread.
unsafe impl Send for Span {}

impl Span {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The address of `len` bytes at `offset`, which must lie inside.
    #[inline]
    pub fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start.as_ptr().wrapping_add(offset)
    }
}
