use super::*;
use crate::datatype::{Basic, Kind};

fn reduce(operation: Operation, datatype: &Datatype, left: &[u8], right: &[u8]) -> Vec<u8> {
    // An odd address, as data has in a packet.
    let left = Buffer::from_bytes(&[&[0], left].concat()).slice(1, right.len());
    let right = Buffer::from_bytes(right);
    Reduction::predefined(operation, datatype)
        .unwrap()
        .apply(&left, &right, &right)
        .unwrap();
    right.to_vec()
}

fn basic(kind: Kind, size: u8) -> Datatype {
    Basic::new(kind, size).into()
}

#[test]
fn integer_kernels_agree_with_plain_arithmetic_at_every_length() {
    type Expected = fn(i16, i16) -> i16;
    let cases: [(Operation, Expected); 10] = [
        (Operation::Sum, i16::wrapping_add),
        (Operation::Product, i16::wrapping_mul),
        (Operation::Min, i16::min),
        (Operation::Max, i16::max),
        (Operation::BitAnd, |a, b| a & b),
        (Operation::BitOr, |a, b| a | b),
        (Operation::BitXor, |a, b| a ^ b),
        (Operation::LogicalAnd, |a, b| (a != 0 && b != 0).into()),
        (Operation::LogicalOr, |a, b| (a != 0 || b != 0).into()),
        (Operation::LogicalXor, |a, b| ((a != 0) != (b != 0)).into()),
    ];
    for (operation, expected) in cases {
        for len in 0..100 {
            let left: Vec<i16> = (0..len)
                .map(|i: i16| (i % 5).wrapping_mul(12_345))
                .collect();
            let right: Vec<i16> = (0..len).map(|i: i16| (i % 3).wrapping_mul(-256)).collect();
            let wanted: Vec<i16> = left
                .iter()
                .zip(&right)
                .map(|(a, b)| expected(*a, *b))
                .collect();
            let bytes = bytemuck::cast_slice::<i16, u8>;
            let got = reduce(
                operation,
                &basic(Kind::Signed, 2),
                bytes(&left),
                bytes(&right),
            );
            assert_eq!(got, bytes(&wanted), "{operation:?} of {len}");
        }
    }
}

#[test]
fn long_double_complex_products_keep_all_their_bits() {
    use rustc_apfloat::Float;
    let bytes = |values: [i128; 2]| {
        values
            .map(|value| {
                LongDoubleFormat::from_i128(value)
                    .value
                    .to_bits()
                    .to_le_bytes()
            })
            .concat()
    };
    let big = (1 << 60) + 1;
    let product = reduce(
        Operation::Product,
        &basic(Kind::LongComplex, 32),
        &bytes([big, 2]),
        &bytes([3, 5]),
    );
    assert_eq!(product, bytes([3 * big - 10, 5 * big + 6]));
    let least = reduce(
        Operation::Min,
        &basic(Kind::LongReal, 16),
        &bytes([big, -2]),
        &bytes([big - 1, 5]),
    );
    assert_eq!(least, bytes([big - 1, -2]));
}

#[test]
fn equal_values_yield_the_lower_index() {
    let pairs = |pairs: [(f64, i32); 3]| {
        pairs
            .map(|(value, index)| [&value.to_ne_bytes()[..], &index.to_ne_bytes()].concat())
            .concat()
    };
    let datatype = Datatype::pair(Basic::new(Kind::Real, 8), Basic::new(Kind::Signed, 4));
    let (left, right) = (pairs([(1.0, 7), (2.0, 7), (3.0, 7)]), pairs([(2.0, 4); 3]));
    assert_eq!(
        reduce(Operation::MaxLocation, &datatype, &left, &right),
        pairs([(2.0, 4), (2.0, 4), (3.0, 7)])
    );
    assert_eq!(
        reduce(Operation::MinLocation, &datatype, &left, &right),
        pairs([(1.0, 7), (2.0, 4), (2.0, 4)])
    );
}

#[test]
fn operations_outside_the_standards_table_are_refused() {
    for (operation, kind) in [
        (Operation::BitAnd, Kind::Real),
        (Operation::Max, Kind::Complex),
        (Operation::Sum, Kind::Logical),
        (Operation::MinLocation, Kind::Signed),
    ] {
        assert!(
            Reduction::predefined(operation, &basic(kind, 8)).is_none(),
            "{operation:?} on {kind:?}"
        );
    }
}
