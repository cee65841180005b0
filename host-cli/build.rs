//! Renders `mpi.h` now, so that `mpihost` need not load the whole table of functions at each start.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("mpi.h"), mpi_table::header()).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=build.rs");
}
