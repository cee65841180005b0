//! Prefix reductions.

use super::KIB;
use super::blocks::segments;
use super::circle::{Circle, Pending, Terrain};
use super::team::{Call, Hosts};
use crate::Result;
use crate::buffer::Buffer;
use crate::op::Reduction;

/// A long scan passes along the ranks in pieces of this size, so that all work at once.
const SEGMENT: usize = 64 * KIB;

impl Call {
    /// Combines the operands of the members up to this one into `out`, which may alias `mine`.
    #[inline]
    pub async fn scan(&self, mine: &Buffer, out: &Buffer, op: &Reduction) -> Result<()> {
        let all = self.begin()?;
        if !all.suits_a_line(mine.len()) || mine.len() > SEGMENT {
            return Box::pin(self.prefixes(mine, out, true, op)).await;
        }
        all.scan_in_line(mine, out, true, op).await;
        self.end()
    }

    /// As [`Call::scan`], without this member's own operand. Member 0's `out` is not used.
    pub async fn exclusive_scan(&self, mine: &Buffer, out: &Buffer, op: &Reduction) -> Result<()> {
        self.prefixes(mine, out, false, op).await
    }

    async fn prefixes(
        &self,
        mine: &Buffer,
        out: &Buffer,
        inclusive: bool,
        op: &Reduction,
    ) -> Result<()> {
        let all = self.begin()?;
        for (offset, len) in segments(mine.len(), SEGMENT, op.unit()) {
            let mine = mine.slice(offset, len);
            let out = if inclusive || all.me > 0 {
                out.slice(offset, len)
            } else {
                Buffer::empty()
            };
            match self.hosts().filter(|hosts| hosts.consecutive) {
                // A line of consecutive ranks crosses the network once per host by itself.
                _ if all.suits_a_line(len) => {
                    all.scan_in_line(&mine, &out, inclusive, op).await;
                }
                Some(hosts) => {
                    Box::pin(self.scan_in_tiers(hosts, &mine, &out, inclusive, op)).await
                }
                None => Box::pin(all.scan_by_doubling(&mine, &out, inclusive, op)).await,
            }
        }
        self.end()
    }

    async fn scan_in_tiers(
        &self,
        hosts: &Hosts,
        mine: &Buffer,
        out: &Buffer,
        inclusive: bool,
        op: &Reduction,
    ) {
        let tiers = self.tiers(hosts, 0);
        let (local, before) = (tiers.local, Buffer::scratch(mine.len()));
        let ours = local.reduced(0, mine, op).await;
        if let Some(leaders) = tiers.leaders {
            leaders.scan_by_doubling(&ours, &before, false, op).await;
        }
        local.scan_by_doubling(mine, out, inclusive, op).await;
        if hosts.host_of[self.roster.me] > 0 {
            local.broadcast(0, &before).await;
            if inclusive || local.me > 0 {
                local.apply(&before, out, out, op);
            } else {
                out.copy_from(&before);
            }
        }
    }
}

impl Circle<'_> {
    #[inline]
    fn suits_a_line(&self, len: usize) -> bool {
        self.size() <= 3 || len > 4 * KIB || self.terrain == Terrain::Crowded
    }

    /// Each rank adds its operand to what the one before sends, and passes that on.
    #[inline]
    async fn scan_in_line(&self, mine: &Buffer, out: &Buffer, inclusive: bool, op: &Reduction) {
        let next = Some(self.me + 1).filter(|next| *next < self.size());
        let spare;
        let through = match self.me.checked_sub(1) {
            None => mine,
            Some(previous) if inclusive => {
                self.combine(previous, mine, false, out, op).await;
                out
            }
            Some(previous) if next.is_none() => return self.receive(previous, out).await,
            Some(previous) => {
                spare = mine.snapshot();
                self.receive(previous, out).await;
                self.apply(out, &spare, &spare, op);
                &spare
            }
        };
        if let Some(next) = next {
            self.send(next, through).await;
        }
        if inclusive {
            out.copy_from(through);
        }
    }

    /// Each round doubles how far back a rank's partial result reaches.
    async fn scan_by_doubling(&self, mine: &Buffer, out: &Buffer, inclusive: bool, op: &Reduction) {
        let (through, arrived) = (mine.snapshot(), Buffer::scratch(mine.len()));
        for distance in (0..)
            .map(|level| 1 << level)
            .take_while(|distance| *distance < self.size())
        {
            let mut pending = Pending::default();
            if self.me + distance < self.size() {
                self.start_send(self.me + distance, &through, &mut pending);
            }
            let source = self.me.checked_sub(distance);
            self.receive_all(source.map(|from| (from, arrived.clone())), pending)
                .await;
            if source.is_none() {
                continue;
            }
            self.apply(&arrived, &through, &through, op);
            match (inclusive, distance) {
                (true, _) => {}
                (false, 1) => out.copy_from(&arrived),
                (false, _) => self.apply(&arrived, out, out, op),
            }
        }
        if inclusive {
            out.copy_from(&through);
        }
    }
}
