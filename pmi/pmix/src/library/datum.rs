//! PMIx's values as Rust owns them, and their way from and to C.

use std::any::Any;
use std::ffi::{CStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use pmi::{Bytes, Rank};
use serde::{Deserialize, Serialize};

use super::abi::{Array, ByteObject, Data, Info, Proc, Token, Value, kind};
use crate::worlds::Member;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Datum {
    /// A number or a code: its kind, and its bytes.
    Plain(u16, Bytes),
    Text(Bytes),
    Blob(Bytes),
    Member(Member),
    Members(Vec<Member>),
    Facts(Facts),
}

pub type Facts = Vec<(String, Datum)>;

impl Datum {
    pub fn flag() -> Self {
        Self::Plain(kind::BOOL, vec![1])
    }

    pub fn u16(number: u16) -> Self {
        Self::Plain(kind::UINT16, number.to_ne_bytes().into())
    }

    pub fn u32(number: u32) -> Self {
        Self::Plain(kind::UINT32, number.to_ne_bytes().into())
    }

    pub fn size(number: usize) -> Self {
        Self::Plain(kind::SIZE, number.to_ne_bytes().into())
    }

    pub fn rank(rank: Rank) -> Self {
        Self::Plain(kind::RANK, rank.to_ne_bytes().into())
    }

    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn path(path: &Path) -> Self {
        Self::text(path.as_os_str().as_bytes())
    }

    /// `None` for the kinds that MPI libraries do not use.
    ///
    /// # Safety
    /// What `value` points to is as its kind says.
    unsafe fn read(value: &Value) -> Option<Self> {
        let data = &value.data;
        // SAFETY: the kind tells which field is set, and the caller vouches for the pointers.
        unsafe {
            Some(match value.kind {
                // An attribute without a value counts as true.
                kind::UNDEFINED => Self::flag(),
                kind::STRING => Self::Text(text(data.string)?),
                kind::BYTES => Self::Blob(list(data.bytes.start, data.bytes.len).to_vec()),
                kind::PROC => Self::Member(member(data.proc.as_ref()?)),
                kind::ARRAY => match *data.array.as_ref()? {
                    Array {
                        kind: kind::PROC,
                        len,
                        start,
                    } => Self::Members(members(start.cast(), len)),
                    Array {
                        kind: kind::INFO,
                        len,
                        start,
                    } => Self::Facts(facts(start.cast(), len)),
                    _ => return None,
                },
                other => Self::Plain(
                    other,
                    list(ptr::from_ref(data).cast(), kind::plain_size(other)?).to_vec(),
                ),
            })
        }
    }
}

pub fn find<'a>(facts: &'a Facts, key: &str) -> Option<&'a Datum> {
    let (_, datum) = facts.iter().find(|(name, _)| name == key)?;
    Some(datum)
}

/// Whether the attribute is there and not zero.
pub fn is_set(facts: &Facts, key: &str) -> bool {
    matches!(find(facts, key), Some(Datum::Plain(_, bytes)) if bytes.iter().any(|&byte| byte != 0))
}

/// # Safety
/// `start` is null, or points to `len` items that outlive `'a`.
pub unsafe fn list<'a, T>(start: *const T, len: usize) -> &'a [T] {
    match start.is_null() {
        true => &[],
        // SAFETY: by the caller's contract.
        false => unsafe { slice::from_raw_parts(start, len) },
    }
}

/// # Safety
/// `start` is null or a C string.
pub unsafe fn text(start: *const c_char) -> Option<Bytes> {
    // SAFETY: by the caller's contract.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_bytes().to_vec())
}

/// # Safety
/// `start` is null, or a list of C strings that ends in null.
pub unsafe fn texts(start: *const *const c_char) -> Vec<Bytes> {
    // SAFETY: nothing is read past the null.
    let nth = |index| unsafe { text(*start.wrapping_add(index).as_ref()?) };
    (0..).map_while(nth).collect()
}

/// # Safety
/// As for [`list`].
pub unsafe fn members(start: *const Proc, len: usize) -> Vec<Member> {
    // SAFETY: by the caller's contract.
    unsafe { list(start, len) }.iter().map(member).collect()
}

