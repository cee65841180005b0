//! Loss recovery after RFC 9002: which records are in flight, which arrived, and which are lost.

mod congestion;
mod receipts;
mod rtt;
mod shape;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use congestion::Congestion;
pub use receipts::Receipts;
use rtt::Rtt;
pub use shape::SAFE_DATAGRAM;
use shape::Shape;

use crate::record::Ack;
use crate::{Config, Lane, Stats};

/// A record is lost once one sent this much later has arrived (RFC 9002, 6.1.1).
const REORDERING: u64 = 3;
/// The shortest wait before a record counts as overdue.
const GRANULARITY: Duration = Duration::from_micros(50);
/// Backing off stops here, so that a link recovers promptly from an outage.
const MAX_BACKOFF: Duration = Duration::from_millis(250);
/// For this long after a loss, silence more likely means another than a busy peer.
const LOSS_MEMORY: Duration = Duration::from_secs(1);
/// Losing everything across this many probes is persistent congestion (RFC 9002, 7.6).
const PERSISTENT_PROBES: u32 = 3;
/// Probes beyond this many replace each other, so that a long outage costs no memory.
const MAX_TRACKED_PROBES: u32 = 32;
/// Small records take more room in queues than their bytes.
const MIN_WEIGHT: usize = 256;

/// A record that wants an acknowledgement.
pub struct Sent {
    pub number: u64,
    pub at: Instant,
    pub len: usize,
    pub stream: Option<(Lane, Range<u64>)>,
    pub has_credit: bool,
}

impl Sent {
    fn weight(&self) -> usize {
        self.len.max(MIN_WEIGHT)
    }
}

/// What became of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Arrived,
    Lost,
}

pub struct Recovery {
    config: Config,
    /// Sorted by number.
    flight: VecDeque<Sent>,
    in_flight: usize,
    /// One more than the highest number acknowledged.
    acked_end: u64,
    /// Probes sent since anything was acknowledged.
    probes: u32,
    /// Since when records have been in flight with none acknowledged.
    waiting_since: Option<Instant>,
    last_loss: Option<Instant>,
    rtt: Rtt,
    congestion: Congestion,
    pub shape: Shape,
    sent: u64,
    lost: u64,
}

