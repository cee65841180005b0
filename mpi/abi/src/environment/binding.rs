//! What bindings for other languages ask of the ABI, and tell it.

use std::ffi::c_void;
use std::sync::Mutex;

use mpi::buffer::Buffer;
use mpi::info::Info;
use mpi::{Result, ensure};

use super::info;
use crate::argument::{Out, length};
use crate::constants::*;
use crate::handle::{Handle, InfoHandle};
use crate::lock::locked;

exports!("binding");

/// The Fortran types that the library's datatypes match: gfortran's defaults.
const FORTRAN_SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];

/// What a Fortran binding has told of its compiler, which it may do once.
static FORTRAN_INFO: Mutex<Option<Info>> = Mutex::new(None);
/// The bytes of `.TRUE.` and `.FALSE.`, for each size of logical.
static FORTRAN_BOOLEANS: Mutex<Vec<[Vec<u8>; 2]>> = Mutex::new(Vec::new());

/// Every handle's value fits an `int`.
fn to_int(handle: impl Handle) -> i32 {
    handle.bits().try_into().unwrap_or(0)
}

fn from_int<H: Handle>(value: i32) -> H {
    H::from_bits(value.try_into().unwrap_or(0))
}

fn abi_get_version(major: Out<i32>, minor: Out<i32>) -> Result<()> {
    major.set(MPI_ABI_VERSION)?;
    minor.set(MPI_ABI_SUBVERSION)
}

fn abi_get_info(about: Out<InfoHandle>) -> Result<()> {
    let sizes = [
        ("mpi_aint_size", size_of::<isize>()),
        ("mpi_count_size", 8),
        ("mpi_offset_size", 8),
    ];
    about.set_with(|| info::add(Info::of(sizes.map(|(key, size)| (key, size.to_string())))))
}

fn abi_get_fortran_info(about: Out<InfoHandle>) -> Result<()> {
    about.set_with(|| {
        locked(&FORTRAN_INFO)
            .clone()
            .map_or(Ok(MPI_INFO_NULL), info::add)
    })
}

fn abi_set_fortran_info(about: InfoHandle) -> Result<()> {
    let (about, mut known) = (info::read(about)?, locked(&FORTRAN_INFO));
    ensure!(
        known.is_none(),
        Abi,
        "the Fortran types have been described already"
    );
    for (key, size) in FORTRAN_SIZES {
        let agrees = about.get(key).is_none_or(|given| given == size.as_bytes());
        ensure!(
            agrees,
            Abi,
            "{key} must be {size}; compile with the default kinds"
        );
    }
    *known = Some(about);
    Ok(())
}

#[allow(unsafe_code)]
fn logicals(size: i32, places: [*mut c_void; 2]) -> Result<[Buffer; 2]> {
    let size = length(size, "size")?;
    ensure!(
        size.is_power_of_two() && size <= 16,
        Arg,
        "no logical type has {size} bytes"
    );
    ensure!(
        !places.iter().any(|place| place.is_null()),
        Arg,
        "a logical's address is a null pointer"
    );
    // SAFETY: each is the address of a logical of `size` bytes, and is used only during the call.
    Ok(places.map(|place| unsafe { Buffer::from_raw(place.cast(), size) }))
}

fn abi_get_fortran_booleans(
    size: i32,
    yes: *mut c_void,
    no: *mut c_void,
    is_set: Out<i32>,
) -> Result<()> {
    let (places, known) = (logicals(size, [yes, no])?, locked(&FORTRAN_BOOLEANS));
    let values = known.iter().find(|[yes, _]| yes.len() == places[0].len());
    for (place, value) in places.iter().zip(values.into_iter().flatten()) {
        place.write(0, value);
    }
    is_set.set(values.is_some().into())
}

fn abi_set_fortran_booleans(size: i32, yes: *mut c_void, no: *mut c_void) -> Result<()> {
    let (values, mut known) = (
        logicals(size, [yes, no])?.map(|place| place.to_vec()),
        locked(&FORTRAN_BOOLEANS),
    );
    let is_new = known.iter().all(|[yes, _]| yes.len() != values[0].len());
    ensure!(
        is_new,
        Abi,
        "the logicals of {size} bytes have been described already"
    );
    known.push(values);
    Ok(())
}
