//! The command line of `mpiproxy`, from which its manual page is made too.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Parser;
use wire::DEFAULT_PORT;

use crate::files::DEFAULT_CACHE_SIZE;

/// Starts MPI ranks on this host for holders of the cluster key, and joins them to other hosts.
#[derive(Parser)]
#[command(name = "mpiproxy", version)]
pub struct Options {
    /// The UDP address to serve [default: all addresses, IPv4 and IPv6]
    #[arg(long, value_name = "ADDR:PORT")]
    pub listen: Option<SocketAddr>,

    /// The UDP port to serve on all addresses
    #[arg(long, value_name = "PORT", default_value_t = DEFAULT_PORT, conflicts_with = "listen")]
    pub port: u16,

    /// The cluster key, which is made if the file is missing
    /// [default: $MPIPROXY_KEY_FILE, else ~/.config/mpiproxy/key]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    /// How many MiB of shipped programs and libraries to keep
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_CACHE_SIZE >> 20)]
    pub cache_size: u64,
}
