//! A non-blocking UDP socket that sends and receives whole bursts where the kernel can (GSO, GRO).
//!
//! Addresses are canonical on this side: an IPv4 peer of a dual-stack socket appears as IPv4.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, getsockopt, recvmsg, sendmsg,
    setsockopt, sockopt,
};
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockFilter, Type};

use crate::{Burst, MAX_DATAGRAM};

/// What we ask for each way. The kernel grants up to `net.core.rmem_max` and `wmem_max`.
const KERNEL_BUFFER: usize = 4 << 20;

/// Both ends of a datagram's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub remote: SocketAddr,
    /// The address of ours that the peer used. Replies from any other would be ignored.
    pub local: Option<IpAddr>,
}

impl From<SocketAddr> for Route {
    fn from(remote: SocketAddr) -> Self {
        Self {
            remote: canonical(remote),
            local: None,
        }
    }
}

/// Datagrams from one sender, back to back in the caller's buffer.
pub struct Arrival {
    pub route: Route,
    pub len: usize,
    /// The size of each but the last. Never 0.
    pub segment: usize,
}

/// What became of a burst.
#[derive(Debug)]
pub enum Departure {
    Sent,
    /// This host's queue is full.
    Busy,
    /// The route now carries only smaller datagrams.
    TooLarge {
        limit: usize,
    },
    Failed(io::Error),
}

pub struct Socket {
    inner: socket2::Socket,
    is_v6: bool,
    is_connected: bool,
    has_gso: bool,
}

impl Socket {
    /// The size of a buffer that any arrival fits.
    pub const MAX_ARRIVAL: usize = 1 << 16;

