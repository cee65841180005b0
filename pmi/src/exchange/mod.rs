//! What a job's hosts do together for PMI and PMIx: fences, published names, and spawning.
//!
//! Each host has one [`Exchange`]. It is asked [`Question`]s under a token of the caller's choice,
//! and gives each [`Answer`] back with that token. Messages between two hosts must keep their order.
//! What concerns one host alone is never sent.

mod fence;
mod registry;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::fence::Fences;
use self::registry::Registry;
pub use self::registry::{MAX_NAMES, MAX_SPAWNED};
use crate::{Bytes, Host, Process, World};

/// The host that keeps the names and numbers the worlds.
const REGISTRAR: Host = 0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// Waits until each of `hosts`, which are in rising order, has asked with the same `id`.
    Fence {
        id: Bytes,
        hosts: Vec<Host>,
        data: Bytes,
    },
    /// Fails, and changes nothing, if any of them is taken.
    Publish(Vec<Name>),
    Unpublish(Vec<Bytes>),
    /// With `wait`, the answer comes once all are published.
    Lookup {
        keys: Vec<Bytes>,
        wait: bool,
    },
    /// Asks for what a process has committed through PMIx. Its host gets an [`Event::Fetch`].
    Fetch {
        host: Host,
        process: Process,
    },
    Spawn(Spawn),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    /// All hosts' data, one after another, and a number that no other fence of the job gets.
    Fenced {
        data: Bytes,
        serial: u64,
    },
    /// Those of the names that exist.
    Found(Vec<Name>),
    Fetched(Bytes),
    /// The new world's name.
    Spawned(String),
    /// The user should hear why, since MPI libraries do not pass it on.
    NotSpawned(String),
    Failed(String),
}

/// Something that a process has published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub key: Bytes,
    pub value: Bytes,
    pub owner: Process,
    /// The first lookup removes it.
    pub once: bool,
}

/// A request for a new world.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    pub parent: Process,
    pub programs: Vec<Program>,
    pub preset: Vec<(Bytes, Bytes)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: Bytes,
    pub args: Vec<Bytes>,
    pub count: u32,
    /// On top of the job's environment.
    pub env: Vec<(Bytes, Bytes)>,
    pub directory: Option<Bytes>,
    /// Folders to look for the command in, between colons.
    pub search_path: Option<Bytes>,
    /// The hosts that take its processes in turn, between commas. By default, the parent's.
    pub hosts: Option<Bytes>,
}

/// A PMIx event, for the processes of every host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    pub code: i32,
    pub source: Process,
    /// In a form that only the PMIx service reads.
    pub details: Bytes,
}

/// Says where an answer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    host: Host,
    number: u64,
}

