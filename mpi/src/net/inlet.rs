//! The one socket on which a rank receives, so that waiting costs one system call a round.
//!
//! While short records come, it peeks at them and takes them out only at the next read. A peek is
//! the cheapest call to spin on, and the kernel's tidying up then happens after the reply has left.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use link::{Assembler, Label, MAX_DATAGRAM, Socket};
use wire::rank::JobInfo;

pub struct Inlet {
    socket: Socket,
    descriptor: Arc<OwnedFd>,
    buffer: Vec<u8>,
    assembler: Assembler,
    /// The last arrival was one short record, so the next one probably is.
    expects_short: bool,
    /// The first arrival in the socket has been handled.
    is_spent: bool,
}

/// What to bind in order to use `addresses`. An IPv4 socket is faster than a dual-stack one.
pub fn narrowed(bind: IpAddr, addresses: &[IpAddr]) -> IpAddr {
    if bind.is_unspecified() && addresses.iter().all(IpAddr::is_ipv4) {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        bind
    }
}

impl Inlet {
    pub fn open(job: &JobInfo) -> io::Result<Self> {
        let socket = Socket::bind((narrowed(job.bind, &job.addresses), 0).into())?;
        Ok(Self {
            descriptor: Arc::new(socket.as_fd().try_clone_to_owned()?),
            socket,
            buffer: vec![0; Socket::MAX_ARRIVAL],
            assembler: Assembler::default(),
            expects_short: true,
            is_spent: false,
        })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }

    /// Readable whenever [`Self::read`] has something to do.
    pub fn descriptor(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.descriptor)
    }

    /// Passes on the records that the next arrival completes. False if nothing has arrived.
    #[inline]
    pub fn read(
        &mut self,
        is_ours: impl Fn(Label) -> bool + Copy,
        mut found: impl FnMut(&mut [u8]),
    ) -> bool {
        if std::mem::take(&mut self.is_spent) {
            self.socket.discard();
        }
        let is_short =
            |bytes: &[u8]| bytes.len() <= MAX_DATAGRAM && Assembler::is_one_record(bytes, is_ours);
        if self.expects_short {
            let Some(len) = self.socket.peek(&mut self.buffer[..MAX_DATAGRAM]) else {
                return false;
            };
            if let Some(record) = self.buffer.get_mut(..len).filter(|bytes| is_short(bytes)) {
                self.is_spent = true;
                found(record);
                return true;
            }
        }
        let Ok(arrival) = self.socket.receive(&mut self.buffer) else {
            return false;
        };
        let bytes = &mut self.buffer[..arrival.len];
        self.expects_short = is_short(bytes);
        self.assembler
            .feed(arrival.route.remote, bytes, arrival.segment, is_ours, found);
        true
    }
}
