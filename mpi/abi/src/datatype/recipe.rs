//! The arguments that a datatype was made from, and the calls that give them back.

use std::rc::Rc;

use mpi::{Result, ensure};

use super::Object;
use crate::argument::{CountOut, Out, int};
use crate::constants::MPI_COMBINER_NAMED;
use crate::handle::DatatypeHandle;
use crate::library::Library;

exports!("decoding");

/// A constructor's arguments, sorted by C type in the order of the call.
pub struct Recipe {
    pub combiner: i32,
    /// Whether the `_c` form was called.
    large: bool,
    pub integers: Vec<i32>,
    addresses: Vec<i64>,
    counts: Vec<i64>,
    types: Vec<Rc<Object>>,
}

impl Recipe {
    pub fn new(combiner: i32, large: bool) -> Self {
        let (integers, addresses, counts, types) = Default::default();
        Self {
            combiner,
            large,
            integers,
            addresses,
            counts,
            types,
        }
    }

    /// Adds arguments that are `int` in both forms.
    pub fn integers(mut self, values: &[i32]) -> Self {
        self.integers.extend(values);
        self
    }

    /// Adds arguments that are `int` or `MPI_Count`.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "in that form they came as `int`"
    )]
    pub fn sizes(mut self, values: &[i64]) -> Self {
        match self.large {
            true => self.counts.extend(values),
            false => self
                .integers
                .extend(values.iter().map(|value| *value as i32)),
        }
        self
    }

    /// Adds arguments that are `MPI_Aint` or `MPI_Count`.
    pub fn extents(mut self, values: &[i64]) -> Self {
        if self.large {
            &mut self.counts
        } else {
            &mut self.addresses
        }
        .extend(values);
        self
    }

    pub fn types(mut self, types: impl IntoIterator<Item = Rc<Object>>) -> Self {
        self.types.extend(types);
        self
    }

    fn lengths(&self) -> [usize; 4] {
        [
            self.integers.len(),
            self.addresses.len(),
            self.counts.len(),
            self.types.len(),
        ]
    }

    fn check_small(&self) -> Result<()> {
        ensure!(
            self.counts.is_empty(),
            Type,
            "the datatype was made with large counts; decode it with the _c form"
        );
        Ok(())
    }
}

fn type_get_envelope(
    library: &Library,
    datatype: DatatypeHandle,
    integers: Out<i32>,
    addresses: Out<i32>,
    datatypes: Out<i32>,
    combiner: Out<i32>,
) -> Result<()> {
    let recipe = &library.datatypes.object(datatype)?.recipe;
    recipe.check_small()?;
    integers.set(int(recipe.integers.len())?)?;
    addresses.set(int(recipe.addresses.len())?)?;
    datatypes.set(int(recipe.types.len())?)?;
    combiner.set(recipe.combiner)
}

fn type_get_envelope_c(
    library: &Library,
    datatype: DatatypeHandle,
    integers: CountOut,
    addresses: CountOut,
    counts: CountOut,
    datatypes: CountOut,
    combiner: Out<i32>,
) -> Result<()> {
    let recipe = &library.datatypes.object(datatype)?.recipe;
    for (out, len) in [integers, addresses, counts, datatypes]
        .into_iter()
        .zip(recipe.lengths())
    {
        out.set(len as i64)?;
    }
    combiner.set(recipe.combiner)
}

fn type_get_contents(
    library: &Library,
    datatype: DatatypeHandle,
    max_integers: i32,
    max_addresses: i32,
    max_datatypes: i32,
    integers: Out<i32>,
    addresses: Out<isize>,
    datatypes: Out<DatatypeHandle>,
) -> Result<()> {
    let recipe = &library.datatypes.object(datatype)?.recipe;
    recipe.check_small()?;
    let room = [max_integers, max_addresses, 0, max_datatypes].map(i64::from);
    store(library, recipe, room, integers, addresses, datatypes)
}

fn type_get_contents_c(
    library: &Library,
    datatype: DatatypeHandle,
    max_integers: i64,
    max_addresses: i64,
    max_counts: i64,
    max_datatypes: i64,
    integers: Out<i32>,
    addresses: Out<isize>,
    counts: Out<i64>,
    datatypes: Out<DatatypeHandle>,
) -> Result<()> {
    let recipe = &library.datatypes.object(datatype)?.recipe;
    counts.cells(recipe.counts.len().min(1))?;
    let room = [max_integers, max_addresses, max_counts, max_datatypes];
    store(library, recipe, room, integers, addresses, datatypes)?;
    counts.set_all(recipe.counts.iter().copied())
}

fn store(
    library: &Library,
    recipe: &Recipe,
    room: [i64; 4],
    integers: Out<i32>,
    addresses: Out<isize>,
    datatypes: Out<DatatypeHandle>,
) -> Result<()> {
    ensure!(
        recipe.combiner != MPI_COMBINER_NAMED,
        Type,
        "a named datatype has no contents"
    );
    let nouns = ["integers", "addresses", "large counts", "datatypes"];
    for ((len, room), noun) in recipe.lengths().into_iter().zip(room).zip(nouns) {
        ensure!(
            len as i64 <= room,
            Arg,
            "the datatype has {len} {noun}, but there is room for {room}"
        );
    }
    integers.set_all(recipe.integers.iter().copied())?;
    addresses.set_all(
        recipe
            .addresses
            .iter()
            .map(|address| super::bytes(*address)),
    )?;
    for (cell, object) in datatypes
        .cells(recipe.types.len())?
        .iter()
        .zip(&recipe.types)
    {
        cell.set(library.datatypes.hand_out(object)?);
    }
    Ok(())
}
