//! Links between key holders on the simulated network, from handshake to goodbye.

use std::time::Duration;

use mpiproxy_link::{
    CloseReason, ClusterKey, Event, Lane, MAX_MESSAGE, MAX_UNRELIABLE, SendError, VERSION,
};

use crate::network::{CLEAR, Pair, STORM, Weather, address, forecast, switchboard};
use crate::traffic::Traffic;

const SECOND: Duration = Duration::from_secs(1);

/// Runs until a link of `host` closes, and returns why and after how long.
fn closing(pair: &mut Pair, host: usize) -> (CloseReason, Duration) {
    let reason = |pair: &Pair| match pair.events[host].last() {
        Some(&Event::Closed(_, reason)) => Some(reason),
        _ => None,
    };
    let time = pair.run_until(|pair| reason(pair).is_some());
    (reason(pair).unwrap(), time)
}

#[test]
fn every_lane_delivers_once_and_in_order_in_any_weather() {
    for (seed, weather) in (0..27).zip(forecast().into_iter().cycle()) {
        let mut pair = Pair::new(seed, weather);
        let ids = pair.connect();
        let mut flows: Vec<_> = (0..8)
            .map(|n| {
                (
                    n % 2,
                    Lane::ALL[n / 2],
                    Traffic::new(seed * 8 + n as u64, 100_000),
                )
            })
            .collect();
        pair.run_until(|pair| {
            flows
                .iter_mut()
                .fold(true, |done, &mut (from, lane, ref mut traffic)| {
                    traffic.write(&mut pair.hosts[from], ids[from], lane);
                    traffic.read(&mut pair.hosts[1 - from], ids[1 - from], lane) && done
                })
        });
    }
}

#[test]
fn an_unread_lane_stops_its_sender_and_no_other_lane() {
    for seed in 0..4 {
        let mut pair = Pair::new(seed, STORM);
        let [ours, theirs] = pair.connect();
        let (mut unread, mut other) = (Traffic::new(1, 3 << 20), Traffic::new(2, 2 << 20));
        pair.run_until(|pair| {
            unread.write(&mut pair.hosts[0], ours, Lane::Bulk);
            other.write(&mut pair.hosts[0], ours, Lane::Spare);
            other.read(&mut pair.hosts[1], theirs, Lane::Spare) && pair.hosts[0].is_settled(ours)
        });
        let refused = pair.hosts[0].send(ours, Lane::Bulk, MAX_MESSAGE, |_| {});
        assert_eq!(refused, Err(SendError::Full));

        assert!(!unread.read(&mut pair.hosts[1], theirs, Lane::Bulk));
        pair.run_until(|pair| pair.events[0].contains(&Event::Writable(ours, Lane::Bulk)));
        pair.run_until(|pair| {
            unread.write(&mut pair.hosts[0], ours, Lane::Bulk);
            unread.read(&mut pair.hosts[1], theirs, Lane::Bulk)
        });
    }
}

#[test]
fn a_control_message_overtakes_bulk_data() {
    let delay = Duration::from_millis(10);
    let mut pair = Pair::new(1, Weather { delay, ..CLEAR });
    let [ours, theirs] = pair.connect();
    Traffic::new(1, 2 << 20).write(&mut pair.hosts[0], ours, Lane::Spare);
    pair.run_for(delay / 2);
    pair.hosts[0]
        .send_bytes(ours, Lane::Control, b"stop")
        .unwrap();
    let time = pair.run_until(|pair| pair.hosts[1].peek(theirs, Lane::Control).is_some());
    assert_eq!(time, delay);
}

#[test]
fn unreliable_messages_arrive_at_most_once() {
    let mut pair = Pair::new(
        1,
        Weather {
            duplication: 1.0,
            mtu: 1232,
            ..CLEAR
        },
    );
    let [ours, theirs] = pair.connect();
    let messages = [MAX_UNRELIABLE, MAX_UNRELIABLE, 7, 0, 500].map(|len| vec![1; len]);
    assert!(
        messages
            .iter()
            .all(|message| pair.hosts[0].send_unreliable(ours, message))
    );
    pair.run_for(SECOND);
    assert_eq!(
        pair.events[1],
        messages.map(|message| Event::Unreliable(theirs, message))
    );
}

#[test]
fn too_long_a_message_is_refused() {
    let mut pair = Pair::new(1, CLEAR);
    let id = pair.dial();
    let outcome = pair.hosts[0].send(id, Lane::Data, MAX_MESSAGE + 1, |_| {});
    assert_eq!(outcome, Err(SendError::TooLong));
    assert!(!pair.hosts[0].send_unreliable(id, &[0; MAX_UNRELIABLE + 1]));
}

