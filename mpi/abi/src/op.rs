//! Reduction operations: their handles, and the program's own functions.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem;

use mpi::datatype::Datatype;
use mpi::op::{Operation, Reduction};
use mpi::{Error, Result, ensure, error};

use crate::argument::Out;
use crate::constants::*;
use crate::handle::{DatatypeHandle, OpHandle, Table};
use crate::library::Library;
use crate::{datatype, lock};

exports!("op");

pub type Ops = Table<OpHandle, UserOp>;

#[derive(Clone, Copy)]
pub struct UserOp {
    function: Function,
    commutative: bool,
}

type UserFunction<Count> = unsafe extern "C" fn(*mut u8, *mut u8, *mut Count, *mut DatatypeHandle);

#[derive(Clone, Copy)]
enum Function {
    Narrow(UserFunction<i32>),
    Wide(UserFunction<i64>),
}

#[inline]
fn predefined(op: OpHandle) -> Option<Operation> {
    Some(match op {
        MPI_SUM => Operation::Sum,
        MPI_PROD => Operation::Product,
        MPI_MIN => Operation::Min,
        MPI_MAX => Operation::Max,
        MPI_BAND => Operation::BitAnd,
        MPI_BOR => Operation::BitOr,
        MPI_BXOR => Operation::BitXor,
        MPI_LAND => Operation::LogicalAnd,
        MPI_LOR => Operation::LogicalOr,
        MPI_LXOR => Operation::LogicalXor,
        MPI_MINLOC => Operation::MinLocation,
        MPI_MAXLOC => Operation::MaxLocation,
        _ => return None,
    })
}

/// A [`reduction`] that needs no [`Datatype`]: a predefined operation on a basic type.
#[inline(always)]
pub fn plain_reduction(op: OpHandle, datatype: DatatypeHandle) -> Option<Reduction> {
    Reduction::on_basic(predefined(op)?, datatype::predefined::basic(datatype)?)
}

fn is_one_sided(op: OpHandle) -> bool {
    matches!(op, MPI_REPLACE | MPI_NO_OP)
}

/// Binds `op` to `datatype`, which `handle` stands for.
#[inline(always)]
pub fn reduction(
    library: &'static Library,
    op: OpHandle,
    handle: DatatypeHandle,
    datatype: &Datatype,
) -> Result<Reduction> {
    match predefined(op) {
        Some(operation) => {
            Reduction::predefined(operation, datatype).ok_or_else(|| undefined(operation, handle))
        }
        None => user_reduction(library, op, handle),
    }
}

#[cold]
fn undefined(operation: Operation, datatype: DatatypeHandle) -> Error {
    let name = datatype::predefined::name(datatype).unwrap_or("this derived datatype");
    error!(
        Op,
        "the operation {operation:?} is not defined on {name}; use another datatype, or MPI_Op_create"
    )
}

fn user_reduction(
    library: &'static Library,
    op: OpHandle,
    handle: DatatypeHandle,
) -> Result<Reduction> {
    ensure!(
        !is_one_sided(op),
        Op,
        "MPI_REPLACE and MPI_NO_OP are only for one-sided communication"
    );
    let UserOp {
        function,
        commutative,
    } = library.ops.get(op)?;
    let object = library.datatypes.object(handle)?;
    let datatype = object.datatype.clone();
    let apply = move |left: *mut u8, right: *mut u8, count| {
        library.datatypes.with_handle(&object, handle, |handle| {
            let stride = object.datatype.extent().len;
            lock::released(|| function.call(left, right, count, stride, handle));
        });
    };
    Ok(Reduction::custom(apply, commutative, datatype))
}

impl Function {
    /// Runs over `count` elements that lie `stride` apart, in as many calls as an `int` needs.
    fn call(
        self,
        mut left: *mut u8,
        mut right: *mut u8,
        mut count: usize,
        stride: isize,
        datatype: DatatypeHandle,
    ) {
        while count > 0 {
            let step = i32::try_from(count).unwrap_or(i32::MAX);
            // SAFETY: the program gave this function for arrays of this datatype.
            unsafe {
                match self {
                    Self::Narrow(function) => {
                        function(left, right, &mut { step }, &mut { datatype })
                    }
                    Self::Wide(function) => {
                        function(left, right, &mut step.into(), &mut { datatype })
                    }
                }
            }
            [left, right] = [left, right]
                .map(|origin| origin.wrapping_offset(stride.wrapping_mul(step as isize)));
            count -= step.unsigned_abs() as usize;
        }
    }
}

fn op_create(
    library: &Library,
    function: *mut c_void,
    commute: i32,
    op: Out<OpHandle>,
) -> Result<()> {
    // SAFETY: `mpi.h` declares the parameter as an `MPI_User_function`.
    let function = unsafe { mem::transmute::<*mut c_void, Option<UserFunction<i32>>>(function) };
    create(library, function.map(Function::Narrow), commute, op)
}

fn op_create_c(
    library: &Library,
    function: *mut c_void,
    commute: i32,
    op: Out<OpHandle>,
) -> Result<()> {
    // SAFETY: `mpi.h` declares the parameter as an `MPI_User_function_c`.
    let function = unsafe { mem::transmute::<*mut c_void, Option<UserFunction<i64>>>(function) };
    create(library, function.map(Function::Wide), commute, op)
}

fn create(
    library: &Library,
    function: Option<Function>,
    commute: i32,
    op: Out<OpHandle>,
) -> Result<()> {
    let function = function.ok_or_else(|| error!(Arg, "the function is a null pointer"))?;
    op.set_with(|| {
        library.ops.insert(UserOp {
            function,
            commutative: commute != 0,
        })
    })
}

fn op_free(library: &Library, op: Out<OpHandle>) -> Result<()> {
    let handle = op.get()?;
    ensure!(
        predefined(handle).is_none() && !is_one_sided(handle),
        Op,
        "a predefined operation cannot be freed"
    );
    library.ops.remove(handle)?;
    op.set(MPI_OP_NULL)
}

fn op_commutative(library: &Library, op: OpHandle, commute: Out<i32>) -> Result<()> {
    let commutative =
        predefined(op).is_some() || (!is_one_sided(op) && library.ops.get(op)?.commutative);
    commute.set(commutative.into())
}

fn reduce_local(
    library: &'static Library,
    inbuf: *mut c_void,
    inoutbuf: *mut c_void,
    count: i64,
    handle: DatatypeHandle,
    op: OpHandle,
) -> Result<()> {
    let (count, datatype) = (
        datatype::count(count)?,
        datatype::committed(library, handle)?,
    );
    let reduction = reduction(library, op, handle, &datatype)?;
    // SAFETY: the program lends its buffers for the length of the call.
    let [left, right] =
        [inbuf, inoutbuf].map(|buf| unsafe { datatype::elements(buf, count, &datatype) });
    let (left, right) = (left?, right?);
    ensure!(
        inbuf != inoutbuf || left.is_empty(),
        Buffer,
        "the two operands are the same buffer"
    );
    reduction.apply(&left, &right, &right)
}
