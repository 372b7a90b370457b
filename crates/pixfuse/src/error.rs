//! The library's one error type.

use std::fmt;

/// What went wrong, for callers that map errors to exit codes or exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, type or parameter that the operation cannot take.
    InvalidArgument,
    /// A valid request that pixfuse, or the chosen device, does not implement.
    Unsupported,
    /// A device is missing, or its driver failed.
    Device,
    /// Host or device memory ran out. The library keeps working.
    OutOfMemory,
    /// A file could not be read, decoded or written.
    File,
    /// An operation needs more than nearby pixels, in work that is done chunk by chunk.
    NotLocal,
    /// The host language asked to stop; see [`raw::set_host`](crate::raw::set_host).
    Interrupted,
}

/// An error with a one-line message that names the operation, the values and a way out.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The result of a pixfuse call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Error { kind, message: message.into() }
    }

    /// The [`ErrorKind::NotLocal`] error for an operation.
    pub fn not_local(what: &str) -> Self {
        let message =
            format!("{what} needs the whole image; only pointwise steps and local filters run chunk by chunk");
        Error::new(ErrorKind::NotLocal, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<pixfuse_driver::Error> for Error {
    fn from(error: pixfuse_driver::Error) -> Self {
        let kind = match error.kind {
            pixfuse_driver::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            _ => ErrorKind::Device,
        };
        Error::new(kind, error.message)
    }
}

/// An [`ErrorKind::InvalidArgument`] error.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::new($crate::ErrorKind::InvalidArgument, format!($($message)+)) };
}

/// An [`ErrorKind::Unsupported`] error.
macro_rules! unsupported {
    ($($message:tt)+) => { $crate::Error::new($crate::ErrorKind::Unsupported, format!($($message)+)) };
}

/// Returns an invalid-argument error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid, unsupported};
