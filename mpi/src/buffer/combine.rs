//! Runs a reduction kernel over buffers, or over bytes as they arrive.

use super::{Backing, Buffer};

/// Every piece that the engine delivers starts at a multiple of this.
const PIECE_ALIGNMENT: usize = 64;
/// How much of a scattered operand is packed on the stack at a time.
const STAGE: usize = 512;

/// A predefined operation on packed elements of one type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel {
    /// Stores `left[i] ∘ right[i]` in `out[i]`, over `len` bytes at any alignment. `out` may be
    /// either operand.
    pub run: unsafe fn(left: *const u8, right: *const u8, out: *mut u8, len: usize),
    /// The size of one element.
    pub unit: usize,
}

/// Where a message goes to be combined with `operand`, without being stored first.
#[derive(Debug)]
pub(super) struct Sink {
    kernel: Kernel,
    operand: Buffer,
    operand_is_left: bool,
    out: Buffer,
}

impl Kernel {
    /// Stores `left ∘ right` in `out`, which may alias either.
    #[inline]
    pub fn apply(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        assert!(
            left.len == out.len && right.len == out.len,
            "operands differ in length"
        );
        match (left.plain(), right.plain(), out.plain()) {
            // SAFETY: all three are plain and `out.len` long.
            (Some(left), Some(right), Some(to)) => unsafe { (self.run)(left, right, to, out.len) },
            _ => self.apply_in_stages(left, right, out),
        }
    }

    fn apply_in_stages(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        let (mut lefts, mut rights) = ([0; STAGE], [0; STAGE]);
        let step = STAGE - STAGE % self.unit;
        for offset in (0..out.len).step_by(step) {
            let len = step.min(out.len - offset);
            left.read(offset, &mut lefts[..len]);
            right.read(offset, &mut rights[..len]);
            let result = rights.as_mut_ptr();
            // SAFETY: both arrays hold `len` bytes.
            unsafe { (self.run)(lefts.as_ptr(), result, result, len) };
            out.write(offset, &rights[..len]);
        }
    }

    /// A buffer that combines what is written to it with `operand`, into `out`. `None` if the
    /// engine's pieces could split an element.
    pub fn sink(&self, operand: &Buffer, operand_is_left: bool, out: &Buffer) -> Option<Buffer> {
        PIECE_ALIGNMENT.is_multiple_of(self.unit).then(|| {
            let sink = Sink {
                kernel: *self,
                operand: operand.clone(),
                operand_is_left,
                out: out.clone(),
            };
            Buffer::backed_by(Backing::Sink(sink), out.len)
        })
    }
}

impl Sink {
    pub(super) fn absorb(&self, offset: usize, arrived: &Buffer) {
        let operand = &self.operand.slice(offset, arrived.len);
        let (left, right) = if self.operand_is_left {
            (operand, arrived)
        } else {
            (arrived, operand)
        };
        self.kernel
            .apply(left, right, &self.out.slice(offset, arrived.len));
    }
}
