//! The command line of `mpiproxy`, from which its manual page is made too.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::Parser;
use clap::builder::{PathBufValueParser, TypedValueParser};
use ipnet::IpNet;
use wire::DEFAULT_PORT;

use crate::DEFAULT_ABANDON_AFTER;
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

    /// Serve FreeNOS's plain protocol, without a key, to these addresses. May be repeated
    #[arg(long, value_name = "CIDR", requires = "bin_dir", value_delimiter = ',', value_parser = network)]
    pub allow_plain: Vec<IpNet>,

    /// The folder of the programs that plain clients may run
    #[arg(long, value_name = "DIR", requires = "allow_plain", value_parser = PathBufValueParser::new().try_map(folder))]
    pub bin_dir: Option<PathBuf>,

    /// End a job whose rank 0 is a client when no client has asked about it for this long
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_ABANDON_AFTER.as_secs(), value_parser = clap::value_parser!(u64).range(1..))]
    pub abandon_after: u64,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let network = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.or(Err("write an address, or a network such as 192.168.1.0/24"))
}

/// Links stay in the path, so that the folder can be swapped while the daemon runs.
fn folder(path: PathBuf) -> io::Result<PathBuf> {
    path.join(".").metadata()?;
    std::path::absolute(path)
}
