//! The port on which a rank receives. Waiting costs one system call a round, or two while several
//! peers are busy.
//!
//! While short records come, it peeks at them and takes them out only at the next read. A peek is
//! the cheapest call to spin on, and the kernel's tidying up then happens after the reply has left.
//! The last sender to have sent a long run of them has a connected socket, which is quicker still.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use link::{Arrival, Assembler, Label, MAX_DATAGRAM, Socket};
use wire::rank::JobInfo;

/// A peek does not say who sent, so one arrival in this many is read in full.
const ARRIVALS_PER_SAMPLE: u32 = 16;
/// A sender that this many samples in a row show becomes the favourite. Each change doubles the
/// number, since it takes new sockets.
const FAVOURITE_SAMPLES: u32 = 12;
/// After this many arrivals in a row from the favourite, others are looked for only now and then.
const MONOPOLY: u32 = 8;
const READS_PER_LOOK_ROUND: u32 = 16;
/// A peek takes less time than the rest of a round of waiting.
const PEEKS_PER_READ: u32 = 3;

pub struct Inlet {
    common: Door,
    favourite: Option<Door>,
    spares: Vec<OwnedFd>,
    /// The sender of the last samples, and how many they were.
    candidate: Option<(SocketAddr, u32)>,
    needed_samples: u32,
    monopoly: u32,
    reads: u32,
    buffer: Vec<u8>,
    assembler: Assembler,
}

/// One socket on the port.
struct Door {
    socket: Socket,
    descriptor: Arc<OwnedFd>,
    /// The only sender, if the socket is connected.
    sender: Option<SocketAddr>,
    /// How many more arrivals to peek at. None unless the last was one short record.
    peeks: u32,
    /// The first arrival in the socket has been handled.
    is_spent: bool,
    was_empty: bool,
}

enum Read {
    Nothing,
    Peeked,
    From(SocketAddr),
}

/// What to bind in order to use `addresses`. An IPv4 socket is faster than a dual-stack one.
pub fn narrowed(bind: IpAddr, addresses: &[IpAddr]) -> IpAddr {
    if bind.is_unspecified() && addresses.iter().all(IpAddr::is_ipv4) {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        bind
    }
}

/// Descriptors that hold the place of later sockets, so that a rank's count never grows.
pub fn reserve(any: &Socket, count: usize) -> Vec<OwnedFd> {
    let spare = |_| any.as_fd().try_clone_to_owned().ok();
    (0..count).map_while(spare).collect()
}

impl Inlet {
    pub fn open(job: &JobInfo) -> io::Result<Self> {
        let address = (narrowed(job.bind, &job.addresses), 0);
        let common = Door::new(Socket::bind(address.into())?, None)?;
        Ok(Self {
            spares: reserve(&common.socket, 2),
            common,
            favourite: None,
            candidate: None,
            needed_samples: FAVOURITE_SAMPLES,
            monopoly: 0,
            reads: 0,
            buffer: vec![0; Socket::MAX_ARRIVAL],
            assembler: Assembler::default(),
        })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.common.socket.local_addr()?.port())
    }

    /// One is readable whenever [`Self::read`] has something to do, which after a sleep it finds.
    pub fn prepare_sleep(&mut self) -> Vec<Arc<OwnedFd>> {
        self.monopoly = 0;
        let doors = [&self.common].into_iter().chain(&self.favourite);
        doors.map(|door| Arc::clone(&door.descriptor)).collect()
    }

    /// Passes on the records that the next arrivals complete. False if nothing has arrived.
    #[inline]
    pub fn read(
        &mut self,
        is_ours: impl Fn(Label) -> bool + Copy,
        mut found: impl FnMut(&mut [u8]),
    ) -> bool {
        let (buffer, assembler) = (&mut self.buffer[..], &mut self.assembler);
        let mut has_read = false;
        self.reads = self.reads.wrapping_add(1);
        if let Some(door) = &mut self.favourite {
            has_read = !matches!(
                door.read(buffer, assembler, is_ours, &mut found),
                Read::Nothing
            );
            self.monopoly = self.monopoly.saturating_add(has_read.into());
            self.candidate.take_if(|_| has_read);
            let is_content = has_read || self.monopoly >= MONOPOLY;
            if is_content && !self.reads.is_multiple_of(READS_PER_LOOK_ROUND) {
                return has_read;
            }
        }
        match self.common.read(buffer, assembler, is_ours, &mut found) {
            Read::Nothing => return has_read,
            Read::From(sender) if self.common.peeks > 0 => self.sample(sender),
            _ => {}
        }
        self.monopoly = 0;
        true
    }

    fn sample(&mut self, sender: SocketAddr) {
        let count = match self.candidate {
            Some((last, count)) if last == sender => count.saturating_add(1),
            _ => 1,
        };
        self.candidate = Some((sender, count));
        if count == self.needed_samples {
            self.needed_samples = count.saturating_mul(2);
            self.spares.clear();
            // The old one has just been found empty, and what it may yet lose is sent again.
            self.favourite = None;
            let twin = self.common.socket.twin(sender);
            self.favourite = twin.and_then(|twin| Door::new(twin, Some(sender))).ok();
        }
    }
}

