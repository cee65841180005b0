//! Making, committing and freeing datatypes.

use std::rc::Rc;

use mpi::datatype::{Block, Datatype, Distribution, Extent, Share, Slab};
use mpi::{Result, ensure, error};

use super::{Object, Recipe, bytes, predefined};
use crate::argument::{Array, Counts, Out, length};
use crate::attribute;
use crate::constants::*;
use crate::handle::DatatypeHandle;
use crate::library::Library;

exports!("constructors");

/// Where a constructor leaves its type.
type New = Out<DatatypeHandle>;

/// Makes a type from one other.
fn derive(
    library: &Library,
    old: DatatypeHandle,
    new: New,
    recipe: Recipe,
    make: impl FnOnce(&Datatype) -> Result<Datatype>,
) -> Result<()> {
    let old = library.datatypes.object(old)?;
    new.set_with(|| {
        library
            .datatypes
            .hand_out(&Object::new(make(&old.datatype)?, recipe.types([old])))
    })
}

fn type_contiguous(
    library: &Library,
    count: i64,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_CONTIGUOUS, large).sizes(&[count]);
    derive(library, old, new, recipe, |old| {
        old.contiguous(super::count(count)?)
    })
}

fn type_vector(
    library: &Library,
    count: i64,
    block: i64,
    stride: i64,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_VECTOR, large).sizes(&[count, block, stride]);
    derive(library, old, new, recipe, |old| {
        old.strided(
            super::count(count)?,
            length(block, "blocklength")?,
            old.span(stride)?,
        )
    })
}

fn type_create_hvector(
    library: &Library,
    count: i64,
    block: i64,
    stride: i64,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_HVECTOR, large)
        .sizes(&[count, block])
        .extents(&[stride]);
    derive(library, old, new, recipe, |old| {
        old.strided(
            super::count(count)?,
            length(block, "blocklength")?,
            bytes(stride),
        )
    })
}

fn type_indexed(
    library: &Library,
    count: i64,
    lengths: Counts,
    displacements: Counts,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let lengths = lengths.to_vec(super::count(count)?)?;
    let displacements = displacements.to_vec(lengths.len())?;
    let recipe = Recipe::new(MPI_COMBINER_INDEXED, large)
        .sizes(&[count])
        .sizes(&lengths)
        .sizes(&displacements);
    derive(library, old, new, recipe, |old| {
        indexed(old, &lengths, &displacements, |at| old.span(at))
    })
}

fn type_create_hindexed(
    library: &Library,
    count: i64,
    lengths: Counts,
    displacements: Counts,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let lengths = lengths.to_vec(super::count(count)?)?;
    let displacements = displacements.to_vec(lengths.len())?;
    let recipe = Recipe::new(MPI_COMBINER_HINDEXED, large)
        .sizes(&[count])
        .sizes(&lengths)
        .extents(&displacements);
    derive(library, old, new, recipe, |old| {
        indexed(old, &lengths, &displacements, |at| Ok(bytes(at)))
    })
}

fn type_create_indexed_block(
    library: &Library,
    count: i64,
    block: i64,
    displacements: Counts,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let displacements = displacements.to_vec(super::count(count)?)?;
    length(block, "blocklength")?;
    let recipe = Recipe::new(MPI_COMBINER_INDEXED_BLOCK, large)
        .sizes(&[count, block])
        .sizes(&displacements);
    derive(library, old, new, recipe, |old| {
        indexed(old, &[block], &displacements, |at| old.span(at))
    })
}

fn type_create_hindexed_block(
    library: &Library,
    count: i64,
    block: i64,
    displacements: Counts,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let displacements = displacements.to_vec(super::count(count)?)?;
    length(block, "blocklength")?;
    let recipe = Recipe::new(MPI_COMBINER_HINDEXED_BLOCK, large)
        .sizes(&[count, block])
        .extents(&displacements);
    derive(library, old, new, recipe, |old| {
        indexed(old, &[block], &displacements, |at| Ok(bytes(at)))
    })
}

/// A single length serves all blocks.
fn indexed(
    old: &Datatype,
    lengths: &[i64],
    displacements: &[i64],
    to_bytes: impl Fn(i64) -> Result<isize>,
) -> Result<Datatype> {
    let blocks = displacements
        .iter()
        .zip(lengths.iter().cycle())
        .map(|(at, len)| block(*len, to_bytes(*at)?, old));
    Datatype::indexed(blocks.collect::<Result<Vec<_>>>()?.iter().copied())
}

fn block(len: i64, displacement: isize, datatype: &Datatype) -> Result<Block<'_>> {
    Ok(Block {
        count: length(len, "blocklengths")?,
        displacement,
        datatype,
    })
}

