//! The subcommands: their arguments, and a file for what each does.

mod bench;
mod cc;
mod cluster;
mod exec;
mod host_options;
mod inspect;
mod keygen;
mod manuals;
mod prefix;
mod rank_zero;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
pub use host_options::HostOptions;
use mpihost::toolchain::{Language, Tool};

/// Runs MPI programs on this machine, or on a cluster of mpiproxy daemons
#[derive(Parser)]
#[command(name = "mpihost", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, or a C or C++ source file, as an MPI job
    Exec(Box<exec::Arguments>),
    /// As rank 0, send a message to a worker
    Send(rank_zero::SendArguments),
    /// As rank 0, receive elements from a worker and print them
    Recv(rank_zero::RecvArguments),
    /// End a job on all of its hosts
    Terminate(rank_zero::JobArguments),
    /// Show a detached job's output so far, follow it, and exit with its status
    Attach(inspect::steer::AttachArguments),
    /// Send a signal to a job, or to one of its ranks
    Signal(inspect::steer::SignalArguments),
    #[command(name = rank_zero::holder::COMMAND, hide = true)]
    HoldPort(rank_zero::holder::Arguments),
    /// Compile and link a C program with the MPI library
    Cc(cc::Arguments),
    /// Compile and link a C++ program with the MPI library
    #[command(name = "c++")]
    Cxx(cc::Arguments),
    /// Print a folder that holds mpiexec, mpicc, mpi.h and the library, for scripts and build tools
    Prefix,
    /// Start daemons on hosts over ssh, and make those hosts the default
    Up(cluster::up::Arguments),
    /// End the daemons that `up` started, and remove what it placed
    Down(cluster::down::Arguments),
    /// Show each host's state, cores, round-trip time and loss
    Hosts(inspect::hosts::Arguments),
    /// List the running jobs, or the ranks of one
    Ps(inspect::ps::Arguments),
    /// Show what each rank of a job waits for, and name a deadlock
    Why(inspect::why::Arguments),
    /// Measure launch time, latency, bandwidth and collectives, and point out what is slow
    Bench(bench::Arguments),
    /// Make a cluster key
    Keygen(keygen::Arguments),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// The command line is wrong, in a way that one line explains.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Runs the command line `words`, whose first is the name that we were called by.
pub fn run(mut words: Vec<OsString>) -> Result<ExitCode> {
    // These have grammars of their own, and start sooner without the other commands' definitions.
    let tool = words.first().and_then(|name| Tool::called(name.as_ref()));
    match (tool, words.get(1).and_then(|word| word.to_str())) {
        (Some(Tool::Launcher), _) => return exec::run(exec::Name::Mpiexec, &words[1..]),
        (Some(Tool::Wrapper(language)), _) => return cc::run(language, &words[1..]),
        (None, Some("exec")) => return exec::run(exec::Name::Mpihost, &words[2..]),
        (None, Some("cc")) => return cc::run(Language::C, &words[2..]),
        (None, Some("c++")) => return cc::run(Language::Cxx, &words[2..]),
        _ => {}
    }

    if words.get(1).is_some_and(|word| word == "send") {
        words.iter_mut().for_each(rank_zero::shield_negative_number);
    }
    let command = Cli::try_parse_from(words)?.command;
    start_logging(false);
    match command {
        Command::Exec(_) | Command::Cc(_) | Command::Cxx(_) => {
            Err(Usage("the command must be the first argument".into()).into())
        }
        Command::Send(arguments) => rank_zero::send(&arguments),
        Command::Recv(arguments) => rank_zero::recv(&arguments),
        Command::Terminate(arguments) => rank_zero::terminate(&arguments),
        Command::Attach(arguments) => inspect::steer::attach(&arguments),
        Command::Signal(arguments) => inspect::steer::send_signal(&arguments),
        Command::HoldPort(arguments) => rank_zero::holder::run(&arguments),
        Command::Prefix => prefix::run(),
        Command::Up(arguments) => cluster::up::run(&arguments),
        Command::Down(arguments) => cluster::down::run(&arguments),
        Command::Hosts(arguments) => inspect::hosts::run(&arguments),
        Command::Ps(arguments) => inspect::ps::run(&arguments),
        Command::Why(arguments) => inspect::why::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Keygen(arguments) => keygen::run(arguments),
        Command::Completions { shell } => manuals::print_completions(shell),
    }
}

fn start_logging(verbose: bool) {
    let level = if verbose { "info" } else { "warn" };
    let filter = env_logger::Env::new().filter_or("MPIPROXY_LOG", level);
    env_logger::Builder::from_env(filter)
        .format(|out, record| {
            use std::io::Write;
            writeln!(out, "mpihost: {}", record.args())
        })
        .init();
}

/// Parses a flag's value as a positive time, which may have a fraction.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().parse().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number).ok())
        .filter(|time| !time.is_zero() && time.as_secs() <= u32::MAX.into())
        .ok_or("write a number of seconds above 0")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definitions_are_consistent() {
        super::Cli::command().debug_assert();
    }

    #[test]
    fn help_offers_only_what_the_command_does() {
        let help = |name: &str| {
            let mut cli = super::Cli::command();
            let command = cli.find_subcommand_mut(name).unwrap();
            command.render_help().to_string()
        };
        assert!(help("recv").contains("consuming") && help("ps").contains("--local"));
        assert!(!help("send").contains("consuming") && !help("terminate").contains("consuming"));
        assert!(!help("up").contains("--local") && !help("down").contains("--local"));
    }

    #[test]
    fn only_recv_takes_a_timeout_without_plain() {
        let is_taken = |line: &str| {
            let line = format!("mpihost {line} --timeout 1");
            let cli = super::Cli::command();
            cli.try_get_matches_from(line.split(' ')).is_ok()
        };
        assert!(is_taken("recv job 1") && is_taken("terminate --plain job"));
        assert!(!is_taken("send job 1") && !is_taken("terminate job"));
    }
}
