//! The table of MPI functions and constants, and what is made from it: `mpi.h`, the exported
//! symbols of the C library, and the list of missing calls.
//!
//! The table is `constants.txt` and the files in `calls/`, whose notation [`calls`] describes.

pub mod calls;
mod class;
mod constants;
mod exports;
mod header;

pub use class::Class;
pub use constants::{Constant, constants};
pub use exports::{rust_constants, rust_exports};
pub use header::header;

/// The kinds of handle, as in `MPI_Comm`.
const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

/// The calls that raise `MPI_ERR_UNSUPPORTED_OPERATION`, as the Markdown table in the manual.
pub fn missing_calls() -> String {
    let mut table = String::from("| Chapter | Calls |\n|---|---|\n");
    for section in calls::sections() {
        if let Some(chapter) = section.missing_chapter() {
            let calls = section
                .calls
                .iter()
                .filter(|call| !call.name.ends_with("_c"));
            let names: Vec<_> = calls.map(|call| format!("`MPI_{}`", call.name)).collect();
            table += &format!("| {chapter} | {} |\n", names.join(", "));
        }
    }
    table
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_exactly_the_missing_calls() {
        let table = super::missing_calls();
        let manual = include_str!("../../../docs/library.md");
        assert!(
            manual.contains(&format!("\n{table}\n")),
            "docs/library.md needs this table:\n{table}"
        );
    }
}
