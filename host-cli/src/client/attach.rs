//! Brings back a detached job's output from its journal, and follows it to the job's end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mio::{Events, Poll, Token, Waker};
use wire::control::{Contact, JobId, Plan, credit_cost};
use wire::inspect::Entry;

use super::console::{Console, Written};
use super::merge::Piece;
use super::outcome::output_fault;
use super::{Error, Outcome, Output};
use crate::inspect::Observer;

/// How far fetching may run ahead of the reader.
const WINDOW: u64 = 2 << 20;
/// The pauses between two looks at a journal that does not grow.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Writes all output of the job `id` to this process's standard streams, with `tag` as in
/// [`Output::tag`]. One of the daemons of `observer` must be the job's first.
pub fn attach(observer: &mut Observer, id: JobId, tag: bool) -> Result<Outcome, Error> {
    let (mut poll, mut ready) = (Poll::new()?, Events::with_capacity(1));
    let waker = Arc::new(Waker::new(poll.registry(), Token(0))?);
    let one_source = Plan {
        hosts: vec![Contact::default()],
        ..Plan::default()
    };
    let output = Output {
        tag,
        ..Output::default()
    };
    let mut console = Console::new(&one_source, &output, waker)?;
    let (mut offset, mut unread, mut unwritten) = (0, Vec::new(), 0);
    let (mut end, mut pause) = (None, FIRST_PAUSE);
    while !console.is_finished() {
        if end.is_none() {
            // Past the end, a look brings nothing but keeps the link alive for a slow reader.
            let has_room = unwritten < WINDOW;
            let from = if has_room { offset } else { offset + (1 << 40) };
            let page = observer.journal(id, from)?.ok_or(Error::NoJournal(id))?;
            if !page.bytes.is_empty() {
                offset += page.bytes.len() as u64;
                unread.extend(page.bytes);
                unwritten += show_entries(&mut unread, &mut console)?;
                pause = Duration::ZERO;
            } else if has_room {
                end = page.end;
            }
        }
        while let Some(written) = console.next_written() {
            match written {
                Written::Credit(_, credit) => unwritten -= credit,
                Written::Failed(failure) => end = Some(Some(output_fault(failure))),
                Written::Finished => {}
            }
            pause = Duration::ZERO;
        }
        if let Some(failure) = &end {
            console.close(failure.is_some());
        }
        // It fails only when interrupted.
        let _ = poll.poll(&mut ready, Some(pause));
        pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }
    Ok(Outcome::new(id, end.flatten()))
}

/// Moves the whole entries at the start of `bytes` to the console. Returns the credit to expect.
fn show_entries(bytes: &mut Vec<u8>, console: &mut Console) -> io::Result<u64> {
    let (mut rest, mut cost) = (&bytes[..], 0);
    while let Ok((entry, after)) = postcard::take_from_bytes(rest) {
        rest = after;
        match entry {
            Entry::Note(text) => console.note(text)?,
            Entry::Output {
                rank,
                stream,
                bytes,
            } => {
                cost += if bytes.is_empty() {
                    0
                } else {
                    credit_cost(bytes.len())
                };
                console.write(
                    0,
                    Piece {
                        rank,
                        stream,
                        bytes,
                    },
                )?;
            }
        }
    }
    bytes.drain(..bytes.len() - rest.len());
    Ok(cost)
}
