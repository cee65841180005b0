//! The network of a job that has no daemons, under Hydra or Slurm.
//!
//! All cards are swapped at the start, and there is no job key: a card carries a public key, and
//! each pair of ranks agrees on a secret by X25519. There is no relay either, so until a probe has
//! found the way, datagrams go to all of a peer's addresses.

use std::io;
use std::time::Duration;

use wire::Rank;
use wire::rank::{Epoch, JobInfo};

use super::Network;

/// How long a peer that has never answered is tried. No daemon is there to judge.
pub const FIRST_ANSWER_TIME: Duration = Duration::from_secs(30);

impl Network {
    /// `swap_cards` takes this rank's card, and gives those of the other hosts' ranks, by rank.
    pub fn open_without_daemon(
        job: &JobInfo,
        rank: Rank,
        epoch: Epoch,
        swap_cards: impl FnOnce(&[u8]) -> io::Result<Vec<Vec<u8>>>,
    ) -> io::Result<Self> {
        let addresses = link::own_addresses(job.bind);
        let mut network = Self::open(
            &JobInfo {
                addresses,
                ..job.clone()
            },
            rank,
            epoch,
        )?;
        let peers = &mut network.peers;
        peers.outlet.do_without_daemon();
        peers.identity.use_key_pair();
        peers.cards = swap_cards(&peers.identity.card())?;
        Ok(network)
    }
}
