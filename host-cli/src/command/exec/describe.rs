//! Turns the flags into the client library's description of a job, all but its ranks.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use mpihost::client::{Job, Output, Program};
use mpihost::toolchain::{self, Language};

use super::arguments::{Arguments, JobOptions, time_limit};
use super::grammar::split_pair;
use crate::command::Usage;

type Variables = Vec<(OsString, OsString)>;

/// Describes the job, and compiles its source files unless this is a dry run.
pub fn job(programs: &[Arguments]) -> Result<Job> {
    let first = &programs[0];
    let options = &first.job;
    let shared = shared_variables(first)?;
    let programs = programs.iter().map(|own| program(own, first, &shared));

    let mut job = Job::new(programs.collect::<Result<_>>()?, Vec::new());
    if options.genvnone || !options.genvlist.is_empty() {
        job.environment.clear();
    }
    job.binding = options.bind_to.unwrap_or_default();
    job.stdin = options.stdin;
    job.output = output(options);
    job.timeout = timeout(options)?;
    job.stage.clone_from(&options.stage);
    job.fan_out = options.fan_out;
    job.trace_pmi = options.trace_pmi;
    job.forward_signals = true;
    job.master = options.master;
    job.detach = options.detach;
    job.keep_going = options.keep_going;
    Ok(job)
}

/// The first program's directory and search path also serve those that give none.
fn program(own: &Arguments, first: &Arguments, shared: &Variables) -> Result<Program> {
    let directory = own.program.wdir.as_ref().or(first.program.wdir.as_ref());
    let path = own.program.path.as_ref().or(first.program.path.as_ref());
    let search_path = path.into_iter().flat_map(env::split_paths);
    let search_path = search_path.map(|folder| std::path::absolute(Path::new(".").join(folder)));
    let search_path: Vec<PathBuf> = search_path.collect::<Result<_, _>>()?;

    let given = Path::new(&own.command[0]);
    let command = match Language::of(given) {
        _ if first.job.dry_run => given.to_owned(),
        Some(language) => toolchain::compile_cached(given, language)?,
        None => found_here(given, &search_path).unwrap_or_else(|| given.to_owned()),
    };
    Ok(Program {
        command: command.into(),
        args: own.command[1..].to_vec(),
        env: [
            shared.clone(),
            exported(&own.program.export)?,
            pairs("-env", "", &own.program.env)?,
        ]
        .concat(),
        directory: directory.cloned(),
        search_path,
    })
}

/// Like other launchers, we take `a.out` for `./a.out` when it names nothing else.
fn found_here(name: &Path, search_path: &[PathBuf]) -> Option<PathBuf> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        return None;
    }
    let here = toolchain::find_program(&Path::new(".").join(name))?;
    let elsewhere = search_path.iter().any(|folder| folder.join(name).exists())
        || toolchain::find_program(name).is_some();
    (!elsewhere).then_some(here)
}

/// What `-genvlist`, `--mca` and `-genv` set for every program, and the first program's `-x`.
fn shared_variables(first: &Arguments) -> Result<Variables> {
    let options = &first.job;
    let mut variables: Variables = options.genvlist.iter().filter_map(inherited).collect();
    variables.extend(pairs("--mca", "OMPI_MCA_", &options.mca)?);
    variables.extend(pairs("-genv", "", &options.genv)?);
    variables.extend(exported(&first.program.export)?);
    Ok(variables)
}

fn exported(words: &[OsString]) -> Result<Variables> {
    let mut variables = Vec::new();
    for word in words {
        match split_pair(word.as_bytes()) {
            Some((name, value)) => {
                let pair = [name, value].map(|part| OsStr::from_bytes(part).to_owned());
                variables.extend(pairs("-x", "", &pair)?);
            }
            None => variables.extend(inherited(word)),
        }
    }
    Ok(variables)
}

fn inherited(name: &OsString) -> Option<(OsString, OsString)> {
    Some((name.clone(), env::var_os(name)?))
}

/// Pairs up the names and values that `flag` gathered.
fn pairs(flag: &str, prefix: &str, words: &[OsString]) -> Result<Variables, Usage> {
    let pair = |pair: &[OsString]| {
        if pair[0].is_empty() {
            return Err(Usage(format!("{flag} needs the name of a variable")));
        }
        let name = [OsStr::new(prefix), &pair[0]].into_iter().collect();
        Ok((name, pair[1].clone()))
    };
    words.chunks_exact(2).map(pair).collect()
}

fn output(options: &JobOptions) -> Output {
    let in_folder = |stream: &str| {
        let folder = options.output_filename.as_ref()?.as_os_str().as_bytes();
        let escaped = folder.split(|&byte| byte == b'%').collect::<Vec<_>>();
        let folder = PathBuf::from(OsString::from_vec(escaped.join(b"%%".as_slice())));
        Some(folder.join("rank.%r").join(stream))
    };
    let pattern = |given: &Option<PathBuf>, stream| given.clone().or_else(|| in_folder(stream));
    Output {
        tag: options.tag_output,
        stdout_pattern: pattern(&options.outfile_pattern, "stdout"),
        stderr_pattern: pattern(&options.errfile_pattern, "stderr"),
    }
}

fn timeout(options: &JobOptions) -> Result<Option<Duration>, Usage> {
    let limit = match (options.timeout, env::var("MPIEXEC_TIMEOUT")) {
        (Some(limit), _) => limit,
        (None, Ok(text)) if !text.is_empty() => time_limit(&text)
            .map_err(|remedy| Usage(format!("MPIEXEC_TIMEOUT is {text:?}; {remedy}")))?,
        _ => Duration::ZERO,
    };
    Ok(Some(limit).filter(|limit| !limit.is_zero()))
}
