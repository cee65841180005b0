//! What somebody without the key achieves by sending junk, recordings and altered recordings.

use std::time::Duration;

use mpiproxy_link::{Event, Kind, Lane, VERSION};

use crate::network::{CLEAR, Datagram, Pair, address, switchboard};
use crate::traffic::Traffic;

const STRANGER: usize = 9;
const MOMENT: Duration = Duration::from_millis(1);

/// Sends a stranger's datagram and checks that it draws no more bytes than it has.
fn intrude(pair: &mut Pair, to: usize, bytes: &[u8]) {
    let start = pair.network.log.len();
    pair.network.send(pair.network.now, STRANGER, to, bytes);
    pair.run_for(MOMENT);
    let replies = pair.network.log[start..]
        .iter()
        .filter(|datagram| datagram.to == STRANGER);
    assert!(replies.map(|reply| reply.bytes.len()).sum::<usize>() <= bytes.len());
}

fn is_quiet(pair: &Pair) -> bool {
    pair.events
        .iter()
        .flatten()
        .all(|event| matches!(event, Event::Plain(..)))
}

/// A link that has carried a message each way, and every datagram so far.
fn recorded() -> (Pair, [mpiproxy_link::LinkId; 2], Vec<Datagram>) {
    let mut pair = Pair::new(1, CLEAR);
    let ids = pair.connect();
    for host in [0, 1] {
        pair.hosts[host]
            .send_bytes(ids[host], Lane::Control, b"run this program")
            .unwrap();
        pair.run_until(|pair| {
            pair.hosts[1 - host]
                .take(ids[1 - host], Lane::Control)
                .is_some()
        });
    }
    pair.events = Default::default();
    let recording = pair.network.log.clone();
    (pair, ids, recording)
}

fn still_works(pair: &mut Pair, [ours, theirs]: [mpiproxy_link::LinkId; 2]) {
    pair.run_for(Duration::from_secs(10));
    assert!(is_quiet(pair));
    let mut traffic = Traffic::new(1, 100_000);
    traffic.write(&mut pair.hosts[0], ours, Lane::Control);
    pair.run_until(|pair| traffic.read(&mut pair.hosts[1], theirs, Lane::Control));
}

#[test]
fn messages_cannot_be_read_on_the_way() {
    let (_, _, recording) = recorded();
    assert!(
        !recording
            .iter()
            .any(|d| d.bytes.windows(7).any(|text| text == b"program"))
    );
}

#[test]
fn a_recording_does_nothing_to_the_link_or_to_a_restarted_host() {
    let (mut pair, ids, recording) = recorded();
    for datagram in &recording {
        intrude(&mut pair, datagram.to, &datagram.bytes);
        intrude(&mut pair, datagram.from, &datagram.bytes);
    }
    still_works(&mut pair, ids);

    pair.hosts = [switchboard(&pair.key), switchboard(&pair.key)];
    pair.events = Default::default();
    for datagram in &recording {
        intrude(&mut pair, datagram.to, &datagram.bytes);
    }
    let start = pair.network.log.len();
    pair.run_for(Duration::from_secs(60));
    assert!(is_quiet(&pair));
    assert_eq!(
        pair.network.log.len(),
        start,
        "a recording drew traffic later"
    );
}

#[test]
fn no_altered_or_cut_datagram_is_acted_on() {
    let (mut pair, ids, recording) = recorded();
    for datagram in &recording {
        for index in 0..datagram.bytes.len() {
            intrude(&mut pair, datagram.to, &datagram.bytes[..index]);
            for bit in 0..8 {
                let mut bytes = datagram.bytes.clone();
                bytes[index] ^= 1 << bit;
                intrude(&mut pair, datagram.to, &bytes);
            }
        }
    }
    still_works(&mut pair, ids);
}

#[test]
fn junk_is_not_acted_on() {
    let (mut pair, ids, recording) = recorded();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let max = [12, 100, 1448][rng.usize(..3)];
        let mut bytes = vec![0; rng.usize(1..=max)];
        rng.fill(&mut bytes);
        // Junk gets further with a live link's label, a known kind or the right version.
        if bytes.len() > 8 && rng.bool() {
            bytes[..8].copy_from_slice(&recording[0].bytes[..8]);
            bytes[8] = if rng.bool() { VERSION } else { rng.u8(..3) };
        }
        bytes[0] = rng.u8(..0x18);
        intrude(&mut pair, rng.usize(..2), &bytes);
    }
    still_works(&mut pair, ids);
}

#[test]
fn false_refusals_and_icmp_errors_do_not_end_a_live_link() {
    let (mut pair, ids, recording) = recorded();
    for _ in 0..2000 {
        for (to, kind) in [(0, Kind::ToResponder), (1, Kind::ToInitiator)] {
            let label = &recording[0].bytes[1..8];
            intrude(
                &mut pair,
                to,
                &[&[Kind::Refusal as u8], label, &[2, kind as u8]].concat(),
            );
            pair.hosts[to].handle_closed_port(pair.network.now, address(1 - to));
        }
    }
    still_works(&mut pair, ids);
}

#[test]
fn a_false_welcome_or_refusal_does_not_spoil_a_handshake() {
    let mut pair = Pair::new(1, CLEAR);
    pair.network.weather.delay = Duration::from_millis(50);
    let ours = pair.dial();
    pair.run_for(MOMENT);
    let label = pair.network.log[0].bytes[1..8].to_vec();
    intrude(
        &mut pair,
        0,
        &[&[Kind::Welcome as u8], &label[..], &[7; 49]].concat(),
    );
    intrude(
        &mut pair,
        0,
        &[&[Kind::Refusal as u8], &label[..], &[0, 0]].concat(),
    );
    pair.run_for(Duration::from_secs(5));
    assert_eq!(pair.events[0], [Event::Connected(ours)]);
}

#[test]
fn a_flood_draws_few_answers() {
    let mut pair = Pair::new(1, CLEAR);
    for _ in 0..10_000 {
        pair.network
            .send(pair.network.now, STRANGER, 1, &[Kind::Hello as u8; 90]);
    }
    pair.run_for(MOMENT);
    assert_eq!(pair.network.log.len(), 10_000 + 100);
}
