//! PMIx's C types. Their layout is the same in libpmix 3 to 6, so no header is needed.

use std::ffi::{c_char, c_int, c_void};

pub type Status = c_int;

pub mod status {
    use super::Status;

    pub const SUCCESS: Status = 0;
    pub const BAD_PARAMETER: Status = -27;
    pub const NOT_FOUND: Status = -46;
    pub const NOT_SUPPORTED: Status = -47;
    pub const DUPLICATE_KEY: Status = -53;
    pub const LOST_CONNECTION: Status = -61;
    /// Success, with no callback to follow.
    pub const DONE_ALREADY: Status = -157;
    pub const LAUNCH_FAILED: Status = -181;
    pub const ENDED_UNFINALIZED: Status = -200;
    pub const EVENT_HANDLED: Status = -334;
}

/// What a [`Value`] holds.
pub mod kind {
    pub const UNDEFINED: u16 = 0;
    pub const BOOL: u16 = 1;
    pub const STRING: u16 = 3;
    pub const SIZE: u16 = 4;
    pub const UINT16: u16 = 13;
    pub const UINT32: u16 = 14;
    pub const PROC: u16 = 22;
    pub const INFO: u16 = 24;
    pub const BYTES: u16 = 27;
    pub const ARRAY: u16 = 39;
    pub const RANK: u16 = 40;

    /// The size of a kind that holds no pointer: the numbers, and codes such as a status.
    pub fn plain_size(kind: u16) -> Option<usize> {
        match kind {
            BOOL | 2 | 7 | 12 | 30 | 32 | 33 => Some(1),
            8 | UINT16 => Some(2),
            5 | 6 | 9 | 11 | UINT32 | 16 | 20 | RANK => Some(4),
            10 | 15 | 17 => Some(8),
            SIZE => Some(size_of::<usize>()),
            _ => None,
        }
    }
}

/// How far an event goes.
pub mod range {
    pub const LAUNCHER: u8 = 1;
    pub const HOST: u8 = 2;
    pub const PROCESS: u8 = 7;
}

pub const PERSISTS_TO_FIRST_READ: u8 = 1;
pub const GROUP_CONSTRUCT: c_int = 0;

#[repr(C)]
pub struct Proc {
    pub world: [u8; 256],
    pub rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union Data {
    pub plain: [u8; 24],
    pub string: *const c_char,
    pub proc: *const Proc,
    pub bytes: ByteObject,
    pub array: *const Array,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ByteObject {
    pub start: *mut u8,
    pub len: usize,
}

#[repr(C)]
pub struct Array {
    pub kind: u16,
    pub len: usize,
    pub start: *const c_void,
}

#[repr(C)]
pub struct Info {
    pub key: [u8; 512],
    pub flags: u32,
    pub value: Value,
}

/// The result of a lookup.
#[repr(C)]
pub struct Published {
    pub owner: Proc,
    pub key: [u8; 512],
    pub value: Value,
}

/// One program of a spawn.
#[repr(C)]
pub struct App {
    pub command: *const c_char,
    pub argv: *const *const c_char,
    pub env: *const *const c_char,
    pub directory: *const c_char,
    pub count: c_int,
    pub info: *const Info,
    pub info_len: usize,
}

#[cfg(target_pointer_width = "64")]
const _: () =
    assert!(size_of::<Proc>() == 260 && size_of::<Value>() == 32 && size_of::<Info>() == 552);

/// The pointer that a callback wants back.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Token(pub *mut c_void);

// SAFETY: it is only handed back, and libpmix lets any thread do that.
unsafe impl Send for Token {}

pub type Release = unsafe extern "C" fn(Token);
pub type OnDone = unsafe extern "C" fn(Status, Token);
pub type OnData = unsafe extern "C" fn(Status, *const u8, usize, Token, Option<Release>, Token);
pub type OnInfo = unsafe extern "C" fn(Status, *mut Info, usize, Token, Option<Release>, Token);
pub type OnLookup = unsafe extern "C" fn(Status, *const Published, usize, Token);
pub type OnSpawn = unsafe extern "C" fn(Status, *const u8, Token);
pub type OnFetch = unsafe extern "C" fn(Status, *const u8, usize, Token);
pub type OnHandled = unsafe extern "C" fn(Status, *const Info, usize, Option<OnDone>, Token, Token);
pub type Handler = unsafe extern "C" fn(
    usize,
    Status,
    *const Proc,
    *const Info,
    usize,
    *const Info,
    usize,
    Option<OnHandled>,
    Token,
);

/// The server's table of calls to its host. It has grown with each version, and libpmix copies as
/// much as it knows, so ours is longer than any.
pub type Upcalls = [*const c_void; 64];

/// Positions in [`Upcalls`].
pub mod upcall {
    pub const CONNECTED: usize = 0;
    pub const FINALIZED: usize = 1;
    pub const ABORT: usize = 2;
    pub const FENCE: usize = 3;
    pub const DIRECT_MODEX: usize = 4;
    pub const PUBLISH: usize = 5;
    pub const LOOKUP: usize = 6;
    pub const UNPUBLISH: usize = 7;
    pub const SPAWN: usize = 8;
    pub const CONNECT: usize = 9;
    pub const DISCONNECT: usize = 10;
    pub const NOTIFY: usize = 14;
    pub const GROUP: usize = 25;
}
