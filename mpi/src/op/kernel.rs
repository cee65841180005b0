//! The loop for each predefined operation and type, in the widest vectors that this CPU has.

use std::ops::{BitAnd, BitOr, BitXor};

use super::Operation;
use super::number::{Arithmetic, Complex, Half, LongDouble, Pair, Quad};
use crate::buffer::Kernel;
use crate::datatype::{Basic, Kind, Operand};

/// The kernel for `operation`, if the standard defines it on such operands.
#[inline(always)]
pub(super) fn find(operation: Operation, operand: Operand) -> Option<Kernel> {
    match operand {
        Operand::Value(basic) => on_values(operation, basic),
        Operand::Pair(value, index) => on_pairs(operation, value, index),
    }
}

/// Evaluates `$body` with `$T` as the type listed for `$key`, or to `None`.
macro_rules! with_type {
    ($key:expr, $T:ident in { $($pattern:pat => $type:ty),* $(,)? }, $body:expr) => {
        match $key {
            $($pattern => {
                type $T = $type;
                $body
            })*
            _ => None,
        }
    };
}

/// The kernel that applies `$Rule` to `$T`s, a cache line at a time.
macro_rules! vectorised {
    ($Rule:ty, $T:ty) => {
        Some(vectorised::<$Rule, $T, { 64 / size_of::<$T>() }>())
    };
}

macro_rules! on_bits {
    ($Rule:ty, $size:expr) => {
        with_type!($size, T in { 1 => u8, 2 => u16, 4 => u32, 8 => u64, 16 => u128 }, vectorised!($Rule, T))
    };
}

macro_rules! on_numbers {
    ($Rule:ty, $basic:expr) => {
        with_type!(($basic.kind, $basic.size), T in {
            (Kind::Real, 4) => f32,
            (Kind::Real, 8) => f64,
            (Kind::Complex, 8) => Complex<f32>,
            (Kind::Complex, 16) => Complex<f64>,
        }, vectorised!($Rule, T))
        .or_else(|| with_type!(($basic.kind, $basic.size), T in {
            (Kind::Real, 2) => Half,
            (Kind::Real, 16) => Quad,
            (Kind::LongReal, _) => LongDouble,
            (Kind::Complex, 4) => Complex<Half>,
            (Kind::Complex, 32) => Complex<Quad>,
            (Kind::LongComplex, _) => Complex<LongDouble>,
        }, Some(scalar::<$Rule, T>())))
    };
}

macro_rules! on_ordered {
    ($Rule:ty, $basic:expr) => {
        with_type!(($basic.kind, $basic.size), T in {
            (Kind::Signed, 1) => i8,
            (Kind::Signed, 2) => i16,
            (Kind::Signed, 4) => i32,
            (Kind::Signed, 8) => i64,
            (Kind::Unsigned, 1) => u8,
            (Kind::Unsigned, 2) => u16,
            (Kind::Unsigned, 4) => u32,
            (Kind::Unsigned, 8) => u64,
            (Kind::Real, 4) => f32,
            (Kind::Real, 8) => f64,
        }, vectorised!($Rule, T))
        .or_else(|| with_type!(($basic.kind, $basic.size), T in {
            (Kind::Signed, 16) => i128,
            (Kind::Unsigned, 16) => u128,
            (Kind::Real, 2) => Half,
            (Kind::Real, 16) => Quad,
            (Kind::LongReal, _) => LongDouble,
        }, Some(scalar::<$Rule, T>())))
    };
}

fn on_values(operation: Operation, basic: Basic) -> Option<Kernel> {
    // In two's complement only order depends on the sign.
    let integer = matches!(basic.kind, Kind::Signed | Kind::Unsigned);
    let (logical, bitwise) = (
        integer || basic.kind == Kind::Logical,
        integer || basic.kind == Kind::Byte,
    );
    match operation {
        Operation::Sum if integer => on_bits!(Sum, basic.size),
        Operation::Product if integer => on_bits!(Product, basic.size),
        Operation::Sum => on_numbers!(Sum, basic),
        Operation::Product => on_numbers!(Product, basic),
        Operation::Min => on_ordered!(Min, basic),
        Operation::Max => on_ordered!(Max, basic),
        Operation::BitAnd if bitwise => vectorised!(And, u8),
        Operation::BitOr if bitwise => vectorised!(Or, u8),
        Operation::BitXor if bitwise => vectorised!(Xor, u8),
        Operation::LogicalAnd if logical => on_bits!(Logical<And>, basic.size),
        Operation::LogicalOr if logical => on_bits!(Logical<Or>, basic.size),
        Operation::LogicalXor if logical => on_bits!(Logical<Xor>, basic.size),
        _ => None,
    }
}

