//! FreeNOS's protocol in both directions. Test names start with the number that the quirk has in
//! docs/protocol.md.

mod board;
mod datagram;
mod driving_a_board;
mod driving_our_daemon;
mod host;
mod programs;
mod serving_a_host;
