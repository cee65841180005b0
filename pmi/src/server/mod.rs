//! The launcher's side of PMI-1 (Flux's RFC 13) and of PMI-2 (as Slurm's libpmi2 speaks it), for one
//! job's processes on one host.
//!
//! A get is answered at once from what the last barrier brought. Whatever needs other hosts becomes
//! an [`Event::Ask`] for the [`Exchange`](crate::Exchange).

mod reply;
mod request;
mod store;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use self::reply::Reply;
use self::request::Request;
use self::store::Store;
pub use self::store::{MAX_KEY, MAX_STORE, MAX_VALUE};
use crate::exchange::{Answer, MAX_SPAWNED, Name, Question, Spawn};
use crate::message::{MAX_MESSAGE, Malformed, Message, Splitter};
use crate::{Bytes, Host, Process, Rank, World};

const MAPPING_KEY: &[u8] = b"PMI_process_mapping";
const MAX_WORLD_NAME: u32 = 256;
/// The most requests of one process that wait for others. Only threads make it more than one.
const MAX_WAITING: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A whole message has come, for those who trace.
    Heard(Process, Bytes),
    Reply(Process, Bytes),
    /// To be met by [`Server::answer`].
    Ask(Waiter, Question),
    /// Inits and finalizes need not pair up: the last one counts.
    Initialized(Process),
    Finalized(Process),
    Aborted {
        process: Process,
        code: i32,
        text: Option<Bytes>,
    },
}

/// Who waits for an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter(Waiting);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Waiting {
    Barrier { world: usize },
    Process(Process, Reply),
}

#[derive(Default)]
struct Connection {
    input: Splitter,
    has_greeted: bool,
    waiting: usize,
    /// The programs of a PMI-1 spawn so far, and the bytes that they took.
    spawn: (Spawn, usize),
}

/// A world, as this host serves it.
struct Space {
    world: Arc<World>,
    ranks_here: Vec<Rank>,
    store: Store,
    /// Who is in the barrier, and whether it came by `ring`.
    barrier: BTreeMap<Rank, (Reply, bool)>,
    node_attributes: Store,
    attribute_waiters: Vec<(Bytes, Process, Reply)>,
}

pub struct Server {
    host: Host,
    /// In the order of their processes.
    spaces: Vec<Space>,
    connections: HashMap<Process, Connection>,
    events: VecDeque<Event>,
}

impl Server {
    pub fn new(host: Host) -> Self {
        Self {
            host,
            spaces: Vec::new(),
            connections: HashMap::new(),
            events: VecDeque::new(),
        }
    }

    /// Worlds must be added in the order of their birth.
    pub fn add_world(&mut self, world: Arc<World>) {
        let mut store = Store::default();
        let mapping = world
            .mapping()
            .map(|text| (MAPPING_KEY.into(), text.into()));
        for (key, value) in world.preset.iter().cloned().chain(mapping) {
            store.insert(key, value);
        }
        self.spaces.push(Space {
            ranks_here: world.ranks_on(self.host).collect(),
            world,
            store,
            barrier: BTreeMap::new(),
            node_attributes: Store::default(),
            attribute_waiters: Vec::new(),
        });
    }

    /// Takes bytes from a process's socket. After an error, its socket is to be closed.
    pub fn receive(&mut self, process: Process, bytes: &[u8]) -> Result<(), Malformed> {
        self.connection(process).input.feed(bytes);
        while let Some(bytes) = self.connection(process).input.next()?.map(Vec::from) {
            let (message, len) = (Message::parse(&bytes), bytes.len());
            self.events.push_back(Event::Heard(process, bytes));
            if let Some(reply) = self.serve(process, &message?, len)? {
                self.events.push_back(Event::Reply(process, reply.encode()));
            }
        }
        Ok(())
    }

    /// How many of its world's ranks on this host come before `process`, and how many there are.
    pub fn position(&self, process: Process) -> (u32, u32) {
        let count = |ranks: usize| u32::try_from(ranks).expect("ranks are numbered by u32");
        self.locate(process).map_or((0, 1), |(index, rank)| {
            let here = &self.spaces[index].ranks_here;
            (
                count(here.partition_point(|&other| other < rank)),
                count(here.len()),
            )
        })
    }

    /// Frees what is kept for a process that has gone.
    pub fn forget(&mut self, process: Process) {
        self.connections.remove(&process);
    }

