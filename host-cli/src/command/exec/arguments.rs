//! The flags of `mpihost exec`: the standard's, and those of Hydra and Open MPI that scripts use.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use mpihost::client::{Binding, DEFAULT_FAN_OUT, Stdin};
use mpihost::hosts::placement::Mapping;

use crate::command::{HostOptions, seconds};

/// The flags that are of no use once this command has returned.
const NEED_THE_CLIENT: [&str; 7] = [
    "local",
    "stdin",
    "tag_output",
    "stage",
    "output_filename",
    "outfile_pattern",
    "errfile_pattern",
];
/// The flags whose meaning FreeNOS's protocol cannot carry.
const NEED_A_KEY: [&str; 15] = [
    "env",
    "wdir",
    "path",
    "ppn",
    "map_by",
    "bind_to",
    "dry_run",
    "export",
    "genv",
    "genvlist",
    "genvnone",
    "mca",
    "trace_pmi",
    "fan_out",
    "dead_after",
];

/// One program, and the flags that were written before it.
#[derive(Debug, Args)]
#[command(
    args_override_self = true,
    after_help = "\
Flags take one dash or two. A lone `:` starts another program of the same job, with its own \
-n, -H, -env, -x, -wdir and -path. After `--` and the program, a `:` is an ordinary argument."
)]
pub struct Arguments {
    /// A path, a name that each host looks up, or a C or C++ source file; then its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub program: ProgramOptions,

    #[command(flatten)]
    pub hosts: HostOptions,

    #[command(flatten)]
    pub job: JobOptions,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Program")]
pub struct ProgramOptions {
    /// How many ranks [default: one for each slot, or 1 with several programs]
    #[arg(short = 'n', short_alias = 'c', long, value_name = "N", value_parser = count)]
    pub np: Option<u32>,

    /// Set a variable for this program
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub env: Vec<OsString>,

    /// Pass a variable on, even one that hosts normally keep for themselves
    #[arg(short = 'x', long, value_name = "NAME[=VALUE]")]
    pub export: Vec<OsString>,

    /// Start in this directory, which every host must have
    #[arg(long, alias = "wd", value_name = "DIR")]
    pub wdir: Option<PathBuf>,

    /// Look for the program in these directories, separated by colons, before PATH
    #[arg(long, value_name = "DIRS")]
    pub path: Option<OsString>,
}

#[derive(Debug, Args)]
pub struct JobOptions {
    /// Ranks on each host, whatever its slots
    #[arg(short = 'N', long, alias = "npernode", value_name = "N", value_parser = count)]
    #[arg(help_heading = "Placement")]
    pub ppn: Option<u32>,

    /// slot fills one host after another, node deals ranks in turn, ppr:N:node is --ppn N
    #[arg(long, value_name = "slot|node|ppr:N:node", value_parser = mapping)]
    #[arg(help_heading = "Placement")]
    pub map_by: Option<Mapping>,

    /// core pins each rank [default: a rank starts on the least used core, and may move]
    #[arg(long, value_name = "none|core", value_parser = binding, help_heading = "Placement")]
    pub bind_to: Option<Binding>,

    /// Show where each rank would run, and start nothing
    #[arg(long, help_heading = "Placement")]
    pub dry_run: bool,

    /// Set a variable for every program
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    #[arg(help_heading = "Environment")]
    pub genv: Vec<OsString>,

