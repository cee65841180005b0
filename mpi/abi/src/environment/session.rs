//! Sessions, and the process sets that they offer.

use std::cell::Cell;
use std::rc::Rc;

use mpi::group::Group;
use mpi::info::Info;
use mpi::{Result, error};

use super::handler::{self, Kind};
use super::info;
use super::lifecycle::{self, THREAD_LEVELS};
use crate::argument::{Out, Text, TextOut, int, length};
use crate::constants::*;
use crate::handle::{ErrhandlerHandle, GroupHandle, InfoHandle, SessionHandle};
use crate::library::Library;
use crate::lock::{self, Held};
use crate::point::Attachment;

exports!("session");

pub struct Session {
    pub handler: Cell<ErrhandlerHandle>,
    pub attachment: Attachment,
    thread_level: &'static str,
}

#[derive(Clone, Copy)]
pub enum ProcessSet {
    World,
    Solitary,
}

const PROCESS_SETS: [(&str, ProcessSet); 2] = [
    ("mpi://WORLD", ProcessSet::World),
    ("mpi://SELF", ProcessSet::Solitary),
];

impl ProcessSet {
    pub fn named(name: &[u8]) -> Result<Self> {
        let found = PROCESS_SETS
            .into_iter()
            .find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
        found.map(|(_, set)| set).ok_or_else(|| {
            error!(
                Arg,
                "\"{}\" is no process set; there are mpi://WORLD and mpi://SELF",
                name.escape_ascii()
            )
        })
    }

    fn group(self, library: &Library) -> Group {
        let world = library.runtime.world();
        match self {
            Self::World => (0..world.size).collect(),
            Self::Solitary => Group::from_iter([world.rank]),
        }
    }
}

fn thread_level(hints: &Info) -> Result<(i32, &'static str)> {
    // Unasked, a session is safe for threads, unless that would slow a program that has chosen less.
    let default = match Library::active().is_none() || lock::is_needed() {
        true => "MPI_THREAD_MULTIPLE",
        false => "MPI_THREAD_SERIALIZED",
    };
    let wanted = hints.get("thread_level").unwrap_or(default.as_bytes());
    let level = THREAD_LEVELS
        .into_iter()
        .find(|(_, name)| name.as_bytes() == wanted);
    level.ok_or_else(|| {
        error!(
            InfoValue,
            "\"{}\" is no thread level",
            wanted.escape_ascii()
        )
    })
}

fn session_init(
    hints: InfoHandle,
    errhandler: ErrhandlerHandle,
    session: Out<SessionHandle>,
) -> Result<()> {
    let _held = Held::always();
    let handler = Cell::new(handler::initial(errhandler, Kind::Session)?);
    let (level, thread_level) = thread_level(&info::read(hints)?)?;
    let new = Rc::new(Session {
        handler,
        attachment: Attachment::default(),
        thread_level,
    });
    session.set_with(|| lifecycle::open(level)?.sessions.insert(new))
}

fn session_finalize(library: &Library, handle: Out<SessionHandle>) -> Result<()> {
    let session = library.sessions.get(handle.get()?)?;
    library.close_comms(&session);
    session.attachment.close();
    library.sessions.remove(handle.get()?)?;
    library.close();
    handle.set(MPI_SESSION_NULL)
}

fn session_get_info(
    library: &Library,
    session: SessionHandle,
    used: Out<InfoHandle>,
) -> Result<()> {
    let level = library.sessions.get(session)?.thread_level;
    used.set_with(|| info::add(Info::of([("thread_level", level), info::MEMORY_KINDS])))
}

fn session_get_num_psets(
    library: &Library,
    session: SessionHandle,
    hints: InfoHandle,
    count: Out<i32>,
) -> Result<()> {
    library.sessions.get(session)?;
    info::read(hints)?;
    count.set(int(PROCESS_SETS.len())?)
}

fn session_get_nth_pset(
    library: &Library,
    session: SessionHandle,
    hints: InfoHandle,
    n: i32,
    len: Out<i32>,
    name: TextOut,
) -> Result<()> {
    library.sessions.get(session)?;
    info::read(hints)?;
    let (text, _) = PROCESS_SETS
        .get(length(n, "n")?)
        .ok_or_else(|| error!(Arg, "there is no process set {n}"))?;
    name.set(text.as_bytes(), len.get()?)?;
    len.set(int(text.len() + 1)?)
}

fn session_get_pset_info(
    library: &Library,
    session: SessionHandle,
    name: Text,
    about: Out<InfoHandle>,
) -> Result<()> {
    library.sessions.get(session)?;
    let size = ProcessSet::named(name.get()?)?.group(library).size();
    about.set_with(|| info::add(Info::of([("mpi_size", size.to_string())])))
}

fn group_from_session_pset(
    library: &Library,
    session: SessionHandle,
    name: Text,
    group: Out<GroupHandle>,
) -> Result<()> {
    let session = library.sessions.get(session)?;
    group.set_with(|| {
        library.add_group(
            ProcessSet::named(name.get()?)?.group(library),
            Some(session),
        )
    })
}
