//! Error codes, and the classes and messages behind them.
//!
//! A failed call returns its class plus a multiple of 64, which picks the call's message out of the
//! most recent ones. Codes above `MPI_ERR_LASTCODE` are the program's own.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use mpi::{Class, Error, Result, ensure, error};

use crate::argument::{Out, Text, TextOut};
use crate::constants::*;
use crate::lock::locked;

exports!("code");

const CLASSES: i32 = 64;
/// Above the tool interface's codes.
const FIRST_RECORDED: i32 = 2048;
const REMEMBERED: i32 = 128;

/// `MPI_LASTUSEDCODE`, which the program reads through its address.
pub static LAST_CLASS: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

static CODES: Mutex<Codes> = Mutex::new(Codes {
    turn: 0,
    messages: BTreeMap::new(),
    added: BTreeMap::new(),
});

struct Codes {
    turn: i32,
    messages: BTreeMap<i32, Vec<u8>>,
    /// The program's codes, each with its class. A class is its own.
    added: BTreeMap<i32, i32>,
}

impl Codes {
    fn add(&mut self, class: Option<i32>) -> i32 {
        let code = self
            .added
            .last_key_value()
            .map_or(MPI_ERR_LASTCODE, |(&last, _)| last)
            + 1;
        self.added.insert(code, class.unwrap_or(code));
        self.publish_last_class();
        code
    }

    fn remove(&mut self, code: i32, is_class: bool) -> Result<()> {
        let class = self.added_class(code)?;
        ensure!(
            (class == code) == is_class,
            Arg,
            "{code} is not an error {}",
            if is_class { "class" } else { "code" }
        );
        ensure!(
            !self.messages.contains_key(&code),
            Other,
            "error {code} still has a string; remove that first"
        );
        let has_codes = self
            .added
            .iter()
            .any(|(&other, &class)| class == code && other != code);
        ensure!(
            !has_codes,
            Other,
            "error class {code} still has codes; remove those first"
        );
        self.added.remove(&code);
        self.publish_last_class();
        Ok(())
    }

    fn added_class(&self, code: i32) -> Result<i32> {
        self.added
            .get(&code)
            .copied()
            .ok_or_else(|| error!(Arg, "the program has added no error code {code}"))
    }

    fn publish_last_class(&self) {
        let classes = self.added.values().copied();
        LAST_CLASS.store(classes.fold(MPI_ERR_LASTCODE, i32::max), Relaxed);
    }
}

pub fn describe(call: &str, error: &Error) -> String {
    format!("{call}: {error} ({})", error.class().name())
}

/// The code for a failure of `call`.
pub fn record(call: &str, error: &Error) -> i32 {
    // Programs compare these two with `==`.
    if error.is_from_callback() || error.class() == Class::InStatus {
        return error.code();
    }
    let mut codes = locked(&CODES);
    codes.turn = (codes.turn + 1) % REMEMBERED;
    let code = FIRST_RECORDED + codes.turn * CLASSES + error.code();
    codes.messages.insert(code, describe(call, error).into());
    code
}

pub fn class(code: i32) -> Result<i32> {
    let is_recorded = (FIRST_RECORDED..FIRST_RECORDED + REMEMBERED * CLASSES).contains(&code);
    match code {
        MPI_SUCCESS | MPI_ERR_LASTCODE | MPI_T_ERR_CANNOT_INIT..=MPI_T_ERR_PVAR_NO_ATOMIC => {
            Ok(code)
        }
        _ if code > MPI_ERR_LASTCODE => locked(&CODES).added_class(code),
        _ => Class::from_code(if is_recorded { code % CLASSES } else { code })
            .map(|class| class as i32)
            .ok_or_else(|| error!(Arg, "{code} is not an error code")),
    }
}

pub fn text(code: i32) -> Result<Vec<u8>> {
    let general = match (code, Class::from_code(class(code)?)) {
        (MPI_SUCCESS, _) => "no error".into(),
        (MPI_ERR_LASTCODE, _) => "the last predefined error code".into(),
        _ if code > MPI_ERR_LASTCODE => String::new(),
        (_, Some(class)) => format!("{} ({})", class.meaning(), class.name()),
        (_, None) => "an error of the tool interface".into(),
    };
    Ok(locked(&CODES)
        .messages
        .get(&code)
        .cloned()
        .unwrap_or(general.into()))
}

fn error_class(code: i32, out: Out<i32>) -> Result<()> {
    out.set(class(code)?)
}

fn error_string(code: i32, string: TextOut, len: Out<i32>) -> Result<()> {
    len.set(string.set(&text(code)?, MPI_MAX_ERROR_STRING)?)
}

fn add_error_class(class: Out<i32>) -> Result<()> {
    class.set_with(|| Ok(locked(&CODES).add(None)))
}

fn add_error_code(of_class: i32, code: Out<i32>) -> Result<()> {
    ensure!(
        class(of_class)? == of_class,
        Arg,
        "{of_class} is not an error class"
    );
    code.set_with(|| Ok(locked(&CODES).add(Some(of_class))))
}

fn add_error_string(code: i32, string: Text) -> Result<()> {
    let mut codes = locked(&CODES);
    codes.added_class(code)?;
    codes.messages.insert(code, string.get()?.into());
    Ok(())
}

fn remove_error_class(class: i32) -> Result<()> {
    locked(&CODES).remove(class, true)
}

fn remove_error_code(code: i32) -> Result<()> {
    locked(&CODES).remove(code, false)
}

fn remove_error_string(code: i32) -> Result<()> {
    let mut codes = locked(&CODES);
    codes.added_class(code)?;
    ensure!(
        codes.messages.remove(&code).is_some(),
        Arg,
        "error {code} has no string"
    );
    Ok(())
}