fn type_create_struct(
    library: &Library,
    count: i64,
    lengths: Counts,
    displacements: Counts,
    types: Array<DatatypeHandle>,
    new: New,
    large: bool,
) -> Result<()> {
    let lengths = lengths.to_vec(super::count(count)?)?;
    let displacements = displacements.to_vec(lengths.len())?;
    let types = types
        .slice(lengths.len())?
        .iter()
        .map(|handle| library.datatypes.object(*handle));
    let types: Vec<Rc<Object>> = types.collect::<Result<_>>()?;
    let blocks = (0..types.len())
        .map(|at| block(lengths[at], bytes(displacements[at]), &types[at].datatype));
    let datatype = Datatype::structure(blocks.collect::<Result<Vec<_>>>()?.iter().copied())?;
    let recipe = Recipe::new(MPI_COMBINER_STRUCT, large)
        .sizes(&[count])
        .sizes(&lengths)
        .extents(&displacements);
    new.set_with(|| {
        library
            .datatypes
            .hand_out(&Object::new(datatype, recipe.types(types)))
    })
}

fn type_create_subarray(
    library: &Library,
    ndims: i32,
    sizes: Counts,
    subsizes: Counts,
    starts: Counts,
    order: i32,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let len = dimensions(ndims)?;
    let (sizes, subsizes, starts) = (
        sizes.to_vec(len)?,
        subsizes.to_vec(len)?,
        starts.to_vec(len)?,
    );
    let slab = |at: usize| {
        Ok(Slab {
            size: length(sizes[at], "sizes")?,
            start: length(starts[at], "starts")?,
            len: length(subsizes[at], "subsizes")?,
        })
    };
    let slabs = fastest_first((0..len).map(slab).collect::<Result<_>>()?, order)?;
    let recipe = Recipe::new(MPI_COMBINER_SUBARRAY, large).integers(&[ndims]);
    let recipe = recipe
        .sizes(&sizes)
        .sizes(&subsizes)
        .sizes(&starts)
        .integers(&[order]);
    derive(library, old, new, recipe, |old| old.subarray(&slabs))
}

fn type_create_darray(
    library: &Library,
    size: i32,
    rank: i32,
    ndims: i32,
    gsizes: Counts,
    distribs: Array<i32>,
    dargs: Array<i32>,
    psizes: Array<i32>,
    order: i32,
    old: DatatypeHandle,
    new: New,
    large: bool,
) -> Result<()> {
    let len = dimensions(ndims)?;
    let (gsizes, distribs, dargs, psizes) = (
        gsizes.to_vec(len)?,
        distribs.slice(len)?,
        dargs.slice(len)?,
        psizes.slice(len)?,
    );
    ensure!(
        (0..size).contains(&rank),
        Rank,
        "rank {rank} is not among {size} processes"
    );
    let grid = psizes.iter().try_fold(1_i32, |product, side| {
        product.checked_mul(*side).filter(|_| *side > 0)
    });
    ensure!(
        grid == Some(size),
        Arg,
        "a grid of {psizes:?} processes does not have {size}"
    );

    // The grid of processes is in C's order whatever the array's is.
    let (mut below, rank) = (length(size, "size")?, length(rank, "rank")?);
    let share = |at: usize| {
        let processes = length(psizes[at], "psizes")?;
        below /= processes;
        let distribution = distribution(distribs[at], dargs[at], processes)?;
        Ok(Share {
            size: length(gsizes[at], "gsizes")?,
            distribution,
            processes,
            position: rank / below % processes,
        })
    };
    let shares = fastest_first((0..len).map(share).collect::<Result<_>>()?, order)?;
    let recipe = Recipe::new(MPI_COMBINER_DARRAY, large)
        .integers(&[size, crate::argument::int(rank)?, ndims])
        .sizes(&gsizes);
    let recipe = recipe
        .integers(distribs)
        .integers(dargs)
        .integers(psizes)
        .integers(&[order]);
    derive(library, old, new, recipe, |old| old.distributed(&shares))
}

fn distribution(kind: i32, argument: i32, processes: usize) -> Result<Distribution> {
    let block = || {
        ensure!(
            argument > 0,
            Arg,
            "a distribution's block length must be positive, not {argument}"
        );
        Ok((argument != MPI_DISTRIBUTE_DFLT_DARG).then_some(argument.unsigned_abs() as usize))
    };
    match kind {
        MPI_DISTRIBUTE_BLOCK => block().map(Distribution::Block),
        MPI_DISTRIBUTE_CYCLIC => block().map(Distribution::Cyclic),
        MPI_DISTRIBUTE_NONE if processes == 1 => Ok(Distribution::None),
        MPI_DISTRIBUTE_NONE => Err(error!(
            Arg,
            "a dimension that is not distributed has 1 process, not {processes}"
        )),
        _ => Err(error!(
            Arg,
            "{kind} is not one of the MPI_DISTRIBUTE constants"
        )),
    }
}

fn dimensions(ndims: i32) -> Result<usize> {
    ensure!(
        ndims > 0,
        Arg,
        "an array has at least one dimension, not {ndims}"
    );
    length(ndims, "ndims")
}

fn fastest_first<T>(mut dimensions: Vec<T>, order: i32) -> Result<Vec<T>> {
    match order {
        MPI_ORDER_C => dimensions.reverse(),
        MPI_ORDER_FORTRAN => {}
        _ => {
            return Err(error!(
                Arg,
                "order {order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN"
            ));
        }
    }
    Ok(dimensions)
}

