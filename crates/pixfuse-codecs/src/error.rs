//! The crate's one error type.

use std::fmt;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that map errors to exit codes or exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An unknown format, a feature that we lack, or a request that the format cannot meet.
    Unsupported,
    /// The file is truncated or corrupt.
    Damaged,
    /// The image exceeds the pixel limit, the format's own limits or the available memory.
    TooLarge,
    /// The operating system refused to write a file.
    Io,
}

/// A failure, with one line that names its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    /// One line that names the cause.
    pub message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        // Some codecs' messages span several lines.
        Self { kind, message: cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    pub(crate) fn unsupported(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, cause)
    }

    pub(crate) fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, cause)
    }

    pub(crate) fn too_large(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooLarge, cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
