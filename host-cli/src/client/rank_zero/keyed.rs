//! Rank 0 inside the link. It talks to each worker's daemon directly.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use link::{CloseReason, Endpoint, Event, Lane, LinkId};
use wire::Rank;
use wire::control::JobId;
use wire::header::{Datatype, Header, Operation, SUCCESS};
use wire::master::{MAX_PIECE, Scope, Step};

use super::{Error, RankZero, Sink, Stream, Wait, describe};
use crate::client::{self, Connection, Host};

/// How many Sends may be unanswered.
const WINDOW: usize = 64;
/// How often links are tended while the caller is busy with other things.
const TEND: Duration = Duration::from_millis(200);
/// Asking every host again now and then tells each that the job is not abandoned.
const REMEMBER: Duration = Duration::from_secs(60);

/// A connection to a job that was started with `Job::master`. Any number may come and go.
pub struct Master {
    job: JobId,
    endpoint: Arc<Mutex<Endpoint>>,
    hosts: Vec<Peer>,
    /// Which host has a rank, and when it said so.
    located: HashMap<Rank, (usize, Instant)>,
    dead_after: Duration,
}

struct Peer {
    name: String,
    /// Where it answered, or why it did not.
    address: Result<SocketAddr, String>,
    link: Option<LinkId>,
    closed: Option<CloseReason>,
}

impl Master {
    /// Prepares to reach `job` on the hosts that it was started on. A host that does not answer
    /// fails only the calls that need it.
    pub fn connect(hosts: &[Host], job: JobId, connection: &Connection) -> Result<Self, Error> {
        let endpoint = Arc::new(Mutex::new(Endpoint::client(&connection.key()?)?));
        let tended = Arc::downgrade(&endpoint);
        thread::Builder::new()
            .name("tend links".into())
            .spawn(move || {
                loop {
                    thread::sleep(TEND);
                    let Some(endpoint) = tended.upgrade() else {
                        return;
                    };
                    if let Ok(mut endpoint) = endpoint.try_lock() {
                        endpoint.receive(Instant::now());
                        endpoint.flush(Instant::now());
                    }
                }
            })?;
        let peer = |(host, state): (&Host, Result<client::HostState, client::Error>)| Peer {
            name: host.name.clone(),
            address: state
                .map(|state| state.address.expect("a probed host has one"))
                .map_err(|error| error.to_string()),
            link: None,
            closed: None,
        };
        let hosts = hosts
            .iter()
            .zip(client::probe(hosts, connection)?)
            .map(peer)
            .collect();
        Ok(Self {
            job,
            endpoint,
            hosts,
            located: HashMap::new(),
            dead_after: connection.dead_after,
        })
    }

    fn call(&mut self) -> Call<'_> {
        Call {
            job: self.job,
            endpoint: self.endpoint.lock().expect("tending links does not panic"),
            hosts: &mut self.hosts,
            dead_after: self.dead_after,
        }
    }

    /// The host that has the stream's worker, and the start of a header for it.
    fn locate(&mut self, stream: Stream, operation: Operation) -> Result<(usize, Header), Error> {
        let rank = u16::try_from(stream.rank)
            .ok()
            .filter(|&rank| rank > 0)
            .ok_or(Error::NoRank(stream.rank))?;
        let known = self
            .located
            .get(&stream.rank)
            .filter(|(_, at)| at.elapsed() < REMEMBER);
        let host = match known {
            Some(&(host, _)) => host,
            None => {
                let question =
                    Header::new(Operation::Recv, rank, 0).with_elements(Datatype::Byte, 0);
                let answers = self.call().ask_all(question);
                let host = answers.iter().position(Result::is_ok);
                let host = host.ok_or_else(|| self.not_found(Some(stream.rank), answers))?;
                self.located.insert(stream.rank, (host, Instant::now()));
                host
            }
        };
        Ok((host, Header::new(operation, rank, 0)))
    }

    fn not_found(&self, rank: Option<Rank>, answers: Vec<Result<String, Error>>) -> Error {
        let reasons: Vec<_> = answers
            .into_iter()
            .filter_map(|answer| Some(answer.err()?.to_string()))
            .collect();
        Error::NotFound {
            wanted: describe(self.job, rank),
            reasons: reasons.join("; "),
        }
    }

    /// Runs an exchange with one host. After a failure its replies could no longer be matched with
    /// requests, so the link is closed, which also returns any elements that were on loan.
    fn exchange(
        &mut self,
        host: usize,
        run: impl FnOnce(&mut Call<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut call = self.call();
        run(&mut call).inspect_err(|_| call.hang_up(host))
    }
}

