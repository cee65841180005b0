//! Junk from a peer that holds the keys, which gets past the cipher to every parser.

use super::*;
use crate::record::{Ack, OVERHEAD};
use crate::{Burst, Cipher, Direction, Kind, Label};

#[test]
fn sealed_junk_neither_panics_nor_spins() {
    let direction = Direction {
        label: Label::new(Kind::ToRank, 1),
        secret: [1; 32],
    };
    let session = Session {
        cipher: Cipher::Aegis128X2,
        outgoing: direction,
        incoming: direction,
    };
    let (mut burst, mut accepted) = (Burst::default(), 0);
    for seed in 0..100 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut link = Link::new(Config {
            window: 1 << 20,
            ack_delay: Duration::from_micros(100),
            patience: Duration::from_millis(1),
            initial_rtt: Duration::from_millis(1),
            spanning: rng.bool(),
        });
        link.start(&session);
        let (mut peer, mut now) = (Sealer::new(&session), Instant::now());
        for _ in 0..300 {
            now += Duration::from_micros(rng.u64(..2000));
            _ = link.send(Lane::ALL[rng.usize(..4)], rng.usize(..3000), |_| {});
            assert!((0..1000).any(|_| !link.poll_transmit(now, &mut burst)));
            assert!(link.deadline().is_none_or(|at| at > now));

            let (data, trailer) = junk(rng);
            let mut record = vec![0; OVERHEAD + data.len() + trailer.len()];
            peer.seal(&[&data, &trailer], &mut record);
            accepted += u32::from(link.receive(now, &mut record, |_| rng.bool()).is_ok());
        }
    }
    assert!(accepted > 5000, "the junk stopped at the first check");
}

/// Data and a trailer with wild values, or with wild bytes.
fn junk(rng: &mut fastrand::Rng) -> (Vec<u8>, Vec<u8>) {
    let mut number = || {
        let max = [0, 10, 300, 5000, 1 << 21, u64::MAX][rng.usize(..6)];
        rng.u64(..=max) | if max == u64::MAX { max << 4 } else { 0 }
    };
    let (offset, end, credit) = (number(), number(), [(); 4].map(|()| number()));
    let steps: Vec<_> = (0..rng.usize(..5))
        .map(|_| [rng.u8(..3), 0, rng.u8(..), 0])
        .collect();
    let trailer = Trailer {
        content: Content::Stream {
            lane: Lane::ALL[rng.usize(..4)],
            offset,
        },
        urgent: rng.bool(),
        ack: rng.bool().then_some(Ack {
            end,
            delay_micros: rng.u32(..) >> rng.u8(..32),
            steps: &steps,
        }),
        credit: rng.bool().then_some(credit),
    };
    let mut trailer = trailer.encode().as_bytes().to_vec();
    for _ in 0..rng.u8(..3) {
        let index = rng.usize(..trailer.len());
        trailer[index] = rng.u8(..);
    }
    (
        (0..rng.usize(..400))
            .map(|_| rng.u8(..) >> rng.u8(..8))
            .collect(),
        trailer,
    )
}
