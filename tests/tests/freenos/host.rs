//! A mock of FreeNOS's host library, with its faults, and a daemon for it to talk to.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use harness::{Daemon, PATIENCE, Sandbox};

use crate::datagram::{BYTE, Datagram, EXEC, INT, RECV, SEND, TERMINATE, pack};

/// A daemon that serves loopback, with `worker` in its folder `bin`.
pub fn daemon(sandbox: &Sandbox, flags: &str) -> Daemon {
    sandbox.script(
        "bin/worker",
        std::fs::read(sandbox.compile("tests/programs/worker.c")).unwrap(),
    );
    Daemon::start(
        sandbox
            .here()
            .mpiproxy()
            .words("--allow-plain 127.0.0.0/8 --bin-dir bin")
            .words(flags),
    )
}

/// A reply under another operation than the awaited one, which fails the host's call.
#[derive(Debug, PartialEq, Eq)]
pub struct WrongOperation;

pub struct Host {
    socket: UdpSocket,
    proxy: SocketAddr,
    /// The core of every rank.
    pub core: u16,
    pub world: u16,
    /// What goes into the fields that a request does not use.
    pub junk: u8,
}

impl Host {
    pub fn new(proxy: SocketAddr) -> Self {
        Self {
            socket: UdpSocket::bind("127.0.0.1:0").unwrap(),
            proxy,
            core: 0,
            world: 2,
            junk: 0,
        }
    }

    pub fn transmit(&self, bytes: &[u8]) {
        self.socket.send_to(bytes, self.proxy).unwrap();
    }

    fn request(&self, operation: u8, rank: u16) -> Datagram {
        Datagram {
            result: self.junk,
            kind: u16::from_le_bytes([self.junk; 2]),
            count: u32::from_le_bytes([self.junk; 4]),
            ..Datagram::new(operation, rank, self.core)
        }
    }

    /// The next datagram. The real host would pass over one from elsewhere or for another core.
    pub fn listen(&self, patience: Duration) -> Option<Datagram> {
        let mut buffer = [0; 2048];
        self.socket.set_read_timeout(Some(patience)).unwrap();
        let (len, from) = self.socket.recv_from(&mut buffer).ok()?;
        let reply = Datagram::parse(&buffer[..len]);
        assert!(len <= 1448, "a reply of {len} bytes");
        assert_eq!((from, reply.core), (self.proxy, self.core));
        Some(reply)
    }

    #[track_caller]
    pub fn assert_silence(&self) {
        assert_eq!(self.listen(Duration::from_millis(300)), None);
    }

    pub fn reply(&self, operation: u8) -> Result<Datagram, WrongOperation> {
        let reply = self
            .listen(PATIENCE)
            .expect("the real host would wait for ever");
        (reply.operation == operation)
            .then_some(reply)
            .ok_or(WrongOperation)
    }

    pub fn request_exec(&self, rank: u16, command: &str) {
        let exec = Datagram {
            kind: self.world,
            payload: command.into(),
            ..self.request(EXEC, rank)
        };
        self.transmit(&exec.bytes());
    }

    /// Returns the result, which the real host ignores.
    pub fn exec(&self, rank: u16, command: &str) -> u8 {
        self.request_exec(rank, command);
        let reply = self.reply(EXEC).unwrap();
        assert_eq!(
            reply,
            Datagram {
                result: reply.result,
                ..Datagram::new(EXEC, rank, self.core)
            }
        );
        reply.result
    }

    #[track_caller]
    pub fn start(&self, rank: u16, command: &str) {
        assert_eq!(self.exec(rank, command), 0, "{command}");
    }

    pub fn send(&self, rank: u16, ints: &[i32]) {
        self.transmit(
            &self
                .request(SEND, rank)
                .with(INT, ints.len(), &pack(ints))
                .bytes(),
        );
    }

    pub fn request_recv(&self, rank: u16, kind: u16, count: usize) {
        self.transmit(&self.request(RECV, rank).with(kind, count, &[]).bytes());
    }

    /// Gathers elements as the real host does: number j of a reply from byte j, whatever their size.
    pub fn gather<const SIZE: usize>(
        &self,
        count: usize,
    ) -> Result<Vec<[u8; SIZE]>, WrongOperation> {
        let mut elements = Vec::new();
        while elements.len() < count {
            let reply = self.reply(RECV)?;
            assert_eq!(reply.payload.len(), reply.count as usize * SIZE);
            elements.extend(
                (0..reply.count as usize).map(|j| *reply.payload[j..].first_chunk().unwrap()),
            );
        }
        assert_eq!(elements.len(), count, "the host's buffer overflowed");
        Ok(elements)
    }

    pub fn gather_ints(&self, count: usize) -> Result<Vec<i32>, WrongOperation> {
        Ok(self
            .gather(count)?
            .into_iter()
            .map(i32::from_le_bytes)
            .collect())
    }

    pub fn recv(&self, rank: u16, count: usize) -> Result<Vec<i32>, WrongOperation> {
        self.request_recv(rank, INT, count);
        self.gather_ints(count)
    }

    pub fn recv_bytes(&self, rank: u16, count: usize) -> Vec<u8> {
        self.request_recv(rank, BYTE, count);
        self.gather::<1>(count).unwrap().concat()
    }

    pub fn terminate(&self, rank: u16) {
        self.transmit(&self.request(TERMINATE, rank).bytes());
        assert_eq!(
            self.reply(TERMINATE),
            Ok(Datagram::new(TERMINATE, rank, self.core))
        );
    }

    /// What mpiping does with a started worker.
    #[track_caller]
    pub fn ping(&self, rank: u16) {
        self.send(rank, &[0xaabb_ccdd_u32.cast_signed()]);
        assert_eq!(self.recv(rank, 1), Ok(vec![0x1234_5678]));
    }

    /// Starts a worker that never ends by itself, and returns its process id.
    pub fn start_staying(&self, rank: u16) -> u32 {
        self.start(rank, "worker stay");
        self.recv(rank, 5).unwrap()[2].cast_unsigned()
    }
}
