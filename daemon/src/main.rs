//! The `mpiproxy` command.
#![forbid(unsafe_code)]

use std::net::Ipv6Addr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use link::ClusterKey;
use mpiproxy::{Daemon, Options, PlainAccess, Settings};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

fn main() -> ExitCode {
    if let Some(status) = mpiproxy::gauge::run_if_called() {
        return status;
    }
    let options = Options::parse();
    mpiproxy::keep_freed_buffers();
    let level = env_logger::Env::new().filter_or("MPIPROXY_LOG", "info");
    env_logger::Builder::from_env(level)
        .format_target(false)
        .init();
    match serve(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("mpiproxy: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve(options: Options) -> anyhow::Result<()> {
    let key_file = options
        .key_file
        .clone()
        .map_or_else(ClusterKey::default_path, Ok)?;
    let (key, is_new) = ClusterKey::load_or_make(&key_file)?;
    if is_new {
        log::info!(
            "made a new cluster key in {}; clients and other hosts need a copy",
            key_file.display()
        );
    }
    let settings = Settings {
        cache: mpiproxy::folders::cache()?,
        cache_size: options.cache_size.saturating_mul(1 << 20),
        plain: PlainAccess {
            networks: options.allow_plain.clone(),
            folder: options.bin_dir.clone().unwrap_or_default(),
        },
        abandon_after: Duration::from_secs(options.abandon_after),
    };
    let daemon = listen(&options, &key, settings)?;

    let (mut signals, stop) = (Signals::new([SIGINT, SIGTERM])?, daemon.stopper());
    std::thread::spawn(move || signals.forever().for_each(|_| stop()));
    if let Some(address) = daemon.address() {
        log::info!("listening on {address}");
    }
    Ok(daemon.run()?)
}

fn listen(options: &Options, key: &ClusterKey, settings: Settings) -> anyhow::Result<Daemon> {
    let every_address = (Ipv6Addr::UNSPECIFIED, options.port).into();
    let address = options.listen.unwrap_or(every_address);
    Daemon::listen(address, key, settings)
        .with_context(|| format!("cannot listen on {address} (--listen chooses another address)"))
}
