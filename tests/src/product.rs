//! Finds the checkout and the programs under test.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use crate::Cmd;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the package is inside the workspace")
}

/// Cargo's target folder.
pub fn target_folder() -> PathBuf {
    profile_folder()
        .parent()
        .expect("a profile has a target folder")
        .to_owned()
}

/// The folder of the profile that built the running test, such as `target/debug`.
fn profile_folder() -> PathBuf {
    let mut folder = env::current_exe().expect("cannot find the running test");
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}

/// Cargo at the root of the checkout, as if typed there.
pub fn cargo() -> Cmd {
    // Build scripts watch the variables that Cargo sets for a test, and would all run again.
    let inherited = env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
    });
    inherited
        .fold(Cmd::new(env!("CARGO")), Cmd::env_remove)
        .current_dir(repository())
        .timeout(Duration::from_secs(30 * 60))
}

/// The path of `mpihost` or `mpiproxy`: in the folder that `MPIPROXY_TEST_BIN` names, or else
/// freshly built, since `cargo test` does not build other packages' programs.
pub fn binary(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("MPIPROXY_TEST_BIN").map_or_else(build, PathBuf::from));
    FOLDER.join(name)
}

fn build() -> PathBuf {
    let folder = profile_folder();
    cargo()
        .args(["build", "--bins", "-p", "mpihost", "-p", "mpiproxy"])
        .args(folder.ends_with("release").then_some("--release"))
        .arg("--target-dir")
        .arg(target_folder())
        .succeeds();
    folder
}
