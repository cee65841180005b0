//! Versions, the host, and the clock.

use mpi::Result;
use mpi::info::Info;
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use super::info;
use crate::argument::{Out, TextOut};
use crate::constants::*;
use crate::handle::InfoHandle;
use crate::library::Library;

exports!("inquiry");

fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(MPI_VERSION)?;
    subversion.set(MPI_SUBVERSION)
}

fn get_library_version(version: TextOut, len: Out<i32>) -> Result<()> {
    let text = concat!(
        "mpiproxy ",
        env!("CARGO_PKG_VERSION"),
        " (MPI 5.0, standard ABI 1.0)"
    );
    len.set(version.set(text.as_bytes(), MPI_MAX_LIBRARY_VERSION_STRING)?)
}

fn get_processor_name(library: &Library, name: TextOut, len: Out<i32>) -> Result<()> {
    len.set(name.set(
        library.runtime.world().host_name.as_bytes(),
        MPI_MAX_PROCESSOR_NAME,
    )?)
}

/// The keys are what `MPI_Comm_split_type` takes as `mpi_hw_resource_type`.
fn get_hw_resource_info(_: &Library, resources: Out<InfoHandle>) -> Result<()> {
    resources.set_with(|| info::add(Info::of([("host", "true")])))
}

/// One clock for all ranks of a host.
fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// It is there for profiling tools to replace.
fn pcontrol(_level: i32) -> i32 {
    MPI_SUCCESS
}
