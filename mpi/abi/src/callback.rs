//! Calls into the program. Each lets go of the lock, since the program may call the library.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::{mem, ptr};

use mpi::{Error, Result, ensure};

use crate::constants::{MPI_DUP_FN, MPI_NULL_COPY_FN, MPI_SUCCESS};
use crate::lock;
use crate::status::CStatus;

/// A value that the program gives the library only to get it back.
pub type Opaque = *mut c_void;

/// Calls `$function`, which the program passed for a parameter that `mpi.h` gives this `$type`.
macro_rules! invoke {
    ($function:expr, $type:ty, $($argument:expr),+) => {
        // SAFETY: callers have ruled out null, and each constructor below is given the parameters
        // whose types its methods name. Handles of all kinds are pointer-sized.
        lock::released(|| unsafe { mem::transmute::<Opaque, $type>($function)($($argument),+) })
    };
}

fn checked(callback: &str, code: i32) -> Result<()> {
    if code == MPI_SUCCESS {
        Ok(())
    } else {
        Err(Error::from_callback(callback, code))
    }
}

/// An `MPI_Comm_errhandler_function` or one of its kin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HandlerFunction(Opaque);

// SAFETY: it is the address of a function.
unsafe impl Send for HandlerFunction {}

impl HandlerFunction {
    pub fn new(function: Opaque) -> Result<Self> {
        ensure!(
            !function.is_null(),
            Arg,
            "the handler function is a null pointer"
        );
        Ok(Self(function))
    }

    pub fn call(self, mut handle: usize, mut code: i32) {
        invoke!(
            self.0,
            unsafe extern "C" fn(*mut usize, *mut i32, ...),
            &mut handle,
            &mut code
        );
    }
}

/// What `MPI_Comm_create_keyval` or `MPI_Type_create_keyval` was given.
#[derive(Clone, Copy)]
pub struct KeyFunctions {
    copy: Opaque,
    delete: Opaque,
    state: Opaque,
}

impl KeyFunctions {
    pub fn new(copy: Opaque, delete: Opaque, state: Opaque) -> Self {
        Self {
            copy,
            delete,
            state,
        }
    }

    /// The value for a duplicate of `object`, if it is to have one.
    pub fn copy(self, object: usize, key: i32, value: Opaque) -> Result<Option<Opaque>> {
        type Copy = unsafe extern "C" fn(usize, i32, Opaque, Opaque, *mut Opaque, *mut i32) -> i32;
        match self.copy.addr() {
            MPI_NULL_COPY_FN => Ok(None),
            MPI_DUP_FN => Ok(Some(value)),
            _ => {
                let (mut copy, mut flag) = (ptr::null_mut(), 0);
                let code = invoke!(
                    self.copy, Copy, object, key, self.state, value, &mut copy, &mut flag
                );
                checked("attribute copy", code).map(|()| (flag != 0).then_some(copy))
            }
        }
    }

    pub fn delete(self, object: usize, key: i32, value: Opaque) -> Result<()> {
        type Delete = unsafe extern "C" fn(usize, i32, Opaque, Opaque) -> i32;
        if self.delete.is_null() {
            return Ok(());
        }
        checked(
            "attribute delete",
            invoke!(self.delete, Delete, object, key, value, self.state),
        )
    }
}

/// What `MPI_Grequest_start` was given. A null function does nothing.
#[derive(Clone, Copy)]
pub struct RequestFunctions {
    query: Opaque,
    free: Opaque,
    cancel: Opaque,
    state: Opaque,
}

impl RequestFunctions {
    pub fn new(query: Opaque, free: Opaque, cancel: Opaque, state: Opaque) -> Self {
        Self {
            query,
            free,
            cancel,
            state,
        }
    }

    pub fn query(self, status: &mut CStatus) -> Result<()> {
        type Query = unsafe extern "C" fn(Opaque, *mut CStatus) -> i32;
        if self.query.is_null() {
            return Ok(());
        }
        checked(
            "request query",
            invoke!(self.query, Query, self.state, status),
        )
    }

    pub fn free(self) -> Result<()> {
        if self.free.is_null() {
            return Ok(());
        }
        checked(
            "request free",
            invoke!(self.free, unsafe extern "C" fn(Opaque) -> i32, self.state),
        )
    }

    pub fn cancel(self, complete: bool) -> Result<()> {
        type Cancel = unsafe extern "C" fn(Opaque, i32) -> i32;
        if self.cancel.is_null() {
            return Ok(());
        }
        checked(
            "request cancel",
            invoke!(self.cancel, Cancel, self.state, complete.into()),
        )
    }
}
