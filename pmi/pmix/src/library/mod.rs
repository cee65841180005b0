//! libpmix behind a safe face: our calls to it here, and its calls to us in [`upcalls`].
#![allow(unsafe_code)]

mod abi;
mod datum;
mod find;
pub mod key;
mod upcalls;

use std::ffi::{CString, OsString, c_char, c_int};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

use pmi::{Bytes, Rank};

pub use self::abi::status;
use self::abi::{Handler, Info, OnDone, OnFetch, Proc, Status, Token, Upcalls};
pub use self::datum::Datum;
use self::datum::{Facts, Infos};
use crate::worlds::Member;

const NO_TOKEN: Token = Token(ptr::null_mut());

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the program needs PMIx, and libpmix cannot be loaded ({0}); install the package \
         libpmix2 (Debian, Ubuntu) or pmix (Fedora, Red Hat, SUSE)"
    )]
    Missing(String),
    #[error("cannot serve PMIx: {call} of {library} failed with status {status}")]
    Call {
        call: &'static str,
        library: String,
        status: Status,
    },
}

impl From<libloading::Error> for Error {
    fn from(error: libloading::Error) -> Self {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Self::Missing(cause.to_string())
    }
}

/// Each call without a callback blocks until it is done.
pub struct Library {
    path: PathBuf,
    version: unsafe extern "C" fn() -> *const c_char,
    init: unsafe extern "C" fn(*const Upcalls, *const Info, usize) -> Status,
    register_world:
        unsafe extern "C" fn(*const u8, c_int, *const Info, usize, Option<OnDone>, Token) -> Status,
    register_client: unsafe extern "C" fn(
        *const Proc,
        libc::uid_t,
        libc::gid_t,
        Token,
        Option<OnDone>,
        Token,
    ) -> Status,
    register_handler: unsafe extern "C" fn(
        *const Status,
        usize,
        *const Info,
        usize,
        Handler,
        Option<OnDone>,
        Token,
    ) -> Status,
    set_up_fork: unsafe extern "C" fn(*const Proc, *mut *const *const c_char) -> Status,
    fetch: unsafe extern "C" fn(*const Proc, OnFetch, Token) -> Status,
    notify: unsafe extern "C" fn(
        Status,
        *const Proc,
        u8,
        *const Info,
        usize,
        Option<OnDone>,
        Token,
    ) -> Status,
}

