//! Compiles a source file that was given as a job's program, and keeps the result.
//!
//! Beside each program lies a record of the files that made it: the source, every header, the
//! compiler and the library. It is compiled again as soon as one of them changes.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, io};

use mpiproxy::folders::{self, CannotWrite};
use mpiproxy::library::SONAME;

use super::{Compiler, Error, Language, find_program, name_for, stamp};

/// How many compiled programs are kept.
const KEPT: usize = 100;

/// Variables by which compilers find other headers and libraries.
const SEARCH_VARIABLES: [&str; 4] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
];

/// Returns a program made from `source`, named after it. The compiler's messages go to stderr.
pub fn compile_cached(source: &Path, language: Language) -> Result<PathBuf, Error> {
    let found = File::open(source).and_then(|_| std::path::absolute(source));
    let absolute = found.map_err(|cause| Error::NoSource {
        file: source.to_owned(),
        cause,
    })?;
    let compiler = Compiler::new(language)?;
    let tools = compiler.words().iter().map(Path::new);
    let mut tools: Vec<PathBuf> = tools.filter_map(find_program).collect();
    tools.push(compiler.prefix().lib().join(SONAME));

    let mut identity = vec![absolute.clone().into_os_string()];
    identity.extend_from_slice(compiler.words());
    identity.extend(tools.iter().map(OsString::from));
    identity.extend(SEARCH_VARIABLES.map(|name| env::var_os(name).unwrap_or_default()));
    let shelf = folders::cache()?.join("compiled");
    let folder = shelf.join(name_for(identity));
    let build = Build {
        program: folder
            .join("bin")
            .join(source.file_stem().unwrap_or_default()),
        record: folder.join("record"),
        folder,
    };

    if !build.is_current() {
        let _lock = build.lock().map_err(CannotWrite::at(&build.folder))?;
        // Another job may have compiled it while we waited.
        if !build.is_current() {
            build.run(&compiler, source, tools)?;
            // A full shelf is no reason to stop the job.
            let _ = discard_oldest(&shelf);
        }
    }
    Ok(build.program)
}

/// One source file's place in the cache.
struct Build {
    folder: PathBuf,
    program: PathBuf,
    /// Paths and their stamps in turn, each ended by a zero byte.
    record: PathBuf,
}

impl Build {
    fn is_current(&self) -> bool {
        let record = fs::read(&self.record).unwrap_or_default();
        let fields: Vec<_> = record.split(|&byte| byte == 0).collect();
        let unchanged = |pair: &[&[u8]]| {
            stamp(Path::new(OsStr::from_bytes(pair[0]))).is_ok_and(|now| now.as_bytes() == pair[1])
        };
        fields.len() > 1 && fields.chunks_exact(2).all(unchanged)
    }

    fn lock(&self) -> io::Result<File> {
        folders::create_private(&self.folder.join("bin"))?;
        let lock = File::create(self.folder.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn run(&self, compiler: &Compiler, source: &Path, tools: Vec<PathBuf>) -> Result<(), Error> {
        let (draft, rule) = (self.folder.join("draft"), self.folder.join("rule"));
        // Dated by the file system's clock, like the inputs.
        let started = File::create(&rule).and_then(|file| file.metadata());
        let started = changed_at(&started.map_err(CannotWrite::at(&rule))?);

        let mut command = compiler.command();
        command
            .args(compiler.compile_flags())
            .args(["-O2", "-g", "-pthread", "-MD", "-MT", "program", "-MF"])
            .args([&rule, Path::new("-o"), &draft])
            .arg(Path::new(".").join(source))
            .args(compiler.link_flags()?)
            .arg("-lm")
            .stdin(Stdio::null())
            .stdout(io::stderr());
        if !command.status().map_err(|e| compiler.missing(e))?.success() {
            return Err(Error::Failed(source.to_owned()));
        }
        fs::rename(&draft, &self.program).map_err(CannotWrite::at(&self.program))?;

        let mut inputs = prerequisites(&fs::read(&rule).unwrap_or_default());
        // A file that was saved while the compiler ran may be newer than what it read.
        let saved_meanwhile = |input: &PathBuf| {
            let found = fs::metadata(input);
            found.is_ok_and(|found| changed_at(&found) > started)
        };
        if inputs.is_empty() || inputs.iter().any(saved_meanwhile) {
            return Ok(());
        }
        inputs.extend(tools);
        inputs.push(self.program.clone());
        if let Ok(record) = record_of(&inputs) {
            folders::write_atomically(&self.record, &record, 0o644)?;
        }
        Ok(())
    }
}

fn changed_at(file: &fs::Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

fn record_of(inputs: &[PathBuf]) -> io::Result<Vec<u8>> {
    let mut record = Vec::new();
    for input in inputs {
        let path = std::path::absolute(input)?;
        for field in [path.as_os_str().as_bytes(), stamp(input)?.as_bytes()] {
            record.extend_from_slice(field);
            record.push(0);
        }
    }
    Ok(record)
}

/// The files in the Make rule that `-MD` writes.
fn prerequisites(rule: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    let mut bytes = rule.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let literal = match (byte, bytes.peek()) {
            (b'\\', Some(b' ' | b'\t' | b'#')) | (b'$', Some(b'$')) => bytes.next(),
            (b'\\', Some(b'\n')) | (b' ' | b'\n', _) => None,
            _ => Some(byte),
        };
        match (literal, words.last_mut()) {
            (Some(byte), Some(word)) => word.push(byte),
            _ => words.push(Vec::new()),
        }
    }
    let files = words.into_iter().filter(|word| !word.is_empty()).skip(1);
    files.map(|word| OsString::from_vec(word).into()).collect()
}

fn discard_oldest(shelf: &Path) -> io::Result<()> {
    let mut builds = Vec::new();
    for entry in fs::read_dir(shelf)? {
        let entry = entry?;
        builds.push((entry.metadata()?.modified()?, entry.path()));
    }
    builds.sort_unstable();
    let mut surplus = builds.iter().rev().skip(KEPT);
    surplus.try_for_each(|(_, folder)| fs::remove_dir_all(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_names_in_a_rule_are_read_whole() {
        let rule = b"program: my\\ dir/a.c \\\n /usr/include/b\\#$$.h\n";
        let expected = ["my dir/a.c", "/usr/include/b#$.h"].map(PathBuf::from);
        assert_eq!(prerequisites(rule), expected);
    }
}
