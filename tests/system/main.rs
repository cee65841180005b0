//! The tests that need root or other people's software. `tests/system/run` runs them.
//!
//! Slow tests go in a submodule named `full`, which runs only with `--full`.

mod build_tools;
mod cluster;
mod installation;
mod launchers;
mod launching;
mod scale;
mod test_hosts;
