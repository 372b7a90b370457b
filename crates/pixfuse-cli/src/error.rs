//! Shorthands for the library's error type, which the program shares.

use pixfuse::{Error, ErrorKind};
use std::fmt::Display;

/// A mistake in the command.
pub fn usage(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, message.to_string())
}

/// A file or stream that cannot be read or written.
pub fn file(message: impl Display) -> Error {
    Error::new(ErrorKind::File, message.to_string())
}

/// The same error, led by the argument that caused it.
pub fn about(argument: impl Display, error: Error) -> Error {
    Error::new(error.kind(), format!("{argument}: {error}"))
}