    pub fn answer(&mut self, Waiter(waiting): Waiter, answer: Answer) {
        match (waiting, answer) {
            (Waiting::Barrier { world }, Answer::Fenced { data, .. }) => self.release(world, &data),
            (Waiting::Barrier { .. }, _) => {}
            (Waiting::Process(process, reply), answer) => {
                self.resume(process, &word(reply, answer))
            }
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn connection(&mut self, process: Process) -> &mut Connection {
        self.connections.entry(process).or_default()
    }

    /// Returns the reply, unless it has to wait or there is none.
    fn serve(
        &mut self,
        process: Process,
        message: &Message,
        len: usize,
    ) -> Result<Option<Message>, Malformed> {
        let request = Request::parse(message)?;
        let reply = Reply::to(message);
        let connection = self.connection(process);
        connection.has_greeted |= matches!(request, Request::Init { .. });
        let may_ask = connection.has_greeted && connection.waiting < MAX_WAITING;
        if !may_ask && !matches!(request, Request::Abort { .. }) {
            return Err(message.out_of_turn());
        }
        let (index, rank) = self.locate(process).ok_or_else(|| message.out_of_turn())?;
        let universe = self.spaces[0].world.size();
        let space = &mut self.spaces[index];
        let world = Arc::clone(&space.world);
        let program = world.places[rank as usize].program;
        Ok(Some(match request {
            Request::Init { version } => {
                self.events.push_back(Event::Initialized(process));
                let (version, subversion) = if version < 2 { ("1", "1") } else { ("2", "0") };
                (reply.success().with("pmi_version", version)).with("pmi_subversion", subversion)
            }
            Request::FullInit => full_init(reply, &world, rank, self.parent_of(&world)),
            Request::Finalize => {
                self.events.push_back(Event::Finalized(process));
                reply.success()
            }
            Request::Abort { code, text } => {
                self.events.push_back(Event::Aborted {
                    process,
                    code,
                    text,
                });
                return Ok(None);
            }
            Request::Maxes => (reply.success().with_number("kvsname_max", MAX_WORLD_NAME))
                .with("keylen_max", MAX_KEY.to_string())
                .with("vallen_max", MAX_VALUE.to_string()),
            Request::AppNumber => reply.success().with_number("appnum", program),
            Request::UniverseSize => reply.success().with_number("size", universe),
            Request::WorldName => {
                let field = reply.either("kvsname", "jobid");
                reply.success().with(field, &world.name)
            }
            Request::JobAttribute(key) => reply.value(match &key[..] {
                b"universeSize" => Some(universe.to_string().into()),
                MAPPING_KEY => space.store.get(&key),
                _ => None,
            }),
            Request::Put {
                world: Some(name), ..
            } if name != world.name.as_bytes() => reply.failure("not this process's kvsname"),
            Request::Put { key, value, .. } => reply.outcome(space.store.put(key, value)),
            Request::Get { world: None, key } => reply.value(space.store.get(&key)),
            Request::Get {
                world: Some(name),
                key,
            } => reply.value(self.named(&name).and_then(|space| space.store.get(&key))),
            Request::Barrier | Request::Ring { .. } if space.barrier.contains_key(&rank) => {
                return Err(message.out_of_turn());
            }
            Request::Barrier => return Ok(self.enter_barrier(index, rank, reply, false)),
            Request::Ring { left, right } => {
                let put = (space.store.put(ring_key("left", rank), left))
                    .and_then(|()| space.store.put(ring_key("right", rank), right));
                match put {
                    Ok(()) => return Ok(self.enter_barrier(index, rank, reply, true)),
                    Err(why) => reply.failure(why),
                }
            }
            Request::PutNodeAttribute { key, value } => {
                reply.outcome(self.put_node_attribute(index, &key, value))
            }
            Request::GetNodeAttribute { key, wait } => match space.node_attribute(&key) {
                None if wait => {
                    space.attribute_waiters.push((key, process, reply));
                    self.connection(process).waiting += 1;
                    return Ok(None);
                }
                value => reply.value(value),
            },
            Request::Publish { port, .. } if port.len() > MAX_PORT => {
                reply.failure("port too long")
            }
            Request::Publish { service, port } => {
                let name = Name {
                    key: service,
                    value: port,
                    owner: process,
                    once: false,
                };
                return Ok(self.ask(process, reply, Question::Publish(vec![name])));
            }
            Request::Unpublish(service) => {
                return Ok(self.ask(process, reply, Question::Unpublish(vec![service])));
            }
            Request::Lookup(service) => {
                let lookup = Question::Lookup {
                    keys: vec![service],
                    wait: false,
                };
                return Ok(self.ask(process, reply, lookup));
            }
            Request::Spawn { part, is_last } => {
                let whole = self.connection(process).add_to_spawn(part, len, is_last)?;
                let question = whole.map(|spawn| {
                    Question::Spawn(Spawn {
                        parent: process,
                        ..spawn
                    })
                });
                return Ok(question.and_then(|question| self.ask(process, reply, question)));
            }
            Request::Connect(name) => match self.named(&name) {
                Some(_) => reply.success().with("kvscopy", "FALSE"),
                None => reply.failure("no such job"),
            },
        }))
    }

    fn locate(&self, process: Process) -> Option<(usize, Rank)> {
        let later = (self.spaces).partition_point(|space| space.world.first <= process);
        let index = later.checked_sub(1)?;
        Some((index, self.spaces[index].world.rank_of(process)?))
    }

    fn named(&self, name: &[u8]) -> Option<&Space> {
        (self.spaces.iter().rev()).find(|space| space.world.name.as_bytes() == name)
    }

    fn parent_of(&self, world: &World) -> Option<&World> {
        let (index, _) = self.locate(world.parent?)?;
        Some(&self.spaces[index].world)
    }

    /// Leaves no reply for now.
    fn ask(&mut self, process: Process, reply: Reply, question: Question) -> Option<Message> {
        self.connection(process).waiting += 1;
        let waiter = Waiter(Waiting::Process(process, reply));
        self.events.push_back(Event::Ask(waiter, question));
        None
    }

    /// Replies to a request that has waited.
    fn resume(&mut self, process: Process, reply: &Message) {
        if let Some(connection) = self.connections.get_mut(&process) {
            connection.waiting = connection.waiting.saturating_sub(1);
            self.events.push_back(Event::Reply(process, reply.encode()));
        }
    }

    /// Leaves no reply for now.
    fn enter_barrier(
        &mut self,
        index: usize,
        rank: Rank,
        reply: Reply,
        is_ring: bool,
    ) -> Option<Message> {
        let space = &mut self.spaces[index];
        space.barrier.insert(rank, (reply, is_ring));
        if space.barrier.len() == space.ranks_here.len() {
            let fence = Question::Fence {
                id: space.world.name.clone().into(),
                hosts: space.world.hosts(),
                data: space.store.take_fresh(),
            };
            let waiter = Waiter(Waiting::Barrier { world: index });
            self.events.push_back(Event::Ask(waiter, fence));
        }
        None
    }

    fn release(&mut self, index: usize, shares: &[u8]) {
        let space = &mut self.spaces[index];
        space.store.merge(shares);
        let size = space.world.size();
        for (rank, (reply, is_ring)) in std::mem::take(&mut space.barrier) {
            let mut reply = reply.success();
            if is_ring {
                let of = |side, rank| space.store.get(&ring_key(side, rank % size));
                reply = (reply.with_number("ring-count", rank))
                    .with(
                        "ring-left",
                        of("right", rank + size - 1).unwrap_or_default(),
                    )
                    .with("ring-right", of("left", rank + 1).unwrap_or_default());
            }
            let process = space.world.first + rank;
            self.events.push_back(Event::Reply(process, reply.encode()));
        }
    }

    fn put_node_attribute(
        &mut self,
        index: usize,
        key: &Bytes,
        value: Bytes,
    ) -> Result<(), &'static str> {
        let space = &mut self.spaces[index];
        space.node_attributes.put(key.clone(), value.clone())?;
        let waiters = (space.attribute_waiters).extract_if(.., |(wanted, ..)| wanted == key);
        for (_, process, reply) in waiters.collect::<Vec<_>>() {
            self.resume(process, &reply.value(Some(value.clone())));
        }
        Ok(())
    }
}

/// MPI's longest port name is 1024 bytes; MPICH can be built for more.
const MAX_PORT: usize = 16 << 10;

impl Connection {
    /// Returns the whole request with its last part.
    fn add_to_spawn(
        &mut self,
        part: Spawn,
        len: usize,
        is_last: bool,
    ) -> Result<Option<Spawn>, Malformed> {
        let (spawn, total) = &mut self.spawn;
        spawn.programs.extend(part.programs);
        spawn.preset.extend(part.preset);
        *total += len;
        if *total > MAX_MESSAGE || spawn.programs.len() > MAX_SPAWNED as usize {
            return Err(Malformed::TooLong);
        }
        Ok(is_last.then(|| std::mem::take(&mut self.spawn).0))
    }
}

impl Space {
    fn node_attribute(&self, key: &[u8]) -> Option<Bytes> {
        match key {
            b"localRanksCount" => Some(self.ranks_here.len().to_string().into()),
            b"localRanks" => {
                let ranks: Vec<_> = self.ranks_here.iter().map(Rank::to_string).collect();
                Some(ranks.join(",").into())
            }
            _ => self.node_attributes.get(key),
        }
    }
}

/// No client of PMI-1 can name a key with a line feed.
fn ring_key(side: &str, rank: Rank) -> Bytes {
    format!("\nring-{side}-{rank}").into()
}

fn full_init(reply: Reply, world: &World, rank: Rank, parent: Option<&World>) -> Message {
    let reply = (reply.success().with("pmi-version", "2"))
        .with("pmi-subversion", "0")
        .with_number("rank", rank)
        .with_number("size", world.size())
        .with_number("appnum", world.places[rank as usize].program)
        .with("debugged", "FALSE")
        .with("pmiverbose", "FALSE");
    match parent {
        Some(parent) => reply.with("spawner-jobid", &parent.name),
        None => reply,
    }
}

/// Puts the exchange's answer into a reply.
fn word(reply: Reply, answer: Answer) -> Message {
    match answer {
        Answer::Found(names) => match names.first() {
            Some(name) => reply.port(&name.value),
            None => reply.failure("the name is not published"),
        },
        Answer::Spawned(name) if reply.either(false, true) => reply.success().with("jobid", name),
        Answer::Failed(why) | Answer::NotSpawned(why) => reply.failure(&why),
        _ => reply.success(),
    }
}
