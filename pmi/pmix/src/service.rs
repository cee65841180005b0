//! The life of the helper process.

use std::fs::DirBuilder;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock, mpsc};

use pmi::exchange::{Alert, Answer};
use pmi::{Place, Rank, World};

use crate::daemon::Daemon;
use crate::gate::{self, Client, background};
use crate::library::{self, Datum, Library, key};
use crate::strangers::Key;
use crate::worlds::{Member, Worlds};
use crate::{Order, Report, Setup, server_name};

/// What libpmix's calls to us need. They carry no pointer of ours.
pub struct Shared {
    pub daemon: Daemon,
    pub worlds: Worlds,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

pub fn shared() -> &'static Shared {
    SHARED.get().expect("set before libpmix is loaded")
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Library(#[from] library::Error),
    #[error("cannot serve PMIx: {0}")]
    Io(#[from] io::Error),
}

enum Input {
    Order(Order),
    Client(Client),
}

/// Serves until the daemon hangs up, and then ends the process. To be called in a new process that
/// has one thread.
pub fn serve(setup: Setup, socket: UnixStream, listener: TcpListener) -> ! {
    library::replace_environment(&setup.environment);
    let shared = SHARED.get_or_init(|| Shared {
        daemon: Daemon::new(socket),
        worlds: Worlds::default(),
    });
    if let Err(error) = run(setup, listener) {
        shared.daemon.report(&Report::Failed(error.to_string()));
    }
    library::exit_at_once()
}

fn run(mut setup: Setup, listener: TcpListener) -> Result<(), Error> {
    let gate = listener.local_addr()?.port();
    let inputs = gather_inputs(listener, &setup.job)?;
    // A stranger's connection must not make the job depend on libpmix.
    let mut early = Vec::new();
    while !matches!(early.last(), Some(Input::Client(_))) {
        early.push(inputs.recv().map_err(io::Error::other)?);
    }
    let processes = std::mem::replace(&mut setup.processes, Box::new(Vec::new))();
    let mut service = Service::start(setup, &processes, gate)?;
    for input in early.into_iter().chain(inputs) {
        match input {
            Input::Order(order) => service.obey(order)?,
            Input::Client(client) => service.waiting.push(client),
        }
        service.admit()?;
    }
    Ok(())
}

fn gather_inputs(listener: TcpListener, job: &str) -> io::Result<mpsc::Receiver<Input>> {
    let (orders, inputs) = mpsc::channel();
    let (clients, job) = (orders.clone(), job.to_owned());
    background(move || {
        (shared().daemon).listen(|order| drop(orders.send(Input::Order(order))));
        library::exit_at_once()
    })?;
    listener.set_nonblocking(false)?;
    let pass = move |client| drop(clients.send(Input::Client(client)));
    background(move || gate::keep(&listener, &job, pass))?;
    Ok(inputs)
}

struct Service {
    setup: Setup,
    library: Library,
    /// Where libpmix listens, once it has a world.
    address: Option<SocketAddr>,
    /// What that port is locked with, if the kernel can lock it.
    key: Option<Key>,
    /// Clients that have come before the news of their world.
    waiting: Vec<Client>,
}

impl Service {
    fn start(setup: Setup, processes: &[u32], gate: u16) -> Result<Self, Error> {
        let library = Library::load(processes)?;
        DirBuilder::new().mode(0o700).create(&setup.folder)?;
        let folder = || Datum::path(&setup.folder);
        library.start(vec![
            (key::SERVER_WORLD, Datum::text(server_name(&setup.job))),
            (key::SERVER_RANK, Datum::rank(setup.host)),
            (
                key::HOST_NAME,
                Datum::text(&setup.host_names[setup.host as usize]),
            ),
            (key::SERVER_FOLDER, folder()),
            (key::SYSTEM_FOLDER, folder()),
            // Or each rank would explore the hardware again.
            (key::SHARES_TOPOLOGY, Datum::flag()),
        ])?;
        let key = Key::lock_ports(gate);
        let server = match &key {
            Ok(_) => library.describe(),
            Err(cause) => format!(
                "{}, on a port that is not locked: {cause}",
                library.describe()
            ),
        };
        shared().daemon.report(&Report::Serving(server));
        Ok(Self {
            setup,
            library,
            address: None,
            key: key.ok(),
            waiting: Vec::new(),
        })
    }

    fn obey(&mut self, order: Order) -> Result<(), Error> {
        let Shared { daemon, worlds } = shared();
        match order {
            Order::World(world) => self.add_world(Arc::new(world))?,
            Order::Answer(number, answer) => daemon.answered(number, answer),
            Order::Fetch(ticket, process) => {
                let reply = move |data: Option<_>| {
                    let missing = || Answer::Failed("it has no data".into());
                    daemon.report(&Report::Fetched(
                        ticket,
                        data.map_or_else(missing, Answer::Fetched),
                    ));
                };
                match worlds.member(process) {
                    Some(member) => self.library.fetch(&member, reply),
                    None => reply(None),
                }
            }
            Order::Alert(alert) => self.alert(&alert),
        }
        Ok(())
    }

    fn admit(&mut self) -> io::Result<()> {
        let is_known = |client: &mut Client| shared().worlds.named(&client.world).is_some();
        let Some(address) = self.address else {
            return Ok(());
        };
        let connect = || match &self.key {
            Some(key) => key.connect(address),
            None => TcpStream::connect(address),
        };
        (self.waiting.extract_if(.., is_known)).try_for_each(|client| client.join(connect()?))
    }

    fn add_world(&mut self, world: Arc<World>) -> Result<(), Error> {
        shared().worlds.add(Arc::clone(&world));
        let here: Vec<Rank> = world.ranks_on(self.setup.host).collect();
        (self.library).register(&world.name, &here, self.describe(&world))?;
        if let (None, Some(&rank)) = (self.address, here.first()) {
            let world = world.name.clone();
            self.address = Some(self.library.address(&Member { world, rank })?);
        }
        Ok(())
    }

    /// libpmix works out each host's ranks from the two maps.
    fn describe(&self, world: &World) -> Vec<(&'static str, Datum)> {
        let worlds = &shared().worlds;
        let mut ranks = vec![Vec::new(); self.setup.host_names.len()];
        for (rank, place) in world.places.iter().enumerate() {
            ranks[place.host as usize].push(rank.to_string());
        }
        let hosts =
            (self.setup.host_names.iter().zip(ranks)).filter(|(_, ranks)| !ranks.is_empty());
        let (names, ranks): (Vec<_>, Vec<_>) = hosts
            .map(|(name, ranks)| (name.as_str(), ranks.join(",")))
            .unzip();
        let programs = world.places.iter().map(|place| place.program + 1).max();
        let mut facts = vec![
            (key::JOB_ID, Datum::text(&world.name)),
            (key::JOB_SIZE, Datum::u32(world.size())),
            (
                key::MAX_PROCESSES,
                Datum::u32(worlds.universe().max(world.size())),
            ),
            (key::UNIVERSE_SIZE, Datum::u32(worlds.universe())),
            (key::PROGRAM_COUNT, Datum::u32(programs.unwrap_or(1))),
            (
                key::HOST_MAP,
                Datum::text(format!("raw:{}", names.join(","))),
            ),
            (
                key::RANK_MAP,
                Datum::text(format!("raw:{}", ranks.join(";"))),
            ),
            (key::FOLDER, Datum::path(&self.setup.folder)),
            (
                key::WORLD_FOLDER,
                Datum::path(&self.setup.folder.join(world.first.to_string())),
            ),
            (key::LAUNCHER_CLEANS_UP, Datum::flag()),
        ];
        if let Some(parent) = world.parent.and_then(|parent| worlds.member(parent)) {
            facts.extend([
                (key::SPAWNED, Datum::flag()),
                (key::PARENT, Datum::Member(parent)),
            ]);
        }
        facts.extend(self.describe_ranks(world));
        facts
    }

    /// Once a rank has any fact of its own, libpmix works none out from the maps.
    fn describe_ranks(&self, world: &World) -> Vec<(&'static str, Datum)> {
        let hosts = world.hosts();
        let mut seen = vec![0u16; self.setup.host_names.len()];
        let describe = |(rank, place): (Rank, &Place)| {
            let host = place.host as usize;
            let position = seen[host];
            seen[host] = position.saturating_add(1);
            let node = hosts.partition_point(|&other| other < place.host);
            let own = [
                (key::RANK, Datum::rank(rank)),
                (key::PROGRAM, Datum::u32(place.program)),
                (key::LOCAL_RANK, Datum::u16(position)),
                (key::HOST_RANK, Datum::u16(position)),
                (key::HOST_ID, Datum::u32(node.try_into().unwrap_or(0))),
                (key::HOST_NAME, Datum::text(&self.setup.host_names[host])),
            ];
            let own = own.map(|(key, datum)| (key.into(), datum));
            (key::PROCESS_FACTS, Datum::Facts(own.into()))
        };
        (0..).zip(&world.places).map(describe).collect()
    }

    fn alert(&self, alert: &Alert) {
        if let Some(source) = shared().worlds.member(alert.source) {
            let facts = postcard::from_bytes(&alert.details)
                .unwrap_or_else(|_| vec![(key::AFFECTED.into(), Datum::Member(source.clone()))]);
            self.library.notify(alert.code, &source, facts);
        }
    }
}
