//! Messages over real rings, between ranks that are threads.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use mpi::buffer::Buffer;
use mpi::runtime::{Envelope, Pattern, Runtime, SendMode, Ticket, testing};
use rustix::time::{ClockId, clock_gettime};

fn content(len: usize) -> Vec<u8> {
    (0..251).cycle().skip(len % 251).take(len).collect()
}

fn start_send(runtime: &Runtime, to: u32, tag: i32, data: &Buffer) -> Option<Ticket> {
    let envelope = Envelope {
        context: 0,
        source: runtime.world().rank,
        tag,
    };
    runtime.send(to, envelope, data, SendMode::Standard)
}

fn send(runtime: &Runtime, to: u32, tag: i32, len: usize) {
    if let Some(ticket) = start_send(runtime, to, tag, &Buffer::from_bytes(&content(len))) {
        runtime.wait(ticket);
    }
}

fn from(source: u32, tag: i32) -> Pattern {
    Pattern {
        context: 0,
        source: Some(source),
        tag: Some(tag),
        peer: Some(source),
    }
}

fn expect(runtime: &Runtime, source: u32, tag: i32, len: usize) {
    let into = Buffer::zeroed(len);
    let outcome = runtime.receive_blocking(from(source, tag), &into);
    assert_eq!((outcome.len, outcome.failure), (len, None));
    assert!(into.to_vec() == content(len), "{len} bytes");
}

#[test]
fn every_size_reaches_a_neighbour_and_oneself() {
    testing::run(&[0, 0], |runtime| {
        let rank = runtime.world().rank;
        for len in (0..23).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
            for peer in [rank, 1 - rank] {
                let ticket = start_send(runtime, peer, 1, &Buffer::from_bytes(&content(len)));
                expect(runtime, peer, 1, len);
                ticket.map(|ticket| runtime.wait(ticket));
            }
        }
    });
}

#[test]
fn ten_thousand_messages_can_be_received_last_first() {
    testing::run(&[0, 0], |runtime| match runtime.world().rank {
        0 => (0..10_000).for_each(|tag| send(runtime, 1, tag, 100)),
        _ => (0..10_000)
            .rev()
            .for_each(|tag| expect(runtime, 0, tag, 100)),
    });
}

#[test]
fn a_receive_finishes_while_its_sender_stays_outside_mpi() {
    let received = Arc::new(Barrier::new(2));
    testing::run(&[0, 0], move |runtime| {
        let ticket = match runtime.world().rank {
            0 => start_send(runtime, 1, 1, &Buffer::from_bytes(&content(3 << 20))),
            _ => {
                expect(runtime, 0, 1, 3 << 20);
                None
            }
        };
        received.wait();
        ticket.map(|ticket| runtime.wait(ticket));
    });
}

#[test]
fn a_long_wait_sleeps() {
    let cpu = testing::run(&[0, 0], |runtime| {
        if runtime.world().rank == 0 {
            std::thread::sleep(Duration::from_secs(1));
            send(runtime, 1, 1, 8);
        } else {
            expect(runtime, 0, 1, 8);
        }
        Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap()
    });
    assert!(cpu[1] < Duration::from_millis(100), "{cpu:?}");
}

#[test]
fn a_task_advances_while_its_rank_waits_for_something_else() {
    testing::run(&[0, 0], |runtime| {
        if runtime.world().rank == 0 {
            send(runtime, 1, 1, 8);
            expect(runtime, 1, 2, 8);
            send(runtime, 1, 3, 8);
            return;
        }
        let has_answered = Rc::new(Cell::new(false));
        let flag = Rc::clone(&has_answered);
        runtime.spawn(async move {
            runtime
                .finished(runtime.receive(from(0, 1), &Buffer::zeroed(8)))
                .await;
            flag.set(start_send(runtime, 0, 2, &Buffer::from_bytes(&content(8))).is_none());
        });
        expect(runtime, 0, 3, 8);
        assert!(has_answered.get());
    });
}
