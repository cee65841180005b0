//! Checks datatypes against the plainest model there is: the list of every byte's offset.
#![allow(unsafe_code)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Room on either side of the origin.
const REACH: usize = 1 << 17;

#[derive(Clone, Debug)]
struct Modelled {
    datatype: Datatype,
    offsets: Vec<isize>,
}

impl Modelled {
    fn basic(size: u8) -> Self {
        Self {
            datatype: Basic::new(Kind::Signed, size).into(),
            offsets: (0..size.into()).collect(),
        }
    }

    fn array(&self, count: usize, start: isize) -> impl Iterator<Item = isize> {
        let stride = self.datatype.extent().len;
        (0..count.cast_signed()).flat_map(move |index| {
            self.offsets
                .iter()
                .map(move |offset| start + index * stride + offset)
        })
    }
}

fn any_type() -> impl Strategy<Value = Modelled> {
    prop::sample::select(&[1, 2, 4, 8, 16])
        .prop_map(Modelled::basic)
        .prop_recursive(3, 12, 4, |inner| {
            prop_oneof![
                (inner.clone(), 0..12_usize, 0..4_usize, -40..40_isize).prop_map(
                    |(old, count, block, stride)| Modelled {
                        datatype: old.datatype.strided(count, block, stride).unwrap(),
                        offsets: (0..count.cast_signed())
                            .flat_map(|index| old.array(block, index * stride))
                            .collect(),
                    }
                ),
                prop::collection::vec((inner.clone(), 0..4_usize, -60..60_isize), 0..5).prop_map(
                    |blocks| Modelled {
                        datatype: Datatype::structure(blocks.iter().map(
                            |(old, count, displacement)| Block {
                                count: *count,
                                displacement: *displacement,
                                datatype: &old.datatype,
                            }
                        ))
                        .unwrap(),
                        offsets: blocks
                            .iter()
                            .flat_map(|(old, count, start)| old.array(*count, *start))
                            .collect(),
                    }
                ),
                (inner, -9..9_isize, -30..30_isize).prop_map(|(old, lower, len)| Modelled {
                    datatype: old.datatype.resized(Extent { lower, len }).unwrap(),
                    ..old
                }),
            ]
        })
}

/// `count` elements around the middle of `memory`.
fn elements(datatype: &Datatype, memory: &Buffer, count: usize) -> Buffer {
    // SAFETY: every test keeps `memory` alive and its types within `REACH` of the middle.
    unsafe { datatype.buffer(memory.plain().unwrap().add(REACH), count) }.unwrap()
}

fn noise(len: usize) -> Vec<u8> {
    (0..len)
        .map(|index| (index.wrapping_mul(0x9e37_79b9) >> 13).to_le_bytes()[0])
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn any_type_packs_and_unpacks_in_pieces_of_any_size(model in any_type(), count in 0..12_usize, piece in 1..300_usize) {
        let places: Vec<usize> = model.array(count, 0).map(|offset| REACH.wrapping_add_signed(offset)).collect();
        prop_assume!(places.iter().all(|place| *place < 2 * REACH));
        let source = noise(2 * REACH);
        let (memory, blank) = (Buffer::from_bytes(&source), Buffer::zeroed(2 * REACH));
        let (from, to) = (elements(&model.datatype, &memory, count), elements(&model.datatype, &blank, count));

        let mut packed = vec![0; from.len()];
        for (index, chunk) in packed.chunks_mut(piece).enumerate() {
            from.read(index * piece, chunk);
            to.slice(index * piece, chunk.len()).write(0, chunk);
        }

        prop_assert_eq!(packed, places.iter().map(|place| source[*place]).collect::<Vec<_>>());
        let mut expected = vec![0; 2 * REACH];
        places.iter().for_each(|place| expected[*place] = source[*place]);
        prop_assert!(blank.to_vec() == expected);
        let lower = model.offsets.iter().min().copied().unwrap_or(0);
        let upper = model.offsets.iter().max().map_or(0, |last| last + 1);
        prop_assert_eq!(model.datatype.true_extent(), Extent { lower, len: upper - lower });
    }
}

