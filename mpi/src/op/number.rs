//! Arithmetic on each kind of element, among them those that Rust has no type for.

use rustc_apfloat::Float;
use rustc_apfloat::ieee;

#[cfg(target_arch = "x86_64")]
pub(crate) type LongDoubleFormat = ieee::X87DoubleExtended;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type LongDoubleFormat = ieee::Quad;

pub(super) trait Arithmetic: Copy {
    fn add(self, other: Self) -> Self;
    fn multiply(self, other: Self) -> Self;
}

pub(super) trait Real: Arithmetic + PartialOrd {
    fn subtract(self, other: Self) -> Self;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arithmetic for $integer {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn multiply(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, u128);

/// Implements a real type, given how it evaluates `a OPERATOR b`.
macro_rules! real {
    ($real:ty, $evaluate:ident) => {
        impl Arithmetic for $real {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                $evaluate!(self, +, other)
            }

            #[inline(always)]
            fn multiply(self, other: Self) -> Self {
                $evaluate!(self, *, other)
            }
        }

        impl Real for $real {
            #[inline(always)]
            fn subtract(self, other: Self) -> Self {
                $evaluate!(self, -, other)
            }
        }
    };
}

macro_rules! natively {
    ($a:expr, $operator:tt, $b:expr) => { $a $operator $b };
}
real!(f32, natively);
real!(f64, natively);

/// Defines a real type that is stored as `$bits` and compared in software.
macro_rules! stored_real {
    ($name:ident, $bits:ty, $format:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($bits);

        impl $name {
            fn value(self) -> $format {
                <$format>::from_bits(u128::from(self.0) & (u128::MAX >> (128 - <$format>::BITS)))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }
    };
}
stored_real!(Half, u16, ieee::Half);
stored_real!(Quad, u128, ieee::Quad);
stored_real!(LongDouble, u128, LongDoubleFormat);

macro_rules! in_software {
    ($a:expr, $operator:tt, $b:expr) => {{
        let bits = ($a.value() $operator $b.value()).value.to_bits().to_le_bytes();
        Self(bytemuck::pod_read_unaligned(&bits[..size_of::<Self>()]))
    }};
}
real!(Half, in_software);
real!(Quad, in_software);
#[cfg(not(target_arch = "x86_64"))]
real!(LongDouble, in_software);

#[cfg(target_arch = "x86_64")]
macro_rules! on_x87 {
    ($a:expr, +, $b:expr) => { on_x87!("faddp", $a, $b) };
    ($a:expr, -, $b:expr) => { on_x87!("fsubp", $a, $b) };
    ($a:expr, *, $b:expr) => { on_x87!("fmulp", $a, $b) };
    ($instruction:literal, $a:expr, $b:expr) => {{
        let mut result = 0_u128;
        // SAFETY: reads and writes 10 bytes of three 16-byte locals, and leaves the x87 stack empty.
        unsafe {
            std::arch::asm!(
                "fld tbyte ptr [{a}]",
                "fld tbyte ptr [{b}]",
                concat!($instruction, " st(1), st"),
                "fstp tbyte ptr [{result}]",
                a = in(reg) &$a.0,
                b = in(reg) &$b.0,
                result = in(reg) &mut result,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            );
        }
        Self(result)
    }};
}
#[cfg(target_arch = "x86_64")]
real!(LongDouble, on_x87);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Real> Arithmetic for Complex<T> {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            re: self.re.add(other.re),
            im: self.im.add(other.im),
        }
    }

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        Self {
            re: self
                .re
                .multiply(other.re)
                .subtract(self.im.multiply(other.im)),
            im: self.re.multiply(other.im).add(self.im.multiply(other.re)),
        }
    }
}

/// A value and its index in packed form, without C's padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Pair<V, I> {
    pub value: V,
    pub index: I,
}
