//! The `mpiproxy` command.
#![forbid(unsafe_code)]

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use link::ClusterKey;
use mpiproxy::files::DEFAULT_CACHE_SIZE;
use mpiproxy::{Daemon, Settings};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wire::DEFAULT_PORT;

/// Starts MPI ranks on this host for holders of the cluster key, and joins them to other hosts.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The UDP address to serve [default: port 6660 on all addresses, IPv4 and IPv6]
    #[arg(long, value_name = "ADDR:PORT")]
    listen: Option<SocketAddr>,

    /// The cluster key, which is made if the file is missing
    /// [default: $MPIPROXY_KEY_FILE, else ~/.config/mpiproxy/key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// How many MiB of shipped programs and libraries to keep
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_CACHE_SIZE >> 20)]
    cache_size: u64,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let level = env_logger::Env::default().default_filter_or("info");
    env_logger::Builder::from_env(level).format_target(false).init();
    match serve(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("mpiproxy: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve(arguments: Arguments) -> anyhow::Result<()> {
    let key_file = arguments.key_file.map_or_else(ClusterKey::default_path, Ok)?;
    let key = load_or_make_key(&key_file)?;
    let settings = Settings {
        cache: mpiproxy::folders::cache()?,
        cache_size: arguments.cache_size.saturating_mul(1 << 20),
    };
    let daemon = listen(arguments.listen, &key, &settings)?;

    let (mut signals, stop) = (Signals::new([SIGINT, SIGTERM])?, daemon.stopper());
    std::thread::spawn(move || signals.forever().for_each(|_| stop()));
    if let Some(address) = daemon.address() {
        log::info!("listening on {address}");
    }
    Ok(daemon.run()?)
}

fn load_or_make_key(path: &Path) -> anyhow::Result<ClusterKey> {
    match ClusterKey::load(path) {
        Err(error) if error.is_missing() => {}
        loaded => return Ok(loaded?),
    }
    let key = ClusterKey::generate();
    if let Err(error) = key.save(path) {
        // Hosts that share a home may all have tried at once.
        return ClusterKey::load(path).map_err(|_| error.into());
    }
    log::info!("made a new cluster key in {}; clients and other hosts need a copy", path.display());
    Ok(key)
}

fn listen(chosen: Option<SocketAddr>, key: &ClusterKey, settings: &Settings) -> anyhow::Result<Daemon> {
    let mut address = chosen.unwrap_or((Ipv6Addr::UNSPECIFIED, DEFAULT_PORT).into());
    let mut daemon = Daemon::listen(address, key, settings.clone());
    let error = daemon.as_ref().err();
    if chosen.is_none() && error.is_some_and(|error| error.kind() != ErrorKind::AddrInUse) {
        // The kernel has no IPv6.
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        daemon = Daemon::listen(address, key, settings.clone());
    }
    daemon.with_context(|| format!("cannot listen on {address} (--listen chooses another address)"))
}