impl Library {
    /// Loads the libpmix that one of `processes` uses, or else the host's. It is never unloaded.
    pub fn load(processes: &[u32]) -> Result<Self, Error> {
        let mut outcome = Err(Error::Missing(String::new()));
        for mut files in find::candidates(processes) {
            let path = files.pop().expect("a candidate ends in libpmix");
            // What fails here is looked for again, the usual way, as libpmix is loaded.
            files.iter().for_each(|file| drop(open(file)));
            outcome = Self::open(path);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn open(path: PathBuf) -> Result<Self, Error> {
        let library = open(&path)?;
        // SAFETY: the fields' types are those that the PMIx standard gives these names.
        unsafe {
            Ok(Self {
                path,
                version: *library.get("PMIx_Get_version")?,
                init: *library.get("PMIx_server_init")?,
                register_world: *library.get("PMIx_server_register_nspace")?,
                register_client: *library.get("PMIx_server_register_client")?,
                register_handler: *library.get("PMIx_Register_event_handler")?,
                set_up_fork: *library.get("PMIx_server_setup_fork")?,
                fetch: *library.get("PMIx_server_dmodex_request")?,
                notify: *library.get("PMIx_Notify_event")?,
            })
        }
    }

    pub fn describe(&self) -> String {
        // SAFETY: it returns a static C string.
        let version = unsafe { datum::text((self.version)()) }.unwrap_or_default();
        let version = String::from_utf8_lossy(&version);
        let version = version.split(" (").next().unwrap_or_default();
        format!("{} ({version})", self.path.display())
    }

    fn check(&self, call: &'static str, status: Status) -> Result<(), Error> {
        match status {
            // A handler's registration gives its number.
            0.. | status::DONE_ALREADY => Ok(()),
            _ => Err(Error::Call {
                call,
                library: self.describe(),
                status,
            }),
        }
    }

    /// Starts the server. A process can do that once.
    pub fn start(&self, facts: Vec<(&str, Datum)>) -> Result<(), Error> {
        let table = Box::leak(Box::new(upcalls::table()));
        let infos = &Box::leak(Box::new(Infos::new(facts))).items;
        // SAFETY: the table and the facts live for ever.
        let status = unsafe { (self.init)(table, infos.as_ptr(), infos.len()) };
        self.check("PMIx_server_init", status)?;
        let (codes, handler) = (&[status::LOST_CONNECTION], upcalls::lost);
        // SAFETY: the list of codes is static.
        let status = unsafe {
            (self.register_handler)(codes.as_ptr(), 1, ptr::null(), 0, handler, None, NO_TOKEN)
        };
        self.check("PMIx_Register_event_handler", status)
    }

    /// Makes a world known, and lets its ranks `here` connect as this process's user.
    pub fn register(
        &self,
        world: &str,
        here: &[Rank],
        facts: Vec<(&str, Datum)>,
    ) -> Result<(), Error> {
        let (name, infos) = (datum::padded::<256>(world.as_bytes()), Infos::new(facts));
        let (start, len) = (infos.items.as_ptr(), infos.items.len());
        let count = c_int::try_from(here.len()).unwrap_or(c_int::MAX);
        // SAFETY: the call blocks, and copies what it keeps.
        let status =
            unsafe { (self.register_world)(name.as_ptr(), count, start, len, None, NO_TOKEN) };
        self.check("PMIx_server_register_nspace", status)?;
        here.iter().try_for_each(|&rank| {
            let proc = Proc { world: name, rank };
            // SAFETY: as above.
            let status = unsafe {
                (self.register_client)(
                    &proc,
                    libc::geteuid(),
                    libc::getegid(),
                    NO_TOKEN,
                    None,
                    NO_TOKEN,
                )
            };
            self.check("PMIx_server_register_client", status)
        })
    }

    /// Where the server would have `client` connect.
    pub fn address(&self, client: &Member) -> Result<SocketAddr, Error> {
        let mut list = ptr::null();
        // SAFETY: it makes `list` a list of C strings, which is left to the process's end.
        let (status, variables) = unsafe {
            (
                (self.set_up_fork)(&datum::proc(client), &mut list),
                datum::texts(list),
            )
        };
        self.check("PMIx_server_setup_fork", status)?;
        let address = |variable: &Bytes| {
            let uri = str::from_utf8(variable)
                .ok()?
                .strip_prefix("PMIX_SERVER_URI")?;
            uri.split_once("://")?.1.parse().ok()
        };
        variables
            .iter()
            .find_map(address)
            .ok_or_else(|| Error::Call {
                call: "PMIx_server_setup_fork",
                library: self.describe(),
                status: status::NOT_FOUND,
            })
    }

    /// Gets what a process on this host has committed, once it has.
    pub fn fetch<F: FnOnce(Option<Bytes>) + Send>(&self, member: &Member, then: F) {
        unsafe extern "C" fn fetched<F: FnOnce(Option<Bytes>)>(
            status: Status,
            data: *const u8,
            len: usize,
            token: Token,
        ) {
            // SAFETY: libpmix calls this once, with the token below and `len` bytes.
            let (then, data) = unsafe { (datum::take_back::<F>(token), datum::list(data, len)) };
            then((status == status::SUCCESS).then(|| data.to_vec()));
        }
        let token = datum::lend(then);
        // SAFETY: the name is copied. After a failure no callback comes, so we make it.
        unsafe {
            let status = (self.fetch)(&datum::proc(member), fetched::<F>, token);
            if status != status::SUCCESS {
                fetched::<F>(status, ptr::null(), 0, token);
            }
        }
    }

    /// Tells this host's processes of an event.
    pub fn notify(&self, code: Status, source: &Member, facts: Facts) {
        unsafe extern "C" fn notified(_: Status, token: Token) {
            // SAFETY: libpmix calls this once, with the token below.
            unsafe { datum::release::<Infos>(token) };
        }
        let infos = Infos::new(facts);
        let (start, len) = (infos.items.as_ptr(), infos.items.len());
        let token = datum::lend(infos);
        // SAFETY: the facts live until the callback. Unless one is to come, we make it.
        unsafe {
            let status = (self.notify)(
                code,
                &datum::proc(source),
                abi::range::HOST,
                start,
                len,
                Some(notified),
                token,
            );
            if status != status::SUCCESS {
                notified(status, token);
            }
        }
    }
}

fn open(path: &PathBuf) -> Result<&'static libloading::Library, Error> {
    // SAFETY: this process exists to run that code, and the job's own processes run it too.
    Ok(Box::leak(Box::new(unsafe {
        libloading::Library::new(path)
    }?)))
}

/// To be called while the process has one thread. It goes round Rust's lock on the environment,
/// which the fork may have caught held.
pub fn replace_environment(variables: &[(OsString, OsString)]) {
    // SAFETY: no other thread reads the environment.
    unsafe { libc::clearenv() };
    let own = [("PMIX_MCA_gds".into(), "hash".into())];
    for (name, value) in variables.iter().chain(&own) {
        if let (Ok(name), Ok(value)) = (
            CString::new(name.as_bytes()),
            CString::new(value.as_bytes()),
        ) {
            // SAFETY: as above, and both strings are copied.
            unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
        }
    }
}

/// The exit handlers are the daemon's, and libpmix has nothing to save.
pub fn exit_at_once() -> ! {
    // SAFETY: the call has no conditions.
    unsafe { libc::_exit(0) }
}
