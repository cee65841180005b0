//! Handles, and the tables that tell a live one from a null, freed or invented one.

use std::cell::RefCell;
use std::marker::PhantomData;

use mpi::{Class, Error, Result, error};

use crate::constants::*;

/// A handle is a number that passes for a pointer in C.
pub trait Handle: Copy + Eq {
    const NULL: Self;
    const CLASS: Class;
    const NOUN: &str;

    fn from_bits(bits: usize) -> Self;
    fn bits(self) -> usize;

    #[cold]
    fn invalid(self) -> Error {
        let (noun, bits) = (Self::NOUN, self.bits());
        match self == Self::NULL {
            true => Error::new(Self::CLASS, format_args!("the {noun} is the null handle")),
            false => Error::new(
                Self::CLASS,
                format_args!("{noun} handle {bits:#x} was freed, or never made"),
            ),
        }
    }
}

macro_rules! handles {
    ($($name:ident $null:ident $class:ident $noun:literal,)+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub usize);

        impl Handle for $name {
            const NULL: Self = $null;
            const CLASS: Class = Class::$class;
            const NOUN: &str = $noun;

            #[inline]
            fn from_bits(bits: usize) -> Self {
                Self(bits)
            }

            #[inline]
            fn bits(self) -> usize {
                self.0
            }
        }
    )+};
}

handles! {
    CommHandle MPI_COMM_NULL Comm "communicator",
    DatatypeHandle MPI_DATATYPE_NULL Type "datatype",
    ErrhandlerHandle MPI_ERRHANDLER_NULL Errhandler "error handler",
    FileHandle MPI_FILE_NULL File "file",
    GroupHandle MPI_GROUP_NULL Group "group",
    InfoHandle MPI_INFO_NULL Info "info object",
    MessageHandle MPI_MESSAGE_NULL Request "message",
    OpHandle MPI_OP_NULL Op "operation",
    RequestHandle MPI_REQUEST_NULL Request "request",
    SessionHandle MPI_SESSION_NULL Session "session",
    WinHandle MPI_WIN_NULL Win "window",
}

/// A handle's low bits index its table. The bits above count the uses of that slot, from 1: that
/// exposes stale handles, keeps clear of the predefined ones, and still fits `MPI_Comm_toint`.
const INDEX_BITS: u32 = 24;
const SLOTS: usize = 1 << INDEX_BITS;
const USES: usize = 63;
/// No table gives a handle from here on.
pub const TABLE_END: usize = (USES + 1) * SLOTS;

/// The live objects of one kind.
pub struct Table<H, T> {
    inner: RefCell<Slots<T>>,
    kind: PhantomData<H>,
}

struct Slots<T> {
    /// Each with the handle that it last had.
    slots: Vec<(usize, Option<T>)>,
    free: Vec<usize>,
}

impl<H: Handle, T> Default for Table<H, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: Handle, T> Table<H, T> {
    pub const fn new() -> Self {
        Self {
            inner: RefCell::new(Slots {
                slots: Vec::new(),
                free: Vec::new(),
            }),
            kind: PhantomData,
        }
    }

    #[inline(always)]
    pub fn insert(&self, value: T) -> Result<H> {
        let mut inner = self.inner.borrow_mut();
        let index = match inner.free.pop() {
            Some(index) => index,
            None => inner.grow(H::NOUN)?,
        };
        let (bits, slot) = &mut inner.slots[index];
        *bits = if *bits < USES * SLOTS { *bits } else { index } + SLOTS;
        // The slot is empty: this only spares the fast path the code that would drop its content.
        std::mem::forget(slot.replace(value));
        Ok(H::from_bits(*bits))
    }

    /// Lends the object to `visit`, which must not use this table, wait, or call the program.
    #[inline(always)]
    pub fn with<R>(&self, handle: H, visit: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.visit(handle, visit).ok_or_else(|| handle.invalid())
    }

    /// The same for a handle that need not be in this table.
    #[inline(always)]
    pub fn visit<R>(&self, handle: H, visit: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.inner
            .borrow_mut()
            .slot(handle.bits())?
            .as_mut()
            .map(visit)
    }

    #[inline]
    pub fn get(&self, handle: H) -> Result<T>
    where
        T: Clone,
    {
        self.with(handle, |value| value.clone())
    }

    #[inline(always)]
    pub fn remove(&self, handle: H) -> Result<T> {
        let mut inner = self.inner.borrow_mut();
        let value = inner.slot(handle.bits()).and_then(Option::take);
        let value = value.ok_or_else(|| handle.invalid())?;
        inner.free.push(handle.bits() % SLOTS);
        Ok(value)
    }

    pub fn values(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.inner
            .borrow()
            .slots
            .iter()
            .filter_map(|(_, value)| value.clone())
            .collect()
    }
}

impl<T> Slots<T> {
    #[inline(always)]
    fn slot(&mut self, bits: usize) -> Option<&mut Option<T>> {
        let (current, slot) = self.slots.get_mut(bits % SLOTS)?;
        (*current == bits).then_some(slot)
    }

    #[cold]
    fn grow(&mut self, noun: &str) -> Result<usize> {
        let index = self.slots.len();
        if index == SLOTS {
            return Err(error!(
                NoMem,
                "{SLOTS} {noun} handles are in use; free or complete some"
            ));
        }
        self.slots.push((index, None));
        Ok(index)
    }
}
