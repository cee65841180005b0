//! The calls that exist only so that programs load.

use std::sync::Once;

use mpi::error;

use super::{code, handler};
use crate::entry::{self, Subject};

exports!("missing");

fn refuse(name: &'static str, subject: Subject, chapter: &str) -> i32 {
    let error = error!(
        UnsupportedOperation,
        "mpiproxy's library lacks this chapter of MPI ({chapter}); \
         the program runs under `mpihost exec` when linked to MPICH or Open MPI"
    );
    // Errors on files are returned by default, and many programs never look: they would end well,
    // having written nothing.
    if matches!(subject, Subject::File) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| handler::print(&code::describe(name, &error)));
    }
    entry::anytime(name, subject, &|| Err(error.clone()))
}
