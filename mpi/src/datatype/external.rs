//! The `external32` representation: big-endian values of fixed sizes, the same on every machine.

use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, FloatConvert};

use super::{Basic, Datatype, Kind};
use crate::buffer::Buffer;
use crate::op::LongDoubleFormat;

const _: () = assert!(
    cfg!(target_endian = "little"),
    "values are read as little-endian"
);

/// How many numbers are converted at a time.
const BATCH: usize = 128;
const STAGE: usize = BATCH * size_of::<u128>();

impl Datatype {
    /// Converts the elements of `native` into `external`, which has room for exactly them.
    pub fn pack_external(&self, native: &Buffer, external: &Buffer) {
        let (mut inside, mut outside, mut at) = ([0; STAGE], [0; STAGE], 0);
        self.visit_batches(native, |number, offset, count| {
            let (inside, outside) = (
                &mut inside[..count * number.size],
                &mut outside[..count * number.external],
            );
            native.read(offset, inside);
            let values = inside
                .chunks_exact(number.size)
                .zip(outside.chunks_exact_mut(number.external));
            values.for_each(|(inside, outside)| number.encode(inside, outside));
            external.write(at, outside);
            at += outside.len();
        });
    }

    /// The reverse of [`Datatype::pack_external`].
    pub fn unpack_external(&self, external: &Buffer, native: &Buffer) {
        let (mut inside, mut outside, mut at) = ([0; STAGE], [0; STAGE], 0);
        self.visit_batches(native, |number, offset, count| {
            let (inside, outside) = (
                &mut inside[..count * number.size],
                &mut outside[..count * number.external],
            );
            external.read(at, outside);
            let values = inside
                .chunks_exact_mut(number.size)
                .zip(outside.chunks_exact(number.external));
            values.for_each(|(inside, outside)| number.decode(outside, inside));
            native.write(offset, inside);
            at += outside.len();
        });
    }

    /// Calls `visit` with each batch of like numbers, its packed offset and how many it has.
    fn visit_batches(&self, native: &Buffer, mut visit: impl FnMut(Number, usize, usize)) {
        let mut offset = 0;
        self.visit_values(
            native.len().checked_div(self.size()).unwrap_or(0),
            &mut |basic, values| {
                let (number, count) = (Number::of(basic), values * basic.components());
                for first in (0..count).step_by(BATCH) {
                    visit(
                        number,
                        offset + first * number.size,
                        BATCH.min(count - first),
                    );
                }
                offset += count * number.size;
            },
        );
    }
}

/// A basic value, or half of a complex one. It is never wider outside than in memory.
#[derive(Clone, Copy)]
struct Number {
    kind: Kind,
    size: usize,
    external: usize,
}

impl Number {
    fn of(basic: Basic) -> Self {
        let part = |size: u8| usize::from(size) / basic.components();
        Self {
            kind: basic.kind,
            size: part(basic.size),
            external: part(basic.external),
        }
    }

    fn encode(self, native: &[u8], external: &mut [u8]) {
        if matches!(self.kind, Kind::LongReal | Kind::LongComplex) {
            let bits = convert::<LongDoubleFormat, Quad>(bytemuck::pod_read_unaligned(native));
            return external.copy_from_slice(&bits.to_be_bytes());
        }
        reverse(&native[..self.external], external);
    }

    fn decode(self, external: &[u8], native: &mut [u8]) {
        let (low, high) = native.split_at_mut(self.external);
        reverse(external, low);
        match self.kind {
            Kind::LongReal | Kind::LongComplex => {
                let bits = convert::<Quad, LongDoubleFormat>(bytemuck::pod_read_unaligned(low));
                low.copy_from_slice(&bits.to_le_bytes());
            }
            _ if high.is_empty() => {}
            Kind::Signed if external[0] >= 0x80 => high.fill(0xff),
            _ => high.fill(0),
        }
    }
}

fn reverse(from: &[u8], to: &mut [u8]) {
    if let Ok(word) = from.try_into() {
        to.copy_from_slice(&u64::from_le_bytes(word).to_be_bytes());
    } else if let Ok(word) = from.try_into() {
        to.copy_from_slice(&u32::from_le_bytes(word).to_be_bytes());
    } else {
        to.iter_mut()
            .zip(from.iter().rev())
            .for_each(|(to, from)| *to = *from);
    }
}

fn convert<From: FloatConvert<To>, To: Float>(bits: u128) -> u128 {
    let significant = bits & (u128::MAX >> (128 - From::BITS));
    From::from_bits(significant)
        .convert(&mut false)
        .value
        .to_bits()
}