    /// Binds `address`. `[::]` takes IPv4 as well, and only IPv4 on a host without IPv6.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::open(address, KERNEL_BUFFER, false)?;
        // Without GRO the kernel hands over single datagrams, which is only slower.
        _ = setsockopt(&socket.inner, sockopt::UdpGroSegment, &true);
        Ok(socket)
    }

    /// A second socket on this one's port, which takes what `remote` sends there. The kernel finds a
    /// connected socket without looking up a route, which saves a fifth of a short datagram's time.
    pub fn twin(&self, remote: SocketAddr) -> io::Result<Self> {
        // Only for this moment, or a later bind to any free port could pick this one.
        self.inner.set_reuse_port(true)?;
        let twin = Self::open(self.local_addr()?, KERNEL_BUFFER, true);
        self.inner.set_reuse_port(false)?;
        let mut twin = twin?;
        twin.connect(remote)?;
        twin.inner.set_reuse_port(false)?;
        _ = setsockopt(&twin.inner, sockopt::UdpGroSegment, &true);
        Ok(twin)
    }

    /// A socket that only sends, and holds next to nothing of what is sent to it.
    pub fn sender(ip: IpAddr) -> io::Result<Self> {
        Self::open((ip, 0).into(), 0, false)
    }

    fn open(address: SocketAddr, receive_buffer: usize, shares_port: bool) -> io::Result<Self> {
        let address = canonical(address);
        let inner = match socket2::Socket::new(
            Domain::for_address(address),
            Type::DGRAM.nonblocking(),
            None,
        ) {
            Err(error)
                if address.ip() == Ipv6Addr::UNSPECIFIED
                    && error.raw_os_error() == Some(libc::EAFNOSUPPORT) =>
            {
                return Self::open(
                    (Ipv4Addr::UNSPECIFIED, address.port()).into(),
                    receive_buffer,
                    shares_port,
                );
            }
            created => created?,
        };
        if address.is_ipv6() {
            inner.set_only_v6(false)?;
        }
        inner.set_recv_buffer_size(receive_buffer)?;
        inner.set_send_buffer_size(KERNEL_BUFFER)?;
        if shares_port {
            inner.set_reuse_port(true)?;
        }
        inner.bind(&address.into())?;
        Ok(Self {
            is_v6: address.is_ipv6(),
            is_connected: false,
            has_gso: getsockopt(&inner, sockopt::UdpGsoSegment).is_ok(),
            inner,
        })
    }

    /// Sends only to `remote` from now on, which spares the kernel a route look-up each time.
    pub fn connect(&mut self, remote: SocketAddr) -> io::Result<()> {
        self.inner.connect(&self.native(remote).into())?;
        self.is_connected = true;
        Ok(())
    }

    /// Has arrivals tell [`Route::local`], and [`Self::take_unreachable`] tell of closed ports.
    pub fn report_details(&self) -> io::Result<()> {
        setsockopt(&self.inner, sockopt::Ipv4PacketInfo, &true)?;
        setsockopt(&self.inner, sockopt::Ipv4RecvErr, &true)?;
        if self.is_v6 {
            setsockopt(&self.inner, sockopt::Ipv6RecvPacketInfo, &true)?;
            setsockopt(&self.inner, sockopt::Ipv6RecvErr, &true)?;
        }
        Ok(())
    }

    /// Has the kernel drop every datagram whose first byte is in none of `ranges`.
    pub fn admit_only(&self, ranges: &[RangeInclusive<u8>]) -> io::Result<()> {
        use libc::{BPF_ABS, BPF_B, BPF_JGE, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET};
        const UDP_HEADER: u32 = 8;
        // A jump skips one number of steps if its test holds, and another if not.
        let step = |code: u32, value, [yes, no]: [u8; 2]| {
            SockFilter::new(code.try_into().expect("a code has 16 bits"), yes, no, value)
        };
        let mut program = vec![step(BPF_LD | BPF_B | BPF_ABS, UDP_HEADER, [0, 0])];
        for range in ranges {
            program.extend([
                step(BPF_JMP | BPF_JGE | BPF_K, (*range.start()).into(), [0, 2]),
                step(BPF_JMP | BPF_JGT | BPF_K, (*range.end()).into(), [1, 0]),
                step(BPF_RET | BPF_K, u32::MAX, [0, 0]),
            ]);
        }
        program.push(step(BPF_RET | BPF_K, 0, [0, 0]));
        self.inner.attach_filter(&program)
    }

    /// Sends and receives single datagrams, as on a kernel without GSO and GRO.
    pub fn disable_offload(&mut self) {
        self.has_gso = false;
        _ = setsockopt(&self.inner, sockopt::UdpGroSegment, &false);
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        let address = self.inner.local_addr()?.as_socket();
        Ok(address.expect("the socket is an IP one"))
    }

    pub fn send(&mut self, route: Route, burst: &Burst) -> Departure {
        match self.send_burst(route, burst) {
            Ok(()) => Departure::Sent,
            Err(Errno::EAGAIN | Errno::ENOBUFS | Errno::ENOMEM) => Departure::Busy,
            Err(errno @ (Errno::EMSGSIZE | Errno::EINVAL | Errno::EIO)) => {
                let limit = largest_datagram(route.remote);
                if limit < burst.segment().min(burst.bytes().len()) {
                    // The kernel fragments single datagrams. Unreliable ones have no other way.
                    _ = self.send_singly(route, burst);
                    return Departure::TooLarge { limit };
                }
                // If single datagrams pass, it is the device or a tunnel that cannot segment.
                if self.has_gso && self.send_singly(route, burst).is_ok() {
                    self.has_gso = errno == Errno::EMSGSIZE;
                    return Departure::Sent;
                }
                Departure::Failed(errno.into())
            }
            Err(errno) => Departure::Failed(errno.into()),
        }
    }

    pub fn send_datagram(&self, route: Route, datagram: &[u8]) -> io::Result<()> {
        Ok(self.transmit(route, datagram, None)?)
    }

    fn send_burst(&self, route: Route, burst: &Burst) -> nix::Result<()> {
        if burst.bytes().len() <= burst.segment() {
            self.transmit(route, burst.bytes(), None)
        } else if self.has_gso {
            self.transmit(route, burst.bytes(), burst.segment().try_into().ok())
        } else {
            self.send_singly(route, burst)
        }
    }

    fn send_singly(&self, route: Route, burst: &Burst) -> nix::Result<()> {
        burst
            .datagrams()
            .try_for_each(|datagram| self.transmit(route, datagram, None))
    }

    fn transmit(&self, route: Route, bytes: &[u8], segment: Option<u16>) -> nix::Result<()> {
        // The first error may only report ICMP news about an earlier datagram, to any peer.
        match self.transmit_once(route, bytes, segment) {
            Ok(()) => Ok(()),
            Err(_) => self.transmit_once(route, bytes, segment),
        }
    }

    fn transmit_once(&self, route: Route, bytes: &[u8], segment: Option<u16>) -> nix::Result<()> {
        if self.is_connected && segment.is_none() {
            let sent = rustix::net::send(&self.inner, bytes, SendFlags::empty());
            return sent
                .map(drop)
                .map_err(|errno| Errno::from_raw(errno.raw_os_error()));
        }
        let (v4, v6);
        let source = match route.local {
            Some(IpAddr::V4(ip)) => {
                v4 = libc::in_pktinfo {
                    ipi_ifindex: 0,
                    ipi_spec_dst: libc::in_addr {
                        s_addr: ip.to_bits().to_be(),
                    },
                    ipi_addr: libc::in_addr { s_addr: 0 },
                };
                Some(ControlMessage::Ipv4PacketInfo(&v4))
            }
            Some(IpAddr::V6(ip)) => {
                v6 = libc::in6_pktinfo {
                    ipi6_addr: libc::in6_addr {
                        s6_addr: ip.octets(),
                    },
                    ipi6_ifindex: 0,
                };
                Some(ControlMessage::Ipv6PacketInfo(&v6))
            }
            None => None,
        };
        let gso = segment.as_ref().map(ControlMessage::UdpGsoSegments);
        let control: Vec<_> = gso.into_iter().chain(source).collect();
        let to = (!self.is_connected).then(|| SockaddrStorage::from(self.native(route.remote)));
        let data = [IoSlice::new(bytes)];
        sendmsg(
            self.inner.as_raw_fd(),
            &data,
            &control,
            MsgFlags::empty(),
            to.as_ref(),
        )
        .map(drop)
    }

    /// Fills `buffer` with the next arrival. `WouldBlock` means that there is none; other errors
    /// concern earlier datagrams, and the socket carries on.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Arrival> {
        let mut control = Control([0; _]);
        let mut data = [IoSliceMut::new(buffer)];
        let message = recvmsg(
            self.inner.as_raw_fd(),
            &mut data,
            Some(&mut control.0),
            MsgFlags::empty(),
        )?;
        let mut arrival = Arrival {
            route: address_of(message.address)
                .ok_or(io::ErrorKind::InvalidData)?
                .into(),
            len: message.bytes,
            segment: message.bytes.max(1),
        };
        for detail in message.cmsgs()? {
            match detail {
                ControlMessageOwned::UdpGroSegments(size @ 1..) => {
                    arrival.segment = size.unsigned_abs() as usize;
                }
                ControlMessageOwned::Ipv4PacketInfo(info) => {
                    let ip = Ipv4Addr::from_bits(u32::from_be(info.ipi_spec_dst.s_addr));
                    arrival.route.local = Some(ip.into());
                }
                ControlMessageOwned::Ipv6PacketInfo(info) if arrival.route.remote.is_ipv6() => {
                    arrival.route.local = Some(info.ipi6_addr.s6_addr.into());
                }
                _ => {}
            }
        }
        Ok(arrival)
    }

    /// Copies what fits of the next arrival, leaves it queued, and returns its whole length.
    #[inline]
    pub fn peek(&self, buffer: &mut [u8]) -> Option<usize> {
        let flags = RecvFlags::PEEK | RecvFlags::TRUNC;
        Some(rustix::net::recv(&self.inner, buffer, flags).ok()?.1)
    }

    /// Takes what fits of the next arrival, and learns nothing else about it, which is quicker.
    #[inline]
    pub fn take(&self, buffer: &mut [u8]) -> Option<usize> {
        Some(
            rustix::net::recv(&self.inner, buffer, RecvFlags::empty())
                .ok()?
                .0,
        )
    }

    /// Takes the next ICMP report: a destination, and whether its port was closed.
    pub fn take_unreachable(&self) -> Option<(Option<SocketAddr>, bool)> {
        let mut control = Control([0; _]);
        let flags = MsgFlags::MSG_ERRQUEUE;
        let message = recvmsg(self.inner.as_raw_fd(), &mut [], Some(&mut control.0), flags).ok()?;
        let closed = message.cmsgs().into_iter().flatten().any(|detail| {
            matches!(
                detail,
                ControlMessageOwned::Ipv4RecvErr(error, _) | ControlMessageOwned::Ipv6RecvErr(error, _)
                    if error.ee_errno.cast_signed() == libc::ECONNREFUSED
            )
        });
        Some((address_of(message.address).map(canonical), closed))
    }

    /// `address` in the family of the socket.
    fn native(&self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V4(v4) if self.is_v6 => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
            _ => address,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

/// Room for control messages, aligned as they need.
#[repr(align(8))]
struct Control([u8; 192]);

fn address_of(storage: Option<SockaddrStorage>) -> Option<SocketAddr> {
    let storage = storage?;
    let v4 = storage.as_sockaddr_in().map(|&v4| v4.into());
    v4.or_else(|| storage.as_sockaddr_in6().map(|&v6| v6.into()))
}

/// An IPv4 address as such, where a dual-stack socket shows it mapped into IPv6.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip @ IpAddr::V4(_) => (ip, address.port()).into(),
        IpAddr::V6(_) => address,
    }
}

