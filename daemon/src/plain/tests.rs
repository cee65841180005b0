use super::*;
use crate::master::DEFAULT_ABANDON_AFTER;

/// Mostly well-formed requests with awkward numbers, and sometimes any bytes at all.
fn datagram(rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = vec![0; HEADER_LEN];
    for (at, below) in [(0, 5), (2, 4), (4, 3), (6, 9), (8, 6)] {
        bytes[at] = rng.u8(..below);
    }
    bytes.extend((0..rng.usize(..24)).map(|_| rng.choice(*b"ab \0\xff").unwrap()));
    for _ in 0..rng.usize(..3) {
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
    }
    bytes.truncate(rng.usize(..200));
    bytes
}

#[test]
fn no_run_of_datagrams_panics_or_draws_an_overlong_reply() {
    let (mut rng, mut now) = (fastrand::Rng::with_seed(1), Instant::now());
    let mut plain = Plain::new(vec!["127.0.0.0/8".parse().unwrap()]);
    let (mut desk, mut replies) = (Desk::new(DEFAULT_ABANDON_AFTER), 0);
    for _ in 0..30_000 {
        let route = Route::from(SocketAddr::from(([127, 0, 0, 1], rng.u16(1..4))));
        if let Some(start) = plain.handle_datagram(&mut desk, route, &datagram(&mut rng), now) {
            let outcome = rng.bool().then_some(()).ok_or_else(String::new);
            plain.started(&mut desk, &start, outcome, now);
        }
        now += Duration::from_millis(rng.u64(..50));
        for job in desk.handle_timeout(now) {
            (0..256).for_each(|rank| desk.exited(job, rank, true));
        }
        plain.handle_timeout(&mut desk, now, |_, _| {});
        desk.flush(|_, header, payload| {
            let reply = plain.shape(route, header, payload, now);
            assert!(reply.is_none_or(|reply| reply.len() <= HEADER_LEN + MAX_PAYLOAD));
            replies += 1;
            true
        });
    }
    assert!(replies > 5000, "only {replies} datagrams were understood");
}
