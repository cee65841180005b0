//! `mpihost cc` and `c++`: runs the compiler with our flags, or tells a build tool what they are.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Result, bail};
use mpihost::toolchain::{Compiler, Language};

#[derive(clap::Args)]
#[command(after_help = "\
Questions, answered instead of compiling:
  -show              The whole command line
  -showme:compile    The flags for compiling; also :link, :incdirs, :libdirs, :libs and :version

The compiler is cc or c++, unless MPIPROXY_CC or MPIPROXY_CXX names another.")]
pub struct Arguments {
    /// Passed on to the compiler
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    args: Vec<OsString>,
}

/// With one of these the compiler stops before linking.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

pub fn run(language: Language, args: &[OsString]) -> Result<ExitCode> {
    if matches!(args, [only] if only == "--help" || only == "-h") {
        let name = if language == Language::C { "cc" } else { "c++" };
        <super::Cli as clap::Parser>::try_parse_from(["mpihost", name, "--help"])?;
    }
    let compiler = Compiler::new(language)?;
    let mut args = args.to_vec();
    let question = args.iter().position(|arg| question(arg).is_some());
    let Some(question) = question.map(|position| args.remove(position)) else {
        let args = with_our_flags(&compiler, &args, links(&args))?;
        let cause = compiler.command().args(args).exec();
        return Err(compiler.missing(cause).into());
    };

    let whole_line = |link| -> Result<_> {
        let args = with_our_flags(&compiler, &args, link)?;
        Ok([compiler.words(), &args].concat())
    };
    let answer = match self::question(&question).unwrap_or_default() {
        "show" | "showme" => whole_line(!stops_early(&args))?,
        "compile-info" | "compile_info" => whole_line(false)?,
        "link-info" | "link_info" => whole_line(true)?,
        "showme:command" => compiler.words().to_vec(),
        "showme:compile" | "show-compile-info" => compiler.compile_flags(),
        "showme:link" | "show-link-info" => compiler.link_flags()?,
        "showme:incdirs" => vec![compiler.prefix().include().into()],
        "showme:libdirs" => vec![compiler.prefix().lib().into()],
        "showme:libs" => vec!["mpi_abi".into()],
        "showme:version" => vec!["mpiproxy".into(), env!("CARGO_PKG_VERSION").into()],
        _ => bail!("unrecognized option {question:?}; --help lists the questions"),
    };
    let quoted: Vec<_> = answer.iter().map(|word| quote(word.as_bytes())).collect();
    io::stdout().write_all(&[&quoted.join(&b' ')[..], b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// What `arg` asks, if it is one of the probes of MPICH's or Open MPI's wrappers.
fn question(arg: &OsString) -> Option<&str> {
    let name = arg.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    let probes = [
        "show",
        "show-compile-info",
        "show-link-info",
        "compile-info",
        "compile_info",
        "link-info",
        "link_info",
    ];
    (name.starts_with("showme") || probes.contains(&name)).then_some(name)
}

fn with_our_flags(compiler: &Compiler, args: &[OsString], link: bool) -> Result<Vec<OsString>> {
    // Ours first: the user's folders may hold another MPI's header.
    let mut all = compiler.compile_flags();
    all.extend_from_slice(args);
    if link {
        all.extend(compiler.link_flags()?);
    }
    Ok(all)
}

fn stops_early(args: &[OsString]) -> bool {
    args.iter()
        .any(|arg| NO_LINK.iter().any(|flag| arg == flag))
}

/// Without an input, as in `mpicc -v`, our library would make the compiler try to link.
fn links(args: &[OsString]) -> bool {
    let is_input = |arg: &OsString| {
        let arg = arg.as_bytes();
        arg == b"-" || arg.starts_with(b"-l") || !arg.starts_with(b"-")
    };
    !stops_early(args) && args.iter().any(is_input)
}

/// Quotes a word for a shell. CMake wants the flag outside the quotes, and double ones.
fn quote(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let flags = [b"-I".as_slice(), b"-L", b"-Wl,"];
    let flag = flags.into_iter().find(|flag| word.starts_with(flag));
    let (flag, rest) = word.split_at(flag.map_or(0, <[u8]>::len));
    let mut quoted = [flag, b"\""].concat();
    for &byte in rest {
        if b"\"$\\`".contains(&byte) {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
