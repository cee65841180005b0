//! Error handlers, and the way from a failed call to one of them.

use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::sync::Mutex;

use mpi::{Class, Error, Result, ensure};

use super::{code, lifecycle};
use crate::argument::Out;
use crate::callback::{HandlerFunction, Opaque};
use crate::comm::Comm;
use crate::constants::*;
use crate::entry::Subject;
use crate::handle::{CommHandle, ErrhandlerHandle, FileHandle, Handle, SessionHandle};
use crate::library::Library;
use crate::lock::locked;

exports!("handler");

/// What a program's handler was written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Comm,
    Session,
    File,
}

/// One entry for each of the program's functions, for ever, so handles need no counting.
static FUNCTIONS: Mutex<Vec<(HandlerFunction, Kind)>> = Mutex::new(Vec::new());
const FIRST_HANDLE: usize = 4096;

fn create(function: Opaque, kind: Kind) -> Result<ErrhandlerHandle> {
    let (entry, mut functions) = ((HandlerFunction::new(function)?, kind), locked(&FUNCTIONS));
    let index = functions
        .iter()
        .position(|&known| known == entry)
        .unwrap_or_else(|| {
            functions.push(entry);
            functions.len() - 1
        });
    Ok(ErrhandlerHandle(FIRST_HANDLE + index))
}

/// `None` for a predefined handler.
fn function(handler: ErrhandlerHandle) -> Result<Option<(HandlerFunction, Kind)>> {
    if matches!(
        handler,
        MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN
    ) {
        return Ok(None);
    }
    let entry = locked(&FUNCTIONS)
        .get(handler.0.wrapping_sub(FIRST_HANDLE))
        .copied();
    entry.map(Some).ok_or_else(|| handler.invalid())
}

fn checked(handler: ErrhandlerHandle, kind: Kind) -> Result<ErrhandlerHandle> {
    let fits = function(handler)?.is_none_or(|(_, made_for)| made_for == kind);
    ensure!(
        fits,
        Errhandler,
        "the handler was made for another kind of object"
    );
    Ok(handler)
}

/// The handler of a new object that has no parent to inherit from.
pub fn initial(handler: ErrhandlerHandle, kind: Kind) -> Result<ErrhandlerHandle> {
    if handler == MPI_ERRHANDLER_NULL {
        Ok(MPI_ERRORS_ARE_FATAL)
    } else {
        checked(handler, kind)
    }
}

/// A handler, and the handle that it is told the error is about.
struct Recipient(ErrhandlerHandle, usize);

impl Recipient {
    fn of_comm(comm: &Comm) -> Self {
        Self(
            comm.handler.get().unwrap_or(MPI_ERRORS_ARE_FATAL),
            comm.handle.get().0,
        )
    }

    fn find(library: Option<&Library>, subject: Subject) -> Self {
        let own = match (subject, library) {
            (Subject::Errhandler(handler), _) => {
                function(handler).ok().map(|function| match function {
                    Some((_, Kind::Session)) => Self(handler, MPI_SESSION_NULL.0),
                    _ => Self(handler, MPI_COMM_NULL.0),
                })
            }
            (Subject::Comm(comm), Some(library)) => {
                library.comm(comm).ok().map(|comm| Self::of_comm(&comm))
            }
            (Subject::Session(handle), Some(library)) => library
                .sessions
                .get(handle)
                .ok()
                .map(|session| Self(session.handler.get(), handle.0)),
            (Subject::File, Some(library)) => {
                Some(Self(library.file_handler.get(), MPI_FILE_NULL.0))
            }
            _ => None,
        };
        // An error about no object goes to MPI_COMM_SELF since MPI 4.0, and went to MPI_COMM_WORLD
        // before. Programs of either age set the one that they know.
        let chosen = |comm| {
            library?
                .comm(comm)
                .ok()
                .filter(|comm| comm.handler.get().is_some())
        };
        let general = || chosen(MPI_COMM_SELF).or_else(|| chosen(MPI_COMM_WORLD));
        own.or_else(|| general().map(|comm| Self::of_comm(&comm)))
            .unwrap_or(Self(MPI_ERRORS_ARE_FATAL, MPI_COMM_NULL.0))
    }

    fn of_failure(library: Option<&Library>, culprit: Option<Rc<Comm>>, subject: Subject) -> Self {
        culprit.map_or_else(|| Self::find(library, subject), |comm| Self::of_comm(&comm))
    }

    fn is_fatal(&self) -> bool {
        matches!(self.0, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT)
    }