impl RankZero for Master {
    fn send_bytes(&mut self, stream: Stream, elements: &[u8]) -> Result<(), Error> {
        stream.count(elements)?;
        let (host, header) = self.locate(stream, Operation::Send)?;
        // A message without elements is still a message.
        let pieces = elements.len().div_ceil(MAX_PIECE).max(1);
        self.exchange(host, |call| {
            for index in 0..pieces {
                let piece =
                    &elements[index * MAX_PIECE..elements.len().min((index + 1) * MAX_PIECE)];
                let count = u32::try_from(stream.count(piece)?).expect("a piece is short");
                let step = if index + 1 < pieces {
                    Step::More
                } else {
                    Step::Request
                };
                call.request(
                    host,
                    header.with_elements(stream.datatype, count),
                    stream.tag,
                    step,
                    piece,
                )?;
                if index >= WINDOW {
                    call.confirmation(host)?;
                }
            }
            (0..pieces.min(WINDOW)).try_for_each(|_| call.confirmation(host).map(drop))
        })
    }

    fn recv_bytes(
        &mut self,
        stream: Stream,
        count: usize,
        wait: Wait<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let len = stream.len(count)?;
        let (host, header) = self.locate(stream, Operation::Recv)?;
        if count == 0 {
            return sink(&[]).map_err(Error::Sink);
        }
        let header = header.with_elements(
            stream.datatype,
            u32::try_from(count).expect("within MAX_RECV"),
        );
        let mut elements = Vec::with_capacity(len);
        self.exchange(host, |call| {
            let mut deadline = wait
                .timeout
                .and_then(|timeout| Instant::now().checked_add(timeout));
            let mut withdrawn = false;
            call.request(host, header, stream.tag, Step::Request, &[])?;
            while elements.len() < len {
                if wait.is_interrupted() {
                    return Err(Error::Interrupted);
                }
                // The daemon decides, since the elements may be on their way already.
                if deadline
                    .take_if(|deadline| *deadline <= Instant::now())
                    .is_some()
                {
                    call.request(host, header, stream.tag, Step::Withdraw, &[])?;
                    withdrawn = true;
                }
                let left = deadline.map_or(Wait::TICK, |deadline| {
                    deadline.saturating_duration_since(Instant::now())
                });
                match call.reply(host, left.min(Wait::TICK))? {
                    Some((reply, payload)) if reply.result == SUCCESS => {
                        elements.extend_from_slice(&payload)
                    }
                    Some((_, reason)) if withdrawn => {
                        return Err(Error::TimedOut {
                            rank: stream.rank,
                            progress: text(&reason),
                        });
                    }
                    Some((_, reason)) => return Err(call.refused(host, text(&reason))),
                    None => {}
                }
            }
            Ok(())
        })?;
        // Outside the exchange, so that the link is tended however long this takes.
        let disposed = sink(&elements).map_err(Error::Sink);
        self.exchange(host, |call| {
            disposed?;
            call.request(host, header, stream.tag, Step::Take, &[])?;
            call.confirmation(host).map(drop)
        })
    }

    fn terminate(&mut self) -> Result<Vec<String>, Error> {
        let answers = self.call().ask_all(Header::new(Operation::Terminate, 0, 0));
        if answers.iter().all(Result::is_err) {
            return Err(self.not_found(None, answers));
        }
        // A host may have been named and given no rank. One that cannot be reached may have some.
        let relevant = answers
            .into_iter()
            .filter(|answer| !matches!(answer, Err(Error::Refused { .. })));
        relevant
            .filter(|answer| !answer.as_ref().is_ok_and(String::is_empty))
            .collect()
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        let mut call = self.call();
        (0..call.hosts.len()).for_each(|host| call.hang_up(host));
        call.endpoint.linger(Duration::from_millis(500));
    }
}

