//! The constructors from which all derived datatypes are made.

use std::rc::Rc;

use super::{Basic, Datatype, Derived, Extent, Inner, Operand, Signature};
use crate::buffer::{Elements, Layout};
use crate::{Error, Result, error};

/// `count` consecutive elements, `displacement` bytes from the origin.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    pub count: usize,
    pub displacement: isize,
    pub datatype: &'a Datatype,
}

impl Datatype {
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        self.strided(count, 1, self.extent().len)
    }

    /// `count` blocks of `block` elements, which start `stride` bytes apart.
    pub fn strided(&self, count: usize, block: usize, stride: isize) -> Result<Self> {
        let mut summary = Summary::default();
        let block = Block {
            count: block,
            displacement: 0,
            datatype: self,
        };
        summary.add(block, count, stride)?;
        let layout = if count == 0 {
            Layout::dense(0)
        } else {
            block.layout().repeated(count, stride)
        };
        summary.finish(layout)
    }

    /// The blocks in the order given.
    pub fn indexed<'a>(blocks: impl Iterator<Item = Block<'a>> + Clone) -> Result<Self> {
        Summary::of(blocks.clone())?.finish(Layout::joined(blocks.map(Block::layout)))
    }

    /// Like [`Datatype::indexed`], padded at the end as a C compiler pads a `struct`.
    pub fn structure<'a>(blocks: impl Iterator<Item = Block<'a>> + Clone) -> Result<Self> {
        Summary::of(blocks.clone())?
            .padded()
            .finish(Layout::joined(blocks.map(Block::layout)))
    }

    /// `struct { value; index; }`, as `MPI_MINLOC` and `MPI_MAXLOC` take it.
    pub fn pair(value: Basic, index: Basic) -> Self {
        let (first, second) = (Self::from(value), Self::from(index));
        let displacement = first
            .size()
            .next_multiple_of(second.alignment())
            .cast_signed();
        let blocks = [
            Block {
                count: 1,
                displacement: 0,
                datatype: &first,
            },
            Block {
                count: 1,
                displacement,
                datatype: &second,
            },
        ];
        let operand = Some(Some(Operand::Pair(value, index)));
        Summary::of(blocks.into_iter())
            .and_then(|summary| {
                Summary {
                    operand,
                    ..summary.padded()
                }
                .finish(Layout::joined(blocks.map(Block::layout)))
            })
            .expect("two values fit in memory")
    }

    pub fn resized(&self, extent: Extent) -> Result<Self> {
        let summary = Summary::of(
            [Block {
                count: 1,
                displacement: 0,
                datatype: self,
            }]
            .into_iter(),
        )?;
        Summary {
            marks: Some(Span::from(extent)),
            ..summary
        }
        .finish(self.layout())
    }
}

impl Block<'_> {
    fn layout(self) -> Layout {
        let stride = self.datatype.extent().len;
        self.datatype
            .layout()
            .repeated(self.count, stride)
            .shifted(self.displacement)
    }
}

pub(super) fn too_large() -> Error {
    error!(Count, "the datatype would be larger than the address space")
}

/// Two bounds, wide enough that no sum of valid arguments overflows.
#[derive(Clone, Copy, Default)]
struct Span {
    lower: i128,
    upper: i128,
}

impl From<Extent> for Span {
    fn from(extent: Extent) -> Self {
        Self {
            lower: extent.lower as i128,
            upper: extent.lower as i128 + extent.len as i128,
        }
    }
}

impl Span {
    /// What covers `count` copies, `stride` bytes apart.
    fn repeated(self, count: usize, stride: isize) -> Self {
        let reach = (count as i128 - 1) * stride as i128;
        Self {
            lower: self.lower.saturating_add(reach.min(0)),
            upper: self.upper.saturating_add(reach.max(0)),
        }
    }

    fn include(self, into: &mut Option<Self>) {
        let other = into.unwrap_or(self);
        *into = Some(Self {
            lower: self.lower.min(other.lower),
            upper: self.upper.max(other.upper),
        });
    }

    fn to_extent(self) -> Result<Extent> {
        let narrow = |value: i128| isize::try_from(value).map_err(|_| too_large());
        let (lower, upper) = (narrow(self.lower)?, narrow(self.upper)?);
        Ok(Extent {
            lower,
            len: upper.checked_sub(lower).ok_or_else(too_large)?,
        })
    }
}

/// All but the layout of a type under construction.
#[derive(Default)]
struct Summary {
    size: usize,
    data: Option<Span>,
    /// The bounds of the blocks that were never resized.
    bounds: Option<Span>,
    /// The bounds of those that were.
    marks: Option<Span>,
    alignment: usize,
    signature: Signature,
    /// `None` until there is data.
    operand: Option<Option<Operand>>,
}

impl Summary {
    fn of<'a>(blocks: impl Iterator<Item = Block<'a>>) -> Result<Self> {
        let mut summary = Self::default();
        for block in blocks {
            summary.add(block, 1, 0)?;
        }
        Ok(summary)
    }

    /// Takes in `copies` of a block, `stride` bytes apart.
    fn add(&mut self, block: Block<'_>, copies: usize, stride: isize) -> Result<()> {
        let Block {
            count,
            displacement,
            datatype,
        } = block;
        if count == 0 || copies == 0 {
            return Ok(());
        }
        let place = |extent: Extent| {
            let (Span { lower, upper }, shift) = (Span::from(extent), displacement as i128);
            let first = Span {
                lower: lower + shift,
                upper: upper + shift,
            };
            first
                .repeated(count, datatype.extent().len)
                .repeated(copies, stride)
        };
        if datatype.derived().is_some_and(|derived| derived.marked) {
            place(datatype.extent()).include(&mut self.marks);
        } else if datatype.size() > 0 {
            place(datatype.extent()).include(&mut self.bounds);
        }
        if datatype.size() == 0 {
            return Ok(());
        }
        let elements = count.checked_mul(copies).ok_or_else(too_large)?;
        self.size += datatype.packed_len(elements)?;
        isize::try_from(self.size).map_err(|_| too_large())?;
        place(datatype.true_extent()).include(&mut self.data);
        self.alignment = self.alignment.max(datatype.alignment());
        self.signature.push(elements, datatype);
        let operand = datatype.operand();
        self.operand = Some(operand.filter(|_| self.operand.is_none_or(|known| known == operand)));
        Ok(())
    }

    fn padded(mut self) -> Self {
        if let Some(bounds) = &mut self.bounds {
            let excess = bounds
                .lower
                .saturating_sub(bounds.upper)
                .rem_euclid(self.alignment as i128);
            bounds.upper = bounds.upper.saturating_add(excess);
        }
        self
    }

    fn finish(self, layout: Layout) -> Result<Datatype> {
        let extent = self.marks.or(self.bounds).unwrap_or_default().to_extent()?;
        Ok(Datatype(Inner::Derived(Rc::new(Derived {
            size: self.size,
            extent,
            true_extent: self.data.unwrap_or_default().to_extent()?,
            marked: self.marks.is_some(),
            alignment: self.alignment.max(1),
            elements: Elements::new(layout.clone(), extent.len),
            layout,
            signature: self.signature,
            operand: self.operand.flatten(),
        }))))
    }
}