    fn tell(self, code: i32, message: impl FnOnce() -> String) {
        if self.is_fatal() {
            print(&message());
            // An exit status keeps one byte, which must not be 0.
            let class = code::class(code)
                .ok()
                .filter(|class| (1..256).contains(class));
            lifecycle::end_job(class.unwrap_or(Class::Other as i32));
        }
        if let Ok(Some((function, _))) = function(self.0) {
            function.call(self.1, code);
        }
    }
}

/// Writes a line to standard error, in one piece.
pub fn print(message: &str) {
    let rank = Library::active().map(|library| format!("rank {}: ", library.runtime.world().rank));
    let line = format!("mpiproxy: {}{message}\n", rank.unwrap_or_default());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Reports the failure of the call `name`, and gives the code that the call returns.
#[cold]
#[inline(never)]
pub fn raise(name: &str, subject: Subject, error: Error) -> i32 {
    let library = Library::active();
    let culprit = library.and_then(|library| library.culprit.take());
    let code = code::record(name, &error);
    Recipient::of_failure(library, culprit, subject).tell(code, || code::describe(name, &error));
    code
}

/// Whether a failure of a request on `comm` would end the job.
pub fn is_fatal(library: &Library, comm: Option<Rc<Comm>>) -> bool {
    Recipient::of_failure(Some(library), comm, Subject::None).is_fatal()
}

fn call(library: &Library, subject: Subject, code: i32) -> Result<()> {
    let text = || {
        code::text(code)
            .unwrap_or_default()
            .escape_ascii()
            .to_string()
    };
    Recipient::find(Some(library), subject).tell(code, || {
        format!("the program raised error {code}: {}", text())
    });
    Ok(())
}

fn comm_create_errhandler(function: Opaque, handler: Out<ErrhandlerHandle>) -> Result<()> {
    handler.set(create(function, Kind::Comm)?)
}

fn comm_set_errhandler(
    library: &Library,
    comm: CommHandle,
    handler: ErrhandlerHandle,
) -> Result<()> {
    library
        .comm(comm)?
        .handler
        .set(Some(checked(handler, Kind::Comm)?));
    Ok(())
}

fn comm_get_errhandler(
    library: &Library,
    comm: CommHandle,
    handler: Out<ErrhandlerHandle>,
) -> Result<()> {
    handler.set(Recipient::of_comm(&*library.comm(comm)?).0)
}

fn comm_call_errhandler(library: &Library, comm: CommHandle, code: i32) -> Result<()> {
    library.comm(comm)?;
    call(library, Subject::Comm(comm), code)
}

fn session_create_errhandler(function: Opaque, handler: Out<ErrhandlerHandle>) -> Result<()> {
    handler.set(create(function, Kind::Session)?)
}

fn session_set_errhandler(
    library: &Library,
    session: SessionHandle,
    handler: ErrhandlerHandle,
) -> Result<()> {
    library
        .sessions
        .get(session)?
        .handler
        .set(checked(handler, Kind::Session)?);
    Ok(())
}

fn session_get_errhandler(
    library: &Library,
    session: SessionHandle,
    handler: Out<ErrhandlerHandle>,
) -> Result<()> {
    handler.set(library.sessions.get(session)?.handler.get())
}

fn session_call_errhandler(library: &Library, session: SessionHandle, code: i32) -> Result<()> {
    library.sessions.get(session)?;
    call(library, Subject::Session(session), code)
}

/// No file can be open, but the null file's handler hears of attempts to open one.
fn file_handler(library: &Library, file: FileHandle) -> Result<&Cell<ErrhandlerHandle>> {
    if file == MPI_FILE_NULL {
        Ok(&library.file_handler)
    } else {
        Err(file.invalid())
    }
}

fn file_create_errhandler(function: Opaque, handler: Out<ErrhandlerHandle>) -> Result<()> {
    handler.set(create(function, Kind::File)?)
}

fn file_set_errhandler(
    library: &Library,
    file: FileHandle,
    handler: ErrhandlerHandle,
) -> Result<()> {
    file_handler(library, file)?.set(checked(handler, Kind::File)?);
    Ok(())
}

fn file_get_errhandler(
    library: &Library,
    file: FileHandle,
    handler: Out<ErrhandlerHandle>,
) -> Result<()> {
    handler.set(file_handler(library, file)?.get())
}

fn file_call_errhandler(library: &Library, file: FileHandle, code: i32) -> Result<()> {
    file_handler(library, file)?;
    call(library, Subject::File, code)
}

fn errhandler_free(handler: Out<ErrhandlerHandle>) -> Result<()> {
    function(handler.get()?)?;
    handler.set(MPI_ERRHANDLER_NULL)
}
