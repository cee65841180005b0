//! `libmpi_abi.so.1`: the MPI 5.0 standard ABI over the safe core.
//!
//! To add a call, give it a row in `mpi/table/calls` and write the plain function that the row
//! names, in the module that `exports!` the row's section. The build script writes its `MPI_`,
//! `PMPI_` and `_c` symbols, which wrap their [`argument`]s and pass through [`entry`].
#![allow(clippy::too_many_arguments, reason = "the standard chose them")]

/// Exports the calls of one section of the table, which the functions in scope implement.
macro_rules! exports {
    ($section:literal) => {
        // Generated code. Its `unsafe` rests on the C caller passing what `mpi.h` declares.
        #[allow(unsafe_code, unused, non_snake_case, clippy::all, clippy::pedantic)]
        #[allow(clippy::undocumented_unsafe_blocks)]
        mod exports {
            use super::*;
            use crate::entry::{self, Subject};
            use crate::{argument, handle};
            use std::ffi::{c_char, c_void};
            include!(concat!(env!("OUT_DIR"), "/", $section, ".rs"));
        }
    };
}

mod argument;
mod callback;
mod collective;
mod comm;
mod datatype;
mod entry;
mod environment;
mod handle;
mod library;
mod lock;
mod op;
mod point;
mod request;
mod status;

#[allow(dead_code)]
mod constants {
    use crate::handle::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

use comm::attribute;
use environment::info;