impl Door {
    fn new(socket: Socket, sender: Option<SocketAddr>) -> io::Result<Self> {
        Ok(Self {
            descriptor: Arc::new(socket.as_fd().try_clone_to_owned()?),
            socket,
            sender,
            peeks: 0,
            is_spent: false,
            was_empty: false,
        })
    }

    #[inline]
    fn read(
        &mut self,
        buffer: &mut [u8],
        assembler: &mut Assembler,
        is_ours: impl Fn(Label) -> bool + Copy,
        found: &mut impl FnMut(&mut [u8]),
    ) -> Read {
        if std::mem::take(&mut self.is_spent) {
            self.socket.take(&mut []);
        }
        let is_short =
            |bytes: &[u8]| bytes.len() <= MAX_DATAGRAM && Assembler::is_one_record(bytes, is_ours);
        // What is there at the first look is not waited for, and two calls cost more than one.
        let is_waiting = std::mem::replace(&mut self.was_empty, true);
        if is_waiting && self.peeks > 0 {
            let tries = if self.sender.is_some() {
                PEEKS_PER_READ
            } else {
                1
            };
            let peek = |_| self.socket.peek(&mut buffer[..MAX_DATAGRAM]);
            let Some(len) = (0..tries).find_map(peek) else {
                return Read::Nothing;
            };
            if let Some(record) = buffer.get_mut(..len).filter(|bytes| is_short(bytes)) {
                self.peeks -= u32::from(self.sender.is_none());
                (self.is_spent, self.was_empty) = (true, false);
                found(record);
                return Read::Peeked;
            }
        }
        let arrival = match self.sender {
            Some(sender) if !is_waiting && self.peeks > 0 => {
                self.socket.take(buffer).map(|len| Arrival {
                    route: sender.into(),
                    len,
                    segment: Assembler::guess_segment(&buffer[..len], is_ours),
                })
            }
            _ => self.socket.receive(buffer).ok(),
        };
        let Some(arrival) = arrival else {
            return Read::Nothing;
        };
        self.was_empty = false;
        let (bytes, sender) = (&mut buffer[..arrival.len], arrival.route.remote);
        self.peeks = if is_short(bytes) {
            ARRIVALS_PER_SAMPLE
        } else {
            0
        };
        assembler.feed(sender, bytes, arrival.segment, is_ours, found);
        Read::From(sender)
    }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn the_connected_socket_follows_the_busy_sender_and_loses_nothing() {
        let mut inlet = Inlet::open(&crate::net::tests::job(2)).unwrap();
        let mut record = [0; 64];
        record[..8].copy_from_slice(&Label::new(link::Kind::ToRank, 1).to_bytes());
        record[8] = 64;
        let deadline = Instant::now() + Duration::from_secs(60);
        for _ in 0..2 {
            let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
            sender
                .connect(("127.0.0.1", inlet.port().unwrap()))
                .unwrap();
            for _ in 0..1000 {
                sender.send(&record).unwrap();
                let mut received = Vec::new();
                while received.is_empty() {
                    inlet.read(|_| true, |found| received.extend_from_slice(found));
                    assert!(Instant::now() < deadline, "a record is lost");
                }
                assert_eq!(received, record);
            }
            let door = inlet.favourite.as_ref().unwrap();
            let peer = rustix::net::getpeername(&door.socket).unwrap();
            assert_eq!(peer, Some(sender.local_addr().unwrap().into()));
        }
    }
}
