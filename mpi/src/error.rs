//! What every call of the library fails with: one of the standard's classes, and a readable cause.

use std::fmt;

pub use mpi_table::Class;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. One word wide, so that a `Result` on the fast path stays in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Detail {
    class: Class,
    /// What a program's callback returned, if that is the failure.
    callback_code: Option<i32>,
    message: String,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        Self(Box::new(Detail {
            class,
            callback_code: None,
            message: message.to_string(),
        }))
    }

    /// The failure of a program's own callback, whose `code` goes back to the program unchanged.
    #[cold]
    pub fn from_callback(callback: &str, code: i32) -> Self {
        Self(Box::new(Detail {
            class: Class::from_code(code).unwrap_or(Class::Other),
            callback_code: Some(code),
            message: format!("the {callback} callback returned error code {code}"),
        }))
    }

    /// An operation needed this world rank.
    #[cold]
    pub(crate) fn dead(rank: wire::Rank) -> Self {
        Self::new(
            Class::ProcAborted,
            format_args!("world rank {rank} has died"),
        )
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// The class's number, or what a callback returned.
    pub fn code(&self) -> i32 {
        self.0.callback_code.unwrap_or(self.0.class as i32)
    }

    pub fn is_from_callback(&self) -> bool {
        self.0.callback_code.is_some()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of its [`Class`] and a format string.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Class::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error!($class, $($message)+));
        }
    };
}
