//! The crate's one error type.

use std::fmt;

/// The result of a driver call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, in the terms a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// A library or device is missing, or the API was started before this process was forked.
    Unavailable,
    /// An allocation failed, even after pooled memory was given back.
    OutOfMemory,
    /// The compiler rejected a kernel.
    Compile,
    /// The driver failed, or a call broke one of its limits.
    Driver,
}

/// A failed driver call.
#[derive(Clone, Debug)]
pub struct Error {
    /// The class of failure.
    pub kind: ErrorKind,
    /// The driver's code, the compiler's log, or what to install.
    pub message: String,
}

impl ErrorKind {
    pub(crate) fn with(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
