//! Man pages and shell completions, made from the argument definitions.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use mpihost::toolchain::Prefix;

use super::{Cli, exec};

pub fn print_completions(shell: Shell) -> Result<ExitCode> {
    io::stdout().write_all(&completions(shell))?;
    Ok(ExitCode::SUCCESS)
}

/// Fills the prefix's `share`, where `man` and bash look once its `bin` is on `PATH`.
pub fn install(prefix: &Prefix) -> Result<()> {
    for (shell, path) in [
        (Shell::Bash, "share/bash-completion/completions/mpihost"),
        (Shell::Zsh, "share/zsh/vendor-completions/_mpihost"),
        (Shell::Fish, "share/fish/vendor_completions.d/mpihost.fish"),
    ] {
        prefix.put(path, &completions(shell))?;
    }

    let mut mpihost = Cli::command().disable_help_subcommand(true);
    mpihost.build();
    let mut pages: Vec<Command> = mpihost.get_subcommands().cloned().collect();
    let mpiexec = exec::Name::Mpiexec.definition();
    pages.extend([mpihost, mpiexec, mpiproxy::Options::command()]);
    for command in pages {
        let source = concat!("mpiproxy ", env!("CARGO_PKG_VERSION"));
        let page = clap_mangen::Man::new(command).source(source);
        let mut text = Vec::new();
        page.render(&mut text)?;
        prefix.put(&format!("share/man/man1/{}", page.get_filename()), &text)?;
    }
    Ok(())
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mpihost", &mut script);
    script
}
