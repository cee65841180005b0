//! Where a datatype's bytes lie, and the loops that pack and unpack them.
//!
//! A layout is a tree that is simplified as it is built. Its size follows the constructors'
//! arguments, never the number of elements, and a move can start at any packed offset.

use std::sync::Arc;

use super::copy;

/// The two ways of a transfer.
pub(super) const PACK: bool = true;
pub(super) const UNPACK: bool = false;

/// A part with at most this many runs is spelled out in its parent, which saves a call each time.
const INLINED_RUNS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// From the origin to where `shape` starts.
    offset: isize,
    /// The number of packed bytes.
    size: usize,
    shape: Shape,
}

#[derive(Clone, Debug)]
enum Shape {
    Dense,
    Array {
        stride: isize,
        item: Arc<Layout>,
    },
    Runs(Arc<[Run]>),
    /// Each part with the packed offset at which it ends.
    Parts(Arc<[(usize, Layout)]>),
}

/// Contiguous bytes. They start, when packed, where the previous run ends.
#[derive(Clone, Copy, Debug)]
struct Run {
    offset: isize,
    end: usize,
}

impl Layout {
    pub fn dense(size: usize) -> Self {
        Self {
            offset: 0,
            size,
            shape: Shape::Dense,
        }
    }

    /// Where the bytes start, if they are contiguous and in order.
    pub fn dense_offset(&self) -> Option<isize> {
        matches!(self.shape, Shape::Dense).then_some(self.offset)
    }

    pub fn shifted(mut self, by: isize) -> Self {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    /// `count` copies, `stride` bytes apart. The caller has checked that the size fits.
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        if size == 0 {
            return Self::dense(0);
        }
        let seamless = match &self.shape {
            Shape::Dense => Some(self.size.cast_signed()),
            Shape::Array { stride, item } => {
                stride.checked_mul((self.size / item.size).cast_signed())
            }
            Shape::Runs(_) | Shape::Parts(_) => None,
        };
        if count == 1 || seamless == Some(stride) {
            return Self { size, ..self };
        }
        let offset = self.offset;
        let item = Arc::new(Self { offset: 0, ..self });
        Self {
            offset,
            size,
            shape: Shape::Array { stride, item },
        }
    }

    /// The layouts one after the other.
    pub fn joined(layouts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::new();
        let mut runs = Runs::default();
        for layout in layouts.into_iter().filter(|layout| layout.size > 0) {
            if layout.run_count() <= INLINED_RUNS {
                layout.list_runs(0, &mut runs);
            } else {
                parts.extend(runs.finish());
                parts.push(layout);
            }
        }
        parts.extend(runs.finish());
        if parts.len() <= 1 {
            return parts.pop().unwrap_or(Self::dense(0));
        }
        let mut size = 0;
        let parts = parts.into_iter().map(|part| {
            size += part.size;
            (size, part)
        });
        let shape = Shape::Parts(parts.collect());
        Self {
            offset: 0,
            size,
            shape,
        }
    }

    fn run_count(&self) -> usize {
        match &self.shape {
            Shape::Dense => 1,
            Shape::Array { item, .. } => item.run_count().saturating_mul(self.size / item.size),
            Shape::Runs(runs) => runs.len(),
            Shape::Parts(_) => usize::MAX,
        }
    }

    fn list_runs(&self, origin: isize, out: &mut Runs) {
        let mut start = origin.wrapping_add(self.offset);
        match &self.shape {
            Shape::Dense => out.push(start, self.size),
            Shape::Array { stride, item } => {
                for _ in 0..self.size / item.size {
                    item.list_runs(start, out);
                    start = start.wrapping_add(*stride);
                }
            }
            Shape::Runs(runs) => {
                let mut packed = 0;
                for run in runs.iter() {
                    out.push(start.wrapping_add(run.offset), run.end - packed);
                    packed = run.end;
                }
            }
            Shape::Parts(parts) => parts
                .iter()
                .for_each(|(_, part)| part.list_runs(start, out)),
        }
    }

    /// Moves `len` bytes between `packed` and an array of this layout, from packed offset `skip` on.
    ///
    /// # Safety
    /// The elements that the range touches, and `len` bytes at `packed`, must be valid.
    pub(super) unsafe fn transfer_array<const WAY: bool>(
        &self,
        origin: *mut u8,
        stride: isize,
        skip: usize,
        mut packed: *mut u8,
        mut len: usize,
    ) {
        let step = |origin: *mut u8, items: usize| {
            origin.wrapping_offset(stride.wrapping_mul(items.cast_signed()))
        };
        let (mut origin, within) = (step(origin, skip / self.size), skip % self.size);
        // SAFETY: the head, the whole items and the tail add up to the caller's range.
        unsafe {
            if within > 0 {
                let head = len.min(self.size - within);
                self.transfer::<WAY>(origin, within, packed, head);
                (origin, packed, len) = (step(origin, 1), packed.add(head), len - head);
            }
            let (count, tail) = (len / self.size, len % self.size);
            self.transfer_whole::<WAY>(origin, stride, count, packed);
            if tail > 0 {
                self.transfer::<WAY>(step(origin, count), 0, packed.add(len - tail), tail);
            }
        }
    }

