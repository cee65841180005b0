//! A tree over ranks in which every subtree is a range, so that operands meet in rank order
//! whichever rank is the root.

#[derive(Clone, Copy)]
pub(super) struct Tree {
    size: usize,
    root: usize,
    /// A power of two.
    radix: usize,
}

impl Tree {
    #[inline]
    pub fn new(size: usize, root: usize, radix: usize) -> Self {
        Self {
            size,
            root,
            radix: radix.next_power_of_two().max(2),
        }
    }

    /// The rank that stands for the aligned range of `span` ranks that holds `rank`.
    #[inline]
    fn head(self, rank: usize, span: usize) -> usize {
        let start = rank & !(span - 1);
        if self.root & !(span - 1) == start {
            self.root
        } else {
            start
        }
    }

    /// How many levels `rank` heads, from the leaves up.
    #[inline]
    pub fn height(self, rank: usize) -> u32 {
        let is_headed = |level: &u32| {
            self.span(*level) < self.size && self.head(rank, self.span(level + 1)) == rank
        };
        (0..)
            .take_while(is_headed)
            .last()
            .map_or(0, |level| level + 1)
    }

    #[inline]
    fn span(self, level: u32) -> usize {
        1 << (self.radix.trailing_zeros() * level)
    }

    #[inline]
    pub fn parent(self, rank: usize) -> Option<usize> {
        (rank != self.root).then(|| self.head(rank, self.span(self.height(rank) + 1)))
    }

    /// `rank` and its children on one level, in rank order.
    #[inline]
    pub fn family(self, rank: usize, level: u32) -> impl Iterator<Item = usize> + Clone {
        let (span, whole) = (self.span(level), self.span(level + 1));
        let start = rank & !(whole - 1);
        let starts = (0..self.radix).map(move |part| start + part * span);
        starts
            .take_while(move |start| *start < self.size)
            .map(move |start| self.head(start, span))
    }

    /// The children of `rank`, those with the largest subtrees first.
    #[inline]
    pub fn children(self, rank: usize) -> impl Iterator<Item = usize> + Clone {
        let levels = (0..self.height(rank)).rev();
        levels
            .flat_map(move |level| self.family(rank, level))
            .filter(move |child| *child != rank)
    }
}
