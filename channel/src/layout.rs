//! Where things lie in a region. Every offset follows from the number of ranks.
//!
//! In order: a preamble, the seats, the board, a desk and a pool per rank, the daemon's rings, the ranks' rings,
//! and the job's description. Pages exist only once touched.

use std::ops::Range;

use crate::{MAX_NOTE, board, desk, pool, seat::Seat};

const KIB: usize = 1024;
const PAGE: usize = 4 * KIB;

/// The bytes before the seats: a magic number and the number of ranks.
pub const PREAMBLE: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    ranks: usize,
    rank_ring: usize,
    daemon_ring: usize,
}

impl Layout {
    pub fn new(ranks: usize) -> Self {
        // Rings shrink as pairs multiply, so that 128 ranks stay under 256 MiB.
        let (rank_ring, daemon_ring) = match ranks {
            ..=16 => (32 * KIB, 32 * MAX_NOTE),
            17..=64 => (16 * KIB, 8 * MAX_NOTE),
            _ => (8 * KIB, 4 * MAX_NOTE),
        };
        Self {
            ranks,
            rank_ring,
            daemon_ring,
        }
    }

    /// The number of ranks, which is also the daemon's seat.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn seat(&self, seat: usize) -> usize {
        assert!(seat <= self.ranks);
        PREAMBLE + seat * size_of::<Seat>()
    }

    pub fn desk(&self, seat: usize) -> Range<usize> {
        assert!(seat < self.ranks);
        let start = self.desks() + seat * desk::SIZE;
        start..start + desk::SIZE
    }

    pub fn pool(&self, seat: usize) -> Range<usize> {
        assert!(seat < self.ranks);
        let start = self.pools() + seat * pool::SIZE;
        start..start + pool::SIZE
    }

    pub fn ring(&self, from: usize, to: usize) -> Range<usize> {
        assert!(from.max(to) <= self.ranks && from.min(to) < self.ranks);
        let (base, index, size) = if to == self.ranks {
            (self.daemon_rings(), 2 * from, self.daemon_ring)
        } else if from == self.ranks {
            (self.daemon_rings(), 2 * to + 1, self.daemon_ring)
        } else {
            (self.rank_rings(), to * self.ranks + from, self.rank_ring)
        };
        base + index * size..base + (index + 1) * size
    }

    /// Where the job's description starts. It runs to the end of the region.
    pub fn info(&self) -> usize {
        self.rank_rings() + self.ranks * self.ranks * self.rank_ring
    }

    pub fn board(&self) -> Range<usize> {
        let start = self.seat(self.ranks) + size_of::<Seat>();
        start..start + self.ranks * board::SIZE_PER_RANK
    }

    fn desks(&self) -> usize {
        self.board().end.next_multiple_of(PAGE)
    }

    fn pools(&self) -> usize {
        self.desks() + self.ranks * desk::SIZE
    }

    fn daemon_rings(&self) -> usize {
        self.pools() + self.ranks * pool::SIZE
    }

    fn rank_rings(&self) -> usize {
        self.daemon_rings() + 2 * self.ranks * self.daemon_ring
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_RANKS;

    #[test]
    fn no_region_exceeds_256_mib() {
        assert!((1..=MAX_RANKS).all(|ranks| Layout::new(ranks).info() < 256 * KIB * KIB));
    }

    #[test]
    fn desks_pools_and_rings_never_overlap() {
        for ranks in [1, 2, 17, MAX_RANKS] {
            let layout = Layout::new(ranks);
            let mut parts: Vec<_> = (0..ranks).map(|seat| layout.pool(seat)).collect();
            for rank in 0..ranks {
                parts.extend((0..=ranks).map(|to| layout.ring(rank, to)));
                parts.extend([layout.ring(ranks, rank), layout.desk(rank)]);
            }
            parts.sort_by_key(|part| part.start);
            assert!(layout.board().end <= parts[0].start);
            assert!(parts.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert_eq!(parts.last().unwrap().end, layout.info());
        }
    }
}
