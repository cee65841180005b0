//! Sends and receives that go on while the program computes.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::{Comm, Pod, Status, lend, lend_mut};
use crate::Result;
use crate::request::Completion;
use crate::runtime::{Runtime, SendMode, Ticket};

/// Starts transfers on slices that stay borrowed until the scope ends. See [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env Comm,
    transfers: &'scope Transfers,
    /// Both lifetimes are invariant, as in `std::thread::Scope`, so neither can be shortened.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A receive under way. If it is dropped, the end of its scope waits for it.
pub struct Receiving<'scope, T> {
    transfers: &'scope Transfers,
    index: usize,
    /// No reference may exist while the engine writes.
    into: NonNull<[T]>,
    borrow: PhantomData<&'scope mut [T]>,
}

/// The unfinished transfers of a scope. Dropping them cancels what can still be cancelled.
struct Transfers {
    runtime: &'static Runtime,
    tickets: RefCell<Vec<Option<Ticket>>>,
}

impl Comm {
    /// Runs `work`, then waits for every transfer that it has started. If `work` fails or panics,
    /// those that nothing has matched yet are cancelled instead.
    ///
    /// ```
    /// # fn main() -> mpi::Result<()> { mpi::run(|world| {
    /// let (right, left) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    /// let (edge, mut halo) = ([world.rank(); 100], [0; 100]);
    /// world.scope(|scope| {
    ///     scope.receive(&mut halo, left, 0)?;
    ///     scope.send(&edge, right, 0)
    /// })?;
    /// assert_eq!(halo, [left; 100]);
    /// # Ok(()) }) }
    /// ```
    ///
    /// A slice that would be gone before the scope ends is refused:
    ///
    /// ```compile_fail,E0597
    /// # fn main() -> mpi::Result<()> { mpi::run(|world| {
    /// world.scope(|scope| {
    ///     let short_lived = vec![1, 2, 3];
    ///     scope.send(&short_lived, 0, 0)
    /// })
    /// # }) }
    /// ```
    pub fn scope<'env, R>(
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let transfers = Transfers {
            runtime: self.0.runtime(),
            tickets: RefCell::default(),
        };
        let value = work(&Scope {
            comm: self,
            transfers: &transfers,
            lifetimes: PhantomData,
        })?;
        transfers.finish().map(|()| value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send, as [`Comm::send`] does.
    pub fn send<T: Pod>(&self, data: &'scope [T], to: u32, tag: i32) -> Result<()> {
        let route = self.comm.0.route(to, tag)?;
        // SAFETY: `Transfers` sees the send off before the scope, and so the borrow, ends.
        let data = unsafe { lend(data) };
        if let Some(ticket) =
            self.transfers
                .runtime
                .send(route.to, route.envelope, &data, SendMode::Standard)
        {
            self.transfers.tickets.borrow_mut().push(Some(ticket));
        }
        Ok(())
    }

    /// Starts to receive, as [`Comm::receive`] does.
    pub fn receive<T: Pod>(
        &self,
        into: &'scope mut [T],
        from: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Receiving<'scope, T>> {
        let (pattern, mut into) = (
            self.comm.pattern(from.into(), tag.into())?,
            NonNull::from(into),
        );
        // SAFETY: as in `send`. Only `Receiving::wait` gives the slice back sooner.
        let ticket = self
            .transfers
            .runtime
            .receive(pattern, &unsafe { lend_mut(into.as_mut()) });
        let mut tickets = self.transfers.tickets.borrow_mut();
        tickets.push(Some(ticket));
        Ok(Receiving {
            transfers: self.transfers,
            index: tickets.len() - 1,
            into,
            borrow: PhantomData,
        })
    }
}

impl<'scope, T> Receiving<'scope, T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        let Transfers { runtime, tickets } = self.transfers;
        runtime.progress();
        tickets.borrow()[self.index]
            .as_ref()
            .and_then(|ticket| runtime.outcome(ticket))
            .is_some()
    }

    /// Waits for the message, and returns the elements that it filled.
    pub fn wait(mut self) -> Result<(&'scope mut [T], Status)> {
        self.transfers.runtime.enter("MPI_Wait");
        let ticket = self.transfers.tickets.borrow_mut()[self.index].take();
        let status = Status::of::<T>(
            self.transfers
                .runtime
                .wait(ticket.expect("only this takes it early")),
        )?;
        // SAFETY: the slice is borrowed for `'scope`, and the engine has let go of it.
        Ok((&mut unsafe { self.into.as_mut() }[..status.count], status))
    }
}

impl Transfers {
    /// Waits for all, and returns the first failure.
    fn finish(&self) -> Result<()> {
        self.runtime.enter("MPI_Waitall");
        let mut result = Ok(());
        for ticket in self.tickets.take().into_iter().flatten() {
            result = result.and(Completion::from(self.runtime.wait(ticket)).result);
        }
        result
    }
}

impl Drop for Transfers {
    fn drop(&mut self) {
        self.tickets
            .get_mut()
            .iter()
            .flatten()
            .for_each(|ticket| self.runtime.cancel(ticket));
        // The failure that ended the scope early is the one to report.
        self.finish().ok();
    }
}
