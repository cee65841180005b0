//! The helper's socket to the daemon. Any thread may report and ask through it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pmi::exchange::{Answer, Question};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Order, Report};

/// A message as it goes through the socket.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(message).expect("every message can be serialised");
    [&body.len().to_ne_bytes()[..], &body].concat()
}

/// Takes the first message out of `stream`, if it is whole.
pub fn unframe<T: DeserializeOwned>(stream: &mut Vec<u8>) -> postcard::Result<Option<T>> {
    let Some((len, rest)) = stream.split_first_chunk() else {
        return Ok(None);
    };
    let Some(body) = rest.get(..usize::from_ne_bytes(*len)) else {
        return Ok(None);
    };
    let message = postcard::from_bytes(body)?;
    stream.drain(..size_of::<usize>() + body.len());
    Ok(Some(message))
}

type Continuation = Box<dyn FnOnce(Answer) + Send>;

#[derive(Default)]
struct Questions {
    asked: u64,
    open: HashMap<u64, Continuation>,
}

pub struct Daemon {
    socket: UnixStream,
    writing: Mutex<()>,
    questions: Mutex<Questions>,
}

impl Daemon {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            writing: Mutex::default(),
            questions: Mutex::default(),
        }
    }

    /// Returns once the daemon can read the report, so it precedes whatever the caller does next.
    pub fn report(&self, report: &Report) {
        let _turn = lock(&self.writing);
        // A failure means that the daemon has gone, which `listen` sees too.
        let _ = (&self.socket).write_all(&frame(report));
    }

    pub fn ask(&self, question: Question, then: impl FnOnce(Answer) + Send + 'static) {
        let mut questions = lock(&self.questions);
        questions.asked += 1;
        let number = questions.asked;
        questions.open.insert(number, Box::new(then));
        drop(questions);
        self.report(&Report::Ask(number, question));
    }

    pub fn answered(&self, number: u64, answer: Answer) {
        let then = lock(&self.questions).open.remove(&number);
        if let Some(then) = then {
            then(answer);
        }
    }

    /// Hands over each order, until the daemon has gone.
    pub fn listen(&self, mut obey: impl FnMut(Order)) {
        let (mut stream, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
        while let Ok(len @ 1..) = (&self.socket).read(&mut buffer) {
            stream.extend(&buffer[..len]);
            while let Some(order) = unframe(&mut stream).expect("the daemon is this program") {
                obey(order);
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
