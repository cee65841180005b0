//! The arguments that describe what a collective sends, or what it receives.
#![allow(unsafe_code)]

use std::ffi::c_void;

use mpi::Result;
use mpi::buffer::Buffer;
use mpi::collective::Blocks;
use mpi::datatype::Datatype;

use crate::argument::{Array, Counts};
use crate::constants::MPI_IN_PLACE;
use crate::datatype;
use crate::handle::DatatypeHandle;
use crate::library::Library;

/// A buffer argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Memory(pub *mut c_void);

impl Memory {
    #[inline]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == MPI_IN_PLACE
    }

    /// Whether the program passed the same buffer twice. `MPI_BOTTOM` is no buffer.
    #[inline]
    pub fn is_same(self, other: Self) -> bool {
        self == other && !self.0.is_null()
    }

    #[inline]
    pub fn elements(self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        // SAFETY: the standard has the program keep this memory for us until the collective is over.
        unsafe { datatype::elements(self.0, count, datatype) }
    }

    /// The `count` elements from `offset` bytes on.
    fn block(self, offset: isize, count: i64, datatype: &Datatype) -> Result<Buffer> {
        Self(self.0.wrapping_byte_offset(offset)).elements(datatype::count(count)?, datatype)
    }
}

/// One block, or a like one for each rank.
#[derive(Clone, Copy)]
pub struct Even(pub *mut c_void, pub i64, pub DatatypeHandle);

/// Blocks with counts and displacements of their own.
#[derive(Clone, Copy)]
pub struct Varying(pub *mut c_void, pub Counts, pub Counts, pub DatatypeHandle);

/// Blocks with datatypes of their own too, and displacements in bytes.
#[derive(Clone, Copy)]
pub struct Mixed(
    pub *mut c_void,
    pub Counts,
    pub Counts,
    pub Array<DatatypeHandle>,
);

/// Arguments that give a block for each of several ranks.
pub trait Side: Copy {
    fn memory(self) -> Memory;
    /// With no ranks, the arguments are not looked at.
    fn blocks(self, library: &Library, ranks: usize) -> Result<Blocks>;
}

impl Even {
    #[inline(always)]
    pub fn buffer(self, library: &Library) -> Result<Buffer> {
        match self.plain() {
            Some(buffer) => Ok(buffer),
            // SAFETY: as in `Memory::elements`.
            None => unsafe { datatype::message(library, self.0, self.1, self.2) },
        }
    }

    /// The buffer, if it is one run of bytes of a predefined type.
    #[inline(always)]
    pub fn plain(self) -> Option<Buffer> {
        let len = datatype::plain_len(self.0, self.1, self.2)?;
        // SAFETY: as in `Memory::elements`.
        Some(unsafe { Buffer::from_raw(self.0.cast(), len) })
    }

    /// The same with a block for each of `ranks`.
    #[inline(always)]
    pub fn plain_blocks(self, ranks: usize) -> Option<Blocks> {
        let Self(buf, count, handle) = self;
        Some(Blocks::Even {
            each: self.plain()?.len(),
            whole: Self(buf, count.checked_mul(ranks as i64)?, handle).plain()?,
        })
    }
}

impl Side for Even {
    fn memory(self) -> Memory {
        Memory(self.0)
    }

    #[inline]
    fn blocks(self, library: &Library, ranks: usize) -> Result<Blocks> {
        let Self(buf, count, handle) = self;
        if ranks == 0 {
            return Ok(Blocks::Even {
                whole: Buffer::empty(),
                each: 0,
            });
        }
        datatype::count(count)?;
        Ok(Blocks::split(
            Self(buf, count.saturating_mul(ranks as i64), handle).buffer(library)?,
            ranks,
        ))
    }
}

impl Side for Varying {
    fn memory(self) -> Memory {
        Memory(self.0)
    }

    fn blocks(self, library: &Library, ranks: usize) -> Result<Blocks> {
        let Self(_, counts, displacements, handle) = self;
        let mut blocks = Vec::with_capacity(ranks);
        if ranks > 0 {
            let datatype = datatype::committed(library, handle)?;
            for (count, at) in counts.iter(ranks)?.zip(displacements.iter(ranks)?) {
                blocks.push(self.memory().block(datatype.span(at)?, count, &datatype)?);
            }
        }
        Ok(Blocks::Listed(blocks))
    }
}

impl Side for Mixed {
    fn memory(self) -> Memory {
        Memory(self.0)
    }

    fn blocks(self, library: &Library, ranks: usize) -> Result<Blocks> {
        let Self(_, counts, displacements, handles) = self;
        let block = |((count, at), handle): ((i64, i64), &DatatypeHandle)| match count {
            // Programs leave the datatypes of unused blocks unset.
            0 => Ok(Buffer::empty()),
            _ => self.memory().block(
                datatype::bytes(at),
                count,
                &datatype::committed(library, *handle)?,
            ),
        };
        let blocks = counts
            .iter(ranks)?
            .zip(displacements.iter(ranks)?)
            .zip(handles.slice(ranks)?)
            .map(block);
        blocks.collect::<Result<_>>().map(Blocks::Listed)
    }
}
