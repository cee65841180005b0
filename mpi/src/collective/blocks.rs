//! The buffers of a collective that has one for each rank.

use crate::buffer::Buffer;

/// One buffer for each rank. All ranks of a call use the same variant, even those that have no
/// blocks, since it tells whether they know each other's lengths.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// `whole` cut into blocks of `each` bytes.
    Even {
        whole: Buffer,
        each: usize,
    },
    Listed(Vec<Buffer>),
}

impl Blocks {
    /// `whole` cut into `count` equal blocks.
    pub fn split(whole: Buffer, count: usize) -> Self {
        Self::Even {
            each: whole.len() / count,
            whole,
        }
    }

    /// `whole` cut into blocks of the given lengths.
    pub fn cut(whole: &Buffer, lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut end = 0;
        let block = |len| {
            end += len;
            whole.slice(end - len, len)
        };
        Self::Listed(lengths.into_iter().map(block).collect())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Buffer {
        match self {
            Self::Even { whole, each } => whole.slice(index * each, *each),
            Self::Listed(blocks) => blocks[index].clone(),
        }
    }

    /// The number of bytes in all blocks.
    #[inline]
    pub fn total(&self) -> usize {
        match self {
            Self::Even { whole, .. } => whole.len(),
            Self::Listed(blocks) => blocks.iter().map(Buffer::len).sum(),
        }
    }

    /// All blocks end to end.
    #[inline]
    pub fn whole(&self) -> Buffer {
        match self {
            Self::Even { whole, .. } => whole.clone(),
            Self::Listed(blocks) => Buffer::chain(blocks.iter().cloned()),
        }
    }

    /// Blocks of the same lengths, cut from `whole`.
    pub(super) fn shaped(&self, whole: Buffer) -> Self {
        match self {
            Self::Even { each, .. } => Self::Even { whole, each: *each },
            Self::Listed(blocks) => Self::cut(&whole, blocks.iter().map(Buffer::len)),
        }
    }

    /// For each group of indices, its blocks end to end.
    pub(super) fn grouped(&self, groups: &[Vec<usize>]) -> Self {
        let join = |group: &Vec<usize>| Buffer::chain(group.iter().map(|index| self.get(*index)));
        Self::Listed(groups.iter().map(join).collect())
    }
}

/// Cuts `len` bytes into pieces of about `size` that split no `unit`, as offsets and lengths.
pub(super) fn segments(
    len: usize,
    size: usize,
    unit: usize,
) -> impl Iterator<Item = (usize, usize)> {
    let step = len
        .div_ceil(len.div_ceil(size).max(1))
        .max(1)
        .next_multiple_of(64)
        .next_multiple_of(unit);
    (0..len)
        .step_by(step)
        .map(move |offset| (offset, step.min(len - offset)))
}
