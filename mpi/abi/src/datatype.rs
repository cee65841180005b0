//! Datatypes.
#![allow(unsafe_code)]
use crate::handle::{DatatypeHandle, Handle};
use crate::library::Library;
pub fn size(_: &Library, h: DatatypeHandle) -> mpi::Result<usize> { Err(h.invalid()) }
pub unsafe fn message(_: &Library, _: *mut std::ffi::c_void, _: i64, h: DatatypeHandle) -> mpi::Result<mpi::buffer::Buffer> { Err(h.invalid()) }