impl Recovery {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            flight: VecDeque::new(),
            in_flight: 0,
            acked_end: 0,
            probes: 0,
            waiting_since: None,
            last_loss: None,
            rtt: Rtt::new(config.initial_rtt),
            congestion: Congestion::new(config.window),
            shape: Shape::new(config.spanning),
            sent: 0,
            lost: 0,
        }
    }

    /// How many bytes may leave in one burst, given that `waiting` want to.
    pub fn allowance(&self, waiting: usize) -> usize {
        self.congestion.allowance(self.in_flight, waiting)
    }

    /// The longest record that the path and the window allow, once enough has been acknowledged.
    pub fn longest_record(&self) -> usize {
        self.congestion.allowance(0, 0).min(self.shape.record())
    }

    /// Whether a small record may overdraw the window.
    pub fn admits_priority(&self) -> bool {
        self.in_flight < 2 * self.congestion.window()
    }

    /// Whether a record of `len` bytes should ask for a prompt acknowledgement.
    pub fn is_urgent(&mut self, len: usize) -> bool {
        self.congestion
            .is_urgent(self.in_flight, len.max(MIN_WEIGHT))
    }

    pub fn on_sent(&mut self, sent: Sent) {
        self.sent += 1;
        self.in_flight += sent.weight();
        self.waiting_since.get_or_insert(sent.at);
        self.flight.push_back(sent);
    }

    pub fn on_ack(&mut self, now: Instant, ack: &Ack<'_>, mut report: impl FnMut(&Sent, Fate)) {
        let before = self.in_flight;
        self.acked_end = self.acked_end.max(ack.end);
        for run in ack.runs() {
            let from = self.flight.partition_point(|sent| sent.number < run.start);
            while self.flight.get(from).is_some_and(|s| s.number < run.end) {
                let sent = self.flight.remove(from).expect("it was just seen");
                if sent.number + 1 == ack.end {
                    let delay = Duration::from_micros(ack.delay_micros.into());
                    self.rtt
                        .sample(now.saturating_duration_since(sent.at), delay);
                }
                self.in_flight -= sent.weight();
                self.congestion.on_acked(&sent, before, &self.rtt);
                self.shape.on_acked(now, sent.len);
                report(&sent, Fate::Arrived);
            }
        }
        self.detect_loss(now, report);
        if self.in_flight < before {
            self.probes = 0;
            self.waiting_since = (!self.flight.is_empty()).then_some(now);
        }
    }

    fn detect_loss(&mut self, now: Instant, mut report: impl FnMut(&Sent, Fate)) {
        while let Some(oldest) = self.flight.front()
            && oldest.number < self.acked_end
            && (oldest.number + REORDERING < self.acked_end || self.overdue_at(oldest) <= now)
        {
            let sent = self.flight.pop_front().expect("it was just seen");
            self.in_flight -= sent.weight();
            self.lost += 1;
            self.last_loss = Some(now);
            if self
                .congestion
                .on_lost(now, &sent, self.probes >= PERSISTENT_PROBES)
            {
                self.shape.on_loss(now, sent.len);
            }
            report(&sent, Fate::Lost);
        }
    }

    fn overdue_at(&self, sent: &Sent) -> Instant {
        sent.at + self.rtt.loss_delay().max(GRANULARITY)
    }

    /// When [`Self::on_timeout`] has work to do.
    pub fn deadline(&self) -> Option<Instant> {
        let (oldest, newest) = (self.flight.front()?, self.flight.back()?);
        if oldest.number < self.acked_end {
            return Some(self.overdue_at(oldest));
        }
        let lossy = self
            .last_loss
            .is_some_and(|at| newest.at < at + LOSS_MEMORY);
        let slack = if lossy {
            GRANULARITY
        } else {
            self.config.patience
        };
        let base = self.rtt.probe_timeout(slack) + self.config.ack_delay;
        if self.probes == 0 {
            return Some(newest.at + base);
        }
        Some(
            newest.at
                + (base * (1 << self.probes.min(16)))
                    .min(MAX_BACKOFF)
                    .max(base),
        )
    }

    /// Declares overdue records lost. Returns whether a probe must be sent.
    pub fn on_timeout(&mut self, now: Instant, mut report: impl FnMut(&Sent, Fate)) -> bool {
        self.detect_loss(now, &mut report);
        if self.deadline().is_none_or(|at| now < at) {
            return false;
        }
        self.probes = self.probes.saturating_add(1);
        if self.probes > MAX_TRACKED_PROBES {
            self.recall(self.flight[self.flight.len() - 1].number, &mut report);
        }
        true
    }

    /// Gives up on the records from number `from` on, without blaming the network.
    fn recall(&mut self, from: u64, report: &mut impl FnMut(&Sent, Fate)) {
        while let Some(sent) = self.flight.pop_back_if(|sent| sent.number >= from) {
            self.in_flight -= sent.weight();
            report(&sent, Fate::Lost);
        }
    }

    /// The records from number `from` on never left this host.
    pub fn on_unsent(&mut self, from: u64, mut report: impl FnMut(&Sent, Fate)) {
        self.recall(from, &mut report);
        self.congestion.on_local_queue_full(self.in_flight);
    }

    /// Forgets all that was learnt about the path, and all that is on it.
    pub fn restart(&mut self, spanning: bool, mut report: impl FnMut(&Sent, Fate)) {
        self.recall(0, &mut report);
        *self = Self {
            sent: self.sent,
            lost: self.lost,
            ..Self::new(Config {
                spanning,
                ..self.config
            })
        };
    }

    pub fn is_idle(&self) -> bool {
        self.flight.is_empty()
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.waiting_since
    }

    pub fn stats(&self) -> Stats {
        Stats {
            rtt: self.rtt.smoothed(),
            sent: self.sent,
            lost: self.lost,
        }
    }
}
