//! Passing the region from a host's first rank to the others, over abstract Unix sockets.
//!
//! Anybody on the host can connect to such a socket. So both ends ask the kernel who the other is,
//! and deal only with the process that the launcher's store names, of their own user.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use channel::Region;

use super::Error;
use super::layout::Introduction;

pub struct Handover {
    listener: UnixListener,
    pub name: u64,
}

impl Handover {
    pub fn listen() -> io::Result<Self> {
        let name = u64::from_ne_bytes(link::random());
        let listener = UnixListener::bind_addr(&address(name)?)?;
        Ok(Self { listener, name })
    }

    /// Gives each of a host's `ranks`, all of which call this, the same region.
    pub fn share(self, ranks: &[&Introduction], seat: u8) -> Result<Region, Error> {
        if seat > 0 {
            return Ok(Region::from_file(self.receive(ranks[0].process)?.into())?);
        }
        let region = Region::create(ranks.len(), &[])?;
        for rank in &ranks[1..] {
            send(&region, rank.socket, rank.process)?;
        }
        Ok(region)
    }

    fn receive(&self, from: u32) -> io::Result<OwnedFd> {
        let mut callers = self.listener.incoming();
        let caller = callers.find(|caller| {
            caller
                .as_ref()
                .map_or(true, |caller| is_process(caller, from))
        });
        let socket = caller.expect("a listener has no last caller")?;
        let region = channel::receive_descriptor(&socket)?;
        region.ok_or_else(|| io::Error::other("the host's first rank sent none"))
    }
}

fn send(region: &impl AsFd, name: u64, to: u32) -> io::Result<()> {
    let socket = UnixStream::connect_addr(&address(name)?)?;
    if !is_process(&socket, to) {
        return Err(io::Error::other("another process holds a rank's socket"));
    }
    channel::send_descriptor(&socket, region)
}

fn address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("mpiproxy-handover-{name:016x}"))
}

fn is_process(socket: &UnixStream, process: u32) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| {
        peer.uid == rustix::process::geteuid()
            && peer.pid.as_raw_nonzero().get().cast_unsigned() == process
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_goes_only_to_the_process_that_was_named() {
        let (handover, own) = (Handover::listen().unwrap(), std::process::id());
        let region = Region::create(3, &[]).unwrap();

        send(&region, handover.name, own).unwrap();
        let refused = send(&region, handover.name, own + 1);

        let received = handover.receive(own).unwrap().into();
        assert_eq!(Region::from_file(received).unwrap().ranks(), 3);
        assert!(refused.is_err() && handover.receive(own).is_err());
    }
}
