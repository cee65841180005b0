//! Endpoints on loopback sockets.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use mpiproxy_link::{CloseReason, ClusterKey, Endpoint, Event, Lane, LinkId};

use crate::network::{CLEAR, STORM, Weather};
use crate::traffic::Traffic;

const TIME_LIMIT: Duration = Duration::from_secs(60);

fn listen(address: &str, key: &ClusterKey) -> Endpoint {
    Endpoint::listen(address.parse().unwrap(), key).unwrap()
}

fn turn(endpoint: &mut Endpoint) -> Vec<Event> {
    endpoint.flush(Instant::now());
    endpoint.wait(Duration::from_micros(50));
    endpoint.receive(Instant::now());
    std::iter::from_fn(|| endpoint.next_event()).collect()
}

fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        assert!(start.elapsed() < TIME_LIMIT, "no progress");
        if let Some(value) = ready() {
            return value;
        }
    }
}

/// Stands between a client and a server, and mistreats their datagrams.
struct Relay {
    socket: UdpSocket,
    server: SocketAddr,
    client: Option<SocketAddr>,
    weather: Weather,
    rng: fastrand::Rng,
}

impl Relay {
    fn turn(&mut self) {
        let (mut buffer, mut copies) = ([0; 2000], Vec::new());
        while let Ok((len, from)) = self.socket.recv_from(&mut buffer) {
            let client = *self.client.get_or_insert(from);
            let to = if from == client { self.server } else { client };
            let struck = self.weather.strike(&mut self.rng, &buffer[..len]);
            copies.extend(struck.into_iter().map(|(delay, bytes)| (delay, to, bytes)));
        }
        copies.sort_by_key(|&(delay, ..)| delay);
        for (_, to, bytes) in copies {
            self.socket.send_to(&bytes, to).unwrap();
        }
    }
}

/// Sends `bytes` each way over a new link to `address`.
fn exchange(
    ends: &mut [Endpoint; 2],
    address: SocketAddr,
    bytes: usize,
    mut between: impl FnMut(),
) -> [LinkId; 2] {
    let ours = ends[0].connect(address, Instant::now());
    let theirs = until(|| {
        turn(&mut ends[0]);
        between();
        turn(&mut ends[1]).iter().find_map(Event::link)
    });
    let ids = [ours, theirs];
    let mut flows = [Traffic::new(1, bytes), Traffic::new(2, bytes)];
    until(|| {
        for end in [0, 1] {
            flows[end].write(&mut ends[end], ids[end], Lane::Spare);
            turn(&mut ends[end]);
            flows[1 - end].read(&mut ends[end], ids[end], Lane::Spare);
            between();
        }
        flows.iter().all(Traffic::is_done).then_some(ids)
    })
}

fn ends(address: &str) -> ([Endpoint; 2], SocketAddr) {
    let key = ClusterKey::generate();
    let ends = [listen(address, &key), listen(address, &key)];
    let server = ends[1].local_addr();
    (ends, server)
}

#[test]
fn messages_cross_ipv4_and_ipv6_with_and_without_offload() {
    let has_ipv6 = UdpSocket::bind("[::1]:0").is_ok();
    for address in &["127.0.0.1:0", "[::1]:0"][..1 + usize::from(has_ipv6)] {
        for plain_end in [None, Some(0), Some(1)] {
            let (mut ends, server) = ends(address);
            if let Some(end) = plain_end {
                ends[end].disable_offload();
            }
            exchange(&mut ends, server, 4 << 20, || {});
        }
    }
}

#[test]
fn messages_cross_a_relay_that_mistreats_them() {
    for weather in [STORM, Weather { mtu: 1232, ..CLEAR }] {
        let (mut ends, server) = ends("127.0.0.1:0");
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let address = socket.local_addr().unwrap();
        let mut relay = Relay {
            socket,
            server,
            client: None,
            weather,
            rng: fastrand::Rng::with_seed(1),
        };
        let [ours, _] = exchange(&mut ends, address, 500_000, || relay.turn());
        assert!(ends[0].stats(ours).unwrap().lost > 0);
    }
}

#[test]
fn a_goodbye_arrives_before_the_sender_exits() {
    let (mut ends, server) = ends("127.0.0.1:0");
    let [ours, theirs] = exchange(&mut ends, server, 1, || {});
    let [mut client, mut server] = ends;
    client
        .send_bytes(ours, Lane::Control, b"last words")
        .unwrap();
    client.close(ours);
    let leaving = std::thread::spawn(move || client.linger(TIME_LIMIT));
    until(|| {
        turn(&mut server)
            .contains(&Event::Closed(theirs, CloseReason::Goodbye))
            .then_some(())
    });
    assert_eq!(server.take(theirs, Lane::Control).unwrap(), b"last words");
    leaving.join().unwrap();
}

#[test]
fn a_closed_port_is_told_apart_when_dialling_and_later() {
    // No other test binds this address, so none can take over the port.
    let key = ClusterKey::generate();
    let mut ends = [
        Endpoint::client(&key).unwrap(),
        listen("127.0.66.60:0", &key),
    ];
    let server = ends[1].local_addr();
    let [first, _] = exchange(&mut ends, server, 1, || {});
    let [mut client, gone] = ends;
    drop(gone);
    let mut waiting = vec![first, client.connect(server, Instant::now())];
    until(|| {
        for event in turn(&mut client) {
            if let Event::Closed(id, reason) = event {
                assert_eq!(reason, CloseReason::PortUnreachable);
                waiting.retain(|&other| other != id);
            }
        }
        waiting.is_empty().then_some(())
    });
}

#[test]
fn a_plain_reply_comes_from_the_address_that_was_asked() {
    let mut endpoint = Endpoint::client(&ClusterKey::generate()).unwrap();
    let asker = UdpSocket::bind("127.0.0.1:0").unwrap();
    asker
        .connect(("127.0.0.7", endpoint.local_addr().port()))
        .unwrap();
    asker.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    asker.send(b"\x03question").unwrap();
    let Event::Plain(route, bytes) = until(|| turn(&mut endpoint).pop()) else {
        panic!()
    };
    assert_eq!(
        (route.remote, &bytes[..]),
        (asker.local_addr().unwrap(), &b"\x03question"[..])
    );
    endpoint.send_plain(route, b"answer").unwrap();
    assert_eq!(asker.recv(&mut [0; 16]).unwrap(), 6);
}

#[test]
fn the_kernel_passes_only_the_admitted_first_bytes() {
    let socket = mpiproxy_link::Socket::bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket.admit_only(&[0..=1, 7..=8, 255..=255]).unwrap();
    let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for first in 0..=255 {
        sender
            .send_to(&[first, 7], socket.local_addr().unwrap())
            .unwrap();
    }
    let deadline = Instant::now() + Duration::from_secs(30);
    let (mut firsts, mut buffer) = (Vec::new(), [0; 8]);
    while firsts.len() < 5 && Instant::now() < deadline {
        firsts.extend(socket.receive(&mut buffer).ok().map(|_| buffer[0]));
    }
    firsts.sort_unstable();
    assert_eq!(firsts, [0, 1, 7, 8, 255]);
}