    /// Pass on only these variables
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        help_heading = "Environment"
    )]
    pub genvlist: Vec<OsString>,

    /// Pass on no variables
    #[arg(long, help_heading = "Environment")]
    pub genvnone: bool,

    /// Set OMPI_MCA_NAME, for programs that are linked to Open MPI
    #[arg(long, aliases = ["gmca", "omca"], num_args = 2, value_names = ["NAME", "VALUE"])]
    #[arg(allow_hyphen_values = true, help_heading = "Environment")]
    pub mca: Vec<OsString>,

    /// Start each line of output with its rank
    #[arg(
        short = 'l',
        long,
        alias = "prepend-rank",
        help_heading = "Input and output"
    )]
    pub tag_output: bool,

    /// Who reads standard input
    #[arg(long, value_name = "RANK|all|none", default_value = "0", value_parser = reader)]
    #[arg(help_heading = "Input and output")]
    pub stdin: Stdin,

    /// Write output to DIR/rank.N/stdout and DIR/rank.N/stderr
    #[arg(long, value_name = "DIR", help_heading = "Input and output")]
    pub output_filename: Option<PathBuf>,

    /// Write standard output to files; %r is the rank and %h its host
    #[arg(long, value_name = "PATTERN", help_heading = "Input and output")]
    pub outfile_pattern: Option<PathBuf>,

    /// The same for standard error
    #[arg(long, value_name = "PATTERN", help_heading = "Input and output")]
    pub errfile_pattern: Option<PathBuf>,

    /// Copy a file or folder into a fresh directory on each host, run there, and bring back
    /// what the ranks write
    #[arg(long, value_name = "PATH", help_heading = "Input and output")]
    pub stage: Vec<PathBuf>,

    /// End the job after this long [default: $MPIEXEC_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = time_limit, help_heading = "Job")]
    pub timeout: Option<Duration>,

    /// Go on when a rank or a host dies; operations that involve the dead return an error
    #[arg(long, help_heading = "Job", conflicts_with_all = ["master", "plain"])]
    pub keep_going: bool,

    /// Print the job's id and return once all ranks run; `attach` brings back output and status
    #[arg(long, help_heading = "Job", conflicts_with_all = NEED_THE_CLIENT)]
    #[arg(conflicts_with_all = ["master", "plain"])]
    pub detach: bool,

    /// Start only ranks 1 and up, print the job's id and return; `send` and `recv` play rank 0
    #[arg(long, help_heading = "Job", conflicts_with_all = NEED_THE_CLIENT)]
    pub master: bool,

    /// Like --master, in FreeNOS's unencrypted protocol, with a program that the hosts have.
    /// --timeout is then how long a host may take to answer
    #[arg(long, help_heading = "Job", conflicts_with_all = NEED_THE_CLIENT, conflicts_with_all = NEED_A_KEY)]
    pub plain: bool,

    /// Read the programs and their flags from a file, one program a line
    #[arg(long, alias = "app", value_name = "FILE", help_heading = "Job")]
    pub configfile: Option<PathBuf>,

    /// The most daemons that this command, or a daemon, controls directly
    #[arg(long, value_name = "N", default_value_t = DEFAULT_FAN_OUT, value_parser = count)]
    #[arg(help_heading = "Job")]
    pub fan_out: u32,

    /// Show what MPICH and Open MPI programs ask through PMI and PMIx
    #[arg(long, help_heading = "Input and output")]
    pub trace_pmi: bool,

    /// Say which addresses are used, and what is shipped
    #[arg(short, long, help_heading = "Job")]
    pub verbose: bool,

    /// Accepted for other launchers' scripts; it is always so. Also --allow-run-as-root,
    /// --use-hwthread-cpus and --genvall
    #[arg(long, aliases = ["allow-run-as-root", "use-hwthread-cpus", "genvall"])]
    #[arg(action = ArgAction::SetTrue, help_heading = "Job")]
    oversubscribe: bool,

    /// Settings of Open MPI's own launcher, which has no part here.
    #[arg(long, num_args = 2, allow_hyphen_values = true, hide = true)]
    prtemca: Vec<OsString>,
}

fn count(text: &str) -> Result<u32, &'static str> {
    let number = text.trim().parse().ok().filter(|&number| number > 0);
    number.ok_or("write a whole number from 1")
}

/// As in Hydra and Open MPI, zero or less means no limit, which we keep as zero.
pub fn time_limit(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(number) if number <= 0.0 => Ok(Duration::ZERO),
        _ => seconds(text),
    }
}

fn mapping(text: &str) -> Result<Mapping, &'static str> {
    let text = text.to_ascii_lowercase();
    let parts = text.split(':').filter(|part| *part != "oversubscribe");
    let (by_node, per_host) = match parts.collect::<Vec<_>>()[..] {
        ["" | "slot" | "core" | "hwthread"] => (false, None),
        ["node"] => (true, None),
        ["ppr", ranks, "node"] => (false, Some(count(ranks)?)),
        _ => return Err("write slot, node or ppr:N:node"),
    };
    Ok(Mapping { by_node, per_host })
}

fn binding(text: &str) -> Result<Binding, &'static str> {
    let text = text.to_ascii_lowercase();
    match text.strip_suffix(":overload-allowed").unwrap_or(&text) {
        "none" => Ok(Binding::None),
        "core" | "hwthread" => Ok(Binding::Core),
        _ => Err("write none or core"),
    }
}

fn reader(text: &str) -> Result<Stdin, &'static str> {
    match text {
        "all" => Ok(Stdin::All),
        "none" => Ok(Stdin::None),
        rank => rank
            .parse()
            .map(Stdin::Rank)
            .or(Err("write a rank, all or none")),
    }
}
