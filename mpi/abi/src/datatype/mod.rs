//! Datatypes. Here: their handles, and turning a call's `buf`, `count` and `datatype` into a buffer.

mod constructors;
mod packing;
pub mod predefined;
mod queries;
mod recipe;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_void;
use std::rc::Rc;

use mpi::buffer::Buffer;
use mpi::datatype::Datatype;
use mpi::{Error, Result, ensure, error};

use self::recipe::Recipe;
use crate::constants::{MPI_COMBINER_NAMED, MPI_DATATYPE_NULL, MPI_IN_PLACE};
use crate::handle::{DatatypeHandle, Table};
use crate::library::Library;

/// No data lies below this address, so what points there is null or `MPI_IN_PLACE`.
const FIRST_PAGE: usize = 4096;

#[derive(Default)]
pub struct Datatypes {
    derived: Table<DatatypeHandle, Rc<Object>>,
    /// The predefined types that have been used as more than a plain value.
    named: RefCell<Vec<Rc<Object>>>,
    /// The Fortran types handed out so far, by combiner and arguments.
    fortran: RefCell<HashMap<(i32, Vec<i32>), DatatypeHandle>>,
}

/// What a handle stands for. Types made from it, and operations under way, keep it alive.
pub struct Object {
    pub datatype: Datatype,
    recipe: Recipe,
    name: RefCell<Vec<u8>>,
    is_committed: Cell<bool>,
    /// The one handle of a type that is predefined, and so is never freed.
    permanent: Cell<Option<DatatypeHandle>>,
}

impl Object {
    fn new(datatype: Datatype, recipe: Recipe) -> Rc<Self> {
        let (name, is_committed, permanent) = Default::default();
        Rc::new(Self {
            datatype,
            recipe,
            name,
            is_committed,
            permanent,
        })
    }

    fn make_permanent(&self, handle: DatatypeHandle) {
        self.permanent.set(Some(handle));
        self.is_committed.set(true);
    }
}

impl Datatypes {
    pub fn object(&self, handle: DatatypeHandle) -> Result<Rc<Object>> {
        self.named(handle)
            .map_or_else(|| self.derived.get(handle), Ok)
    }

    fn named(&self, handle: DatatypeHandle) -> Option<Rc<Object>> {
        let name = predefined::name(handle)?;
        let mut named = self.named.borrow_mut();
        if let Some(known) = named
            .iter()
            .find(|object| object.permanent.get() == Some(handle))
        {
            return Some(known.clone());
        }
        let datatype = match predefined::PAIRS.iter().find(|[pair, ..]| *pair == handle) {
            Some([_, value, index]) => {
                Datatype::pair(predefined::basic(*value)?, predefined::basic(*index)?)
            }
            None => predefined::basic(handle)?.into(),
        };
        let object = Object::new(datatype, Recipe::new(MPI_COMBINER_NAMED, false));
        object.make_permanent(handle);
        object.name.replace(name.into());
        named.push(object.clone());
        Some(object)
    }

    /// A handle for `object`, which its receiver frees unless the type is predefined.
    fn hand_out(&self, object: &Rc<Object>) -> Result<DatatypeHandle> {
        object
            .permanent
            .get()
            .map_or_else(|| self.derived.insert(object.clone()), Ok)
    }

    /// Lends `visit` a live handle for `object`: `original`, unless the program has freed that.
    pub fn with_handle(
        &self,
        object: &Rc<Object>,
        original: DatatypeHandle,
        visit: impl FnOnce(DatatypeHandle),
    ) {
        if self
            .object(original)
            .is_ok_and(|current| Rc::ptr_eq(&current, object))
        {
            return visit(original);
        }
        let handle = self.hand_out(object).unwrap_or(original);
        visit(handle);
        self.derived.remove(handle).ok();
    }
}

/// A datatype that is ready for communication.
#[inline(always)]
pub fn committed(library: &Library, handle: DatatypeHandle) -> Result<Datatype> {
    #[inline(never)]
    fn composite(library: &Library, handle: DatatypeHandle) -> Result<Datatype> {
        let object = library.datatypes.object(handle)?;
        ensure!(
            object.is_committed.get(),
            Type,
            "the datatype is not committed; call MPI_Type_commit first"
        );
        Ok(object.datatype.clone())
    }
    predefined::basic(handle).map_or_else(|| composite(library, handle), |basic| Ok(basic.into()))
}

/// A datatype, committed or not.
pub fn lookup(library: &Library, handle: DatatypeHandle) -> Result<Datatype> {
    match predefined::basic(handle) {
        Some(basic) => Ok(basic.into()),
        None => Ok(library.datatypes.object(handle)?.datatype.clone()),
    }
}

pub fn size(library: &Library, handle: DatatypeHandle) -> Result<usize> {
    Ok(lookup(library, handle)?.size())
}

/// A number of elements.
#[inline(always)]
pub fn count(count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(Count, "the count is negative: {count}"))
}

/// The buffer of a call's `buf`, `count` and `datatype`.
///
/// # Safety
/// The program must keep that memory for the library while the buffer is in use.
#[inline(always)]
#[allow(unsafe_code)]
pub unsafe fn message(
    library: &Library,
    buf: *mut c_void,
    count: i64,
    handle: DatatypeHandle,
) -> Result<Buffer> {
    // An empty message needs no type, and programs written for MPICH give it none.
    if count == 0 && handle == MPI_DATATYPE_NULL {
        return Ok(Buffer::empty());
    }
    let count = self::count(count)?;
    // SAFETY: passed on from the caller.
    unsafe { elements(buf, count, &committed(library, handle)?) }
}

/// The length of a message that is one run of bytes of a predefined type, as nearly all are.
#[inline(always)]
pub fn plain_len(buf: *mut c_void, count: i64, handle: DatatypeHandle) -> Option<usize> {
    let (basic, count) = (predefined::basic(handle)?, u32::try_from(count).ok()?);
    (buf.addr() >= FIRST_PAGE).then_some(count as usize * usize::from(basic.size))
}

/// As [`message`], for a datatype that has been looked up.
///
/// # Safety
/// As for [`message`].
#[inline]
#[allow(unsafe_code)]
pub unsafe fn elements(buf: *mut c_void, count: usize, datatype: &Datatype) -> Result<Buffer> {
    // SAFETY: passed on from the caller.
    let buffer = unsafe { datatype.buffer(buf.cast(), count) }?;
    // `MPI_BOTTOM` is null too, but then the datatype holds addresses.
    if buf.addr() < FIRST_PAGE
        && !buffer.is_empty()
        && datatype.true_extent().lower < FIRST_PAGE.cast_signed()
    {
        return Err(misplaced(buf));
    }
    Ok(buffer)
}

#[cold]
fn misplaced(buf: *mut c_void) -> Error {
    match buf.addr() {
        MPI_IN_PLACE => error!(Buffer, "MPI_IN_PLACE is not allowed for this buffer"),
        _ => error!(
            Buffer,
            "the buffer is a null pointer, but its count is not zero"
        ),
    }
}

/// A number of bytes that came as an `MPI_Aint` or `MPI_Count`.
#[expect(
    clippy::cast_possible_truncation,
    reason = "both supported architectures have 64 bits"
)]
pub fn bytes(value: i64) -> isize {
    value as isize
}
