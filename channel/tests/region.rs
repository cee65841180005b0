//! Ports on a real region, as ranks and a daemon use them.
#![cfg(not(loom))]

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpiproxy_channel::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

fn region(ranks: usize) -> Arc<Region> {
    Arc::new(Region::create(ranks, b"job").unwrap())
}

fn ports<const N: usize>(region: &Arc<Region>) -> [Port; N] {
    std::array::from_fn(|seat| Port::new(Arc::clone(region), seat).unwrap())
}

fn send(port: &mut Port, to: usize, len: usize, byte: u8) -> Option<usize> {
    port.send(to, [1, 2, byte.into()], len, |out, _| out.fill(byte))
}

/// The length and byte of the next message, which must be whole.
fn receive(port: &mut Port, from: usize) -> Option<(usize, u8)> {
    let check = |head: Head, body: &[u8]| {
        let byte = u8::try_from(head[2]).unwrap();
        assert!(head[..2] == [1, 2] && body.iter().all(|b| *b == byte));
        Some((body.len(), byte))
    };
    port.receive(from, check).unwrap()
}

fn file(region: &Region) -> File {
    region.as_fd().try_clone_to_owned().unwrap().into()
}

fn is_readable(port: &DaemonPort) -> bool {
    poll(
        &mut [PollFd::new(port, PollFlags::IN)],
        Some(&Timespec::default()),
    )
    .unwrap()
        == 1
}

#[test]
fn a_129th_rank_is_refused() {
    let error = Region::create(129, b"").unwrap_err().to_string();
    assert!(error.contains("129") && error.contains("128"), "{error}");
}

#[test]
fn a_region_opens_by_path_and_cannot_be_shrunk() {
    let region = region(3);
    let opened = Region::open(format!("/proc/self/fd/{}", region.as_fd().as_raw_fd())).unwrap();
    assert_eq!(
        (opened.ranks(), opened.info().unwrap()),
        (3, b"job".to_vec())
    );
    assert!(file(&region).set_len(0).is_err());
}

#[test]
fn a_receiver_that_does_not_read_holds_up_no_other() {
    let [mut sender, _, _, mut reader] = ports(&region(4));
    for idle in [1, 2] {
        while send(&mut sender, idle, MAX_BODY, 1).is_some() {}
    }
    for _ in 0..100 {
        let len = send(&mut sender, 3, MAX_BODY, 2).unwrap();
        assert_eq!(receive(&mut reader, 0), Some((len, 2)));
    }
}

#[test]
fn a_sender_that_dies_while_writing_leaves_no_message() {
    let [mut sender, mut receiver] = ports(&region(2));
    send(&mut sender, 1, 100, 1).unwrap();
    let die = |out: &mut [u8], _| {
        out[..50].fill(2);
        panic!("killed");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| sender.send(1, [0; 3], 100, die))).is_err());
    assert_eq!(receive(&mut receiver, 0), Some((100, 1)));
    assert_eq!(receive(&mut receiver, 0), None);
}

#[test]
fn a_second_program_goes_on_where_the_first_stopped() {
    let region = region(2);
    let [mut first, mut receiver] = ports(&region);
    send(&mut first, 1, 10_000, 1).unwrap();
    assert!(Port::new(Arc::clone(&region), 0).is_err());
    first.set_phase(Phase::Finalized);

    let mut second = Port::new(region, 0).unwrap();
    send(&mut second, 1, 10_000, 2).unwrap();
    assert!(first.is_replaced() && second.epoch() == 2);
    assert_eq!(receive(&mut receiver, 0), Some((10_000, 1)));
    assert_eq!(receive(&mut receiver, 0), Some((10_000, 2)));
}

