//! The system's compiler, with the flags that find our header and library.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use mpiproxy::folders::CannotWrite;
use mpiproxy::library::SONAME;

use super::prefix::HEADER;
use super::{Error, Prefix, name_for};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// The language of a source file, by the endings that GCC knows.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "c" => Some(Self::C),
            "cpp" | "cc" | "cxx" | "c++" | "C" => Some(Self::Cxx),
            _ => None,
        }
    }

    /// Names another compiler. It is not `CC`, which builds set to the wrapper itself.
    fn variable(self) -> &'static str {
        match self {
            Self::C => "MPIPROXY_CC",
            Self::Cxx => "MPIPROXY_CXX",
        }
    }

    fn default_compiler(self) -> &'static str {
        match self {
            Self::C => "cc",
            Self::Cxx => "c++",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Compiler {
    language: Language,
    /// The program and its own flags: `ccache gcc` is a compiler too.
    words: Vec<OsString>,
    prefix: Prefix,
}

impl Compiler {
    /// The user's compiler for `language`.
    pub fn new(language: Language) -> Result<Self, Error> {
        let chosen = env::var_os(language.variable()).unwrap_or_default();
        let words = shlex::bytes::split(chosen.as_bytes());
        let words = words.ok_or(Error::Quoting(language.variable()))?;
        let mut words: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
        if words.is_empty() {
            words.push(language.default_compiler().into());
        }
        Ok(Self {
            language,
            words,
            prefix: Prefix::ensure()?,
        })
    }

    pub fn prefix(&self) -> &Prefix {
        &self.prefix
    }

    pub fn words(&self) -> &[OsString] {
        &self.words
    }

    pub fn compile_flags(&self) -> Vec<OsString> {
        vec![joined("-I", &self.prefix.include())]
    }

    pub fn link_flags(&self) -> Result<Vec<OsString>, Error> {
        if let Some(stand_in) = self.foreign_library()? {
            return Ok(vec![joined("-L", &stand_in), "-lmpi_abi".into()]);
        }
        let lib = self.prefix.lib();
        let mut flags = vec![joined("-L", &lib)];
        if lib.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker".into(), joined("-rpath=", &lib)]);
        } else {
            flags.push(joined("-Wl,-rpath,", &lib));
        }
        // RUNPATH rather than RPATH, so that the daemon's LD_LIBRARY_PATH wins.
        flags.extend(["-Wl,--enable-new-dtags".into(), "-lmpi_abi".into()]);
        Ok(flags)
    }

    /// The compiler with none of our flags.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// Explains why [`Compiler::command`] did not start.
    pub fn missing(&self, cause: io::Error) -> Error {
        Error::NoCompiler {
            command: self.words[0].clone(),
            variable: self.language.variable(),
            cause,
        }
    }

    /// For a cross compiler, a folder with a library that has our symbols and no code. Linking
    /// needs no more, and the program later loads the copy that its host's daemon carries.
    fn foreign_library(&self) -> Result<Option<PathBuf>, Error> {
        if self.words == [self.language.default_compiler()] {
            return Ok(None);
        }
        let answer = self.command().arg("-dumpmachine").output();
        let answer = answer.map_err(|cause| self.missing(cause))?;
        let target = String::from_utf8_lossy(&answer.stdout);
        if !answer.status.success() || target.starts_with(env::consts::ARCH) {
            return Ok(None);
        }

        let name = name_for([&target, HEADER]);
        let folder = self.prefix.lib().join(&name);
        let library = folder.join("libmpi_abi.so");
        if !library.exists() {
            let source = format!("lib/{name}/symbols.c");
            self.prefix.put(&source, empty_functions().as_bytes())?;
            self.build_library(&self.prefix.root().join(source), &library)?;
        }
        Ok(Some(folder))
    }

    fn build_library(&self, source: &Path, library: &Path) -> Result<(), Error> {
        let draft = library.with_extension(std::process::id().to_string());
        let mut command = self.command();
        command
            .args(["-shared", "-nostdlib", &format!("-Wl,-soname,{SONAME}")])
            .args(["-x", "c"])
            .args([source, Path::new("-o"), &draft]);
        if !command.status().map_err(|e| self.missing(e))?.success() {
            return Err(Error::Failed(source.to_owned()));
        }
        Ok(fs::rename(draft, library).map_err(CannotWrite::at(library))?)
    }
}

/// C that defines every function which the header declares.
fn empty_functions() -> String {
    let names: BTreeSet<&str> = HEADER
        .lines()
        .filter(|line| !line.starts_with(['#', ' ', '/']) && !line.starts_with("typedef"))
        .filter_map(|line| line.split_once('(')?.0.split_whitespace().last())
        .filter(|name| name.contains("MPI_"))
        .collect();
    let definition = |name| format!("void {name}(void) {{}}\n");
    names.into_iter().map(definition).collect()
}

fn joined(flag: &str, path: &Path) -> OsString {
    [OsStr::new(flag), path.as_os_str()].into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stand_in_library_has_every_form_of_a_function() {
        let source = empty_functions();
        for name in ["MPI_Send", "PMPI_Send", "MPI_Send_c", "MPI_Wtime"] {
            assert!(source.contains(&format!("void {name}(void)")), "{name}");
        }
    }
}