/// The links, for the length of one exchange.
struct Call<'a> {
    job: JobId,
    endpoint: MutexGuard<'a, Endpoint>,
    hosts: &'a mut [Peer],
    dead_after: Duration,
}

impl Call<'_> {
    fn link(&mut self, host: usize) -> Result<LinkId, Error> {
        let peer = &mut self.hosts[host];
        if let Some(link) = peer.link {
            return Ok(link);
        }
        let link = self.endpoint.connect(
            peer.address.clone().map_err(Error::Unreachable)?,
            Instant::now(),
        );
        self.endpoint.set_dead_after(link, Some(self.dead_after));
        Ok(*peer.link.insert(link))
    }

    fn hang_up(&mut self, host: usize) {
        self.hosts[host].closed = None;
        if let Some(link) = self.hosts[host].link.take() {
            self.endpoint.close(link);
            self.endpoint.flush(Instant::now());
        }
    }

    /// Sends, sleeps for at most `limit`, and receives. Fails if the link to `host` has ended.
    fn turn(&mut self, host: usize, limit: Duration) -> Result<(), Error> {
        if let Some(cause) = self.hosts[host].closed {
            return Err(Error::Unreachable(format!(
                "lost host {}: {cause}",
                self.hosts[host].name
            )));
        }
        self.endpoint.flush(Instant::now());
        self.endpoint.wait(limit);
        self.endpoint.receive(Instant::now());
        while let Some(event) = self.endpoint.next_event() {
            if let Event::Closed(link, cause) = event
                && let Some(peer) = self.hosts.iter_mut().find(|peer| peer.link == Some(link))
            {
                peer.closed = Some(cause);
            }
        }
        Ok(())
    }

    fn request(
        &mut self,
        host: usize,
        header: Header,
        tag: i32,
        step: Step,
        elements: &[u8],
    ) -> Result<(), Error> {
        let link = self.link(host)?;
        let message = Scope::new(self.job, tag, step).encode(header, elements);
        while self
            .endpoint
            .send_bytes(link, Lane::Data, &message)
            .is_err()
        {
            self.turn(host, Wait::TICK)?;
        }
        Ok(())
    }

    /// The host's next reply, after at most one sleep of `limit`.
    fn reply(&mut self, host: usize, limit: Duration) -> Result<Option<(Header, Vec<u8>)>, Error> {
        let link = self.link(host)?;
        if self.endpoint.peek(link, Lane::Data).is_none() {
            self.turn(host, limit)?;
        }
        let Some(message) = self.endpoint.take(link, Lane::Data) else {
            return Ok(None);
        };
        match Header::parse(&message) {
            Ok((header, payload)) => Ok(Some((header, payload.to_vec()))),
            Err(malformed) => {
                Err(self.refused(host, format!("its reply is malformed: {malformed}")))
            }
        }
    }

    /// Waits for a reply without elements, and returns its text.
    fn confirmation(&mut self, host: usize) -> Result<String, Error> {
        loop {
            match self.reply(host, Wait::TICK)? {
                Some((reply, note)) if reply.result == SUCCESS => return Ok(text(&note)),
                Some((_, reason)) => return Err(self.refused(host, text(&reason))),
                None => {}
            }
        }
    }

    /// Puts one request to all hosts at once, and returns their answers.
    fn ask_all(&mut self, header: Header) -> Vec<Result<String, Error>> {
        let sent: Vec<_> = (0..self.hosts.len())
            .map(|host| self.request(host, header, 0, Step::Request, &[]))
            .collect();
        let answer = |(host, sent): (usize, Result<(), Error>)| {
            sent.and_then(|()| self.confirmation(host))
                .inspect_err(|_| self.hang_up(host))
        };
        sent.into_iter().enumerate().map(answer).collect()
    }

    fn refused(&self, host: usize, reason: String) -> Error {
        Error::Refused {
            host: self.hosts[host].name.clone(),
            reason,
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