fn on_pairs(operation: Operation, value: Basic, index: Basic) -> Option<Kernel> {
    with_type!((value.kind, value.size, index.kind, index.size), T in {
        (Kind::Signed, 2, Kind::Signed, 4) => Pair<i16, i32>,
        (Kind::Signed, 4, Kind::Signed, 4) => Pair<i32, i32>,
        (Kind::Signed, 8, Kind::Signed, 4) => Pair<i64, i32>,
        (Kind::Real, 4, Kind::Signed, 4) => Pair<f32, i32>,
        (Kind::Real, 8, Kind::Signed, 4) => Pair<f64, i32>,
        (Kind::LongReal, _, Kind::Signed, 4) => Pair<LongDouble, i32>,
        (Kind::Real, 4, Kind::Real, 4) => Pair<f32, f32>,
        (Kind::Real, 8, Kind::Real, 8) => Pair<f64, f64>,
    }, match operation {
        Operation::MinLocation => Some(scalar::<Located<Min>, T>()),
        Operation::MaxLocation => Some(scalar::<Located<Max>, T>()),
        _ => None,
    })
}

/// An operation on two `T`s.
trait Rule<T> {
    fn apply(left: T, right: T) -> T;
}

macro_rules! rules {
    ($($Rule:ident for [$($bound:tt)+]: |$left:ident, $right:ident| $result:expr;)*) => {$(
        struct $Rule;

        impl<T: $($bound)+> Rule<T> for $Rule {
            #[inline(always)]
            fn apply($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

rules! {
    Sum for [Arithmetic]: |left, right| left.add(right);
    Product for [Arithmetic]: |left, right| left.multiply(right);
    Min for [PartialOrd]: |left, right| if left < right { left } else { right };
    Max for [PartialOrd]: |left, right| if left > right { left } else { right };
    And for [BitAnd<Output = T>]: |left, right| left & right;
    Or for [BitOr<Output = T>]: |left, right| left | right;
    Xor for [BitXor<Output = T>]: |left, right| left ^ right;
}

/// `R` on truth values: zero is false, and true comes out as one.
struct Logical<R>(R);

impl<R: Rule<bool>, T: From<bool> + PartialEq> Rule<T> for Logical<R> {
    #[inline(always)]
    fn apply(left: T, right: T) -> T {
        R::apply(left != false.into(), right != false.into()).into()
    }
}

/// The pair whose value `R` picks; of equal values, the one with the lower index.
struct Located<R>(R);

impl<R: Rule<V>, V: Copy + PartialEq, I: Copy + PartialOrd> Rule<Pair<V, I>> for Located<R> {
    #[inline(always)]
    fn apply(left: Pair<V, I>, right: Pair<V, I>) -> Pair<V, I> {
        let (ours, theirs) = (left.value, right.value);
        if ours == theirs {
            Pair {
                value: theirs,
                index: Min::apply(left.index, right.index),
            }
        } else if R::apply(ours, theirs) == ours {
            left
        } else {
            right
        }
    }
}

fn scalar<R: Rule<T>, T: Copy>() -> Kernel {
    Kernel {
        run: one_by_one::<R, T>,
        unit: size_of::<T>(),
    }
}

#[inline(always)]
fn vectorised<R: Rule<T>, T: Copy, const LANES: usize>() -> Kernel {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return Kernel {
            run: in_lines_avx2::<R, T, LANES>,
            unit: size_of::<T>(),
        };
    }
    Kernel {
        run: in_lines::<R, T, LANES>,
        unit: size_of::<T>(),
    }
}

/// # Safety
/// See [`Kernel::run`]. Any bits are a valid `T`.
#[inline(always)]
unsafe fn one_by_one<R: Rule<T>, T: Copy>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..len / size_of::<T>() {
        // SAFETY: the element lies within `len` bytes.
        unsafe {
            let result = R::apply(
                left.add(index).read_unaligned(),
                right.add(index).read_unaligned(),
            );
            out.add(index).write_unaligned(result);
        }
    }
}

/// `R` on each lane. Loading whole lines before storing lets the compiler use vectors even though
/// the result may overwrite an operand.
struct Lanes<R>(R);

impl<R: Rule<T>, T: Copy, const LANES: usize> Rule<[T; LANES]> for Lanes<R> {
    #[inline(always)]
    fn apply(mut left: [T; LANES], right: [T; LANES]) -> [T; LANES] {
        for lane in 0..LANES {
            left[lane] = R::apply(left[lane], right[lane]);
        }
        left
    }
}

/// # Safety
/// As for [`one_by_one`].
#[inline(always)]
unsafe fn in_lines<R: Rule<T>, T: Copy, const LANES: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let lines = len - len % size_of::<[T; LANES]>();
    // SAFETY: the two calls split the caller's range.
    unsafe {
        one_by_one::<Lanes<R>, [T; LANES]>(left, right, out, lines);
        one_by_one::<R, T>(
            left.add(lines),
            right.add(lines),
            out.add(lines),
            len - lines,
        );
    }
}

/// # Safety
/// As for [`one_by_one`], on a CPU with AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn in_lines_avx2<R: Rule<T>, T: Copy, const LANES: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: passed on from the caller.
    unsafe { in_lines::<R, T, LANES>(left, right, out, len) }
}
