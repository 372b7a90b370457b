//! Making and showing errors. The program shares the library's type for them.

use pixfuse::{Error, ErrorKind};
use std::fmt::Display;
use std::io::Write;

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

/// Shows a message as one line on standard error.
pub fn report(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "pixfuse: {}", message.to_string().replace(char::is_control, " "));
}
