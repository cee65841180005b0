//! Buffered sends: copies of messages that have not left yet, within a budget that the program set.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use crate::buffer::Buffer;
use crate::comm::Route;
use crate::request::Request;
use crate::runtime::{Runtime, SendMode};
use crate::{Result, ensure};

pub struct Outbox {
    runtime: &'static Runtime,
    capacity: usize,
    used: Cell<usize>,
    sent: Cell<u64>,
    /// Oldest first.
    pending: RefCell<VecDeque<Pending>>,
}

struct Pending {
    number: u64,
    len: usize,
    request: Request,
}

impl Outbox {
    pub fn new(runtime: &'static Runtime, capacity: usize) -> Self {
        Self {
            runtime,
            capacity,
            used: Cell::new(0),
            sent: Cell::new(0),
            pending: RefCell::default(),
        }
    }

    /// Copies `data`, and sends the copy.
    pub fn send(&self, route: Route, data: &Buffer) -> Result<()> {
        let len = data.len();
        self.forget_oldest();
        if len > self.room() {
            self.runtime.progress();
            self.forget_all();
        }
        ensure!(
            len <= self.room(),
            Buffer,
            "the message has {len} bytes, but only {} of the {} attached bytes are free; \
             attach a larger buffer, or MPI_BUFFER_AUTOMATIC",
            self.room(),
            self.capacity
        );
        let copy = data.snapshot();
        let request = Request::send(self.runtime, route, &copy, SendMode::Standard);
        let number = self.sent.replace(self.sent.get() + 1);
        self.used.set(self.used.get() + len);
        self.pending.borrow_mut().push_back(Pending {
            number,
            len,
            request,
        });
        Ok(())
    }

    /// Marks the messages so far, for [`has_sent`](Self::has_sent).
    pub fn mark(&self) -> u64 {
        self.sent.get()
    }

    /// Whether all messages before `mark` have left.
    pub fn has_sent(&self, mark: u64) -> bool {
        self.forget_oldest();
        self.pending
            .borrow()
            .front()
            .is_none_or(|oldest| oldest.number >= mark)
    }

    /// Waits until the messages so far have left.
    pub fn flush(&self) {
        let mark = self.mark();
        self.runtime
            .wait_until(|| self.has_sent(mark).then_some(()));
    }

    fn room(&self) -> usize {
        self.capacity - self.used.get()
    }

    fn forget_oldest(&self) {
        let mut pending = self.pending.borrow_mut();
        while let Some(message) = pending.pop_front_if(|message| self.has_left(message)) {
            self.forget(message);
        }
    }

    fn forget_all(&self) {
        for message in self.pending.take() {
            match self.has_left(&message) {
                true => self.forget(message),
                false => self.pending.borrow_mut().push_back(message),
            }
        }
    }

    fn has_left(&self, message: &Pending) -> bool {
        message.request.peek(self.runtime).is_some()
    }

    fn forget(&self, message: Pending) {
        self.used.set(self.used.get() - message.len);
        message.request.release(self.runtime);
    }
}
