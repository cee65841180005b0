//! The library's life, its errors, and what it says of itself.

mod binding;
pub mod code;
pub mod handler;
pub mod info;
mod inquiry;
pub mod lifecycle;
mod memory;
mod missing;
mod output;
pub mod session;
mod tools;
