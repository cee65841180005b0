//! What a rank publishes so that others can reach it, and the link keys that follow from two cards.
//!
//! Every program makes a fresh card, and keys depend on the cards of both ends. So a later program
//! in the same rank never repeats a nonce, and cannot open what was sealed for an earlier one.

use std::net::{IpAddr, SocketAddr};

use curve25519_dalek::MontgomeryPoint;
use link::{Cipher, Direction, Kind, Label, Session};
use serde::{Deserialize, Serialize};
use wire::Rank;
use wire::rank::{Epoch, JobInfo};

/// A label holds the sender's rank in these low bits, and the receiver's stamp above them.
const RANK_BITS: u32 = 24;
/// Each address costs a probe.
const MAX_ADDRESSES: usize = 16;

#[derive(Serialize, Deserialize)]
struct Card {
    addresses: Vec<IpAddr>,
    port: u16,
    has_fast_aes: bool,
    /// Random, so that a stranger's datagram is dropped before it can cause a look-up.
    stamp: u32,
    /// Without a job key, it is also a public key.
    salt: [u8; 32],
}

/// This program as its peers know it.
pub struct Identity {
    pub epoch: Epoch,
    rank: Rank,
    size: u32,
    job_key: [u8; 32],
    private_key: Option<[u8; 32]>,
    card: Card,
}

impl Identity {
    pub fn new(job: &JobInfo, rank: Rank, epoch: Epoch, port: u16) -> Self {
        let addresses = if job.bind.is_unspecified() {
            job.addresses.iter().copied().take(MAX_ADDRESSES).collect()
        } else {
            vec![job.bind]
        };
        Self {
            epoch,
            rank,
            size: job.size,
            job_key: job.key,
            private_key: None,
            card: Card {
                addresses,
                port,
                has_fast_aes: Cipher::has_fast_aes(),
                stamp: u32::from_le_bytes(link::random()),
                salt: link::random(),
            },
        }
    }

    /// For a job without a job key. To be called before the card is given out.
    pub fn use_key_pair(&mut self) {
        let private_key = *self.private_key.insert(link::random());
        self.card.salt = MontgomeryPoint::mul_base_clamped(private_key).0;
    }

    pub fn card(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.card).expect("a card is plain data")
    }

    /// Tells the labels of records that are meant for this program.
    pub fn recogniser(&self) -> impl Fn(Label) -> bool + Copy + use<> {
        let stamp = u64::from(self.card.stamp);
        move |label| label.id() >> RANK_BITS == stamp && label.kind() == Some(Kind::ToRank)
    }

    /// The rank that a record for this program claims to come from.
    pub fn sender(&self, record: &[u8]) -> Option<Rank> {
        let label = Label::of(record).filter(|&label| self.recogniser()(label))?;
        let rank = Rank::try_from(label.id() % (1 << RANK_BITS)).ok()?;
        (rank < self.size && rank != self.rank).then_some(rank)
    }

    /// The keys for a link with `rank`, and the addresses at which it may be found.
    pub fn meet(&self, rank: Rank, card: &[u8]) -> Option<(Session, Vec<SocketAddr>)> {
        let card: Card = postcard::from_bytes(card).ok()?;
        let (ours, theirs) = ((self.rank, &self.card), (rank, &card));
        let agreed = |private_key| MontgomeryPoint(card.salt).mul_clamped(private_key).0;
        let key = self.private_key.map_or(self.job_key, agreed);
        let session = Session {
            cipher: Cipher::agree(card.has_fast_aes),
            outgoing: Self::direction(&key, ours, theirs),
            incoming: Self::direction(&key, theirs, ours),
        };
        let addresses = card.addresses.iter().take(MAX_ADDRESSES);
        Some((
            session,
            addresses.map(|&ip| (ip, card.port).into()).collect(),
        ))
    }

    fn direction(key: &[u8; 32], from: (Rank, &Card), to: (Rank, &Card)) -> Direction {
        let mut secret = blake3::Hasher::new_derive_key("mpiproxy link: rank to rank");
        secret.update(key);
        for (rank, card) in [from, to] {
            secret.update(&rank.to_le_bytes()).update(&card.salt);
        }
        let id = u64::from(to.1.stamp) << RANK_BITS | u64::from(from.0);
        Direction {
            label: Label::new(Kind::ToRank, id),
            secret: secret.finalize().into(),
        }
    }
}
