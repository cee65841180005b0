//! The folder that looks like an MPI installation: `bin`, `include` and `lib`.
//!
//! Each installed `mpihost` has one in the user's cache. Its path outlasts upgrades, because it
//! ends up in shell profiles, build folders and the RUNPATH of programs.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use mpiproxy::folders::{self, CannotWrite, write_atomically};
use mpiproxy::library;

use super::{Error, Language, name_for, stamp};

pub(super) const HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi.h"));

/// What `mpihost` does when it is called by another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Launcher,
    Wrapper(Language),
}

impl Tool {
    /// The contents of `bin`.
    pub const NAMES: [(&str, Self); 6] = [
        ("mpiexec", Self::Launcher),
        ("mpirun", Self::Launcher),
        ("mpicc", Self::Wrapper(Language::C)),
        ("mpicxx", Self::Wrapper(Language::Cxx)),
        ("mpic++", Self::Wrapper(Language::Cxx)),
        // Meson tries every name, and would find another MPI's wrapper under a missing one.
        ("mpiCC", Self::Wrapper(Language::Cxx)),
    ];

    pub fn called(path: &Path) -> Option<Self> {
        let called = path.file_name()?;
        let known = Self::NAMES.iter().find(|(name, _)| called == *name);
        known.map(|&(_, tool)| tool)
    }
}

#[derive(Clone, Debug)]
pub struct Prefix {
    root: PathBuf,
}

impl Prefix {
    /// Returns this installation's prefix, complete and up to date.
    pub fn ensure() -> Result<Self, Error> {
        let program = env::current_exe().map_err(Error::OwnPath)?;
        let current = stamp(&program).map_err(Error::OwnPath)?;
        let root = folders::cache()?.join("prefix").join(name_for([&program]));
        let prefix = Self { root };

        let marker = prefix.root.join("made-by");
        // Cache cleaners remove single files too.
        let is_whole = prefix.include().join("mpi.h").exists()
            && prefix.lib().join("libmpi_abi.so").exists()
            && prefix.root.join("bin/mpiexec").exists();
        if !is_whole || !fs::read(&marker).is_ok_and(|made_by| made_by == current.as_bytes()) {
            prefix.fill(&program)?;
            write_atomically(&marker, current.as_bytes(), 0o644)?;
        }
        Ok(prefix)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn include(&self) -> PathBuf {
        self.root.join("include")
    }

    pub fn lib(&self) -> PathBuf {
        self.root.join("lib")
    }

    /// Writes a file under the prefix, unless it is there already: a new date would make builds
    /// that depend on it start over.
    pub fn put(&self, path: &str, bytes: &[u8]) -> Result<(), CannotWrite> {
        let path = self.root.join(path);
        if fs::read(&path).is_ok_and(|found| found == bytes) {
            return Ok(());
        }
        write_atomically(&path, bytes, 0o644)
    }

    /// Every step is atomic, since `make -j` starts many wrappers at once.
    fn fill(&self, program: &Path) -> Result<(), CannotWrite> {
        self.put("include/mpi.h", HEADER.as_bytes())?;
        self.put(&format!("lib/{}", library::SONAME), library::BYTES)?;
        self.link("lib/libmpi_abi.so", Path::new(library::SONAME))?;
        // CMake looks for mpi-c and mpi-cxx; old Mesons prefer ompi-c and ompi-cxx to `mpicc`.
        for package in ["mpiproxy", "mpi", "mpi-c", "mpi-cxx", "ompi-c", "ompi-cxx"] {
            let path = format!("lib/pkgconfig/{package}.pc");
            self.put(&path, self.pkg_config().as_bytes())?;
        }
        Tool::NAMES
            .iter()
            .try_for_each(|(name, _)| self.link(&format!("bin/{name}"), program))
    }

    /// A link's target follows from the prefix's own name, so one that exists is right.
    fn link(&self, path: &str, target: &Path) -> Result<(), CannotWrite> {
        let path = self.root.join(path);
        let folder = path.parent().unwrap_or(&self.root);
        match folders::create_private(folder).and_then(|()| symlink(target, &path)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            result => result.map_err(CannotWrite::at(&path)),
        }
    }

    fn pkg_config(&self) -> String {
        let root = self.root.to_string_lossy().replace(' ', "\\ ");
        let version = env!("CARGO_PKG_VERSION");
        format!(
            "prefix={root}\n\
             includedir=${{prefix}}/include\n\
             libdir=${{prefix}}/lib\n\
             \n\
             Name: mpiproxy\n\
             Description: MPI library with the standard ABI\n\
             Version: {version}\n\
             Cflags: -I${{includedir}}\n\
             Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -Wl,--enable-new-dtags -lmpi_abi\n"
        )
    }
}
