//! Keeps the host's other users from the helper's two loopback ports, which any of them can find.
//!
//! At the gate the kernel says whose each connection is. The port of libpmix is worse: that library
//! reads a greeting on its only thread, with no time limit, so one silent caller would stop the job.
//! There the kernel is told to drop whatever is not signed with a key that only this process has.
#![allow(unsafe_code)]

use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{fs, mem};

use socket2::{Domain, Protocol, SockRef, Socket, Type};

/// Tells this user's connections from others'.
pub struct Owners {
    /// `None` on a kernel that does not say. The greeting then decides alone.
    kernel: Option<Socket>,
    user: u32,
}

impl Owners {
    pub fn new(listener: &TcpListener) -> Self {
        let open = || {
            let protocol = Protocol::from(libc::NETLINK_SOCK_DIAG);
            let kernel = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, Some(protocol)).ok()?;
            let nobody = (Ipv4Addr::UNSPECIFIED, 0).into();
            let user = owner(&kernel, listener.local_addr().ok()?, nobody)?;
            Some((kernel, user))
        };
        let (kernel, user) = open().unzip();
        let user = user.unwrap_or_default();
        Self { kernel, user }
    }

    pub fn is_stranger(&self, connection: &TcpStream) -> bool {
        self.kernel.as_ref().is_some_and(|kernel| {
            let ends = (connection.peer_addr().ok()).zip(connection.local_addr().ok());
            ends.and_then(|(theirs, ours)| owner(kernel, theirs, ours)) != Some(self.user)
        })
    }
}

/// The user of this host's TCP socket at `address` that is connected to `peer`. See sock_diag(7).
fn owner(mut kernel: &Socket, address: SocketAddr, peer: SocketAddr) -> Option<u32> {
    const BY_FAMILY: u16 = 20;
    const USER_AT: usize = 80;
    let (SocketAddr::V4(address), SocketAddr::V4(peer)) = (address, peer) else {
        return None;
    };
    let mut request = [0; 72];
    let mut put = |at: usize, bytes: &[u8]| request[at..][..bytes.len()].copy_from_slice(bytes);
    put(0, &72u32.to_ne_bytes());
    put(4, &BY_FAMILY.to_ne_bytes());
    put(6, &1u16.to_ne_bytes()); // A request, and no dump.
    put(16, &[2, 6]); // IPv4 and TCP.
    put(20, &[0xff; 4]); // In any state.
    put(24, &address.port().to_be_bytes());
    put(26, &peer.port().to_be_bytes());
    put(28, &address.ip().octets());
    put(44, &peer.ip().octets());
    put(64, &[0xff; 8]); // With any cookie.
    kernel.send(&request).ok()?;
    let mut reply = [0; 1024];
    let len = kernel.read(&mut reply).ok()?;
    let reply = &reply[..len];
    let user = reply.get(USER_AT..)?.first_chunk()?;
    (reply[4..6] == BY_FAMILY.to_ne_bytes()).then(|| u32::from_ne_bytes(*user))
}

/// A key for TCP's signature option (RFC 2385), which needs no privilege.
pub struct Key([u8; 32]);

/// Linux's `struct tcp_md5sig`.
#[repr(C)]
struct Signature {
    peers: libc::sockaddr_storage,
    flags: u8,
    prefix_len: u8,
    key_len: u16,
    interface: i32,
    key: [u8; 80],
}

impl Key {
    /// Locks the IPv4 ports that this process listens on, but for `gate`, and hangs up on whoever
    /// has been quicker. It fails on a kernel without the option.
    pub fn lock_ports(gate: u16) -> io::Result<Self> {
        let mut key = Self([0; _]);
        fs::File::open("/dev/urandom")?.read_exact(&mut key.0)?;
        for_each_port(gate, |socket| match socket.is_listener()? {
            true => key.sign(socket),
            false => Ok(()),
        })?;
        for_each_port(gate, |socket| {
            if socket.peer_addr().is_ok() {
                let _ = socket.shutdown(Shutdown::Both);
            }
            Ok(())
        })?;
        Ok(key)
    }

    pub fn connect(&self, server: SocketAddr) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        self.sign(&socket)?;
        socket.connect(&server.into())?;
        Ok(socket.into())
    }

    /// For all peers: a caller may choose any address of the loopback network.
    fn sign(&self, socket: &Socket) -> io::Result<()> {
        const HAS_PREFIX: u8 = 1;
        const LEN: libc::socklen_t = 216;
        const _: () = assert!(size_of::<Signature>() == LEN as usize);
        // SAFETY: it is made of integers.
        let mut signature: Signature = unsafe { mem::zeroed() };
        let anywhere = socket2::SockAddr::from(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
        signature.peers.ss_family = anywhere.family();
        (signature.flags, signature.key_len) = (HAS_PREFIX, 32);
        signature.key[..32].copy_from_slice(&self.0);
        let (fd, value) = (socket.as_raw_fd(), (&raw const signature).cast());
        // SAFETY: `value` points to `LEN` bytes.
        match unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, value, LEN) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Visits this process's IPv4 sockets that are not at the port `gate`.
fn for_each_port(gate: u16, visit: impl Fn(&Socket) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let Some(fd) = entry?.file_name().to_str().and_then(|fd| fd.parse().ok()) else {
            continue;
        };
        // SAFETY: it is only duplicated, which at worst fails, or copies a newer descriptor.
        let Ok(fd) = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned() else {
            continue;
        };
        let socket = SockRef::from(&fd);
        let address = socket.local_addr().ok().and_then(|a| a.as_socket_ipv4());
        if address.is_some_and(|address| address.port() != gate) {
            visit(&socket)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_judged_by_its_owner() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let _caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (connection, _) = listener.accept().unwrap();
        let mut owners = Owners::new(&listener);

        assert!(!owners.is_stranger(&connection));
        owners.user += 1;
        assert_eq!(owners.is_stranger(&connection), owners.kernel.is_some());
    }
}
