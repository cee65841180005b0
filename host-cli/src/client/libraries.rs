//! Finds the shared libraries that a program would load on this machine.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mpiproxy::files::inspect::{self, Inspection};
use wire::control::Needs;

/// The parts of the C library, which fit only the host's own loader, and what belongs to the
/// host's drivers.
const HOSTS_OWN: [&str; 16] = [
    "ld-",
    "ld64.so",
    "libBrokenLocale.so",
    "libanl.so",
    "libc.so",
    "libc.musl",
    "libcuda.so",
    "libdl.so",
    "libm.so",
    "libmvec.so",
    "libnss_",
    "libnvidia-",
    "libpthread.so",
    "libresolv.so",
    "librt.so",
    "libutil.so",
];

fn is_shippable(name: &OsStr) -> bool {
    let is_hosts_own = |prefix: &&str| name.as_bytes().starts_with(prefix.as_bytes());
    name != mpiproxy::library::SONAME && !HOSTS_OWN.iter().any(is_hosts_own)
}

/// A library that is not found here is left for the hosts to have.
pub fn find(
    program: &Path,
    found: &Inspection,
    search_path: Option<&OsString>,
) -> Vec<(PathBuf, Needs)> {
    let mut pending = found.libraries.clone();
    if !pending.iter().any(|name| is_shippable(name)) {
        return Vec::new();
    }
    let paths = ask_loader(program, &found.needs, search_path).unwrap_or_default();
    // The loader also lists what only our own library needs, so follow the names.
    let (mut seen, mut libraries) = (HashSet::new(), Vec::new());
    while let Some(name) = pending.pop() {
        if is_shippable(&name)
            && let Some(path) = paths.get(&name)
            && seen.insert(name)
            && let Ok(library) = inspect::inspect(path)
        {
            pending.extend(library.libraries);
            libraries.push((path.clone(), library.needs));
        }
    }
    libraries
}

/// Has the program's loader list what it would load, as `ldd` does. None of the program runs.
fn ask_loader(
    program: &Path,
    needs: &Needs,
    search_path: Option<&OsString>,
) -> Option<HashMap<OsString, PathBuf>> {
    needs
        .machine
        .filter(|&machine| inspect::runs_here(machine))?;
    let mut loader = Command::new(needs.interpreter.as_ref()?);
    // With the variable glibc goes on past a missing library, which with `--list` it does not.
    match needs.glibc {
        Some(_) => loader.env_clear().env("LD_TRACE_LOADED_OBJECTS", "1"),
        None => loader.env_clear().arg("--list"),
    };
    loader.envs(search_path.map(|value| ("LD_LIBRARY_PATH", value)));
    // $ORIGIN is where the file really is.
    loader.arg(program.canonicalize().ok()?);
    let listing = loader.stdin(Stdio::null()).output().ok()?.stdout;
    Some(
        listing
            .split(|&byte| byte == b'\n')
            .filter_map(parse_line)
            .collect(),
    )
}

/// A line reads `NAME => PATH (0xADDRESS)`, or `NAME (0xADDRESS)` for one in the current directory.
fn parse_line(line: &[u8]) -> Option<(OsString, PathBuf)> {
    let line = line.trim_ascii_start();
    let line = &line[..line.windows(4).rposition(|window| window == b" (0x")?];
    let (name, path) = match line.windows(4).position(|window| window == b" => ") {
        Some(arrow) => (&line[..arrow], &line[arrow + 4..]),
        None => (line, line),
    };
    let path = std::path::absolute(OsStr::from_bytes(path)).ok()?;
    Some((OsStr::from_bytes(name).to_owned(), path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_may_hold_spaces_and_missing_libraries() {
        let found = parse_line(b"\tlibx.so.1 => /my (old) libs/libx.so.1 (0x00007f)");
        assert_eq!(
            found,
            Some(("libx.so.1".into(), "/my (old) libs/libx.so.1".into()))
        );
        assert_eq!(parse_line(b"\tliby.so => not found"), None);
    }
}