#[test]
fn closing_delivers_what_was_queued_even_before_the_handshake() {
    for seed in 0..20 {
        let mut pair = Pair::new(seed, STORM);
        let ours = pair.dial();
        let mut traffic = Traffic::new(seed, 50_000);
        traffic.write(&mut pair.hosts[0], ours, Lane::Data);
        pair.hosts[0].close(ours);
        // If every goodbye is lost, the next heartbeat finds the link gone.
        let (reason, _) = closing(&mut pair, 1);
        assert!(matches!(
            reason,
            CloseReason::Goodbye | CloseReason::Restarted
        ));
        let theirs = pair.events[1][0].link().unwrap();
        assert!(traffic.read(&mut pair.hosts[1], theirs, Lane::Data));
        assert!(pair.events[0].iter().all(|event| event.link().is_none()));
    }
}

#[test]
fn an_idle_link_stays_open_through_a_storm() {
    let mut pair = Pair::new(1, STORM);
    let [ours, _] = pair.connect();
    pair.run_for(600 * SECOND);
    assert!(
        pair.events
            .iter()
            .flatten()
            .all(|event| event.link().is_none())
    );
    assert!(pair.network.log.len() < 600 * 8);
    assert!(pair.hosts[0].stats(ours).unwrap().lost > 0);
}

#[test]
fn silence_is_reported_and_a_link_outlives_an_outage() {
    let mut pair = Pair::new(1, CLEAR);
    let [ours, theirs] = pair.connect();
    let mut traffic = Traffic::new(1, 500_000);
    traffic.write(&mut pair.hosts[0], ours, Lane::Data);
    pair.network.weather.loss = 1.0;
    pair.run_for(2 * SECOND);
    assert_eq!(pair.events[0], [Event::Silent(ours)]);
    pair.run_for(25 * SECOND);
    pair.network.weather.loss = 0.0;
    let time = pair.run_until(|pair| traffic.read(&mut pair.hosts[1], theirs, Lane::Data));
    assert!(time < SECOND / 2);
    assert_eq!(pair.events[0], [Event::Silent(ours), Event::Heard(ours)]);
}

#[test]
fn long_silence_ends_a_link_unless_the_peer_is_excused() {
    let mut pair = Pair::new(1, CLEAR);
    let [ours, theirs] = pair.connect();
    pair.hosts[0].set_dead_after(ours, Some(5 * SECOND));
    pair.hosts[1].set_dead_after(theirs, None);
    pair.network.weather.loss = 1.0;
    let (reason, time) = closing(&mut pair, 0);
    assert_eq!(
        (reason, time.as_secs_f64().round()),
        (CloseReason::Silence, 5.0)
    );
    pair.run_for(3600 * SECOND);
    assert_eq!(pair.events[1], [Event::Silent(theirs)]);
}

#[test]
fn a_restart_of_either_end_is_noticed_within_two_seconds() {
    for restarted in [0, 1] {
        let mut pair = Pair::new(1, CLEAR);
        pair.connect();
        pair.hosts[restarted] = switchboard(&pair.key);
        let (reason, time) = closing(&mut pair, 1 - restarted);
        assert_eq!(reason, CloseReason::Restarted);
        assert!(time < 2 * SECOND);
    }
}

#[test]
fn no_answer_is_told_within_five_seconds() {
    let mut pair = Pair::new(1, CLEAR);
    pair.hosts[0].connect(address(9), pair.network.now);
    assert_eq!(closing(&mut pair, 0), (CloseReason::NoAnswer, 4 * SECOND));
}

#[test]
fn another_key_is_told_apart() {
    let mut pair = Pair::new(1, CLEAR);
    pair.hosts[1] = switchboard(&ClusterKey::generate());
    pair.dial();
    assert_eq!(closing(&mut pair, 0).0, CloseReason::KeyRefused);
    assert_eq!(pair.events[1], []);
}

#[test]
fn another_version_is_told_apart() {
    // A go-between raises the version in the hello, and brings back the answer.
    let mut pair = Pair::new(1, CLEAR);
    pair.hosts[0].connect(address(9), pair.network.now);
    pair.run_for(Duration::from_millis(1));
    let mut hello = pair.network.log[0].bytes.clone();
    hello[8] += 1;
    pair.network.send(pair.network.now, 0, 1, &hello);
    assert_eq!(closing(&mut pair, 0).0, CloseReason::OtherVersion(VERSION));
}
