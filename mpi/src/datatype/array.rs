//! Parts of multi-dimensional arrays: subarrays, and one process's share of a distributed array.

use super::construct::too_large;
use super::{Block, Datatype, Extent};
use crate::{Result, ensure};

/// `len` of one dimension's `size` indices, from `start` on.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    pub size: usize,
    pub start: usize,
    pub len: usize,
}

/// How one dimension is dealt out. Without a block length, the standard's default holds.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    None,
    Block(Option<usize>),
    Cyclic(Option<usize>),
}

/// What process number `position` of `processes` gets of one dimension's `size` indices.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub size: usize,
    pub distribution: Distribution,
    pub processes: usize,
    pub position: usize,
}

impl Datatype {
    /// A box within an array of this type. The dimension that varies fastest comes first.
    pub fn subarray(&self, slabs: &[Slab]) -> Result<Self> {
        slabs
            .iter()
            .try_fold(self.clone(), |row, &Slab { size, start, len }| {
                ensure!(
                    len <= size && start <= size - len,
                    Arg,
                    "{len} indices from {start} on do not fit a dimension of size {size}"
                );
                row.dimension(
                    size,
                    &[Block {
                        count: len,
                        displacement: row.span(start)?,
                        datatype: &row,
                    }],
                )
            })
    }

    /// One process's part of an array of this type. The dimension that varies fastest comes first.
    pub fn distributed(&self, shares: &[Share]) -> Result<Self> {
        shares.iter().try_fold(self.clone(), |row, share| {
            let block = share.block()?;
            let start = block.saturating_mul(share.position).min(share.size);
            let period = block.saturating_mul(share.processes).min(share.size).max(1);
            let (periods, rest) = ((share.size - start) / period, (share.size - start) % period);
            let whole = row.strided(periods, block, row.span(period)?)?;
            let blocks = [
                Block {
                    count: periods.min(1),
                    displacement: row.span(start)?,
                    datatype: &whole,
                },
                Block {
                    count: rest.min(block),
                    displacement: row.span(share.size - rest)?,
                    datatype: &row,
                },
            ];
            row.dimension(share.size, &blocks)
        })
    }

    /// `blocks`, within bounds that span `size` of this type.
    fn dimension(&self, size: usize, blocks: &[Block<'_>]) -> Result<Self> {
        Self::indexed(blocks.iter().copied())?.resized(Extent {
            lower: 0,
            len: self.span(size)?,
        })
    }

    /// The number of bytes from one element to the one `count` places on.
    pub fn span(&self, count: impl TryInto<isize>) -> Result<isize> {
        count
            .try_into()
            .ok()
            .and_then(|count| self.extent().len.checked_mul(count))
            .ok_or_else(too_large)
    }
}

impl Share {
    /// How many consecutive indices a process gets in its turn.
    fn block(&self) -> Result<usize> {
        let Self {
            size, processes, ..
        } = *self;
        let block = match self.distribution {
            Distribution::None => size,
            Distribution::Cyclic(block) => block.unwrap_or(1),
            Distribution::Block(None) => size.div_ceil(processes),
            Distribution::Block(Some(block)) => {
                ensure!(
                    block.saturating_mul(processes) >= size,
                    Arg,
                    "{processes} blocks of {block} do not cover a dimension of size {size}"
                );
                block
            }
        };
        Ok(block.min(size))
    }
}
