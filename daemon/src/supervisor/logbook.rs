//! A host's side of [`Supervisor::admit`](super::Supervisor::admit): it numbers the host's reports
//! and, in a job that keeps going, holds them until they are known to have arrived.

use std::collections::VecDeque;

use wire::control::{Body, HostIndex, Origin, Packet, Report, To};

pub struct Logbook {
    host: HostIndex,
    /// By lane.
    counts: [u64; 2],
    kept: Option<[VecDeque<Packet>; 2]>,
}

impl Logbook {
    pub fn new(host: HostIndex, keeps: bool) -> Self {
        Self {
            host,
            counts: [0; 2],
            kept: keeps.then(Default::default),
        }
    }

    /// The packet that carries `report`.
    pub fn enter(&mut self, report: Report) -> Packet {
        let lane = report.lane() as usize;
        let (host, number) = (self.host, self.counts[lane]);
        self.counts[lane] += 1;
        let packet = Packet {
            to: To::Client,
            body: Body::Report(Origin { host, number }, report),
        };
        if let Some(kept) = &mut self.kept {
            kept[lane].push_back(packet.clone());
        }
        packet
    }

    pub fn on_heard(&mut self, heard: [u64; 2]) {
        for (lane, kept) in self.kept.iter_mut().flatten().enumerate() {
            while kept.len() as u64 > self.counts[lane].saturating_sub(heard[lane]) {
                kept.pop_front();
            }
        }
    }

    /// All that may not have arrived, and then [`Report::Rejoined`].
    pub fn repeat(&mut self) -> Vec<Packet> {
        self.enter(Report::Rejoined);
        self.kept.iter().flatten().flatten().cloned().collect()
    }
}
