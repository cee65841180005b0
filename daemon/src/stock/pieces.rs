//! The exchange's messages on the tree. A fence of a large job may outgrow one packet.

use std::collections::HashMap;

use pmi::exchange::Message;
use wire::control::{Exchange, HostIndex};

const PIECE: usize = 256 << 10;

pub fn cut(from: HostIndex, message: &Message) -> Vec<Exchange> {
    let whole = postcard::to_stdvec(message).expect("every message can be serialised");
    let piece = |(index, bytes): (usize, &[u8])| Exchange::Pmi {
        from,
        is_last: (index + 1) * PIECE >= whole.len(),
        bytes: bytes.to_vec(),
    };
    whole.chunks(PIECE).enumerate().map(piece).collect()
}

/// The start of each host's next message.
#[derive(Default)]
pub struct Pieces(HashMap<HostIndex, Vec<u8>>);

impl Pieces {
    pub fn join(
        &mut self,
        from: HostIndex,
        bytes: Vec<u8>,
        is_last: bool,
    ) -> postcard::Result<Option<Message>> {
        self.0.entry(from).or_default().extend(bytes);
        let whole = is_last.then(|| self.0.remove(&from)).flatten();
        whole.map(|whole| postcard::from_bytes(&whole)).transpose()
    }
}
