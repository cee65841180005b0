//! The guests' whole network: a switch between them, and a gateway that forwards one loopback UDP
//! port to each guest's daemon.
//!
//! QEMU's own user networking will not do. With `restrict=on` it drops a guest's UDP replies, and
//! without, it lets the guest out. This gateway passes only replies to those who have written to it.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use etherparse::{PacketBuilder, SlicedPacket, TransportSlice};

pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 78, 0, 254);
pub const GATEWAY_MAC: [u8; 6] = guest_mac(253);

pub fn guest_address(index: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 78, 0, index + 1)
}

pub const fn guest_mac(index: u8) -> [u8; 6] {
    [0x52, 0x54, 0, 0, 0, index + 1]
}

pub fn colons(mac: [u8; 6]) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

pub struct Switch {
    listener: UnixListener,
    ports: Vec<Arc<Port>>,
}

/// One guest's cable and forwarded port.
struct Port {
    index: u8,
    cable: UnixStream,
    /// Keeps frames from several threads whole.
    writing: Mutex<()>,
    forwarded: UdpSocket,
    /// The loopback ports that have written to the guest.
    clients: Mutex<HashSet<u16>>,
    frames_to_guests: AtomicU64,
}

impl Switch {
    /// Listens for QEMU's `stream` network back end.
    pub fn new(path: &Path) -> Self {
        let listener = UnixListener::bind(path).expect("cannot listen for guests");
        listener
            .set_nonblocking(true)
            .expect("a socket can be non-blocking");
        Self {
            listener,
            ports: Vec::new(),
        }
    }

    /// Waits for the next guest to connect.
    pub fn plug_in(&mut self) {
        let (cable, _) = crate::poll(crate::PATIENCE, || self.listener.accept().ok())
            .expect("QEMU did not connect");
        let forwarded = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).expect("cannot bind a port");
        forwarded
            .set_read_timeout(Some(Duration::from_millis(200)))
            .expect("not zero");
        self.ports.push(Arc::new(Port {
            index: u8::try_from(self.ports.len()).expect("few guests"),
            cable,
            writing: Mutex::default(),
            forwarded,
            clients: Mutex::default(),
            frames_to_guests: AtomicU64::new(0),
        }));
    }

    /// Starts the threads, which end when the guests and the switch have gone.
    pub fn run(&self) {
        for port in &self.ports {
            let (source, all) = (Arc::clone(port), self.ports.clone());
            thread::spawn(move || while source.pass_frame(&all).is_ok() {});
            let port = Arc::downgrade(port);
            thread::spawn(move || {
                while let Some(port) = port.upgrade() {
                    port.forward_datagram();
                }
            });
        }
    }

    pub fn forwarded(&self, index: usize) -> SocketAddr {
        self.ports[index].forwarded.local_addr().expect("bound")
    }

    pub fn frames_between_guests(&self) -> u64 {
        self.ports
            .iter()
            .map(|port| port.frames_to_guests.load(Relaxed))
            .sum()
    }
}

impl Port {
    /// Gives the guest a frame. QEMU puts each behind its length.
    fn deliver(&self, frame: &[u8]) {
        let len = u32::try_from(frame.len()).expect("a frame is short");
        let _turn = self.writing.lock().expect("no holder panics");
        // Frames for a guest that has gone are lost, as on any network.
        (&self.cable)
            .write_all(&[&len.to_be_bytes(), frame].concat())
            .ok();
    }

    /// Takes one frame from the guest to where it belongs.
    fn pass_frame(&self, all: &[Arc<Self>]) -> io::Result<()> {
        let mut len = [0; 4];
        (&self.cable).read_exact(&mut len)?;
        let mut frame = vec![0; u32::from_be_bytes(len) as usize];
        (&self.cable).read_exact(&mut frame)?;

        if frame.starts_with(&GATEWAY_MAC) {
            if let Ok(SlicedPacket {
                transport: Some(TransportSlice::Udp(udp)),
                ..
            }) = SlicedPacket::from_ethernet(&frame)
                && self
                    .clients
                    .lock()
                    .expect("no holder panics")
                    .contains(&udp.destination_port())
            {
                self.forwarded
                    .send_to(udp.payload(), (Ipv4Addr::LOCALHOST, udp.destination_port()))?;
            }
            return Ok(());
        }
        let to_all = frame.first().is_some_and(|byte| byte & 1 == 1);
        for other in all.iter().filter(|other| other.index != self.index) {
            if to_all || frame.starts_with(&guest_mac(other.index)) {
                self.frames_to_guests.fetch_add(u64::from(!to_all), Relaxed);
                other.deliver(&frame);
            }
        }
        Ok(())
    }

    /// Takes one datagram from loopback to the guest's daemon, if one comes soon.
    fn forward_datagram(&self) {
        let mut datagram = [0; 1472];
        let Ok((len, from)) = self.forwarded.recv_from(&mut datagram) else {
            return;
        };
        self.clients
            .lock()
            .expect("no holder panics")
            .insert(from.port());
        let mut frame = Vec::new();
        PacketBuilder::ethernet2(GATEWAY_MAC, guest_mac(self.index))
            .ipv4(GATEWAY.octets(), guest_address(self.index).octets(), 64)
            .udp(from.port(), wire::DEFAULT_PORT)
            .write(&mut frame, &datagram[..len])
            .expect("a datagram fits a frame");
        self.deliver(&frame);
    }
}
