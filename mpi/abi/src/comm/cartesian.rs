//! Cartesian topologies.

use mpi::topology::{Axis, Cartesian, balance_dimensions};
use mpi::{Result, ensure, error};

use super::creation::derive;
use super::group::rank_or_undefined;
use crate::argument::{Array, Out, int, length};
use crate::constants::MPI_PROC_NULL;
use crate::handle::CommHandle;
use crate::library::Library;

exports!("cartesian");

fn dimension(value: i32) -> Result<u32> {
    value.try_into().map_err(|_| {
        error!(
            Dims,
            "{value} is negative, so no dimension or number of them"
        )
    })
}

fn grid(ndims: i32, dims: Array<i32>, periods: Array<i32>) -> Result<Cartesian> {
    let ndims = dimension(ndims)? as usize;
    let axis = |(&len, &periodic): (&i32, &i32)| {
        Ok(Axis {
            len: dimension(len)?,
            periodic: periodic != 0,
        })
    };
    Cartesian::new(
        dims.slice(ndims)?
            .iter()
            .zip(periods.slice(ndims)?)
            .map(axis)
            .collect::<Result<_>>()?,
    )
}

fn check_room(grid: &Cartesian, maxdims: i32) -> Result<()> {
    let ndims = grid.axes().len();
    ensure!(
        length(maxdims, "maxdims")? >= ndims,
        Arg,
        "the grid has {ndims} dimensions, but maxdims is {maxdims}"
    );
    Ok(())
}

fn dims_create(_: &Library, nnodes: i32, ndims: i32, dims: Out<i32>) -> Result<()> {
    let given = dims.cells(dimension(ndims)? as usize)?.iter();
    let mut lengths = given
        .map(|len| dimension(len.get()))
        .collect::<Result<Vec<_>>>()?;
    length(nnodes, "nnodes")?;
    balance_dimensions(nnodes.cast_unsigned(), &mut lengths)?;
    dims.set_all(lengths.into_iter().map(u32::cast_signed))
}

fn cart_create(
    library: &Library,
    comm: CommHandle,
    ndims: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        comm.with_grid(grid(ndims, dims, periods)?)
    })
}

fn cart_map(
    library: &Library,
    comm: CommHandle,
    ndims: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    rank.set(rank_or_undefined(
        library
            .comm(comm)?
            .map(grid(ndims, dims, periods)?.size())?,
    ))
}

fn cart_sub(
    library: &Library,
    comm: CommHandle,
    remain: Array<i32>,
    new: Out<CommHandle>,
) -> Result<()> {
    derive(library, comm, new, |comm| {
        let remain = remain.slice(comm.grid()?.axes().len())?;
        comm.subgrid(&remain.iter().map(|&flag| flag != 0).collect::<Vec<_>>())
    })
}

fn cartdim_get(library: &Library, comm: CommHandle, ndims: Out<i32>) -> Result<()> {
    ndims.set(int(library.comm(comm)?.grid()?.axes().len())?)
}

fn cart_get(
    library: &Library,
    comm: CommHandle,
    maxdims: i32,
    dims: Out<i32>,
    periods: Out<i32>,
    coords: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let grid = comm.grid()?;
    check_room(grid, maxdims)?;
    dims.set_all(grid.axes().iter().map(|axis| axis.len.cast_signed()))?;
    periods.set_all(grid.axes().iter().map(|axis| axis.periodic.into()))?;
    coords.set_all(grid.coordinates(comm.rank()).map(u32::cast_signed))
}

fn cart_rank(
    library: &Library,
    comm: CommHandle,
    coords: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let grid = comm.grid()?;
    rank.set(grid.rank(coords.slice(grid.axes().len())?)?.cast_signed())
}

fn cart_coords(
    library: &Library,
    comm: CommHandle,
    rank: i32,
    maxdims: i32,
    coords: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let grid = comm.grid()?;
    comm.group().member(rank)?;
    check_room(grid, maxdims)?;
    coords.set_all(grid.coordinates(rank.cast_unsigned()).map(u32::cast_signed))
}

fn cart_shift(
    library: &Library,
    comm: CommHandle,
    direction: i32,
    disp: i32,
    source: Out<i32>,
    dest: Out<i32>,
) -> Result<()> {
    let comm = library.comm(comm)?;
    let (grid, axis) = (comm.grid()?, length(direction, "direction")?);
    ensure!(
        axis < grid.axes().len(),
        Dims,
        "the grid has no dimension {direction}"
    );
    let shift = |distance| {
        grid.shift(comm.rank(), axis, distance)
            .map_or(MPI_PROC_NULL, u32::cast_signed)
    };
    source.set(shift(-i64::from(disp)))?;
    dest.set(shift(disp.into()))
}
