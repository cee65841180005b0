//! The tests that need root or other people's software. `tests/system/run` runs them.
//!
//! Slow tests go in a submodule named `full`, which runs only with `--full`.

mod applications;
mod bad_networks;
mod bench;
mod build_tools;
mod cluster;
mod examples;
mod installation;
mod launchers;
mod launching;
mod mpi4py;
mod netpipe;
mod other_users;
mod plain;
mod qemu;
mod scale;
mod standard_abi;
mod stock;
mod test_hosts;
mod waiting;
