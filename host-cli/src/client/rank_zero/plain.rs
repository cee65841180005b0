//! Rank 0 in bare datagrams, for a FreeNOS proxy or an `mpiproxy --allow-plain`.
//!
//! The protocol has no acknowledgements and no retransmission, and FreeNOS loses or reorders
//! requests that queue up. So this side keeps one request under way at a time, and takes a proxy
//! for FreeNOS's until it has shown otherwise. docs/protocol.md lists the quirks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use link::canonical;
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};
use wire::Rank;
use wire::header::{Datatype, Header, MAX_PAYLOAD, Operation, SUCCESS};
use wire::master::PLAIN_MARK;

use super::{Error, RankZero, Sink, Stream, Wait};

/// FreeNOS cuts longer commands without a word, and crashes on some.
pub const MAX_COMMAND: usize = 64;
/// How long a proxy may be silent, unless the caller says otherwise.
pub const PLAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The most elements asked for at once: 32 of FreeNOS's replies, where a default buffer holds 93.
const WINDOW: usize = 32 * 288;
/// Up to this many elements, one reply for each is no burden, and requests are just FreeNOS's own.
const FEW: usize = 16;
/// How many Sends an mpiproxy gets before it must confirm them.
const BURST: usize = 32;
/// FreeNOS keeps Sends in order when they are 20 ms apart. It copies each element on its own, so
/// long ones are given longer.
const SEND_GAP: Duration = Duration::from_millis(25);
const ELEMENT_GAP: Duration = Duration::from_micros(50);
/// How long an mpiproxy may take to reveal itself.
const PROBE: Duration = Duration::from_millis(500);

/// Where one worker runs: a line of FreeNOS's hosts file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlainWorker {
    pub proxy: SocketAddr,
    pub core: u16,
}

/// All that a job remembers beside its socket, so that another process can carry on with both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlainState {
    /// From rank 1.
    members: Vec<Member>,
    /// The proxies that are known to be ours.
    mpiproxies: BTreeSet<SocketAddr>,
    /// The proxies that have been asked whether they are.
    probed: BTreeSet<SocketAddr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    worker: PlainWorker,
    /// Received and not yet consumed.
    #[serde(with = "serde_bytes")]
    spool: Vec<u8>,
    /// How many bytes have been asked for and have not come. A Recv cannot be taken back.
    owed: usize,
    /// The result with which the proxy gave up on those.
    failure: Option<u8>,
}

impl PlainState {
    pub fn new(workers: &[PlainWorker]) -> Result<Self, Error> {
        if !(1..usize::from(u16::MAX)).contains(&workers.len()) {
            return Err(Error::WorkerCount(workers.len()));
        }
        let member = |&worker: &PlainWorker| Member {
            worker: PlainWorker {
                proxy: canonical(worker.proxy),
                ..worker
            },
            spool: Vec::new(),
            owed: 0,
            failure: None,
        };
        Ok(Self {
            members: workers.iter().map(member).collect(),
            mpiproxies: BTreeSet::new(),
            probed: BTreeSet::new(),
        })
    }

    /// A socket that reaches all of the job's proxies, and is no more exposed than that takes.
    pub fn bind(&self, port: u16) -> io::Result<UdpSocket> {
        let all = |test: fn(IpAddr) -> bool| {
            self.members
                .iter()
                .all(|member| test(member.worker.proxy.ip()))
        };
        let address = match all(|ip| ip.is_ipv4()) {
            true if all(|ip| ip.is_loopback()) => IpAddr::from(Ipv4Addr::LOCALHOST),
            true => Ipv4Addr::UNSPECIFIED.into(),
            false if all(|ip| ip == Ipv6Addr::LOCALHOST) => Ipv6Addr::LOCALHOST.into(),
            false => Ipv6Addr::UNSPECIFIED.into(),
        };
        let address = SocketAddr::new(address, port);
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_recv_buffer_size(4 << 20)?;
        socket.bind(&address.into())?;
        Ok(socket.into())
    }
}

