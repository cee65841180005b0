//! Sends and receives that return when they are done.

use super::{Comm, Pod, lend, lend_mut};
use crate::request::{Completion, Request};
use crate::runtime::{Outcome, Pattern, SendMode};
use crate::{Result, ensure};

/// Where a message came from, and how long it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: u32,
    pub tag: i32,
    /// The number of elements.
    pub count: usize,
}

impl Status {
    #[inline]
    fn new<T>(source: u32, tag: i32, len: usize) -> Result<Self> {
        ensure!(
            len.is_multiple_of(size_of::<T>()),
            Type,
            "the {len} bytes from rank {source} with tag {tag} are no whole number of {}",
            std::any::type_name::<T>()
        );
        Ok(Self {
            source,
            tag,
            count: len.checked_div(size_of::<T>()).unwrap_or(0),
        })
    }

    #[inline]
    pub(super) fn of<T>(outcome: Outcome) -> Result<Self> {
        Completion::from(outcome).result?;
        Self::new::<T>(outcome.source, outcome.tag, outcome.len)
    }
}

impl Comm {
    /// Sends `data` to the rank `to`. For a long message this waits until it is being received.
    #[inline]
    pub fn send<T: Pod>(&self, data: &[T], to: u32, tag: i32) -> Result<()> {
        let (runtime, route) = (self.enter("MPI_Send"), self.0.route(to, tag)?);
        // SAFETY: the send is over when `wait` returns.
        let data = unsafe { lend(data) };
        Request::send(runtime, route, &data, SendMode::Blocking)
            .wait(runtime)
            .result
    }

    /// Receives a message into the start of `into`; a longer one is an error. `None` for `from` or
    /// `tag` matches any.
    #[inline]
    pub fn receive<T: Pod>(
        &self,
        into: &mut [T],
        from: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Status> {
        let pattern = self.pattern(from.into(), tag.into())?;
        // SAFETY: the receive is over when it returns.
        Status::of::<T>(
            self.enter("MPI_Recv")
                .receive_blocking(pattern, &unsafe { lend_mut(into) }),
        )
    }

    /// Receives a message of any length.
    pub fn receive_vec<T: Pod>(
        &self,
        from: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<(Vec<T>, Status)> {
        let (runtime, pattern) = (
            self.enter("MPI_Probe"),
            self.pattern(from.into(), tag.into())?,
        );
        let arrival = runtime.wait_until(|| runtime.probe(pattern))?;
        let status = Status::new::<T>(arrival.source, arrival.tag, arrival.len)?;
        let mut data = vec![T::zeroed(); status.count];
        self.receive(&mut data, status.source, status.tag)?;
        Ok((data, status))
    }

    /// Tells of a message of `T`s that could be received now, without waiting for one.
    pub fn probe<T: Pod>(
        &self,
        from: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Option<Status>> {
        let (runtime, pattern) = (
            self.enter("MPI_Iprobe"),
            self.pattern(from.into(), tag.into())?,
        );
        runtime.progress();
        runtime
            .probe(pattern)
            .transpose()?
            .map(|arrival| Status::new::<T>(arrival.source, arrival.tag, arrival.len))
            .transpose()
    }

    /// Sends and receives at once, so that ranks in a ring cannot all wait for each other.
    pub fn send_receive<T: Pod>(
        &self,
        data: &[T],
        to: u32,
        into: &mut [T],
        from: u32,
        tag: i32,
    ) -> Result<Status> {
        let (runtime, route) = (self.enter("MPI_Sendrecv"), self.0.route(to, tag)?);
        let pattern = self.pattern(Some(from), Some(tag))?;
        // SAFETY: both transfers are over before anything returns.
        let (data, into) = unsafe { (lend(data), lend_mut(into)) };
        let sending = Request::send(runtime, route, &data, SendMode::Blocking);
        let outcome = runtime.receive_blocking(pattern, &into);
        sending.wait(runtime).result?;
        Status::of::<T>(outcome)
    }

    #[inline]
    pub(super) fn pattern(&self, from: Option<u32>, tag: Option<i32>) -> Result<Pattern> {
        self.0
            .pattern(from.map(|rank| rank.try_into().unwrap_or(i32::MAX)), tag)
    }
}
