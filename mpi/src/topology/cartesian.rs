//! Grids of processes, numbered with the last axis varying fastest.

use std::rc::Rc;

use super::Topology;
use crate::comm::Communicator;
use crate::{Result, ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub len: u32,
    pub periodic: bool,
}

impl Axis {
    /// `None` past the end of an axis that does not wrap.
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.len.into());
        u32::try_from(wrapped)
            .ok()
            .filter(|_| self.periodic || wrapped == coordinate)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    axes: Vec<Axis>,
    size: u32,
}

impl Cartesian {
    pub fn new(axes: Vec<Axis>) -> Result<Self> {
        let size = axes
            .iter()
            .try_fold(1u32, |size, axis| size.checked_mul(axis.len));
        let size = size.ok_or_else(|| error!(Dims, "the grid has too many processes"))?;
        Ok(Self { axes, size })
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn coordinates(&self, rank: u32) -> impl Iterator<Item = u32> {
        self.axes.iter().scan(self.size, move |stride, axis| {
            *stride /= axis.len;
            Some(rank / *stride % axis.len)
        })
    }

    pub fn rank(&self, coordinates: &[i32]) -> Result<u32> {
        self.axes
            .iter()
            .zip(coordinates)
            .try_fold(0, |rank, (axis, &coordinate)| {
                let outside = || {
                    error!(
                        Arg,
                        "coordinate {coordinate} is outside an axis of {}", axis.len
                    )
                };
                Ok(rank * axis.len + axis.wrap(coordinate.into()).ok_or_else(outside)?)
            })
    }

    /// The rank that lies `distance` from `rank` along the axis with this index.
    pub fn shift(&self, rank: u32, index: usize, distance: i64) -> Option<u32> {
        let axis = self.axes[index];
        let stride: u32 = self.axes[index + 1..].iter().map(|axis| axis.len).product();
        let from = rank / stride % axis.len;
        Some(rank - from * stride + axis.wrap(i64::from(from) + distance)? * stride)
    }

    pub(super) fn neighbors(&self, rank: u32) -> Vec<Option<u32>> {
        let pair = |index| [-1, 1].map(|distance| self.shift(rank, index, distance));
        (0..self.axes.len()).flat_map(pair).collect()
    }
}

impl Communicator {
    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Self>> {
        self.arranged(grid.size, Topology::Cartesian(Rc::new(grid)))
    }

    pub fn grid(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(
                Topology,
                "the communicator has no Cartesian topology"
            )),
        }
    }

    /// The slice through this process along the axes that are `kept`.
    pub fn subgrid(&self, kept: &[bool]) -> Result<Self> {
        let grid = self.grid()?;
        let slice = |rank| grid.coordinates(rank).zip(kept).filter(|(_, kept)| !**kept);
        let ranked = self.group().iter().zip(0..);
        let members = ranked.filter(|&(_, rank)| slice(rank).eq(slice(self.rank())));
        let axes = grid
            .axes
            .iter()
            .zip(kept)
            .filter_map(|(&axis, kept)| kept.then_some(axis));
        let topology = Topology::Cartesian(Rc::new(Cartesian::new(axes.collect())?));
        let comm = self.child(members.map(|(member, _)| member).collect(), None);
        Ok(comm
            .expect("we are in our own slice")
            .with_topology(topology))
    }
}

/// Fills the zeros in `lengths` so that the grid has `nodes` processes, and is as even as it can be.
pub fn balance_dimensions(nodes: u32, lengths: &mut [u32]) -> Result<()> {
    let mut given = lengths.iter().filter(|&&len| len != 0);
    let rest = given.try_fold(nodes, |rest, &len| {
        rest.is_multiple_of(len).then_some(rest / len)
    });
    let mut free: Vec<_> = lengths.iter_mut().filter(|len| **len == 0).collect();
    let rest = rest.filter(|&rest| rest == 1 || (rest > 1 && !free.is_empty()));
    ensure!(
        rest.is_some(),
        Dims,
        "the given dimensions cannot make a grid of {nodes} processes"
    );
    let rest = rest.unwrap_or(1);
    let small = (1..=rest.isqrt()).filter(|&divisor| rest.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small
        .flat_map(|divisor| [divisor, rest / divisor])
        .collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut best = Vec::new();
    factorize(rest, free.len(), &divisors[1..], &mut Vec::new(), &mut best);
    for (index, len) in free.iter_mut().enumerate() {
        **len = best.get(index).copied().unwrap_or(1);
    }
    Ok(())
}

/// Tries each way to write `rest` as at most `axes` falling factors out of `divisors`, and keeps in
/// `best` the first with the least gap between its longest and shortest axis, and of those, as in
/// MPICH, the one whose short axes are longest.
fn factorize(rest: u32, axes: usize, divisors: &[u32], chosen: &mut Vec<u32>, best: &mut Vec<u32>) {
    let all_axes = axes + chosen.len();
    let unevenness = |factors: &[u32]| {
        let gap = factors[0] - factors.get(all_axes - 1).unwrap_or(&1);
        let rising: Vec<_> = factors.iter().rev().copied().collect();
        // Fewer factors leave more axes of length 1.
        (gap, std::cmp::Reverse((factors.len(), rising)))
    };
    if rest == 1 {
        if best.is_empty() || unevenness(chosen) < unevenness(best) {
            best.clone_from(chosen);
        }
        return;
    }
    let power = u32::try_from(axes).unwrap_or(u32::MAX);
    for (index, &factor) in divisors.iter().enumerate() {
        if rest.is_multiple_of(factor) && factor.saturating_pow(power) >= rest {
            chosen.push(factor);
            factorize(rest / factor, axes - 1, &divisors[..=index], chosen, best);
            chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(nodes: u32, mut lengths: [u32; N]) -> Option<[u32; N]> {
        balance_dimensions(nodes, &mut lengths)
            .ok()
            .map(|()| lengths)
    }

    #[test]
    fn dimensions_are_as_even_as_they_can_be() {
        assert_eq!(balanced(6, [0, 0]), Some([3, 2]));
        assert_eq!(balanced(7, [0, 0]), Some([7, 1]));
        assert_eq!(balanced(72, [0, 0]), Some([9, 8]));
        assert_eq!(balanced(16, [0; 3]), Some([4, 2, 2]));
        assert_eq!(balanced(360, [0; 3]), Some([10, 6, 6]));
        assert_eq!(balanced(98_784, [0; 5]), Some([14, 14, 9, 8, 7]));
        assert_eq!(balanced(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(balanced(1, []), Some([]));
        assert_eq!(balanced(2_147_483_647, [0, 0]), Some([2_147_483_647, 1]));
    }

    #[test]
    fn dimensions_that_do_not_divide_are_refused() {
        assert_eq!(balanced(7, [0, 3, 0]), None);
        assert_eq!(balanced(8, [2, 2]), None);
        assert_eq!(balanced(0, [0]), None);
    }

    #[test]
    fn only_periodic_axes_wrap() {
        let axes = vec![
            Axis {
                len: 2,
                periodic: false,
            },
            Axis {
                len: 3,
                periodic: true,
            },
        ];
        let grid = Cartesian::new(axes).unwrap();
        assert_eq!(grid.coordinates(5).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(grid.rank(&[1, -1]), Ok(5));
        assert!(grid.rank(&[2, 0]).is_err());
        assert_eq!(grid.neighbors(5), [Some(2), None, Some(4), Some(3)]);
    }
}
