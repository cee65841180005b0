//! Packing and unpacking. Packed data is the values end to end, with nothing added.
#![allow(unsafe_code)]

use std::ffi::c_void;

use mpi::buffer::Buffer;
use mpi::{Result, ensure};

use super::{committed, lookup, message};
use crate::argument::{CountOut, Text, length};
use crate::constants::MPI_PACKED;
use crate::handle::{CommHandle, DatatypeHandle};
use crate::library::Library;

exports!("packing");

/// A call's packed buffer, its size, and the position within it.
struct Packed(*mut c_void, i64, CountOut);

impl Packed {
    /// Lends `visit` the next `len` bytes, and moves the position past them.
    fn advance(self, library: &Library, len: usize, visit: impl FnOnce(&Buffer)) -> Result<()> {
        let Self(buf, size, position) = self;
        // SAFETY: the program lends its buffers for the length of the call.
        let whole = unsafe { message(library, buf, size, MPI_PACKED) }?;
        let start = length(position.get()?, "position")?;
        ensure!(
            start.saturating_add(len) <= whole.len(),
            Truncate,
            "{len} bytes from position {start} on do not fit in the packed buffer of {size} bytes"
        );
        visit(&whole.slice(start, len));
        position.set((start + len) as i64)
    }
}

fn native(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<Buffer> {
    // SAFETY: the program lends its buffers for the length of the call.
    unsafe { message(library, buf, count, datatype) }
}

fn pack(
    library: &Library,
    inbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    outbuf: *mut c_void,
    size: i64,
    position: CountOut,
    comm: CommHandle,
) -> Result<()> {
    library.comm(comm)?;
    let data = native(library, inbuf, count, datatype)?;
    Packed(outbuf, size, position).advance(library, data.len(), |packed| packed.copy_from(&data))
}

fn unpack(
    library: &Library,
    inbuf: *mut c_void,
    size: i64,
    position: CountOut,
    outbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    comm: CommHandle,
) -> Result<()> {
    library.comm(comm)?;
    let data = native(library, outbuf, count, datatype)?;
    Packed(inbuf, size, position).advance(library, data.len(), |packed| data.copy_from(packed))
}

fn pack_size(
    library: &Library,
    count: i64,
    datatype: DatatypeHandle,
    comm: CommHandle,
    size: CountOut,
) -> Result<()> {
    library.comm(comm)?;
    size.set_or_undefined(lookup(library, datatype)?.packed_len(super::count(count)?)? as i64)
}

fn pack_external(
    library: &Library,
    datarep: Text,
    inbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    outbuf: *mut c_void,
    size: i64,
    position: CountOut,
) -> Result<()> {
    let len = external_len(library, datarep, count, datatype)?;
    let (data, datatype) = (
        native(library, inbuf, count, datatype)?,
        committed(library, datatype)?,
    );
    Packed(outbuf, size, position)
        .advance(library, len, |packed| datatype.pack_external(&data, packed))
}

fn unpack_external(
    library: &Library,
    datarep: Text,
    inbuf: *mut c_void,
    size: i64,
    position: CountOut,
    outbuf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<()> {
    let len = external_len(library, datarep, count, datatype)?;
    let (data, datatype) = (
        native(library, outbuf, count, datatype)?,
        committed(library, datatype)?,
    );
    Packed(inbuf, size, position).advance(library, len, |packed| {
        datatype.unpack_external(packed, &data)
    })
}

fn pack_external_size(
    library: &Library,
    datarep: Text,
    count: i64,
    datatype: DatatypeHandle,
    size: CountOut,
) -> Result<()> {
    size.set(external_len(library, datarep, count, datatype)? as i64)
}

fn external_len(
    library: &Library,
    datarep: Text,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<usize> {
    let name = datarep.get()?;
    ensure!(
        name == b"external32",
        UnsupportedDatarep,
        "the data representation is \"{}\"; only \"external32\" exists",
        name.escape_ascii()
    );
    let (count, datatype) = (super::count(count)?, lookup(library, datatype)?);
    // No value is larger outside, so what fits in memory cannot overflow here.
    datatype.packed_len(count)?;
    Ok(count * datatype.external_size())
}
