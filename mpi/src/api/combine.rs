//! What a Rust program can reduce with.

use std::any::type_name;

use super::{Operation, Pod};
use crate::datatype::{Basic, Datatype, Kind};
use crate::op::Reduction;
use crate::{Result, error};

/// A way to combine two `T`s: an [`Operation`] on a [`Number`], or any associative function
/// `Fn(T, T) -> T`, which gets its operands in rank order.
pub trait Combine<T> {
    #[doc(hidden)]
    fn reduction(self) -> Result<Reduction>;
}

/// The integers and floating-point numbers, on which each [`Operation`] is vectorised.
pub trait Number: Pod {
    #[doc(hidden)]
    const KIND: Kind;
}

macro_rules! numbers {
    ($($kind:ident: $($number:ty)+,)+) => {$($(
        impl Number for $number {
            const KIND: Kind = Kind::$kind;
        }
    )+)+};
}

numbers! {
    Signed: i8 i16 i32 i64 i128 isize,
    Unsigned: u8 u16 u32 u64 u128 usize,
    Real: f32 f64,
}

impl<T: Number> Combine<T> for Operation {
    #[inline]
    fn reduction(self) -> Result<Reduction> {
        let basic = u8::try_from(size_of::<T>())
            .ok()
            .map(|size| Basic::new(T::KIND, size));
        let reduction = basic.and_then(|basic| Reduction::predefined(self, &basic.into()));
        reduction.ok_or_else(|| {
            error!(
                Op,
                "{self:?} is not defined on {}; pass a function instead",
                type_name::<T>()
            )
        })
    }
}

impl<T: Pod, F: Fn(T, T) -> T + 'static> Combine<T> for F {
    fn reduction(self) -> Result<Reduction> {
        let datatype = Datatype::from(Basic::new(Kind::Byte, 1)).contiguous(size_of::<T>())?;
        let function = move |left: *mut u8, right: *mut u8, count| {
            let (left, right) = (left.cast::<T>(), right.cast::<T>());
            for index in 0..count {
                // SAFETY: a reduction passes two arrays of `count` elements, and any bytes are a `T`.
                unsafe {
                    let result = self(
                        left.add(index).read_unaligned(),
                        right.add(index).read_unaligned(),
                    );
                    right.add(index).write_unaligned(result);
                }
            }
        };
        Ok(Reduction::custom(function, false, datatype))
    }
}