#[test]
fn a_struct_is_padded_unless_a_member_was_resized() {
    let (double, char) = (Modelled::basic(8).datatype, Modelled::basic(1).datatype);
    let extent = |first: &Datatype| {
        let blocks = [(0, first), (8, &char)].map(|(displacement, datatype)| Block {
            count: 1,
            displacement,
            datatype,
        });
        Datatype::structure(blocks.into_iter()).unwrap().extent()
    };
    assert_eq!(extent(&double), Extent { lower: 0, len: 16 });
    let bounds = Extent { lower: -3, len: 9 };
    assert_eq!(extent(&double.resized(bounds).unwrap()), bounds);
}

#[test]
fn a_cyclic_share_ends_with_a_short_block() {
    let share = |position| Share {
        size: 11,
        distribution: Distribution::Cyclic(Some(2)),
        processes: 2,
        position,
    };
    let memory = Buffer::zeroed(2 * REACH);
    memory.write(REACH, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    let part = |position| {
        elements(
            &Modelled::basic(1)
                .datatype
                .distributed(&[share(position)])
                .unwrap(),
            &memory,
            1,
        )
        .to_vec()
    };
    assert_eq!(part(0), [0, 1, 4, 5, 8, 9]);
    assert_eq!(part(1), [2, 3, 6, 7, 10]);
}

#[test]
fn huge_types_cost_nothing_and_impossible_ones_are_refused() {
    let huge = Modelled::basic(8)
        .datatype
        .strided(1 << 40, 3, 64)
        .unwrap()
        .contiguous(1 << 10)
        .unwrap();
    assert_eq!(huge.size(), 24 << 50);
    assert_eq!(
        huge.contiguous(1 << 20).unwrap_err().class(),
        crate::Class::Count
    );
}

#[test]
fn values_are_counted_within_an_element() {
    let pair = Datatype::pair(Basic::new(Kind::Real, 8), Basic::new(Kind::Signed, 4));
    assert_eq!(
        [0, 8, 10, 12, 32].map(|len| pair.elements_in(len)),
        [Some(0), Some(1), None, Some(2), Some(5)]
    );
    assert_eq!(pair.len_of_elements(5), Some(32));
}

#[test]
fn external32_is_big_endian_with_four_byte_longs_and_binary128() {
    use rustc_apfloat::Float;
    let long = Basic {
        kind: Kind::Signed,
        size: 8,
        external: 4,
    };
    let datatype = Datatype::pair(Basic::new(Kind::LongReal, 16), long);
    let three = crate::op::LongDoubleFormat::from_i128(3).value.to_bits();
    let native = Buffer::from_bytes(&[&three.to_le_bytes()[..], &(-2_i64).to_le_bytes()].concat());

    let external = Buffer::zeroed(datatype.external_size());
    datatype.pack_external(&native, &external);
    let back = Buffer::zeroed(native.len());
    datatype.unpack_external(&external, &back);

    assert_eq!(
        external.to_vec(),
        [&[0x40, 0, 0x80][..], &[0; 13], &[0xff, 0xff, 0xff, 0xfe]].concat()
    );
    assert_eq!(back.to_vec(), native.to_vec());
}

#[test]
fn a_chain_reads_and_writes_across_its_links() {
    let memory = Buffer::from_bytes(&[0, 1, 2, 3, 4, 5, 6, 7]);
    let chain = Buffer::chain([
        memory.slice(6, 2),
        Buffer::empty(),
        memory.slice(0, 1),
        memory.slice(1, 2),
    ]);
    assert_eq!(chain.slice(1, 3).to_vec(), [7, 0, 1]);
    chain.write(1, &[9, 9]);
    assert_eq!(memory.to_vec(), [9, 1, 2, 3, 4, 5, 6, 9]);
}