fn type_create_resized(
    library: &Library,
    old: DatatypeHandle,
    lb: i64,
    extent: i64,
    new: New,
    large: bool,
) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_RESIZED, large).extents(&[lb, extent]);
    derive(library, old, new, recipe, |old| {
        old.resized(Extent {
            lower: bytes(lb),
            len: bytes(extent),
        })
    })
}

fn type_dup(library: &Library, old: DatatypeHandle, new: New) -> Result<()> {
    let (datatypes, original) = (&library.datatypes, library.datatypes.object(old)?);
    let copy = Object::new(
        original.datatype.clone(),
        Recipe::new(MPI_COMBINER_DUP, false).types([original.clone()]),
    );
    copy.is_committed.set(original.is_committed.get());
    new.set(MPI_DATATYPE_NULL)?;
    let handle = datatypes.hand_out(&copy)?;
    attribute::copy(library, old, handle)
        .inspect_err(|_| drop(datatypes.derived.remove(handle)))?;
    new.set(handle)
}

fn type_create_f90_integer(library: &Library, range: i32, new: New) -> Result<()> {
    let kind = predefined::INTEGER_KINDS
        .iter()
        .find(|(most, _)| range <= *most)
        .map(|(_, kind)| *kind);
    fortran(
        library,
        kind,
        Recipe::new(MPI_COMBINER_F90_INTEGER, false).integers(&[range]),
        new,
    )
}

fn type_create_f90_real(library: &Library, precision: i32, range: i32, new: New) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_F90_REAL, false).integers(&[precision, range]);
    fortran(
        library,
        real_kind(precision, range).map(|[real, _]| real),
        recipe,
        new,
    )
}

fn type_create_f90_complex(library: &Library, precision: i32, range: i32, new: New) -> Result<()> {
    let recipe = Recipe::new(MPI_COMBINER_F90_COMPLEX, false).integers(&[precision, range]);
    fortran(
        library,
        real_kind(precision, range).map(|[_, complex]| complex),
        recipe,
        new,
    )
}

fn real_kind(precision: i32, range: i32) -> Option<[DatatypeHandle; 2]> {
    let kind = predefined::REAL_KINDS
        .iter()
        .find(|(digits, most, _)| precision <= *digits && range <= *most);
    kind.map(|(.., kinds)| *kinds)
}

/// These types are predefined, so the same arguments give the same handle.
fn fortran(
    library: &Library,
    kind: Option<DatatypeHandle>,
    recipe: Recipe,
    new: New,
) -> Result<()> {
    let (datatypes, key) = (
        &library.datatypes,
        (recipe.combiner, recipe.integers.clone()),
    );
    let kind = kind.filter(|_| key.1.iter().any(|argument| *argument != MPI_UNDEFINED));
    let kind = kind.ok_or_else(|| {
        error!(
            Arg,
            "no Fortran kind has the precision and range {:?}", key.1
        )
    })?;
    if let Some(known) = datatypes.fortran.borrow().get(&key) {
        return new.set(*known);
    }
    let object = Object::new(super::lookup(library, kind)?, recipe);
    let handle = datatypes.hand_out(&object)?;
    object.make_permanent(handle);
    datatypes.fortran.borrow_mut().insert(key, handle);
    new.set(handle)
}

fn type_match_size(_: &Library, class: i32, size: i32, datatype: New) -> Result<()> {
    let types = predefined::sized(class)
        .ok_or_else(|| error!(Arg, "{class} is not one of the MPI_TYPECLASS constants"))?;
    let fits = |handle: &&DatatypeHandle| {
        predefined::basic(**handle).is_some_and(|basic| i32::from(basic.size) == size)
    };
    datatype.set(
        *types
            .iter()
            .find(fits)
            .ok_or_else(|| error!(Arg, "no type of this class has {size} bytes"))?,
    )
}

fn type_get_value_index(
    library: &Library,
    value: DatatypeHandle,
    index: DatatypeHandle,
    pair: New,
) -> Result<()> {
    super::lookup(library, value).and(super::lookup(library, index))?;
    let found = predefined::PAIRS
        .iter()
        .find(|[_, parts @ ..]| *parts == [value, index]);
    pair.set(found.map_or(MPI_DATATYPE_NULL, |[pair, ..]| *pair))
}

fn type_commit(library: &Library, datatype: Out<DatatypeHandle>) -> Result<()> {
    library
        .datatypes
        .object(datatype.get()?)?
        .is_committed
        .set(true);
    Ok(())
}

fn type_free(library: &Library, datatype: Out<DatatypeHandle>) -> Result<()> {
    let handle = datatype.get()?;
    ensure!(
        library.datatypes.object(handle)?.permanent.get().is_none(),
        Type,
        "a predefined datatype cannot be freed"
    );
    attribute::clear(library, handle)?;
    library.datatypes.derived.remove(handle)?;
    datatype.set(MPI_DATATYPE_NULL)
}
