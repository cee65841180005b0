//! Reads what a program needs without running it, and says whether this host has that.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use elf::endian::AnyEndian;
use elf::gnu_symver::VerNeedIterator;
use elf::string_table::StringTable;
use elf::{ElfStream, abi};
use wire::control::{Needs, PmixUse};

/// Linux reads no more than this of a `#!` line.
const HEAD_LEN: u32 = 256;

/// The section that our Rust crate puts in a program.
const RUST_MARK: &str = ".mpiproxy";

const MACHINES: [(u16, &str); 8] = [
    (abi::EM_X86_64, "x86_64"),
    (abi::EM_AARCH64, "aarch64"),
    (abi::EM_386, "x86"),
    (abi::EM_ARM, "arm"),
    (abi::EM_RISCV, "riscv64"),
    (abi::EM_PPC64, "powerpc64"),
    (abi::EM_S390, "s390x"),
    (258, "loongarch64"),
];

#[derive(Debug, Default)]
pub struct Inspection {
    pub needs: Needs,
    /// The shared libraries that it names.
    pub libraries: Vec<OsString>,
}

/// A file's length, and the hash that names it.
pub fn hash(path: &Path) -> io::Result<(u64, [u8; 32])> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(path)?)?;
    Ok((hasher.count(), hasher.finalize().into()))
}

/// A file of unknown form needs nothing: exec will judge it.
pub fn inspect(path: &Path) -> io::Result<Inspection> {
    let file = File::open(path)?;
    let mut head = Vec::with_capacity(HEAD_LEN as usize);
    (&file).take(HEAD_LEN.into()).read_to_end(&mut head)?;
    if head.starts_with(&abi::ELFMAGIC) {
        return Ok(inspect_elf(file).unwrap_or_default());
    }
    Ok(Inspection {
        needs: script_needs(&head),
        libraries: Vec::new(),
    })
}

fn script_needs(head: &[u8]) -> Needs {
    let line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let Some(line) = line.strip_prefix(b"#!") else {
        return Needs {
            shell: !head.contains(&0),
            ..Needs::default()
        };
    };
    let words = line.split(|byte| b" \t".contains(byte));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let command = match words[..] {
        [env, name] if env.ends_with(b"/env") && !name.starts_with(b"-") => Some(name),
        _ => None,
    };
    Needs {
        interpreter: words.first().copied().map(text),
        command: command.map(text),
        ..Needs::default()
    }
}

fn inspect_elf(file: File) -> Result<Inspection, elf::ParseError> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file)?;
    let mut found = Inspection::default();
    found.needs.machine = Some(elf.ehdr.e_machine);
    let mut segments = elf.segments().iter().copied();
    if let Some(segment) = segments.find(|segment| segment.p_type == abi::PT_INTERP) {
        let name = StringTable::new(elf.segment_data(&segment)?).get_raw(0)?;
        found.needs.interpreter = Some(text(name));
    }

    if let Ok(Some(_)) = elf.section_header_by_name(RUST_MARK) {
        found.needs.pmix = PmixUse::Never;
    }
    let sections = elf.section_headers().clone();
    let section = |kind| sections.iter().find(|section| section.sh_type == kind);
    let strings = section(abi::SHT_DYNAMIC).and_then(|own| sections.get(own.sh_link as usize));
    let Some(strings) = strings else {
        return Ok(found);
    };
    let strings = elf.section_data(strings)?.0.to_vec();
    let strings = StringTable::new(&strings);
    for entry in elf.dynamic()?.into_iter().flatten() {
        if entry.d_tag == abi::DT_NEEDED {
            let name = strings.get_raw(entry.d_val().try_into()?)?;
            found.needs.pmix = pmix_use_of(name).unwrap_or(found.needs.pmix);
            found.libraries.push(text(name));
        }
    }
    if let Some(section) = section(abi::SHT_GNU_VERNEED) {
        let (endian, class) = (elf.ehdr.endianness, elf.ehdr.class);
        let data = elf.section_data(section)?.0;
        found.needs.glibc = VerNeedIterator::new(endian, class, section.sh_info.into(), 0, data)
            .flat_map(|(_, versions)| versions)
            .filter(|version| version.vna_flags & abi::VER_FLG_WEAK == 0)
            .filter_map(|version| strings.get(version.vna_name as usize).ok())
            .filter_map(|name| parse_version(name.strip_prefix("GLIBC_")?))
            .max();
    }
    Ok(found)
}

