//! One worker as rank 0 sees it: its mailbox, the Recv requests that wait on it, and its fate.

use std::collections::VecDeque;

use wire::header::{Datatype, Header, SUCCESS};
use wire::rank::MasterData;

use super::mailbox::{CAPACITY, FromWorker, ToWorker};
use super::{Client, Refusal};

/// How many Recv requests may wait on one worker.
pub const MAX_WAITING: usize = 256;
/// How much of a worker's latest output is kept, to explain its failure.
const LAST_WORDS: usize = 2048;

/// A Recv request that is not finished.
pub struct Recv {
    pub client: Client,
    pub header: Header,
    pub datatype: Datatype,
    pub tag: i32,
    /// The most bytes in one reply.
    pub piece: usize,
    /// How many bytes have gone out.
    pub sent: usize,
}

impl Recv {
    pub fn len(&self) -> usize {
        self.header.count as usize * self.datatype.size()
    }

    /// A keyed client's elements stay in the mailbox until it has disposed of all of them, so that
    /// an interrupted one loses nothing. A plain client has no way to say so.
    fn is_loan(&self) -> bool {
        matches!(self.client, Client::Keyed(_))
    }

    /// Sends what it can of `stream`, in whole elements, and returns how many bytes can be removed.
    fn serve(
        &mut self,
        stream: &[u8],
        reply: &mut impl FnMut(Client, Header, &[u8]) -> bool,
    ) -> usize {
        let (size, before) = (self.datatype.size(), self.sent);
        let ready = match self.is_loan() {
            true => stream.get(before..self.len()).unwrap_or_default(),
            false => &stream[..(self.len() - before).min(stream.len() / size * size)],
        };
        for elements in ready.chunks(self.piece / size * size) {
            let count = u32::try_from(elements.len() / size).expect("a piece is short");
            let header = self
                .header
                .reply(SUCCESS)
                .with_elements(self.datatype, count);
            if !reply(self.client, header, elements) {
                break;
            }
            self.sent += elements.len();
        }
        if self.is_loan() {
            0
        } else {
            self.sent - before
        }
    }

    /// Whether `stream` holds what the request needs to go on.
    fn can_go_on(&self, stream: &[u8]) -> bool {
        stream.len()
            >= if self.is_loan() {
                self.len()
            } else {
                self.datatype.size()
            }
    }
}

#[derive(Default)]
pub struct Worker {
    pub to_worker: ToWorker,
    from_worker: FromWorker,
    /// The client whose message is half sent, and its tag. Other senders wait their turn.
    sender: Option<(Client, i32)>,
    waiting: VecDeque<Recv>,
    last_words: VecDeque<u8>,
    /// How it ended, once it has.
    pub fate: Option<String>,
}

impl Worker {
    pub fn send(&mut self, client: Client, data: MasterData<'_>) -> Result<(), Refusal> {
        if let Some(fate) = &self.fate {
            return Err(Refusal::Gone(fate.clone()));
        }
        if self.to_worker.load() >= CAPACITY
            || self.sender.is_some_and(|(sender, _)| sender != client)
        {
            return Err(Refusal::Full);
        }
        if let Client::Keyed(_) = client {
            self.sender = (!data.last).then_some((client, data.tag));
        }
        self.to_worker.push(data);
        Ok(())
    }

    pub fn recv(&mut self, request: Recv) -> Result<(), Refusal> {
        if self.waiting.len() >= MAX_WAITING {
            return Err(Refusal::TooManyWaiting);
        }
        self.waiting.push_back(request);
        Ok(())
    }

    /// Removes `client`'s request unless its elements are there, and says what it found.
    pub fn withdraw(&mut self, client: Client) -> Option<(Header, Refusal)> {
        let index = self
            .waiting
            .iter()
            .position(|request| request.client == client)?;
        let request = &self.waiting[index];
        let behind = self
            .waiting
            .range(..index)
            .any(|earlier| earlier.tag == request.tag);
        let refusal = match behind {
            true => Refusal::Behind,
            false if request.can_go_on(self.from_worker.stream(request.tag)) => return None,
            false => Refusal::Withdrawn(self.shortfall(request)),
        };
        Some((self.waiting.remove(index)?.header, refusal))
    }

    /// Ends the loan to `client`, who has disposed of the elements.
    pub fn settle(&mut self, client: Client) -> Result<(), Refusal> {
        let lent = |request: &Recv| request.client == client && request.sent == request.len();
        let index = self.waiting.iter().position(lent).ok_or(Refusal::NoLoan)?;
        if let Some(request) = self.waiting.remove(index) {
            self.from_worker.take(request.tag, request.len());
        }
        Ok(())
    }

    /// Drops the requests of a client that has left, and ends its half-sent message.
    pub fn forget(&mut self, client: Client) {
        self.waiting.retain(|request| request.client != client);
        if let Some((_, tag)) = self.sender.take_if(|(sender, _)| *sender == client) {
            self.to_worker.push(MasterData {
                tag,
                last: true,
                bytes: &[],
            });
        }
    }

    pub fn drop_requests(&mut self) {
        self.waiting.clear();
    }

    /// Serves the first request of each tag, and the next when that is finished. Requests that can
    /// never be met go to `refuse`.
    pub fn serve(
        &mut self,
        reply: &mut impl FnMut(Client, Header, &[u8]) -> bool,
        refuse: &mut impl FnMut(Client, Header, Refusal),
    ) {
        let mut busy_tags = Vec::new();
        for mut request in std::mem::take(&mut self.waiting) {
            if !busy_tags.contains(&request.tag) {
                let used = request.serve(self.from_worker.stream(request.tag), reply);
                self.from_worker.take(request.tag, used);
                if !request.is_loan() && request.sent == request.len() {
                    continue;
                }
                if !request.can_go_on(self.from_worker.stream(request.tag))
                    && let Some(fate) = &self.fate
                {
                    let reason = format!("{}, and {fate}", self.shortfall(&request));
                    refuse(request.client, request.header, Refusal::Gone(reason));
                    continue;
                }
                busy_tags.push(request.tag);
            }
            self.waiting.push_back(request);
        }
    }

    fn shortfall(&self, request: &Recv) -> String {
        let there =
            (request.sent + self.from_worker.stream(request.tag).len()) / request.datatype.size();
        format!(
            "{there} of {} elements have come with tag {}",
            request.header.count, request.tag
        )
    }

    /// Who waits on this worker, and with which request.
    pub fn waiting(&self) -> impl Iterator<Item = (Client, Header)> {
        self.waiting
            .iter()
            .map(|request| (request.client, request.header))
    }

    /// Whether a keyed client, which is known to be alive, waits on this worker.
    pub fn is_awaited(&self) -> bool {
        self.waiting.iter().any(Recv::is_loan)
    }

    pub fn has_room(&self) -> bool {
        let loans = self.waiting.iter().filter(|request| request.is_loan());
        !self
            .from_worker
            .is_full(loans.map(Recv::len).max().unwrap_or(0))
    }

    pub fn store(&mut self, data: MasterData<'_>) {
        self.from_worker.push(data);
    }

    pub fn remember_output(&mut self, bytes: &[u8]) {
        self.last_words.extend(bytes);
        self.last_words
            .drain(..self.last_words.len().saturating_sub(LAST_WORDS));
    }

    pub fn last_words(&self) -> String {
        let words = Vec::from(self.last_words.clone());
        String::from_utf8_lossy(&words).trim_end().to_owned()
    }
}
