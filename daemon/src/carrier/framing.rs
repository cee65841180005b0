//! Carries messages of any length on a lane that limits theirs. No I/O.
//!
//! A message is cut into fragments, and each ends in a byte that says whether more follow.

use std::collections::VecDeque;

use wire::control::{MAX_MESSAGE, Malformed, Message};

const FRAGMENT_LEN: usize = link::MAX_MESSAGE - 1;

/// Both directions of one lane.
#[derive(Default)]
pub struct Framing {
    /// The credits of a job's streams bound this.
    unsent: VecDeque<Vec<u8>>,
    /// How much of the first message has been sent.
    offset: usize,
    partial: Vec<u8>,
}

impl Framing {
    pub fn push(&mut self, message: &Message) {
        self.unsent.push_back(message.encode());
    }

    /// Offers fragments, as their data and their last byte, until `send` refuses one.
    pub fn send(&mut self, mut send: impl FnMut(&[u8], u8) -> bool) {
        while let Some(message) = self.unsent.front() {
            let rest = &message[self.offset..];
            let more = rest.len() > FRAGMENT_LEN;
            if !send(&rest[..rest.len().min(FRAGMENT_LEN)], more.into()) {
                return;
            }
            self.offset += FRAGMENT_LEN;
            if !more {
                self.offset = 0;
                self.unsent.pop_front();
            }
        }
    }

    /// Takes a fragment, and returns the message that it completes.
    pub fn receive(&mut self, mut fragment: Vec<u8>) -> Result<Option<Message>, Malformed> {
        let more = fragment.pop() == Some(1);
        if self.partial.is_empty() {
            self.partial = fragment;
        } else if self.partial.len() + fragment.len() <= MAX_MESSAGE {
            self.partial.extend_from_slice(&fragment);
        } else {
            return Err(Malformed::TooLong);
        }
        if more {
            return Ok(None);
        }
        Message::decode(&std::mem::take(&mut self.partial)).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use wire::control::{Body, Order, Packet, To};

    use super::*;

    #[test]
    fn messages_around_the_fragment_length_arrive_whole_through_a_narrow_lane() {
        let lengths = (FRAGMENT_LEN - 12..FRAGMENT_LEN).chain([0, 3 * FRAGMENT_LEN]);
        let input = |len| Packet {
            to: To::All,
            body: Body::Order(Order::Input(vec![9; len])),
        };
        let sent: Vec<Message> = lengths.map(|len| input(len).into()).collect();
        let (mut sender, mut receiver) = (Framing::default(), Framing::default());
        sent.iter().for_each(|message| sender.push(message));

        let (mut received, mut room) = (Vec::new(), false);
        for _ in 0..100 {
            sender.send(|data, last| {
                room = !room;
                if room {
                    received.extend(receiver.receive([data, &[last]].concat()).unwrap());
                }
                room
            });
        }

        assert!(received == sent);
    }

    #[test]
    fn a_message_that_never_ends_is_refused() {
        let mut receiver = Framing::default();
        let mut outcomes = (0..1000).map(|_| receiver.receive(vec![1; FRAGMENT_LEN]));
        assert!(outcomes.any(|outcome| outcome == Err(Malformed::TooLong)));
    }
}