/// What one host's exchange says to another's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    Ask(Ticket, Question),
    Answer(Ticket, Answer),
    /// Answers the oldest fence with this id.
    Release(Bytes, Answer),
    Born(World, Vec<Program>),
    Alert(Alert),
    Started {
        world: Process,
        failure: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<T> {
    Send(Vec<Host>, Message),
    Answered(T, Answer),
    /// To be met by [`Exchange::answer`].
    Fetch(Ticket, Process),
    /// The job has a new world. A host that it places processes on starts them, and then calls
    /// [`Exchange::started`].
    Born(Arc<World>, Vec<Program>),
    Alert(Alert),
}

pub struct Exchange<T> {
    host: Host,
    host_count: u32,
    asked: u64,
    waiting: HashMap<u64, T>,
    fencing: HashMap<Bytes, VecDeque<T>>,
    fences: Fences,
    registry: Registry,
    /// What this host has said to itself.
    own: VecDeque<Message>,
    events: VecDeque<Event<T>>,
}

impl<T> Exchange<T> {
    /// `job` is the name that `world`, the job's first, was made from.
    pub fn new(host: Host, host_names: Vec<String>, job: &str, world: &World) -> Self {
        Self {
            host,
            host_count: u32::try_from(host_names.len()).expect("hosts are numbered by u32"),
            asked: 0,
            waiting: HashMap::new(),
            fencing: HashMap::new(),
            fences: Fences::default(),
            registry: Registry::new(job, host_names, world.size()),
            own: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    pub fn ask(&mut self, token: T, question: Question) {
        self.asked += 1;
        let ticket = Ticket {
            host: self.host,
            number: self.asked,
        };
        let to = match &question {
            Question::Fence { id, hosts, .. } => {
                self.fencing.entry(id.clone()).or_default().push_back(token);
                hosts.first().copied().unwrap_or(self.host)
            }
            other => {
                self.waiting.insert(ticket.number, token);
                match other {
                    Question::Fetch { host, .. } => *host,
                    _ => REGISTRAR,
                }
            }
        };
        self.send(vec![to], Message::Ask(ticket, question));
    }

    pub fn answer(&mut self, ticket: Ticket, answer: Answer) {
        self.send(vec![ticket.host], Message::Answer(ticket, answer));
    }

    /// Says that this host's share of the world whose first process is `world` runs, or why not.
    pub fn started(&mut self, world: Process, failure: Option<String>) {
        self.send(vec![REGISTRAR], Message::Started { world, failure });
    }

    /// Passes an event to the other hosts.
    pub fn alert(&mut self, alert: Alert) {
        let others = (0..self.host_count).filter(|&host| host != self.host);
        self.send(others.collect(), Message::Alert(alert));
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Alert(alert) => self.events.push_back(Event::Alert(alert)),
            Message::Ask(ticket, question) => self.serve(ticket, question),
            Message::Answer(ticket, answer) => {
                let token = self.waiting.remove(&ticket.number);
                self.events
                    .extend(token.map(|token| Event::Answered(token, answer)));
            }
            Message::Release(id, answer) => {
                let mut tokens = self.fencing.remove(&id).unwrap_or_default();
                let token = tokens.pop_front();
                self.events
                    .extend(token.map(|token| Event::Answered(token, answer)));
                if !tokens.is_empty() {
                    self.fencing.insert(id, tokens);
                }
            }
            Message::Born(world, programs) => {
                self.events
                    .push_back(Event::Born(Arc::new(world), programs));
            }
            Message::Started { world, failure } => {
                if let Some((ticket, answer)) = self.registry.started(world, failure) {
                    self.answer(ticket, answer);
                }
            }
        }
    }

    pub fn poll_event(&mut self) -> Option<Event<T>> {
        while let Some(message) = self.own.pop_front() {
            self.handle(message);
        }
        self.events.pop_front()
    }

    fn serve(&mut self, ticket: Ticket, question: Question) {
        match question {
            Question::Fence { id, hosts, data } => {
                if let Some((data, count)) = self.fences.arrive(&id, &hosts, ticket.host, data) {
                    let serial = count * u64::from(self.host_count) + u64::from(self.host);
                    self.send(hosts, Message::Release(id, Answer::Fenced { data, serial }));
                }
            }
            Question::Fetch { process, .. } => self.events.push_back(Event::Fetch(ticket, process)),
            Question::Publish(names) => {
                let answer = self.registry.publish(names);
                self.answer(ticket, answer);
                for (ticket, answer) in self.registry.due_lookups() {
                    self.answer(ticket, answer);
                }
            }
            Question::Unpublish(keys) => {
                let answer = self.registry.unpublish(&keys);
                self.answer(ticket, answer);
            }
            Question::Lookup { keys, wait } => {
                if let Some(answer) = self.registry.lookup(ticket, keys, wait) {
                    self.answer(ticket, answer);
                }
            }
            Question::Spawn(spawn) => match self.registry.spawn(ticket, &spawn) {
                Ok(world) => {
                    let everyone = (0..self.host_count).collect();
                    self.send(everyone, Message::Born(world, spawn.programs));
                }
                Err(why) => self.answer(ticket, Answer::NotSpawned(why)),
            },
        }
    }

    fn send(&mut self, mut hosts: Vec<Host>, message: Message) {
        let is_for_self = hosts.contains(&self.host);
        hosts.retain(|&host| host != self.host && host < self.host_count);
        if !hosts.is_empty() {
            self.events.push_back(Event::Send(hosts, message.clone()));
        }
        if is_for_self {
            self.own.push_back(message);
        }
    }
}
