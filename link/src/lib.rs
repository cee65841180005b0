//! Reliable, ordered, encrypted messages over UDP.
