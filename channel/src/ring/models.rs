//! Loom models: `RUSTFLAGS='--cfg loom' cargo test -p mpiproxy-channel --lib`.

use std::sync::Arc;

use loom::thread;

use super::*;
use crate::alarm::{Alarm, Awaited, Bed, Event};

fn ring(lines: usize) -> (Producer, Consumer) {
    let memory = Memory::new(lines);
    (Producer::new(memory.clone(), drop), Consumer::new(memory))
}

fn try_send(producer: &mut Producer, bytes: &[u8]) -> bool {
    let body = Body::Inline { len: bytes.len() };
    let room = producer.make_room(body);
    if room {
        producer.push([1, 2, 3], body, |out| out.copy_from_slice(bytes));
    }
    room
}

fn try_receive(consumer: &mut Consumer) -> Option<Vec<u8>> {
    let body = consumer.peek().unwrap()?;
    let (head, bytes) = consumer.read(body, |head, bytes| (head, bytes.to_vec()));
    assert_eq!(head, [1, 2, 3]);
    consumer.pop(body);
    Some(bytes)
}

/// Sends `messages` through a ring of `lines`, in every interleaving.
fn all_arrive_once(lines: usize, messages: Vec<Vec<u8>>) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let (mut producer, mut consumer) = ring(lines);
        let sent = messages.clone();
        let sender = thread::spawn(move || {
            for message in sent {
                while !try_send(&mut producer, &message) {
                    thread::yield_now();
                }
            }
        });
        for message in &messages {
            let received = loop {
                match try_receive(&mut consumer) {
                    Some(bytes) => break bytes,
                    None => thread::yield_now(),
                }
            };
            assert_eq!(&received, message);
        }
        assert_eq!(try_receive(&mut consumer), None);
        sender.join().unwrap();
    });
}

#[test]
fn a_line_is_reused_only_after_it_was_read() {
    all_arrive_once(2, vec![vec![1; 8], vec![2; 8], vec![3; 8]]);
}

#[test]
fn a_record_that_does_not_fit_the_lap_starts_the_next() {
    all_arrive_once(3, vec![vec![1; 40], vec![2; 40]]);
}

#[test]
fn an_old_body_never_passes_for_a_record() {
    let forged = Word::new(2, Some(Body::Inline { len: 0 })).0.to_le_bytes();
    all_arrive_once(2, vec![forged.repeat(5), vec![2; 8]]);
}

#[test]
fn a_sleeper_sees_the_message_or_is_woken() {
    loom::model(|| {
        let (mut producer, mut consumer) = ring(2);
        let alarm = Arc::new(Alarm::default());
        let theirs = Arc::clone(&alarm);
        let sender = thread::spawn(move || {
            assert!(try_send(&mut producer, &[7]));
            theirs.trip(Event::Message)
        });
        alarm.set(Awaited::Messages, Bed::Futex);
        let seen = try_receive(&mut consumer).is_some();
        assert!(sender.join().unwrap() == Some(Bed::Futex) || seen);
    });
}

#[test]
fn a_blocked_producer_sees_the_room_or_is_woken() {
    loom::model(|| {
        let (mut producer, mut consumer) = ring(1);
        assert!(try_send(&mut producer, &[7]));
        let alarm = Arc::new(Alarm::default());
        let theirs = Arc::clone(&alarm);
        let receiver = thread::spawn(move || {
            assert!(try_receive(&mut consumer).is_some());
            theirs.trip(Event::Room)
        });
        alarm.set(Awaited::MessagesOrRoom, Bed::Socket);
        let sent = try_send(&mut producer, &[8]);
        assert!(receiver.join().unwrap() == Some(Bed::Socket) || sent);
    });
}
