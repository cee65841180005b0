//! The pointers that C callers pass, behind types that check for null and name the argument.
//!
//! Only the generated symbols make these, and each lives for one call. What is left to trust is the
//! standard's contract: a pointer that is not null leads to as many values as the call's other
//! arguments say, and those are the lengths that entry points ask for.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::slice;

use mpi::{Error, Result, error};

use crate::constants::MPI_UNDEFINED;

#[cold]
fn null(name: &str) -> Error {
    error!(Arg, "argument `{name}` is a null pointer")
}

/// A number of things, which may not be negative.
#[inline]
pub fn length(value: impl Into<i64>, name: &str) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| error!(Arg, "argument `{name}` is negative: {value}"))
}

/// A result for an `int` argument.
pub fn int(value: usize) -> Result<i32> {
    i32::try_from(value).map_err(|_| error!(ValueTooLarge, "{value} does not fit in an int"))
}

/// A `const T *`.
#[derive(Clone, Copy)]
pub struct Array<T> {
    pointer: *const T,
    name: &'static str,
}

impl<T: Copy> Array<T> {
    /// # Safety
    /// `pointer` keeps this module's contract.
    #[inline]
    pub unsafe fn new(pointer: *const T, name: &'static str) -> Self {
        Self { pointer, name }
    }

    pub fn address(self) -> usize {
        self.pointer.addr()
    }

    #[inline]
    pub fn slice(&self, len: usize) -> Result<&[T]> {
        match len {
            0 => Ok(&[]),
            _ if self.pointer.is_null() => Err(null(self.name)),
            // SAFETY: not null, so readable for `len` values by the contract.
            _ => Ok(unsafe { slice::from_raw_parts(self.pointer, len) }),
        }
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        Ok(self.slice(1)?[0])
    }
}

impl Array<*const c_char> {
    /// The strings of an `argv`, up to the first null one.
    pub fn strings(self, len: usize) -> Result<Vec<Vec<u8>>> {
        let words = self.slice(len)?.iter().take_while(|word| !word.is_null());
        words
            .map(|&pointer| {
                Ok(Text(Array {
                    pointer,
                    name: self.name,
                })
                .get()?
                .to_vec())
            })
            .collect()
    }
}

/// A `T *` that the call writes, and may read.
#[derive(Clone, Copy)]
pub struct Out<T> {
    pointer: *mut T,
    name: &'static str,
}

impl<T: Copy> Out<T> {
    /// # Safety
    /// `pointer` keeps this module's contract, and is writable.
    #[inline]
    pub unsafe fn new(pointer: *mut T, name: &'static str) -> Self {
        Self { pointer, name }
    }

    pub fn address(self) -> usize {
        self.pointer.addr()
    }

    /// Cells, because callbacks and other arguments may reach the same memory.
    #[inline]
    pub fn cells(&self, len: usize) -> Result<&[Cell<T>]> {
        match len {
            0 => Ok(&[]),
            _ if self.pointer.is_null() => Err(null(self.name)),
            // SAFETY: not null, so writable for `len` values by the contract, and a `Cell` has the
            // layout of its content.
            _ => Ok(unsafe { slice::from_raw_parts(self.pointer.cast(), len) }),
        }
    }

    /// Like [`cells`](Self::cells), where null means that the caller does not want the values.
    #[inline]
    pub fn optional(&self, len: usize) -> &[Cell<T>] {
        if self.pointer.is_null() {
            &[]
        } else {
            self.cells(len).unwrap_or(&[])
        }
    }

    #[inline]
    pub fn cell(&self) -> Result<&Cell<T>> {
        Ok(&self.cells(1)?[0])
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        Ok(self.cell()?.get())
    }

    #[inline]
    pub fn set(self, value: T) -> Result<()> {
        self.set_with(|| Ok(value))
    }

    /// Runs `make` only if its result has somewhere to go.
    #[inline(always)]
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        self.cell()?.set(make()?);
        Ok(())
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        for (index, value) in values.into_iter().enumerate() {
            self.cells(index + 1)?[index].set(value);
        }
        Ok(())
    }

    pub fn update(self, change: impl FnOnce(&mut T)) -> Result<()> {
        let mut value = self.get()?;
        change(&mut value);
        self.set(value)
    }
}

