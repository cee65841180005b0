//! Sizes, bounds and names of datatypes, counts of their values, and address arithmetic.

use std::ffi::c_void;

use mpi::datatype::Extent;
use mpi::{Result, error};

use super::{lookup, predefined};
use crate::argument::{Array, CountOut, Out, Text, TextOut};
use crate::constants::{MPI_DATATYPE_NULL, MPI_MAX_OBJECT_NAME, MPI_UNDEFINED};
use crate::handle::DatatypeHandle;
use crate::library::Library;
use crate::status::CStatus;

exports!("queries");

fn type_size(library: &Library, datatype: DatatypeHandle, size: CountOut) -> Result<()> {
    size.set_or_undefined(lookup(library, datatype)?.size() as i64)
}

fn type_get_extent(
    library: &Library,
    datatype: DatatypeHandle,
    lb: CountOut,
    extent: CountOut,
) -> Result<()> {
    store(lookup(library, datatype)?.extent(), lb, extent)
}

fn type_get_true_extent(
    library: &Library,
    datatype: DatatypeHandle,
    lb: CountOut,
    extent: CountOut,
) -> Result<()> {
    store(lookup(library, datatype)?.true_extent(), lb, extent)
}

fn type_extent(library: &Library, datatype: DatatypeHandle, extent: CountOut) -> Result<()> {
    extent.set(lookup(library, datatype)?.extent().len as i64)
}

fn type_lb(library: &Library, datatype: DatatypeHandle, lb: CountOut) -> Result<()> {
    lb.set(lookup(library, datatype)?.extent().lower as i64)
}

fn type_ub(library: &Library, datatype: DatatypeHandle, ub: CountOut) -> Result<()> {
    let Extent { lower, len } = lookup(library, datatype)?.extent();
    ub.set((lower + len) as i64)
}

fn store(Extent { lower, len }: Extent, lb: CountOut, extent: CountOut) -> Result<()> {
    lb.set(lower as i64)?;
    extent.set(len as i64)
}

fn type_get_name(
    library: &Library,
    datatype: DatatypeHandle,
    name: TextOut,
    len: Out<i32>,
) -> Result<()> {
    let text = match predefined::name(datatype).filter(|_| datatype == MPI_DATATYPE_NULL) {
        Some(null) => null.into(),
        None => library.datatypes.object(datatype)?.name.borrow().clone(),
    };
    len.set_with(|| name.set(&text, MPI_MAX_OBJECT_NAME))
}

fn type_set_name(library: &Library, datatype: DatatypeHandle, name: Text) -> Result<()> {
    library
        .datatypes
        .object(datatype)?
        .name
        .replace(name.get()?.trim_ascii_end().to_vec());
    Ok(())
}

fn get_elements(
    library: &Library,
    status: Array<CStatus>,
    datatype: DatatypeHandle,
    count: CountOut,
) -> Result<()> {
    let elements = lookup(library, datatype)?.elements_in(status.get()?.bytes());
    count.set_or_undefined(
        elements
            .and_then(|elements| elements.try_into().ok())
            .unwrap_or(MPI_UNDEFINED.into()),
    )
}

fn status_set_elements(
    library: &Library,
    status: Out<CStatus>,
    datatype: DatatypeHandle,
    count: i64,
) -> Result<()> {
    let len = lookup(library, datatype)?.len_of_elements(super::count(count)?);
    let len =
        len.ok_or_else(|| error!(Count, "no message of this datatype has {count} elements"))?;
    status.update(|status| status.set_bytes(len))
}

fn get_address(location: *mut c_void, address: CountOut) -> Result<()> {
    address.set(location.expose_provenance() as i64)
}

fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}