/// A job whose workers were started by plain Execs.
pub struct PlainJob {
    socket: UdpSocket,
    state: PlainState,
    timeout: Duration,
}

impl PlainJob {
    /// Starts `command`, a name in the proxies' program folders and its arguments, as ranks 1, 2
    /// and so on. Proxies may be silent for `timeout` here and in later calls.
    pub fn start(
        workers: &[PlainWorker],
        command: &[impl AsRef<OsStr>],
        timeout: Duration,
    ) -> Result<Self, Error> {
        let command = join(command)?;
        let state = PlainState::new(workers)?;
        let mut job = Self::resume(state.bind(0)?, state, timeout);
        job.check_cores()?;
        let size = job.ranks().end;
        for rank in job.ranks() {
            let exec = Header {
                size_or_type: size,
                ..job.header(Operation::Exec, rank)
            };
            if let Err(error) = job.call(exec, &command) {
                job.abandon(rank);
                return Err(error);
            }
        }
        Ok(job)
    }

    /// Carries on with a job from its socket and its state.
    pub fn resume(socket: UdpSocket, state: PlainState, timeout: Duration) -> Self {
        Self {
            socket,
            state,
            timeout,
        }
    }

    /// The socket, by whose address proxies know the job.
    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    pub fn state(&self) -> &PlainState {
        &self.state
    }

    fn ranks(&self) -> std::ops::Range<u16> {
        1..u16::try_from(self.state.members.len() + 1).unwrap_or(u16::MAX)
    }

    fn member(&mut self, rank: u16) -> &mut Member {
        &mut self.state.members[usize::from(rank) - 1]
    }

    fn worker(&self, rank: u16) -> PlainWorker {
        self.state.members[usize::from(rank) - 1].worker
    }

    fn header(&self, operation: Operation, rank: u16) -> Header {
        Header::new(operation, rank, self.worker(rank).core)
    }

    /// An Exec on a busy core other than 0 silences a FreeNOS proxy.
    fn check_cores(&mut self) -> Result<(), Error> {
        let mut used = BTreeSet::new();
        for rank in self.ranks() {
            let PlainWorker { proxy, core } = self.worker(rank);
            if core != 0 && !used.insert((proxy, core)) && !self.is_mpiproxy(rank)? {
                return Err(Error::SharedCore { proxy, core });
            }
        }
        Ok(())
    }

    /// Ends the workers before `failed`, except where that would hang a FreeNOS proxy for as long
    /// as its core-0 worker runs.
    fn abandon(&mut self, failed: u16) {
        self.timeout = self.timeout.min(PROBE);
        let mut spared = BTreeSet::new();
        for rank in 1..failed {
            if self.worker(rank).core == 0 && !self.is_mpiproxy(rank).unwrap_or(false) {
                spared.insert(self.worker(rank).proxy);
            }
        }
        // The failure that led here is the one to report.
        self.terminate_ranks(1..failed, spared).ok();
    }

