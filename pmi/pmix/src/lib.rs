//! The PMIx service of one job on one host, which programs linked to Open MPI need.
//!
//! PMIx has no fixed wire protocol, so the server is libpmix. That library can abort its host, and
//! takes longer to start than a whole small job. So the daemon only listens on a loopback port, and
//! when a rank connects there it forks a helper process, which calls [`serve`]. The two then speak
//! in [`Order`]s and [`Report`]s.

mod daemon;
mod gate;
mod library;
mod service;
mod strangers;
mod worlds;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use pmi::exchange::{Alert, Answer, Question, Ticket};
use pmi::{Bytes, Host, Process, Rank, World};
use serde::{Deserialize, Serialize};

pub use daemon::{frame, unframe};
pub use service::serve;

/// What the helper is started with.
pub struct Setup {
    /// What the names of the job's worlds begin with. Only those who know it are served.
    pub job: String,
    pub host: Host,
    /// By host. This host's is the name that it gives itself.
    pub host_names: Vec<String>,
    /// To be made, for all files of libpmix and of Open MPI.
    pub folder: PathBuf,
    /// The helper's whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Lists the job's processes, so that the server can be the libpmix that they have loaded.
    pub processes: Box<dyn FnOnce() -> Vec<u32>>,
}

/// What the daemon tells the helper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Worlds come in the order of their birth.
    World(World),
    Answer(u64, Answer),
    /// Answered by [`Report::Fetched`], once the process has committed its data.
    Fetch(Ticket, Process),
    Alert(Alert),
}

/// What the helper tells the daemon.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The server runs, on this library.
    Serving(String),
    Initialized(Process),
    Finalized(Process),
    Aborted {
        process: Process,
        code: i32,
        text: Option<Bytes>,
    },
    /// A while ago, its program ended without finalizing.
    Lost(Process),
    /// Answered by [`Order::Answer`] with the same number.
    Ask(u64, Question),
    Fetched(Ticket, Answer),
    Alert(Alert),
    /// The service cannot go on.
    Failed(String),
}

/// The event that says that a process has ended without finalizing.
pub fn failure_of(process: Process) -> Alert {
    Alert {
        code: library::status::ENDED_UNFINALIZED,
        source: process,
        details: Vec::new(),
    }
}

/// The variables that lead a job's processes on `host` to the server at `address`.
///
/// libpmix would say what to set, but is not loaded yet. These suit versions 3 to 6.
pub fn job_variables(
    job: &str,
    host: Host,
    address: Option<SocketAddr>,
) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        ("PMIX_SECURITY_MODE", "native".into()),
        // The one store that all versions share.
        ("PMIX_GDS_MODULE", "hash".into()),
    ];
    if let Some(address) = address {
        let uri = format!("{}.{host};tcp4://{address}", server_name(job));
        let names = ["PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3"];
        variables.extend(names.map(|name| (name, uri.clone())));
    }
    variables
}

/// The variables that tell a process who it is.
pub fn rank_variables(world: &World, rank: Rank) -> [(&'static str, String); 2] {
    [
        ("PMIX_NAMESPACE", world.name.clone()),
        ("PMIX_RANK", rank.to_string()),
    ]
}

/// Worlds are numbered from 1.
fn server_name(job: &str) -> String {
    format!("{job}@0")
}
