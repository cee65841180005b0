//! Turns the table of functions into exported symbols, and names the library as the ABI requires.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), mpi_table::rust_constants())?;
    for (section, source) in mpi_table::rust_exports() {
        fs::write(out.join(section).with_extension("rs"), source)?;
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // The library's timer thread outlives any `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
