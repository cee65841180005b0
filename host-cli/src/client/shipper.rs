//! Sends hosts the files that they lack. Each block is read and compressed once, and addressed to
//! all hosts that want it, so that it crosses each link of the tree once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Take};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mpiproxy::files::block;
use wire::control::{Fault, HostIndex, InputKind, Order, Plan, To, credit_cost};

/// How far the blocks sent may run ahead of a host's disk.
const WINDOW: u64 = 4 << 20;
/// Shipping that is over sooner shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(300);

pub struct Shipper {
    /// Each file's path and length, by its number.
    files: Vec<(PathBuf, u64)>,
    /// The hosts that want each file that is not yet sent.
    wanted: BTreeMap<u32, Vec<HostIndex>>,
    /// How many hosts have yet to say what they want.
    unheard: usize,
    /// By host, what is sent but not stored.
    in_flight: Vec<u64>,
    /// The first of `wanted`, once it is open.
    reading: Option<Take<File>>,
    sent: u64,
    total: u64,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Shipper {
    pub fn new(plan: &Plan, sources: Vec<PathBuf>) -> Self {
        let inputs = plan.inputs.iter().map(|input| match input.kind {
            InputKind::File { len, .. } => len,
            InputKind::Folder => 0,
        });
        let lengths = plan
            .shipments
            .iter()
            .map(|shipment| shipment.len)
            .chain(inputs);
        Self {
            files: sources.into_iter().zip(lengths).collect(),
            wanted: BTreeMap::new(),
            unheard: plan.hosts.len(),
            in_flight: vec![0; plan.hosts.len()],
            reading: None,
            sent: 0,
            total: 0,
            began: Instant::now(),
            bar: None,
        }
    }

    pub fn on_wants(&mut self, host: HostIndex, files: &[u32]) {
        self.unheard = self.unheard.saturating_sub(1);
        for &file in files {
            let Some((_, len)) = self.files.get(file as usize) else {
                continue;
            };
            let hosts = self.wanted.entry(file).or_default();
            self.total += if hosts.is_empty() { *len } else { 0 };
            hosts.push(host);
        }
    }

    pub fn on_stored(&mut self, host: HostIndex, cost: u64) {
        let in_flight = &mut self.in_flight[host as usize];
        *in_flight = in_flight.saturating_sub(cost);
    }

    /// Whether [`Self::next_block`] has one.
    pub fn is_ready(&self) -> bool {
        let has_room = |host: &HostIndex| self.in_flight[*host as usize] < WINDOW;
        let next = self.wanted.values().next();
        self.unheard == 0 && next.is_some_and(|hosts| hosts.iter().all(has_room))
    }

    pub fn next_block(&mut self) -> Result<Option<(To, Order)>, Fault> {
        let ready = self.is_ready();
        let Some(entry) = self.wanted.first_entry().filter(|_| ready) else {
            return Ok(None);
        };
        let file = *entry.key();
        let (path, len) = &self.files[file as usize];
        let cannot =
            |cause: io::Error| Fault::new(format!("cannot send {}: {cause}", path.display()));
        let mut reader = match self.reading.take() {
            Some(reader) => reader,
            None => {
                log::info!(
                    "sending {} to {} of the hosts",
                    path.display(),
                    entry.get().len()
                );
                File::open(path).map_err(cannot)?.take(*len)
            }
        };
        let block = block::read(&mut reader).map_err(cannot)?;
        let hosts = match reader.limit() {
            0 => entry.remove(),
            _ if block.len == 0 => {
                return Err(cannot(io::Error::other("it has shrunk; try again")));
            }
            _ => {
                self.reading = Some(reader);
                entry.get().clone()
            }
        };
        for &host in &hosts {
            self.in_flight[host as usize] += credit_cost(block.len as usize);
        }
        self.sent += u64::from(block.len);
        self.show_progress();
        Ok(Some((To::Hosts(hosts), Order::Store { file, block })))
    }

    /// The bar draws only on a terminal, and clears itself when dropped.
    fn show_progress(&mut self) {
        if self.wanted.is_empty() {
            self.bar = None;
        } else if self.began.elapsed() > QUIET_TIME {
            let bar = self.bar.get_or_insert_with(|| {
                let template = "shipping {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}";
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                ProgressBar::new(self.total).with_style(style)
            });
            bar.set_position(self.sent);
        }
    }
}
