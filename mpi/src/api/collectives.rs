//! Collective operations. All ranks must call the same ones in the same order, with equal lengths.

use super::{Combine, Comm, Pod, lend, lend_mut};
use crate::buffer::Buffer;
use crate::collective::{Blocks, Call};
use crate::runtime::Runtime;
use crate::{Result, ensure};

/// The exit status of a Rust program that panics.
const PANICKED: i32 = 101;

impl Comm {
    /// Waits until all ranks have called it.
    pub fn barrier(&self) -> Result<()> {
        self.complete("MPI_Barrier", async |call| call.barrier().await)
    }

    /// Copies `root`'s `data` into everyone's.
    pub fn broadcast<T: Pod>(&self, data: &mut [T], root: u32) -> Result<()> {
        // SAFETY: see `complete`.
        let (root, data) = (self.root(root)?, unsafe { lend_mut(data) });
        self.complete("MPI_Bcast", async |call| call.broadcast(root, &data).await)
    }

    /// Combines all ranks' `data`, element by element, into `root`'s. The others' stays as it is.
    pub fn reduce<T: Pod>(&self, data: &mut [T], op: impl Combine<T>, root: u32) -> Result<()> {
        // SAFETY: see `complete`.
        let (root, op, data) = (self.root(root)?, op.reduction()?, unsafe { lend_mut(data) });
        self.complete("MPI_Reduce", async |call| {
            call.reduce(root, &data, &data, &op).await
        })
    }

    /// Combines all ranks' `data`, element by element, into everyone's. All get the same bits.
    ///
    /// ```
    /// # fn main() -> mpi::Result<()> { mpi::run(|world| {
    /// // The largest value, with the rank that has it.
    /// let mut best = [[world.rank() * 7 % 5, world.rank()]];
    /// world.allreduce(&mut best, |a: [u32; 2], b| a.max(b))?;
    /// # Ok(()) }) }
    /// ```
    pub fn allreduce<T: Pod>(&self, data: &mut [T], op: impl Combine<T>) -> Result<()> {
        // SAFETY: see `complete`.
        let (op, data) = (op.reduction()?, unsafe { lend_mut(data) });
        self.complete("MPI_Allreduce", async |call| {
            call.allreduce(&data, &data, &op).await
        })
    }

    /// Combines the `data` of the ranks up to and including this one into this one's.
    pub fn scan<T: Pod>(&self, data: &mut [T], op: impl Combine<T>) -> Result<()> {
        // SAFETY: see `complete`.
        let (op, data) = (op.reduction()?, unsafe { lend_mut(data) });
        self.complete("MPI_Scan", async |call| call.scan(&data, &data, &op).await)
    }

    /// Fills `root`'s `all` with every rank's `mine`, in rank order. The others' may be empty.
    pub fn gather<T: Pod>(&self, mine: &[T], all: &mut [T], root: u32) -> Result<()> {
        // SAFETY: see `complete`.
        let (mine, all) = unsafe { (lend(mine), lend_mut(all)) };
        let (root, blocks) = (
            self.root(root)?,
            self.blocks::<T>(all, &mine, root == self.rank())?,
        );
        self.complete("MPI_Gather", async |call| {
            call.gather(root, &mine, &blocks).await
        })
    }

    /// Fills each rank's `mine` with its part of `root`'s `all`. The others' may be empty.
    pub fn scatter<T: Pod>(&self, all: &[T], mine: &mut [T], root: u32) -> Result<()> {
        // SAFETY: see `complete`.
        let (all, mine) = unsafe { (lend(all), lend_mut(mine)) };
        let (root, blocks) = (
            self.root(root)?,
            self.blocks::<T>(all, &mine, root == self.rank())?,
        );
        self.complete("MPI_Scatter", async |call| {
            call.scatter(root, &blocks, &mine).await
        })
    }

    /// Fills everyone's `all` with every rank's `mine`, in rank order.
    pub fn allgather<T: Pod>(&self, mine: &[T], all: &mut [T]) -> Result<()> {
        // SAFETY: see `complete`.
        let (mine, all) = unsafe { (lend(mine), lend_mut(all)) };
        let blocks = self.blocks::<T>(all, &mine, true)?;
        self.complete("MPI_Allgather", async |call| {
            call.allgather(&mine, &blocks).await
        })
    }

    /// Cuts `data` and `into` in equal parts, one for each rank. Part `j` of rank `i`'s `data`
    /// becomes part `i` of rank `j`'s `into`.
    pub fn alltoall<T: Pod>(&self, data: &[T], into: &mut [T]) -> Result<()> {
        let ranks = self.size() as usize;
        ensure!(
            data.len() == into.len() && data.len().is_multiple_of(ranks),
            Count,
            "slices of {} and {} elements cannot both be cut in {ranks} equal parts",
            data.len(),
            into.len()
        );
        // SAFETY: see `complete`.
        let [from, into] =
            unsafe { [lend(data), lend_mut(into)] }.map(|all| Blocks::split(all, ranks));
        self.complete("MPI_Alltoall", async |call| {
            call.alltoall(Some(&from), &into).await
        })
    }

    fn root(&self, root: u32) -> Result<usize> {
        ensure!(
            root < self.size(),
            Root,
            "root {root} is not one of the {} ranks",
            self.size()
        );
        Ok(root as usize)
    }

    /// `all` as one block like `mine` for each rank, if it `is_used` here.
    fn blocks<T>(&self, all: Buffer, mine: &Buffer, is_used: bool) -> Result<Blocks> {
        let ranks = self.size() as usize;
        ensure!(
            !is_used || all.len() == mine.len() * ranks,
            Count,
            "`all` has {} elements, but must have {} for each of {ranks} ranks",
            all.len() / size_of::<T>(),
            mine.len() / size_of::<T>()
        );
        Ok(Blocks::split(all, ranks))
    }

    /// Runs a collective to its end, after which none of its buffers is in use. If the program's
    /// own function panics halfway they still are, so the job ends rather than unwind past them.
    #[inline]
    fn complete(
        &self,
        name: &'static str,
        operation: impl AsyncFnOnce(&Call) -> Result<()>,
    ) -> Result<()> {
        struct AbortOnUnwind(&'static Runtime);
        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                self.0.abort(PANICKED);
            }
        }
        let guard = AbortOnUnwind(self.enter(name));
        let result = guard.0.block_on(operation(&self.0.team().blocking_call()));
        std::mem::forget(guard);
        result
    }
}