/// The largest datagram that the kernel's route to `remote` carries whole. Nothing is sent.
pub fn largest_datagram(remote: SocketAddr) -> usize {
    use rustix::net::sockopt::{ip_mtu, ipv6_mtu};
    let ask = || {
        let socket = socket2::Socket::new(Domain::for_address(remote), Type::DGRAM, None)?;
        socket.connect(&remote.into())?;
        io::Result::Ok(match remote {
            SocketAddr::V4(_) => ip_mtu(&socket)?.saturating_sub(20 + 8),
            SocketAddr::V6(_) => ipv6_mtu(&socket)?.saturating_sub(40 + 8),
        })
    };
    ask().map_or(MAX_DATAGRAM, |len| MAX_DATAGRAM.min(len as usize))
}

/// Where other hosts may reach a socket of this one that is bound to `bound`, best first.
pub fn own_addresses(bound: IpAddr) -> Vec<IpAddr> {
    /// Each one costs a peer an attempt.
    const MAX_ADDRESSES: usize = 8;
    if !bound.is_unspecified() {
        return vec![bound];
    }
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    // An IPv6 link-local address means nothing without the other host's interface.
    interfaces.retain(|interface| match interface.ip() {
        IpAddr::V4(_) => true,
        IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_unicast_link_local(),
    });
    // Loopback leads to a peer on this machine when nothing else can.
    if interfaces.iter().any(|interface| !interface.is_loopback()) {
        interfaces.retain(|interface| !interface.is_loopback());
    }
    interfaces.sort_by_key(|interface| (!interface.is_oper_up(), interface.ip().is_ipv6()));
    let addresses = interfaces.iter().map(if_addrs::Interface::ip);
    addresses.take(MAX_ADDRESSES).collect()
}