#[test]
fn the_daemon_is_woken_by_a_note_by_room_and_by_an_abort() {
    let region = region(2);
    let mut daemon = DaemonPort::new(Arc::clone(&region)).unwrap();
    let [_, mut rank] = ports(&region);
    let mut note = Vec::new();
    assert!(!is_readable(&daemon));
    assert!(rank.send_note(b"hello") && is_readable(&daemon));
    assert_eq!(
        (daemon.receive_from(1, &mut note), &note[..]),
        (Ok(true), &b"hello"[..])
    );

    while daemon.send(1, &[7; MAX_NOTE]) {}
    daemon.arm(Awaited::MessagesOrRoom);
    assert!(!is_readable(&daemon));
    assert!(rank.receive_note(&mut note).unwrap() && is_readable(&daemon));

    daemon.arm(Awaited::Messages);
    Bell::on_futex(Arc::clone(&region), 1).announce_abort(-7);
    assert!(is_readable(&daemon));
    assert_eq!(region.phase(1), Phase::Aborted(-7));
}

#[test]
fn a_message_ends_a_sleep() {
    let region = region(2);
    let [mut sender, _] = ports(&region);
    let on_socket = Bell::on_socket(Arc::clone(&region), 1).unwrap();
    for bell in [Bell::on_futex(region, 1), on_socket] {
        let (start, limit) = (Instant::now(), Duration::from_secs(60));
        bell.arm(Awaited::Messages);
        std::thread::scope(|scope| {
            scope.spawn(|| bell.sleep(&[], limit));
            send(&mut sender, 1, 8, 1).unwrap();
        });
        assert!(start.elapsed() < limit);
    }
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![0..100usize, 0..3000usize, 0..40_000usize]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn messages_arrive_whole_and_in_order(
        ranks in prop_oneof![Just(3), Just(MAX_RANKS)],
        steps in vec((1..3usize, proptest::option::weighted(0.6, (lengths(), any::<u8>()))), 0..1500),
    ) {
        let mut ports: [Port; 3] = ports(&region(ranks));
        let mut expected = [const { VecDeque::new() }; 3];
        for (peer, message) in steps {
            match message {
                Some((len, byte)) => {
                    if let Some(sent) = send(&mut ports[0], peer, len, byte) {
                        prop_assert!(sent == len || (sent > 0 && sent % MIN_BODY == 0));
                        expected[peer].push_back((sent, byte));
                    }
                }
                None => prop_assert_eq!(receive(&mut ports[peer], 0), expected[peer].pop_front()),
            }
        }
    }

    #[test]
    fn scribbles_never_crash_or_stall_a_reader(words in vec((0..3u8, 0..5u8, any::<u8>(), any::<u32>(), 0..32u32), 1..9)) {
        let region = region(1);
        let mut daemon = DaemonPort::new(Arc::clone(&region)).unwrap();
        let [mut rank] = ports(&region);
        let words = words.iter().flat_map(|&(lap, kind, page, len, shift)| {
            [[lap, 0, kind, page], (len >> shift).to_le_bytes()].concat()
        });
        let file = file(&region);
        let junk: Vec<u8> = words.cycle().take(file.metadata().unwrap().len().try_into().unwrap()).collect();
        file.write_all_at(&junk, 0).unwrap();

        let mut note = Vec::new();
        for _ in 0..100 {
            daemon.send(0, &[1; 1000]);
            if daemon.receive_from(0, &mut note).is_ok() {
                prop_assert!(note.len() <= MAX_NOTE);
            }
            send(&mut rank, 0, 5000, 1);
            let _ = rank.receive(0, |_, body| Some(body.to_vec()));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_sender_avoids_the_stores_that_slow_down_either_end() {
    for (slow, is_receiver_slow) in [
        (Stores::Cached, true),
        (Stores::Cached, false),
        (Stores::Bypassing, true),
    ] {
        let [mut sender, mut receiver] = ports(&region(2));
        let dawdle = |stores, is_receiver| {
            if stores == slow && is_receiver == is_receiver_slow {
                std::thread::sleep(Duration::from_millis(2));
            }
        };
        let mut round = || {
            let mut used = slow;
            sender.send(1, [0; 3], MAX_BODY, |_, stores| {
                used = stores;
                dawdle(used, false);
            });
            let taken = receiver.receive(0, |_, _| {
                dawdle(used, true);
                Some(())
            });
            assert_eq!(taken, Ok(Some(())));
            used
        };
        let slow_rounds = (0..1000).filter(|_| round() == slow).count();
        assert!(slow_rounds < 100, "{slow_rounds} with {slow:?}");
        assert_eq!(receiver.is_far(0), slow == Stores::Cached);
    }
}