fn pmix_use_of(library: &[u8]) -> Option<PmixUse> {
    // Since Open MPI 3 that is the version of its C and Fortran libraries alike.
    let is_open_mpi = library.starts_with(b"libmpi") && library.ends_with(b".so.40");
    let is_ours = library == crate::library::SONAME.as_bytes();
    (is_ours.then_some(PmixUse::Never)).or(is_open_mpi.then_some(PmixUse::Surely))
}

fn text(bytes: &[u8]) -> OsString {
    OsString::from_vec(bytes.to_vec())
}

fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

fn machine_name(machine: u16) -> &'static str {
    let known = MACHINES.iter().find(|(code, _)| *code == machine);
    known.map_or("an unknown architecture", |(_, name)| name)
}

/// Whether this host's CPUs run code for ELF's `machine`.
pub fn runs_here(machine: u16) -> bool {
    let (built_for, here) = (machine_name(machine), std::env::consts::ARCH);
    built_for == here || matches!((built_for, here), ("x86", "x86_64") | ("arm", "aarch64"))
}

/// Says what this host lacks, as the end of a sentence about the file. `is_command` looks a name up.
pub(super) fn check(
    needs: &Needs,
    directory: &Path,
    is_command: impl Fn(&OsString) -> bool,
) -> Result<(), String> {
    if let Some(machine) = needs.machine.filter(|&machine| !runs_here(machine)) {
        let (built_for, here) = (machine_name(machine), std::env::consts::ARCH);
        return Err(format!(
            "is built for {built_for}, but this host is {here}; build it for {here}"
        ));
    }
    let here = crate::keeper::glibc_version().and_then(parse_version);
    if let (Some(wanted), Some(here)) = (needs.glibc, here)
        && wanted > here
    {
        return Err(format!(
            "needs glibc {}.{}, but this host has {}.{}; build it on the oldest host",
            wanted.0, wanted.1, here.0, here.1
        ));
    }
    let interpreter = needs.interpreter.as_ref();
    let missing = interpreter.filter(|path| !directory.join(path).exists());
    match missing.or(needs.command.as_ref().filter(|name| !is_command(name))) {
        Some(name) if name.as_encoded_bytes().ends_with(b"\r") => Err(
            "has Windows line ends, which spoil its #! line; convert it with dos2unix".to_owned(),
        ),
        Some(name) => Err(format!(
            "needs the interpreter {}, which this host lacks; install it there",
            name.display()
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(needs: &Needs) -> String {
        check(needs, Path::new("/"), |_| false).unwrap_err()
    }

    #[test]
    fn this_very_program_suits_this_host() {
        let found = inspect(&std::env::current_exe().unwrap()).unwrap();

        assert!(found.libraries.contains(&"libc.so.6".into()));
        assert!(found.needs.glibc >= Some((2, 17)) && found.needs.interpreter.is_some());
        assert_eq!(check(&found.needs, Path::new("/"), |_| false), Ok(()));
    }

    #[test]
    fn a_glibc_from_the_future_is_named() {
        let needs = Needs {
            glibc: Some((2, 100)),
            ..Needs::default()
        };
        assert!(complaint(&needs).contains("needs glibc 2.100"));
    }

    #[test]
    fn what_a_script_lacks_is_named() {
        let through_env = script_needs(b"#! /usr/bin/env  python9\nprint()");
        assert!(complaint(&through_env).contains("interpreter python9,"));
        assert!(complaint(&script_needs(b"#!/no/such -x\n")).contains("/no/such,"));
        assert!(complaint(&script_needs(b"#!/bin/sh\r\n")).contains("Windows line ends"));
    }
}