    /// Goes on to the other proxies when one fails, and returns the first failure.
    fn terminate_ranks(
        &mut self,
        ranks: std::ops::Range<u16>,
        mut spared: BTreeSet<SocketAddr>,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        for rank in ranks {
            let proxy = self.worker(rank).proxy;
            if !spared.contains(&proxy)
                && let Err(error) = self.call(self.header(Operation::Terminate, rank), &[])
            {
                if matches!(error, Error::Silence { .. }) {
                    spared.insert(proxy);
                }
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    /// Checks that the protocol and the proxy can carry `stream`, and returns its rank.
    fn admit(&mut self, stream: Stream) -> Result<u16, Error> {
        let rank = u16::try_from(stream.rank)
            .ok()
            .filter(|rank| self.ranks().contains(rank));
        let rank = rank.ok_or(Error::NoRank(stream.rank))?;
        if stream.tag != 0 {
            return Err(Error::PlainTag);
        }
        if !matches!(stream.datatype, Datatype::Int | Datatype::Byte) {
            // It may only have been slow to answer last time.
            self.state.probed.remove(&self.worker(rank).proxy);
            if !self.is_mpiproxy(rank)? {
                return Err(Error::PlainType(self.worker(rank).proxy));
            }
        }
        Ok(rank)
    }

    fn is_mpiproxy(&mut self, rank: u16) -> Result<bool, Error> {
        let proxy = self.worker(rank).proxy;
        if !self.state.mpiproxies.contains(&proxy) && self.state.probed.insert(proxy) {
            let answer = self.exchange(self.fence(rank), PLAIN_MARK, PROBE)?;
            self.state.mpiproxies.extend(answer.map(|_| proxy));
        }
        Ok(self.state.mpiproxies.contains(&proxy))
    }

    /// A Recv of nothing. An mpiproxy answers it, if marked, once the worker can take more.
    fn fence(&self, rank: u16) -> Header {
        self.header(Operation::Recv, rank)
            .with_elements(Datatype::Byte, 0)
    }

    fn transmit(&self, header: Header, payload: &[u8]) -> Result<(), Error> {
        let proxy = self.worker(header.rank).proxy;
        self.socket
            .send_to(&header.encode(payload), proxy)
            .map_err(|error| Error::Refused {
                host: proxy.to_string(),
                reason: format!("cannot send to it: {error}"),
            })?;
        Ok(())
    }

    /// Sends a request, once, and insists on a successful reply.
    fn call(&mut self, request: Header, payload: &[u8]) -> Result<(), Error> {
        let (proxy, rank) = (self.worker(request.rank).proxy, request.rank.into());
        // A fence stands for the Sends before it.
        let operation = if request.operation == Operation::Recv {
            Operation::Send
        } else {
            request.operation
        };
        match self.exchange(request, payload, self.timeout)? {
            Some(SUCCESS) => Ok(()),
            Some(result) => Err(Error::Failed {
                proxy,
                operation,
                rank,
                result,
            }),
            None => Err(Error::Silence {
                proxy,
                operation,
                rank,
                waited: self.timeout,
            }),
        }
    }

    /// Sends a request and returns the result in its reply, unless there is none in time.
    fn exchange(
        &mut self,
        request: Header,
        payload: &[u8],
        timeout: Duration,
    ) -> Result<Option<u8>, Error> {
        // Whatever is there already answers something else.
        let start = Instant::now();
        while start.elapsed() < PROBE && self.listen(Duration::ZERO)?.is_some() {}
        self.transmit(request, payload)?;
        let start = Instant::now();
        while let Some(left) = timeout.checked_sub(start.elapsed()) {
            if let Some(reply) = self.listen(left)?
                && (reply.operation, reply.rank) == (request.operation, request.rank)
                && (reply.operation != Operation::Recv || reply.count == 0)
            {
                return Ok(Some(reply.result));
            }
        }
        Ok(None)
    }

    /// Takes in one reply, if one comes in time from the proxy of the rank that it names.
    fn listen(&mut self, timeout: Duration) -> Result<Option<Header>, Error> {
        // FreeNOS's longest reply is 1452 bytes.
        let mut buffer = [0; 2048];
        self.socket.set_nonblocking(timeout.is_zero())?;
        self.socket
            .set_read_timeout(Some(timeout).filter(|timeout| !timeout.is_zero()))?;
        let (len, from) = match self.socket.recv_from(&mut buffer) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return Ok(None);
            }
            received => received?,
        };
        let Ok((reply, payload)) = Header::parse(&buffer[..len]) else {
            return Ok(None);
        };
        if !self.ranks().contains(&reply.rank) || self.worker(reply.rank).proxy != canonical(from) {
            return Ok(None);
        }
        let member = self.member(reply.rank);
        match (reply.operation, reply.result) {
            (Operation::Recv, SUCCESS) => {
                let elements = reply.elements(payload).unwrap_or_default();
                member.spool.extend_from_slice(elements);
                member.owed = member.owed.saturating_sub(elements.len());
            }
            (Operation::Recv, result) if member.owed > 0 => {
                (member.owed, member.failure) = (0, Some(result))
            }
            _ => {}
        }
        Ok(Some(reply))
    }

    /// Asks for whatever of `len` bytes is neither here nor asked for, a window at a time.
    fn ask(&mut self, rank: u16, datatype: Datatype, len: usize) -> Result<(), Error> {
        let member = self.member(rank);
        if member.owed == 0 {
            let count = (len - member.spool.len())
                .div_ceil(datatype.size())
                .min(WINDOW);
            let request = self
                .header(Operation::Recv, rank)
                .with_elements(datatype, u32::try_from(count).expect("a window is small"));
            self.transmit(request, if count > FEW { PLAIN_MARK } else { &[] })?;
            self.member(rank).owed = count * datatype.size();
        }
        Ok(())
    }

    /// How many bytes have come from `rank` and are not yet consumed.
    pub fn spooled(&self, rank: Rank) -> usize {
        let member = self.state.members.get((rank as usize).wrapping_sub(1));
        member.map_or(0, |member| member.spool.len())
    }
}

impl RankZero for PlainJob {
    fn send_bytes(&mut self, stream: Stream, elements: &[u8]) -> Result<(), Error> {
        stream.count(elements)?;
        let rank = self.admit(stream)?;
        let size = stream.datatype.size();
        let pieces = elements.chunks(MAX_PAYLOAD / size * size);
        let confirms = match pieces.len() {
            ..=4 => self.state.mpiproxies.contains(&self.worker(rank).proxy),
            _ => self.is_mpiproxy(rank)?,
        };
        let total = pieces.len();
        for (sent, piece) in (1..).zip(pieces) {
            let count = u32::try_from(piece.len() / size).expect("a piece is short");
            self.transmit(
                self.header(Operation::Send, rank)
                    .with_elements(stream.datatype, count),
                piece,
            )?;
            if !confirms {
                std::thread::sleep(SEND_GAP + ELEMENT_GAP * count);
            } else if sent % BURST == 0 || sent == total {
                self.call(self.fence(rank), PLAIN_MARK)?;
            }
        }
        Ok(())
    }

