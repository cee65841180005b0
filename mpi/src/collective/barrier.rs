//! Barrier.

use super::circle::{Circle, Pending, Terrain};
use super::team::{Call, Tiers};
use crate::Result;
use crate::buffer::Buffer;

/// Up to this many ranks that take turns, all signal all, and the last to come need not wait.
const CROWDED_FLAT: usize = 8;

impl Call {
    /// Ends when every member, on both sides of an intercommunicator, has begun.
    #[inline]
    pub async fn barrier(&self) -> Result<()> {
        let all = self.begin()?;
        if all.can_meet(0) {
            all.meet(&Buffer::empty(), |_, _| ()).await;
        } else if self.hosts().is_none() && self.remote().is_none() {
            all.barrier().await;
        } else {
            Box::pin(self.barrier_in_tiers(all)).await;
        }
        self.end()
    }

    async fn barrier_in_tiers(&self, all: Circle<'_>) {
        let (local, leaders) = match self.hosts().map(|hosts| self.tiers(hosts, 0)) {
            Some(Tiers { local, leaders, .. }) => (local, leaders),
            None => (all, None),
        };
        local.arrive().await;
        if let Some(leaders) = leaders {
            match self.remote() {
                Some(_) => leaders.arrive().await,
                None => leaders.barrier().await,
            }
        }
        if let Some(remote) = self.remote() {
            if all.me == 0 {
                remote.signal_and_await(0..1, 0..1).await;
            }
            if let Some(leaders) = leaders {
                leaders.release().await;
            }
        }
        local.release().await;
    }
}

impl Circle<'_> {
    /// Dissemination: after each round a rank has heard of `radix` times as many others.
    #[inline]
    async fn barrier(&self) {
        let (me, size) = (self.me, self.size());
        let radix = match self.terrain {
            Terrain::Crowded if size > CROWDED_FLAT => {
                self.arrive().await;
                return self.release().await;
            }
            Terrain::Crowded => CROWDED_FLAT,
            Terrain::Roomy => 4,
            Terrain::Network => 3,
        };
        let wrap = |rank: usize| if rank >= size { rank - size } else { rank };
        let mut heard = 1;
        while heard < size {
            let distances = (1..radix)
                .map(|step| step * heard)
                .take_while(|distance| *distance < size);
            let behind = distances.clone().map(|distance| wrap(me + size - distance));
            self.signal_and_await(distances.map(|distance| wrap(me + distance)), behind)
                .await;
            heard *= radix;
        }
    }

    /// Ends on rank 0 when all have come.
    async fn arrive(&self) {
        match self.me {
            0 => self.signal_and_await(0..0, 1..self.size()).await,
            _ => self.signal_and_await(0..1, 0..0).await,
        }
    }

    /// Ends on all when rank 0 has come.
    async fn release(&self) {
        match self.me {
            0 => self.signal_and_await(1..self.size(), 0..0).await,
            _ => self.signal_and_await(0..0, 0..1).await,
        }
    }

    #[inline]
    async fn signal_and_await(
        &self,
        to: impl Iterator<Item = usize>,
        from: impl Iterator<Item = usize>,
    ) {
        let mut pending = Pending::default();
        to.for_each(|rank| self.start_signal(rank, &mut pending));
        for rank in from {
            self.signalled(rank).await;
        }
        self.finish(pending).await;
    }
}
