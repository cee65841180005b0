//! A seeded run of messages, which its receiver checks.

use mpiproxy_link::{Lane, LinkId, MAX_MESSAGE, Switchboard};

pub struct Traffic {
    messages: Vec<Vec<u8>>,
    sent: usize,
    received: usize,
}

impl Traffic {
    /// About `bytes` in messages of every size.
    pub fn new(seed: u64, bytes: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut messages, mut total) = (Vec::new(), 0);
        while total < bytes {
            let max = [0, 3, 40, 3000, MAX_MESSAGE][rng.usize(..5)];
            let mut message = vec![0; if rng.bool() { max } else { rng.usize(..=max) }];
            rng.fill(&mut message);
            total += message.len();
            messages.push(message);
        }
        Self {
            messages,
            sent: 0,
            received: 0,
        }
    }

    /// Offers messages until one is refused.
    pub fn offer(&mut self, mut send: impl FnMut(&[u8]) -> bool) {
        self.sent += self.messages[self.sent..]
            .iter()
            .take_while(|message| send(message))
            .count();
    }

    pub fn check(&mut self, message: &[u8]) {
        assert!(
            self.messages[self.received] == message,
            "message {} is wrong",
            self.received
        );
        self.received += 1;
    }

    pub fn is_done(&self) -> bool {
        self.received == self.messages.len()
    }

    pub fn write(&mut self, host: &mut Switchboard, id: LinkId, lane: Lane) {
        self.offer(|message| host.send_bytes(id, lane, message).is_ok());
    }

    /// Returns whether all has arrived.
    pub fn read(&mut self, host: &mut Switchboard, id: LinkId, lane: Lane) -> bool {
        while let Some(message) = host.take(id, lane) {
            self.check(&message);
        }
        self.is_done()
    }
}