/// An array of `int`, `MPI_Aint` or `MPI_Count`, whichever this form of the call takes.
#[derive(Clone, Copy)]
pub enum Counts {
    Narrow(Array<i32>),
    Wide(Array<i64>),
}

impl Counts {
    /// # Safety
    /// As for [`Array::new`], and `T` is a signed integer of 32 or 64 bits.
    #[inline]
    pub unsafe fn new<T>(pointer: *const T, name: &'static str) -> Self {
        match size_of::<T>() {
            4 => Self::Narrow(Array {
                pointer: pointer.cast(),
                name,
            }),
            _ => Self::Wide(Array {
                pointer: pointer.cast(),
                name,
            }),
        }
    }

    pub fn iter(&self, len: usize) -> Result<impl Iterator<Item = i64>> {
        let (narrow, wide) = match self {
            Self::Narrow(array) => (array.slice(len)?, &[][..]),
            Self::Wide(array) => (&[][..], array.slice(len)?),
        };
        Ok(narrow
            .iter()
            .map(|&value| value.into())
            .chain(wide.iter().copied()))
    }

    pub fn to_vec(self, len: usize) -> Result<Vec<i64>> {
        Ok(self.iter(len)?.collect())
    }
}

/// One `int`, `MPI_Aint` or `MPI_Count` that the call writes, and may read.
#[derive(Clone, Copy)]
pub enum CountOut {
    Narrow(Out<i32>),
    Wide(Out<i64>),
}

impl CountOut {
    /// # Safety
    /// As for [`Out::new`], and `T` is a signed integer of 32 or 64 bits.
    #[inline]
    pub unsafe fn new<T>(pointer: *mut T, name: &'static str) -> Self {
        match size_of::<T>() {
            4 => Self::Narrow(Out {
                pointer: pointer.cast(),
                name,
            }),
            _ => Self::Wide(Out {
                pointer: pointer.cast(),
                name,
            }),
        }
    }

    pub fn get(self) -> Result<i64> {
        match self {
            Self::Narrow(out) => out.get().map(i64::from),
            Self::Wide(out) => out.get(),
        }
    }

    pub fn set(self, value: i64) -> Result<()> {
        match self {
            Self::Narrow(out) => out.set(value.try_into().map_err(|_| {
                error!(
                    ValueTooLarge,
                    "{value} does not fit in `{}`; use the _c form", out.name
                )
            })?),
            Self::Wide(out) => out.set(value),
        }
    }

    /// Stores `MPI_UNDEFINED` if the value does not fit.
    pub fn set_or_undefined(self, value: i64) -> Result<()> {
        match self {
            Self::Narrow(out) => out.set(value.try_into().unwrap_or(MPI_UNDEFINED)),
            Self::Wide(out) => out.set(value),
        }
    }
}

/// A `const char *`.
#[derive(Clone, Copy)]
pub struct Text(Array<c_char>);

impl Text {
    /// # Safety
    /// `pointer` is null, or leads to a string that ends in a zero.
    pub unsafe fn new(pointer: *const c_char, name: &'static str) -> Self {
        Self(Array { pointer, name })
    }

    pub fn get(&self) -> Result<&[u8]> {
        self.0.get()?;
        // SAFETY: not null, so a C string.
        Ok(unsafe { CStr::from_ptr(self.0.pointer) }.to_bytes())
    }
}

/// A `char *` that receives a string.
#[derive(Clone, Copy)]
pub struct TextOut(Out<u8>);

impl TextOut {
    /// # Safety
    /// As for [`Out::new`].
    pub unsafe fn new(pointer: *mut c_char, name: &'static str) -> Self {
        Self(Out {
            pointer: pointer.cast(),
            name,
        })
    }

    /// Stores what fits of `text` in `capacity` bytes, a final zero included, and gives its length.
    pub fn set(self, text: &[u8], capacity: i32) -> Result<i32> {
        let Some(room) = length(capacity, "length")?.checked_sub(1) else {
            return Ok(0);
        };
        let text = &text[..text.len().min(room)];
        self.0.set_all(text.iter().copied().chain([0]))?;
        int(text.len())
    }
}