/// Leaves out what [`Datum`] cannot hold.
///
/// # Safety
/// As for [`list`], and the values are as their kinds say.
pub unsafe fn facts(start: *const Info, len: usize) -> Facts {
    // SAFETY: by the caller's contract.
    let infos = unsafe { list(start, len) }.iter();
    // SAFETY: the same.
    let fact = |info: &Info| Some((name(&info.key), unsafe { Datum::read(&info.value) }?));
    infos.filter_map(fact).collect()
}

pub fn member(proc: &Proc) -> Member {
    Member {
        world: name(&proc.world),
        rank: proc.rank,
    }
}

pub fn proc(member: &Member) -> Proc {
    Proc {
        world: padded(member.world.as_bytes()),
        rank: member.rank,
    }
}

pub fn name(padded: &[u8]) -> String {
    let name = CStr::from_bytes_until_nul(padded).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub fn padded<const N: usize>(name: &[u8]) -> [u8; N] {
    let (mut padded, len) = ([0; N], name.len().min(N - 1));
    padded[..len].copy_from_slice(&name[..len]);
    padded
}

/// Facts as C takes them, and the memory that they point into.
#[derive(Default)]
pub struct Infos {
    pub items: Vec<Info>,
    memory: Vec<Box<dyn Any>>,
}

impl Infos {
    pub fn new(facts: impl IntoIterator<Item = (impl AsRef<[u8]>, Datum)>) -> Self {
        let mut infos = Self::default();
        for (key, datum) in facts {
            let (key, value) = (padded(key.as_ref()), infos.value(datum));
            infos.items.push(Info {
                key,
                flags: 0,
                value,
            });
        }
        infos
    }

    fn value(&mut self, datum: Datum) -> Value {
        let mut data = Data { plain: [0; 24] };
        let kind = match datum {
            Datum::Plain(kind, bytes) => {
                data.plain = padded(&bytes);
                kind::plain_size(kind).map_or(kind::UNDEFINED, |_| kind)
            }
            Datum::Text(text) => {
                data.string = self.keep([&text[..], &[0]].concat()).cast();
                kind::STRING
            }
            Datum::Blob(bytes) => {
                data.bytes = malloc_copy(&bytes);
                kind::BYTES
            }
            Datum::Member(member) => {
                data.proc = self.keep(vec![proc(&member)]);
                kind::PROC
            }
            Datum::Members(members) => {
                let (len, start) = (
                    members.len(),
                    self.keep(members.iter().map(proc).collect()).cast(),
                );
                data.array = self.keep(vec![Array {
                    kind: kind::PROC,
                    len,
                    start,
                }]);
                kind::ARRAY
            }
            Datum::Facts(facts) => {
                let inner = Self::new(facts);
                let (len, start) = (inner.items.len(), inner.items.as_ptr().cast());
                self.keep(vec![inner]);
                data.array = self.keep(vec![Array {
                    kind: kind::INFO,
                    len,
                    start,
                }]);
                kind::ARRAY
            }
        };
        Value { kind, data }
    }

    fn keep<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.memory.push(Box::new(items));
        start
    }
}

/// libpmix takes a group's data for its own and frees it, and leaves null in its place.
fn malloc_copy(bytes: &[u8]) -> ByteObject {
    // SAFETY: the new block is checked, is long enough, and overlaps nothing.
    unsafe {
        let start = libc::malloc(bytes.len().max(1)).cast::<u8>();
        assert!(!start.is_null(), "out of memory");
        start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        ByteObject {
            start,
            len: bytes.len(),
        }
    }
}

impl Drop for Infos {
    fn drop(&mut self) {
        for info in self
            .items
            .iter()
            .filter(|info| info.value.kind == kind::BYTES)
        {
            // SAFETY: it is from `malloc_copy`, or null.
            unsafe { libc::free(info.value.data.bytes.start.cast()) };
        }
    }
}

/// Keeps `owner` alive until the token is given to [`take_back`] or [`release`].
pub fn lend<T>(owner: T) -> Token {
    Token(Box::into_raw(Box::new(owner)).cast())
}

/// # Safety
/// The token is from [`lend`] with the same type, and is used once.
pub unsafe fn take_back<T>(token: Token) -> T {
    // SAFETY: by the caller's contract.
    *unsafe { Box::from_raw(token.0.cast()) }
}

/// # Safety
/// As for [`take_back`].
pub unsafe extern "C" fn release<T>(token: Token) {
    // SAFETY: by the caller's contract.
    drop(unsafe { take_back::<T>(token) });
}