    /// Moves `count` whole items. Nearly all the time goes here.
    unsafe fn transfer_whole<const WAY: bool>(
        &self,
        mut origin: *mut u8,
        stride: isize,
        count: usize,
        mut packed: *mut u8,
    ) {
        let start = origin.wrapping_offset(self.offset);
        // SAFETY: each arm touches `count` items and as many packed bytes.
        unsafe {
            match &self.shape {
                Shape::Dense => column::<WAY>(start, stride, packed, self.size, self.size, count),
                // One field of many items at a time: the inner loop then has a fixed width.
                Shape::Runs(runs) if count >= runs.len() => {
                    let batch = (super::STAGE / self.size).max(4);
                    let mut start = start;
                    for first in (0..count).step_by(batch) {
                        let (rows, mut at) = (batch.min(count - first), 0);
                        for run in runs.iter() {
                            let field = start.wrapping_offset(run.offset);
                            column::<WAY>(
                                field,
                                stride,
                                packed.add(at),
                                self.size,
                                run.end - at,
                                rows,
                            );
                            at = run.end;
                        }
                        start = start.wrapping_offset(stride.wrapping_mul(rows.cast_signed()));
                        packed = packed.add(rows * self.size);
                    }
                }
                Shape::Array {
                    stride: inner,
                    item,
                } => {
                    let (mut start, items) = (start, self.size / item.size);
                    for _ in 0..count {
                        item.transfer_whole::<WAY>(start, *inner, items, packed);
                        (start, packed) = (start.wrapping_offset(stride), packed.add(self.size));
                    }
                }
                Shape::Runs(_) | Shape::Parts(_) => {
                    for _ in 0..count {
                        self.transfer::<WAY>(origin, 0, packed, self.size);
                        (origin, packed) = (origin.wrapping_offset(stride), packed.add(self.size));
                    }
                }
            }
        }
    }

    /// Moves a range, which is not empty, of one item.
    unsafe fn transfer<const WAY: bool>(
        &self,
        origin: *mut u8,
        skip: usize,
        packed: *mut u8,
        len: usize,
    ) {
        let start = origin.wrapping_offset(self.offset);
        let (mut at, end) = (skip, skip + len);
        // SAFETY: every piece is cut to `skip..end`, for which the caller vouches.
        unsafe {
            match &self.shape {
                Shape::Dense => run::<WAY>(start.wrapping_add(skip), packed, len),
                Shape::Array { stride, item } => {
                    item.transfer_array::<WAY>(start, *stride, skip, packed, len)
                }
                Shape::Runs(runs) => {
                    let first = runs.partition_point(|run| run.end <= skip);
                    let mut within = skip - first.checked_sub(1).map_or(0, |last| runs[last].end);
                    for piece in &runs[first..] {
                        let memory = start.wrapping_offset(piece.offset).wrapping_add(within);
                        run::<WAY>(memory, packed.add(at - skip), piece.end.min(end) - at);
                        (at, within) = (piece.end, 0);
                        if at >= end {
                            break;
                        }
                    }
                }
                Shape::Parts(parts) => {
                    for (part_end, part) in &parts[parts.partition_point(|(end, _)| *end <= skip)..]
                    {
                        let within = part.size - (part_end - at);
                        part.transfer::<WAY>(
                            start,
                            within,
                            packed.add(at - skip),
                            end.min(*part_end) - at,
                        );
                        at = *part_end;
                        if at >= end {
                            break;
                        }
                    }
                }
            }
        }
    }
}

/// Collects runs, merging those that touch.
#[derive(Default)]
struct Runs {
    runs: Vec<Run>,
    /// The offset just past the last run.
    next: isize,
}

impl Runs {
    fn push(&mut self, offset: isize, len: usize) {
        match self.runs.last_mut() {
            Some(last) if self.next == offset => last.end += len,
            last => {
                let end = last.map_or(0, |last| last.end) + len;
                self.runs.push(Run { offset, end });
            }
        }
        self.next = offset.wrapping_add_unsigned(len);
    }

    fn finish(&mut self) -> Option<Layout> {
        let runs = std::mem::take(&mut self.runs);
        let (first, size) = (*runs.first()?, runs.last()?.end);
        let stride = runs
            .get(1)
            .map_or(0, |second| second.offset.wrapping_sub(first.offset));
        let regular = runs.windows(2).all(|pair| {
            pair[1].end - pair[0].end == first.end
                && pair[1].offset.wrapping_sub(pair[0].offset) == stride
        });
        Some(
            if regular && (runs.len() == 1 || runs.len() > INLINED_RUNS) {
                Layout::dense(first.end)
                    .repeated(runs.len(), stride)
                    .shifted(first.offset)
            } else {
                Layout {
                    offset: 0,
                    size,
                    shape: Shape::Runs(runs.into()),
                }
            },
        )
    }
}

/// Moves `len` contiguous bytes.
#[inline(always)]
pub(super) unsafe fn run<const WAY: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if WAY == PACK {
        (memory, packed)
    } else {
        (packed, memory)
    };
    // SAFETY: passed on from the caller.
    unsafe { copy::bytes(from, to, len) }
}

/// Moves `rows` runs of `width` bytes, `stride` apart in memory and `pitch` apart when packed.
unsafe fn column<const WAY: bool>(
    memory: *mut u8,
    stride: isize,
    packed: *mut u8,
    pitch: usize,
    width: usize,
    rows: usize,
) {
    let (memory, packed) = ((memory, stride), (packed, pitch.cast_signed()));
    let (from, to) = if WAY == PACK {
        (memory, packed)
    } else {
        (packed, memory)
    };
    // SAFETY: passed on from the caller.
    unsafe { copy::rows(from, to, width, rows) }
}
