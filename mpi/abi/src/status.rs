//! `MPI_Status`, and the calls that read and change one.

use std::cell::Cell;

use mpi::Result;
use mpi::request::Completion;
use mpi::runtime::Arrival;

use crate::argument::{Array, CountOut, Out};
use crate::constants::*;
use crate::handle::DatatypeHandle;
use crate::library::Library;

exports!("status");

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CStatus {
    source: i32,
    tag: i32,
    pub error: i32,
    cancelled: i32,
    /// As bytes, since the struct is aligned only for `int`.
    len: [u8; 8],
    unused: [i32; 2],
}

impl CStatus {
    /// The status of a null or inactive request.
    pub const EMPTY: Self = Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    /// The status of a receive from `MPI_PROC_NULL`.
    pub const NO_PROCESS: Self = Self::new(MPI_PROC_NULL, MPI_ANY_TAG, 0);

    #[inline]
    const fn new(source: i32, tag: i32, len: usize) -> Self {
        let len = (len as u64).to_ne_bytes();
        Self {
            source,
            tag,
            error: MPI_SUCCESS,
            cancelled: 0,
            len,
            unused: [0; 2],
        }
    }

    pub fn bytes(&self) -> usize {
        usize::try_from(u64::from_ne_bytes(self.len)).unwrap_or(usize::MAX)
    }

    pub fn set_bytes(&mut self, bytes: usize) {
        self.len = (bytes as u64).to_ne_bytes();
    }

    /// Stores it unless the program ignores it. The standard has calls that give a single status
    /// leave its error field alone.
    #[inline]
    pub fn store(self, out: Out<Self>) {
        if let [cell] = out.optional(1) {
            Cell::update(cell, |old| Self {
                error: old.error,
                ..self
            });
        }
    }
}

impl From<Arrival> for CStatus {
    #[inline]
    fn from(arrival: Arrival) -> Self {
        Self::new(arrival.source.cast_signed(), arrival.tag, arrival.len)
    }
}

/// How an operation ended, as a C program sees it.
pub struct Report {
    pub status: CStatus,
    pub result: Result<()>,
}

impl Report {
    #[inline]
    pub fn store(self, out: Out<CStatus>) -> Result<()> {
        self.status.store(out);
        self.result
    }
}

impl From<CStatus> for Report {
    #[inline]
    fn from(status: CStatus) -> Self {
        Self {
            status,
            result: Ok(()),
        }
    }
}

impl From<Completion> for Report {
    #[inline]
    fn from(Completion { outcome, result }: Completion) -> Self {
        let status = match outcome {
            None => CStatus::EMPTY,
            Some(outcome) if outcome.cancelled => CStatus {
                cancelled: 1,
                ..CStatus::EMPTY
            },
            Some(outcome) => CStatus::new(outcome.source.cast_signed(), outcome.tag, outcome.len),
        };
        Self { status, result }
    }
}

fn get_count(
    library: &Library,
    status: Array<CStatus>,
    datatype: DatatypeHandle,
    count: CountOut,
) -> Result<()> {
    let (bytes, size) = (
        status.get()?.bytes(),
        crate::datatype::size(library, datatype)?,
    );
    let whole = bytes
        .is_multiple_of(size)
        .then(|| bytes.checked_div(size).unwrap_or(0));
    let whole = whole.and_then(|whole| i64::try_from(whole).ok());
    count.set_or_undefined(whole.unwrap_or(MPI_UNDEFINED.into()))
}

fn test_cancelled(status: Array<CStatus>, flag: Out<i32>) -> Result<()> {
    flag.set((status.get()?.cancelled != 0).into())
}

fn status_set_cancelled(status: Out<CStatus>, flag: i32) -> Result<()> {
    status.update(|status| status.cancelled = flag)
}

fn status_get_source(status: Array<CStatus>, source: Out<i32>) -> Result<()> {
    source.set(status.get()?.source)
}

fn status_set_source(status: Out<CStatus>, source: i32) -> Result<()> {
    status.update(|status| status.source = source)
}

fn status_get_tag(status: Array<CStatus>, tag: Out<i32>) -> Result<()> {
    tag.set(status.get()?.tag)
}

fn status_set_tag(status: Out<CStatus>, tag: i32) -> Result<()> {
    status.update(|status| status.tag = tag)
}

fn status_get_error(status: Array<CStatus>, error: Out<i32>) -> Result<()> {
    error.set(status.get()?.error)
}

fn status_set_error(status: Out<CStatus>, error: i32) -> Result<()> {
    status.update(|status| status.error = error)
}
