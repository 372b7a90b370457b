//! The syntax that input and output names share: `format:name`, and `-` for a standard stream.

use crate::error::usage;
use pixfuse::Result;
use pixfuse::io::Format;
use std::ffi::OsStr;
use std::path::PathBuf;

/// A file or standard stream, and the format that its prefix names.
pub struct FileName {
    pub format: Option<Format>,
    /// `None` for the standard stream.
    pub path: Option<PathBuf>,
}

impl FileName {
    pub fn parse(name: &OsStr) -> Result<FileName> {
        // One letter is a Windows drive, and a time of day is no prefix either.
        let is_prefix = |word: &str| {
            word.len() > 1 && word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_ascii_alphanumeric())
        };
        let (format, name) = match name.to_str().and_then(|name| name.split_once(':')) {
            Some((prefix, rest)) if is_prefix(prefix) => {
                let unknown =
                    || usage(format!("unsupported prefix '{prefix}:'; if it is part of a name, put ./ first"));
                (Some(Format::from_extension(prefix).ok_or_else(unknown)?), OsStr::new(rest))
            }
            _ => (None, name),
        };
        if name.is_empty() {
            return Err(usage("a file name is empty"));
        }
        Ok(FileName { format, path: (name != "-").then(|| name.into()) })
    }
}
