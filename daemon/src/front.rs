//! Carries requests and replies between the socket and the desk, for clients that play rank 0.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use link::{Lane, LinkId, SendError};
use wire::control::{Fault, JobId};
use wire::header::HEADER_LEN;

use crate::host::Host;
use crate::job::Job;
use crate::master::Client;
use crate::plain::program::Folder;
use crate::plain::{Plain, Start};
use crate::watch::JobKey;

const RETRY: Duration = Duration::from_millis(1);

/// Who may send plain requests, and what they may run.
#[derive(Clone, Debug, Default)]
pub struct PlainAccess {
    pub networks: Vec<IpNet>,
    pub folder: PathBuf,
}

pub struct Front {
    plain: Plain,
    folder: Arc<Folder>,
    /// The plain Execs that have not been answered.
    starting: HashMap<JobId, Start>,
    /// The links that may hold requests.
    unread: BTreeSet<LinkId>,
    /// When to offer plain replies again to a socket that was full.
    retry: Option<Instant>,
}

impl Front {
    pub fn new(access: PlainAccess) -> Self {
        Self {
            plain: Plain::new(access.networks),
            folder: Arc::new(Folder::new(access.folder)),
            starting: HashMap::new(),
            unread: BTreeSet::new(),
            retry: None,
        }
    }

    /// Returns the job of a plain Exec, which was made with `key`.
    pub fn on_event(&mut self, host: &mut Host, event: link::Event, key: JobKey) -> Option<Job> {
        match event {
            link::Event::Readable(link, Lane::Data) => _ = self.unread.insert(link),
            link::Event::Plain(route, datagram) => {
                let start =
                    self.plain
                        .handle_datagram(&mut host.desk, route, &datagram, Instant::now())?;
                let (id, job) = (
                    start.job,
                    Job::for_plain_worker(host, key, &start, Arc::clone(&self.folder)),
                );
                self.starting.insert(id, start);
                return job
                    .inspect_err(|fault: &Fault| self.launched(host, id, Err(fault.to_string())))
                    .ok();
            }
            _ => {}
        }
        None
    }

    pub fn on_lost(&mut self, host: &mut Host, link: LinkId) {
        self.unread.remove(&link);
        host.desk.forget(Client::Keyed(link));
    }

    /// Answers the plain Exec that asked for `job`, if one did.
    pub fn launched(&mut self, host: &mut Host, job: JobId, outcome: Result<(), String>) {
        if let Some(start) = self.starting.remove(&job) {
            self.plain
                .started(&mut host.desk, &start, outcome, Instant::now());
        }
    }

    /// Gives the desk the keyed requests that it has room for, and returns whether there were any.
    pub fn take_requests(&mut self, host: &mut Host, now: Instant) -> bool {
        let Some(endpoint) = host.carrier.endpoint() else {
            return false;
        };
        let mut taken = false;
        self.unread.retain(|&link| {
            while let Some(request) = endpoint.peek(link, Lane::Data) {
                if !host.desk.handle_keyed(link, request, now) {
                    return true;
                }
                endpoint.take(link, Lane::Data);
                taken = true;
            }
            false
        });
        taken
    }

    /// Sends the replies that are due and that their clients have room for.
    pub fn send_replies(&mut self, host: &mut Host, now: Instant) {
        let Some(endpoint) = host.carrier.endpoint() else {
            return;
        };
        // A notice that the socket refuses is lost, like any datagram.
        self.plain
            .handle_timeout(&mut host.desk, now, |route, datagram| {
                _ = endpoint.send_plain(route, datagram)
            });
        self.retry = None;
        host.desk.flush(|client, header, payload| match client {
            Client::Keyed(link) => {
                let fill = |message: &mut [u8]| {
                    message[..HEADER_LEN].copy_from_slice(&header.to_bytes());
                    message[HEADER_LEN..].copy_from_slice(payload);
                };
                endpoint.send(link, Lane::Data, HEADER_LEN + payload.len(), fill)
                    != Err(SendError::Full)
            }
            Client::Plain(route) => {
                let datagram = self.plain.shape(route, header, payload, now);
                datagram.is_some_and(|datagram| {
                    let full = endpoint
                        .send_plain(route, &datagram)
                        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
                    if full {
                        self.retry = Some(now + RETRY);
                    }
                    !full
                })
            }
        });
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.plain.deadline().into_iter().chain(self.retry).min()
    }
}
