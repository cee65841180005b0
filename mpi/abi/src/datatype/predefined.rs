//! The datatypes that `mpi.h` names. Fortran's have the sizes that gfortran gives them.

use std::ffi::c_char;

use mpi::datatype::Kind::*;
use mpi::datatype::{Basic, Kind};

use crate::constants::*;
use crate::handle::DatatypeHandle;

/// `MPI_CHAR` is for text, but programs reduce it, and other libraries let them.
const CHAR: Kind = if c_char::MIN == 0 { Unsigned } else { Signed };

macro_rules! predefined {
    (
        basic { $($kind:ident $size:literal $(as $external:literal)?: $($basic:ident)+,)+ }
        pairs { $($pair:ident: $value:ident $index:ident,)+ }
    ) => {
        /// By handle, from `MPI_DATATYPE_NULL` on.
        static BASIC: [Option<Basic>; 256] = {
            let mut table = [None; 256];
            $(
                let basic = Basic { external: [$($external,)? $size][0], ..Basic::new($kind, $size) };
                $(table[$basic.0 - MPI_DATATYPE_NULL.0] = Some(basic);)+
            )+
            table
        };

        /// Each pair type with the types of its value and its index.
        pub const PAIRS: &[[DatatypeHandle; 3]] = &[$([$pair, $value, $index]),+];

        pub fn name(handle: DatatypeHandle) -> Option<&'static str> {
            match handle {
                MPI_DATATYPE_NULL => Some("MPI_DATATYPE_NULL"),
                $($($basic => Some(stringify!($basic)),)+)+
                $($pair => Some(stringify!($pair)),)+
                _ => None,
            }
        }
    };
}

// A size after `as` is the one in external32.
predefined! {
    basic {
        CHAR 1: MPI_CHAR,
        Signed 1: MPI_SIGNED_CHAR MPI_INT8_T MPI_INTEGER1,
        Signed 2: MPI_SHORT MPI_INT16_T MPI_INTEGER2,
        Signed 4: MPI_INT MPI_INT32_T MPI_INTEGER MPI_INTEGER4,
        Signed 8: MPI_LONG_LONG_INT MPI_INT64_T MPI_INTEGER8 MPI_AINT MPI_COUNT MPI_OFFSET,
        Signed 8 as 4: MPI_LONG,
        Signed 16: MPI_INTEGER16,
        Unsigned 1: MPI_UNSIGNED_CHAR MPI_UINT8_T,
        Unsigned 2: MPI_UNSIGNED_SHORT MPI_UINT16_T,
        Unsigned 4: MPI_UNSIGNED MPI_UINT32_T,
        Unsigned 8: MPI_UNSIGNED_LONG_LONG MPI_UINT64_T,
        Unsigned 8 as 4: MPI_UNSIGNED_LONG,
        Real 2: MPI_REAL2,
        Real 4: MPI_FLOAT MPI_REAL MPI_REAL4,
        Real 8: MPI_DOUBLE MPI_DOUBLE_PRECISION MPI_REAL8,
        Real 16: MPI_REAL16,
        LongReal 16: MPI_LONG_DOUBLE,
        Complex 4: MPI_COMPLEX4,
        Complex 8: MPI_C_COMPLEX MPI_CXX_FLOAT_COMPLEX MPI_COMPLEX MPI_COMPLEX8,
        Complex 16: MPI_C_DOUBLE_COMPLEX MPI_CXX_DOUBLE_COMPLEX MPI_DOUBLE_COMPLEX MPI_COMPLEX16,
        Complex 32: MPI_COMPLEX32,
        LongComplex 32: MPI_C_LONG_DOUBLE_COMPLEX MPI_CXX_LONG_DOUBLE_COMPLEX,
        Logical 1: MPI_C_BOOL MPI_CXX_BOOL MPI_LOGICAL1,
        Logical 2: MPI_LOGICAL2,
        Logical 4: MPI_LOGICAL MPI_LOGICAL4,
        Logical 8: MPI_LOGICAL8,
        Logical 16: MPI_LOGICAL16,
        Byte 1: MPI_BYTE,
        Opaque 1: MPI_PACKED MPI_CHARACTER,
        Opaque 4 as 2: MPI_WCHAR,
    }
    pairs {
        MPI_DOUBLE_INT: MPI_DOUBLE MPI_INT,
        MPI_FLOAT_INT: MPI_FLOAT MPI_INT,
        MPI_2INT: MPI_INT MPI_INT,
        MPI_LONG_INT: MPI_LONG MPI_INT,
        MPI_SHORT_INT: MPI_SHORT MPI_INT,
        MPI_LONG_DOUBLE_INT: MPI_LONG_DOUBLE MPI_INT,
        MPI_2REAL: MPI_REAL MPI_REAL,
        MPI_2DOUBLE_PRECISION: MPI_DOUBLE_PRECISION MPI_DOUBLE_PRECISION,
        MPI_2INTEGER: MPI_INTEGER MPI_INTEGER,
    }
}

#[inline(always)]
pub fn basic(handle: DatatypeHandle) -> Option<Basic> {
    *BASIC.get(handle.0.wrapping_sub(MPI_DATATYPE_NULL.0))?
}

/// The Fortran types of one class, smallest first.
pub fn sized(class: i32) -> Option<&'static [DatatypeHandle]> {
    Some(match class {
        MPI_TYPECLASS_INTEGER => &[
            MPI_INTEGER1,
            MPI_INTEGER2,
            MPI_INTEGER4,
            MPI_INTEGER8,
            MPI_INTEGER16,
        ],
        MPI_TYPECLASS_REAL => &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
        MPI_TYPECLASS_COMPLEX => &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
        _ => return None,
    })
}

/// Fortran's kinds of integer, each after its decimal range.
pub const INTEGER_KINDS: [(i32, DatatypeHandle); 5] = [
    (2, MPI_INTEGER1),
    (4, MPI_INTEGER2),
    (9, MPI_INTEGER4),
    (18, MPI_INTEGER8),
    (38, MPI_INTEGER16),
];

/// Fortran's kinds of real and complex, after their decimal precision and range.
pub const REAL_KINDS: [(i32, i32, [DatatypeHandle; 2]); 4] = [
    (6, 37, [MPI_REAL4, MPI_COMPLEX8]),
    (15, 307, [MPI_REAL8, MPI_COMPLEX16]),
    (18, 4931, [MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX]),
    (33, 4931, [MPI_REAL16, MPI_COMPLEX32]),
];
