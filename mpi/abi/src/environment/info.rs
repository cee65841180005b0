//! Info objects, which any thread may use at any time.

use std::env;
use std::ffi::c_char;
use std::os::unix::ffi::OsStringExt;
use std::sync::{LazyLock, Mutex};

use mpi::info::Info;
use mpi::{Result, ensure, error};

use crate::argument::{Array, Out, Text, TextOut, int, length};
use crate::constants::*;
use crate::handle::{InfoHandle, Table};
use crate::lock::locked;

exports!("info");

/// The memory that buffers may be in.
pub const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

static INFOS: Mutex<Table<InfoHandle, Info>> = Mutex::new(Table::new());
static ENVIRONMENT: LazyLock<Info> = LazyLock::new(|| environment(Vec::new()));

pub fn add(info: Info) -> Result<InfoHandle> {
    locked(&INFOS).insert(info)
}

/// The hints that a call was given, of which the null handle has none.
pub fn read(handle: InfoHandle) -> Result<Info> {
    if handle == MPI_INFO_NULL {
        Ok(Info::default())
    } else {
        look(handle, Info::clone)
    }
}

/// Answers in the hints that a call was given, if they can be changed.
pub fn report(handle: InfoHandle, key: &str, value: &str) -> Result<()> {
    match handle {
        MPI_INFO_NULL | MPI_INFO_ENV => Ok(()),
        _ => locked(&INFOS).with(handle, |info| info.set(key.as_bytes(), value.as_bytes()))?,
    }
}

fn look<T>(handle: InfoHandle, visit: impl FnOnce(&Info) -> T) -> Result<T> {
    match handle {
        MPI_INFO_ENV => Ok(visit(&ENVIRONMENT)),
        _ => locked(&INFOS).with(handle, |info| visit(info)),
    }
}

fn changeable(handle: InfoHandle) -> Result<InfoHandle> {
    ensure!(
        handle != MPI_INFO_ENV,
        Info,
        "MPI_INFO_ENV cannot be changed or freed"
    );
    Ok(handle)
}

fn value(handle: InfoHandle, key: Text, flag: Out<i32>) -> Result<Option<Vec<u8>>> {
    let key = key.get()?;
    let value = look(handle, |info| info.get(key).map(<[u8]>::to_vec))?;
    Info::check_key(key)?;
    flag.set(value.is_some().into())?;
    Ok(value)
}

/// How the process was started, with the command line `words` if there are any.
fn environment(mut words: Vec<Vec<u8>>) -> Info {
    if words.is_empty() {
        words.extend(env::args_os().map(OsStringExt::into_vec));
    }
    let size = env::var_os(wire::rank::SIZE_VARIABLE).unwrap_or("1".into());
    let pairs = [
        ("command", words.first().cloned()),
        ("argv", (words.len() > 1).then(|| words[1..].join(&b' '))),
        ("maxprocs", Some(size.into_vec())),
        (
            "host",
            Some(rustix::system::uname().nodename().to_bytes().into()),
        ),
        ("arch", Some(env::consts::ARCH.into())),
        (
            "wdir",
            env::current_dir()
                .ok()
                .map(|path| path.into_os_string().into_vec()),
        ),
        (MEMORY_KINDS.0, Some(MEMORY_KINDS.1.into())),
    ];
    Info::of(
        pairs
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?))),
    )
}

fn info_create(info: Out<InfoHandle>) -> Result<()> {
    info.set_with(|| add(Info::default()))
}

fn info_create_env(argc: i32, argv: Array<*const c_char>, info: Out<InfoHandle>) -> Result<()> {
    let argc = if argv.address() == 0 {
        0
    } else {
        length(argc, "argc")?
    };
    info.set_with(|| add(environment(argv.strings(argc)?)))
}

fn info_dup(info: InfoHandle, copy: Out<InfoHandle>) -> Result<()> {
    copy.set_with(|| add(look(info, Info::clone)?))
}

fn info_free(info: Out<InfoHandle>) -> Result<()> {
    locked(&INFOS).remove(changeable(info.get()?)?)?;
    info.set(MPI_INFO_NULL)
}

fn info_set(info: InfoHandle, key: Text, value: Text) -> Result<()> {
    locked(&INFOS).with(changeable(info)?, |info| info.set(key.get()?, value.get()?))?
}

fn info_delete(info: InfoHandle, key: Text) -> Result<()> {
    locked(&INFOS).with(changeable(info)?, |info| info.delete(key.get()?))?
}

fn info_get(info: InfoHandle, key: Text, room: i32, out: TextOut, flag: Out<i32>) -> Result<()> {
    length(room, "valuelen")?;
    // This older call's length does not count the final zero.
    value(info, key, flag)?.map_or(Ok(()), |value| {
        out.set(&value, room.saturating_add(1)).map(drop)
    })
}

fn info_get_string(
    info: InfoHandle,
    key: Text,
    len: Out<i32>,
    out: TextOut,
    flag: Out<i32>,
) -> Result<()> {
    value(info, key, flag)?.map_or(Ok(()), |value| {
        out.set(&value, len.get()?)?;
        len.set(int(value.len() + 1)?)
    })
}

fn info_get_valuelen(info: InfoHandle, key: Text, len: Out<i32>, flag: Out<i32>) -> Result<()> {
    value(info, key, flag)?.map_or(Ok(()), |value| len.set(int(value.len())?))
}

fn info_get_nkeys(info: InfoHandle, count: Out<i32>) -> Result<()> {
    count.set(int(look(info, |info| info.keys().len())?)?)
}

fn info_get_nthkey(info: InfoHandle, n: i32, key: TextOut) -> Result<()> {
    look(info, |info| {
        let text = info
            .keys()
            .nth(length(n, "n")?)
            .ok_or_else(|| error!(Arg, "there is no key number {n}"))?;
        key.set(text, MPI_MAX_INFO_KEY).map(drop)
    })?
}
