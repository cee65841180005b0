//! Reduction operations, predefined and the program's own.
#![allow(unsafe_code)]

mod kernel;
mod number;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub(crate) use number::LongDoubleFormat;

use crate::buffer::{Buffer, Kernel};
use crate::datatype::{Basic, Datatype, Operand};
use crate::{Result, error};

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    MinLocation,
    MaxLocation,
}

/// An operation bound to a datatype. It combines buffers of whole elements, however laid out.
#[derive(Clone)]
pub struct Reduction(Method);

#[derive(Clone)]
enum Method {
    Predefined(Kernel),
    Custom(Rc<Custom>),
}

struct Custom {
    function: Box<dyn Fn(*mut u8, *mut u8, usize)>,
    commutative: bool,
    datatype: Datatype,
}

impl Reduction {
    /// `None` if `operation` is not defined on `datatype`.
    #[inline]
    pub fn predefined(operation: Operation, datatype: &Datatype) -> Option<Self> {
        kernel::find(operation, datatype.operand()?).map(|kernel| Self(Method::Predefined(kernel)))
    }

    #[inline(always)]
    pub fn on_basic(operation: Operation, basic: Basic) -> Option<Self> {
        kernel::find(operation, Operand::Value(basic))
            .map(|kernel| Self(Method::Predefined(kernel)))
    }

    /// The program's own operation. `function` gets the origins of two arrays of `datatype` and
    /// their length, and stores `left[i] ∘ right[i]` in the second.
    pub fn custom(
        function: impl Fn(*mut u8, *mut u8, usize) + 'static,
        commutative: bool,
        datatype: Datatype,
    ) -> Self {
        Self(Method::Custom(Rc::new(Custom {
            function: Box::new(function),
            commutative,
            datatype,
        })))
    }

    #[inline]
    pub fn is_commutative(&self) -> bool {
        match &self.0 {
            Method::Predefined(_) => true,
            Method::Custom(custom) => custom.commutative,
        }
    }

    /// Buffers may be cut at multiples of this many bytes.
    pub fn unit(&self) -> usize {
        match &self.0 {
            Method::Predefined(kernel) => kernel.unit,
            Method::Custom(custom) => custom.datatype.size().max(1),
        }
    }

    /// Stores `left ∘ right` in `out`, which may alias either.
    #[inline]
    pub fn apply(&self, left: &Buffer, right: &Buffer, out: &Buffer) -> Result<()> {
        match &self.0 {
            _ if out.is_empty() => {}
            Method::Predefined(kernel) => kernel.apply(left, right, out),
            Method::Custom(custom) => return custom.apply(left, right, out),
        }
        Ok(())
    }

    /// Stores `out ∘ right` in `out`, where `right` holds packed elements.
    #[inline(always)]
    pub(crate) fn absorb(&self, out: &Buffer, right: &[u8]) -> Result<()> {
        // SAFETY: a right operand is only read when `out` is the left, and this one does not last.
        let right = unsafe { Buffer::from_raw(right.as_ptr().cast_mut(), right.len()) };
        self.apply(out, &right, out)
    }

    /// A buffer that combines what is written to it with `operand` into `out`, if this operation
    /// can run inside the engine.
    pub(crate) fn sink(
        &self,
        operand: &Buffer,
        operand_is_left: bool,
        out: &Buffer,
    ) -> Option<Buffer> {
        match &self.0 {
            Method::Predefined(kernel) => kernel.sink(operand, operand_is_left, out),
            Method::Custom(_) => None,
        }
    }
}

impl Custom {
    fn apply(&self, left: &Buffer, right: &Buffer, out: &Buffer) -> Result<()> {
        let count = out.len() / self.datatype.size();
        let in_place = |buffer: &Buffer| Array::over(&self.datatype, buffer);
        let copied = |buffer: &Buffer| Array::copy_of(&self.datatype, buffer, count);
        let lefts = in_place(left).map_or_else(|| copied(left), Ok)?;
        let rights = match in_place(out).filter(|_| !out.aliases(left)) {
            Some(array) => {
                out.copy_from(right);
                array
            }
            None => copied(right)?,
        };
        (self.function)(lefts.origin, rights.origin, count);
        out.copy_from(&rights.elements);
        Ok(())
    }
}

/// Elements laid out as the program's function expects them.
struct Array {
    origin: *mut u8,
    elements: Buffer,
    _memory: Option<Buffer>,
}

impl Array {
    fn over(datatype: &Datatype, buffer: &Buffer) -> Option<Self> {
        let origin = buffer.plain().filter(|_| datatype.is_packed())?;
        Some(Self {
            origin,
            elements: buffer.clone(),
            _memory: None,
        })
    }

    fn copy_of(datatype: &Datatype, source: &Buffer, count: usize) -> Result<Self> {
        /// The origin is aligned like this, so that every field is aligned as in the program.
        const ALIGNMENT: isize = 16;
        /// Beyond this the elements are likely far apart, and most pages are never touched.
        const POOLED: usize = 16 << 20;

        // Functions assign whole structs, so the padding within the extent needs room too.
        let (data, bounds) = (datatype.true_extent(), datatype.extent());
        let reach = datatype.span(count - 1)?;
        let lower = data.lower.min(bounds.lower).saturating_add(reach.min(0)) & -ALIGNMENT;
        let upper = (data.lower + data.len)
            .max(bounds.lower + bounds.len)
            .saturating_add(reach.max(0));
        let len = upper.abs_diff(lower);
        let memory = if len <= POOLED {
            Some(Buffer::scratch(len))
        } else {
            Buffer::try_zeroed(len)
        }
        .ok_or_else(|| error!(NoMem, "no memory for operands that span {len} bytes"))?;
        let origin = memory
            .plain()
            .expect("owned bytes are plain")
            .wrapping_offset(lower.wrapping_neg());
        // SAFETY: `memory` covers the elements, and lives as long as the array.
        let elements = unsafe { datatype.buffer(origin, count) }?;
        elements.copy_from(source);
        Ok(Self {
            origin,
            elements,
            _memory: Some(memory),
        })
    }
}