    fn recv_bytes(
        &mut self,
        stream: Stream,
        count: usize,
        wait: Wait<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let len = stream.len(count)?;
        let rank = self.admit(stream)?;
        let (proxy, operation) = (self.worker(rank).proxy, Operation::Recv);
        let timeout = wait.timeout.unwrap_or(self.timeout);
        let mut last_progress = Instant::now();
        while self.spooled(stream.rank) < len {
            if wait.is_interrupted() {
                return Err(Error::Interrupted);
            }
            if let Some(result) = self.member(rank).failure.take() {
                return Err(Error::Failed {
                    proxy,
                    operation,
                    rank: stream.rank,
                    result,
                });
            }
            self.ask(rank, stream.datatype, len)?;
            let before = self.spooled(stream.rank);
            self.listen(Wait::TICK)?;
            if self.spooled(stream.rank) > before {
                last_progress = Instant::now();
            } else if last_progress.elapsed() >= timeout {
                return Err(Error::Silence {
                    proxy,
                    operation,
                    rank: stream.rank,
                    waited: timeout,
                });
            }
        }
        let spool = &mut self.member(rank).spool;
        sink(&spool[..len]).map_err(Error::Sink)?;
        spool.drain(..len);
        Ok(())
    }

    fn terminate(&mut self) -> Result<Vec<String>, Error> {
        self.terminate_ranks(self.ranks(), BTreeSet::new())?;
        Ok(Vec::new())
    }
}

/// The text of an Exec, if the protocol can carry these words unchanged.
fn join(command: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, Error> {
    let words: Vec<_> = command
        .iter()
        .map(|word| word.as_ref().as_bytes())
        .collect();
    if let Some(bad) = words
        .iter()
        .find(|word| word.is_empty() || word.contains(&b' ') || word.contains(&0))
    {
        return Err(Error::BadWord(String::from_utf8_lossy(bad).into_owned()));
    }
    let text = words.join(&b' ');
    if text.len() > MAX_COMMAND {
        return Err(Error::CommandTooLong(text.len()));
    }
    Ok(text)
}
