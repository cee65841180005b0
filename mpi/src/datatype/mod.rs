//! Datatypes: what a program's elements consist of, and where their bytes lie.
//!
//! Handles, names and the arguments kept for decoding belong to the C ABI. A [`Datatype`] is only
//! the meaning, and never changes.

mod array;
mod construct;
mod external;
mod signature;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use array::{Distribution, Share, Slab};
pub use construct::Block;

use crate::buffer::{Buffer, Elements, Layout};
use crate::{Result, error};
use signature::Signature;

/// What the bytes of a predefined type mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    /// An IEEE 754 binary format.
    Real,
    /// C's `long double`: x87's 80 bits on x86-64, binary128 on aarch64.
    LongReal,
    Complex,
    LongComplex,
    Logical,
    Byte,
    /// Text and packed data, on which no predefined operation works.
    Opaque,
}

/// A predefined type of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Basic {
    pub kind: Kind,
    pub size: u8,
    /// Its size in the `external32` representation.
    pub external: u8,
}

impl Basic {
    pub const fn new(kind: Kind, size: u8) -> Self {
        Self {
            kind,
            size,
            external: size,
        }
    }

    /// How many numbers it consists of.
    fn components(self) -> usize {
        if matches!(self.kind, Kind::Complex | Kind::LongComplex) {
            2
        } else {
            1
        }
    }
}

/// What a predefined operation takes as one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Value(Basic),
    /// A value and its index, for `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair(Basic, Basic),
}

/// A lower bound and the distance to the upper one, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub lower: isize,
    pub len: isize,
}

#[derive(Clone, Debug)]
pub struct Datatype(Inner);

#[derive(Clone, Debug)]
enum Inner {
    Basic(Basic),
    Derived(Rc<Derived>),
}

#[derive(Debug)]
struct Derived {
    size: usize,
    extent: Extent,
    true_extent: Extent,
    /// Whether `extent` was set by resizing, in which case it outranks the data of other types.
    marked: bool,
    alignment: usize,
    layout: Layout,
    elements: Elements,
    signature: Signature,
    /// Set if the type holds operands of one kind only.
    operand: Option<Operand>,
}

impl From<Basic> for Datatype {
    #[inline]
    fn from(basic: Basic) -> Self {
        Self(Inner::Basic(basic))
    }
}

impl Datatype {
    /// The number of bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Inner::Basic(basic) => basic.size.into(),
            Inner::Derived(derived) => derived.size,
        }
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        match &self.0 {
            Inner::Basic(basic) => Extent {
                lower: 0,
                len: basic.size.into(),
            },
            Inner::Derived(derived) => derived.extent,
        }
    }

    /// The span of the data itself, whatever bounds were set.
    pub fn true_extent(&self) -> Extent {
        self.derived()
            .map_or_else(|| self.extent(), |derived| derived.true_extent)
    }

    #[inline]
    pub fn operand(&self) -> Option<Operand> {
        match &self.0 {
            Inner::Basic(basic) => Some(Operand::Value(*basic)),
            Inner::Derived(derived) => derived.operand,
        }
    }

    /// Whether an array of this type is the same as its packed form.
    pub fn is_packed(&self) -> bool {
        self.derived().is_none_or(|derived| {
            derived.layout.dense_offset() == Some(0)
                && derived.extent.len == derived.size.cast_signed()
        })
    }

    /// The number of bytes of data in `count` elements.
    #[inline]
    pub fn packed_len(&self, count: usize) -> Result<usize> {
        let len = count
            .checked_mul(self.size())
            .filter(|len| isize::try_from(*len).is_ok());
        len.ok_or_else(|| {
            error!(
                Count,
                "{count} elements of {} bytes are more than any memory holds",
                self.size()
            )
        })
    }

    /// Refers to `count` elements, the first of which has its origin at `origin`.
    ///
    /// # Safety
    /// As for [`Buffer::from_raw`], for every byte that the elements cover.
    #[inline]
    #[allow(unsafe_code)]
    pub unsafe fn buffer(&self, origin: *mut u8, count: usize) -> Result<Buffer> {
        let len = self.packed_len(count)?;
        let Some(derived) = self.derived().filter(|_| len > 0) else {
            // SAFETY: the elements are `len` plain bytes.
            return Ok(unsafe { Buffer::from_raw(origin, len) });
        };
        let seamless = count == 1 || derived.extent.len == derived.size.cast_signed();
        Ok(match derived.layout.dense_offset().filter(|_| seamless) {
            // SAFETY: the elements are `len` plain bytes from `offset` on.
            Some(offset) => unsafe { Buffer::from_raw(origin.wrapping_offset(offset), len) },
            // SAFETY: passed on from the caller.
            None => unsafe { Buffer::from_elements(origin, len, &derived.elements) },
        })
    }

    #[inline]
    fn derived(&self) -> Option<&Derived> {
        match &self.0 {
            Inner::Basic(_) => None,
            Inner::Derived(derived) => Some(derived),
        }
    }

    fn layout(&self) -> Layout {
        self.derived().map_or_else(
            || Layout::dense(self.size()),
            |derived| derived.layout.clone(),
        )
    }

    fn alignment(&self) -> usize {
        match &self.0 {
            Inner::Basic(basic) => usize::from(basic.size) / basic.components(),
            Inner::Derived(derived) => derived.alignment,
        }
    }
}
