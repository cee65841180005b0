//! The link from outside: on a simulated network, and on loopback sockets.

mod endpoints;
mod key_file;
mod network;
mod records;
mod sockets;
mod strangers;
mod traffic;
