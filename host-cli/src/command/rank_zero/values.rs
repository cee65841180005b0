//! Elements as users type and read them.

use std::io::{self, Write};
use std::str::FromStr;

use mpihost::client::rank_zero::{Datatype, Element};

use crate::command::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Type {
    /// 32 bits, signed
    Int,
    /// 8 bits, unsigned
    Byte,
    /// 64 bits, signed
    Long,
    /// 64-bit floating point
    Double,
    /// 32-bit floating point
    Float,
    /// 16 bits, signed
    Short,
    /// 32 bits, unsigned
    Unsigned,
    /// 64 bits, unsigned
    UnsignedLong,
}

/// Evaluates `$body` with `$T` as the Rust type of `$type`.
macro_rules! with_type {
    ($type:expr, $T:ident => $body:expr) => {
        with_type!($type, $T, $body, Int i32, Byte u8, Long i64, Double f64, Float f32, Short i16, Unsigned u32, UnsignedLong u64)
    };
    ($type:expr, $T:ident, $body:expr, $($name:ident $rust:ty),*) => {
        match $type {
            $(Type::$name => {
                type $T = $rust;
                $body
            })*
        }
    };
}

impl Type {
    pub fn datatype(self) -> Datatype {
        with_type!(self, T => T::DATATYPE)
    }

    /// The packed elements that `words` spell.
    pub fn parse(self, words: &[String]) -> Result<Vec<u8>, Usage> {
        let mut elements = Vec::new();
        for word in words.iter().map(|word| word.trim()) {
            let element = self
                .bit_pattern(word)
                .or_else(|| with_type!(self, T => decimal::<T>(word)));
            let element = element.filter(|element| !self.has_overflowed(word, element));
            elements.extend(element.ok_or_else(|| self.refuse(word))?);
        }
        Ok(elements)
    }

    /// Hexadecimal spells an integer's bits, so that 0xaabbccdd is an int.
    fn bit_pattern(self, word: &str) -> Option<Vec<u8>> {
        let digits = word
            .strip_prefix("0x")
            .or_else(|| word.strip_prefix("0X"))?;
        let bytes = u64::from_str_radix(digits, 16).ok()?.to_le_bytes();
        let (element, rest) = bytes.split_at(self.datatype().size());
        let fits =
            rest.iter().all(|&byte| byte == 0) && !matches!(self, Self::Double | Self::Float);
        fits.then(|| element.to_vec())
    }

    /// Rust reads a number that is too large for a floating-point type as infinity.
    fn has_overflowed(self, word: &str, element: &[u8]) -> bool {
        let infinite = match self {
            Self::Double => bytemuck::pod_read_unaligned::<f64>(element).is_infinite(),
            Self::Float => bytemuck::pod_read_unaligned::<f32>(element).is_infinite(),
            _ => false,
        };
        infinite && word.contains(|c: char| c.is_ascii_digit())
    }

    fn refuse(self, word: &str) -> Usage {
        let value = clap::ValueEnum::to_possible_value(&self).expect("no type is hidden");
        let (name, range) = (
            value.get_name(),
            value.get_help().expect("each type is described"),
        );
        Usage(format!(
            "{word:?} is not a value of type {name} ({range}); correct it, or choose another --type"
        ))
    }

    /// Writes one value a line, exactly enough to be read back unchanged.
    pub fn print(self, elements: &[u8], out: &mut impl Write) -> io::Result<()> {
        with_type!(self, T => elements
            .chunks_exact(size_of::<T>())
            .try_for_each(|element| writeln!(out, "{:?}", bytemuck::pod_read_unaligned::<T>(element))))
    }
}

fn decimal<T: Element + FromStr>(word: &str) -> Option<Vec<u8>> {
    Some(bytemuck::bytes_of(&word.parse::<T>().ok()?).to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(kind: Type, word: &str) -> Option<String> {
        let mut out = Vec::new();
        kind.print(&kind.parse(&[word.into()]).ok()?, &mut out)
            .unwrap();
        Some(String::from_utf8(out).unwrap().trim_end().to_owned())
    }

    #[test]
    fn extreme_values_come_back_unchanged() {
        for (kind, word) in [
            (Type::Int, "-2147483648"),
            (Type::Byte, "255"),
            (Type::Long, "9223372036854775807"),
            (Type::UnsignedLong, "18446744073709551615"),
            (Type::Double, "0.30000000000000004"),
            (Type::Double, "-1e-300"),
            (Type::Float, "inf"),
        ] {
            assert_eq!(round_trip(kind, word).as_deref(), Some(word));
        }
    }

    #[test]
    fn hexadecimal_may_set_the_sign_bit() {
        assert_eq!(round_trip(Type::Int, "0xaabbccdd").unwrap(), "-1430532899");
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        for (kind, word) in [
            (Type::Int, "2147483648"),
            (Type::Int, "1.5"),
            (Type::Byte, "-1"),
            (Type::Byte, "0x100"),
            (Type::Float, "1e39"),
            (Type::Double, "0x10"),
        ] {
            assert_eq!(round_trip(kind, word), None, "{word}");
        }
    }
}
