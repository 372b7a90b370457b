//! `pixfuse identify`: what the headers of files say, in `magick`'s columns.

use crate::error::{about, file, report, usage};
use crate::input::Source;
use crate::output::print;
use pixfuse::Result;
use pixfuse::io::{self, FrameInfo, Info};
use std::ffi::OsString;

/// Describes each file. One that cannot be read is reported, and the rest go on.
pub fn run(names: &[OsString]) -> Result<()> {
    let mut failed = 0;
    for name in names {
        match describe(name).map_err(|error| about(name.display(), error)) {
            Ok(lines) => print(lines.as_bytes())?,
            Err(error) if names.len() == 1 => return Err(error),
            Err(error) => {
                report(error);
                failed += 1;
            }
        }
    }
    if failed == 0 { Ok(()) } else { Err(file(format!("{failed} of {} files failed", names.len()))) }
}

fn describe(name: &OsString) -> Result<String> {
    let source = Source::parse(name)?;
    let bytes = source.bytes()?;
    let Info { format, frames } = io::probe(&bytes)?;
    let path = source.path.as_deref().unwrap_or("-".as_ref()).display();
    let line = |index: usize| {
        let missing = || usage(format!("no frame {index}; the last is {}", frames.len() - 1));
        let &FrameInfo { width, height, channels, bits_per_sample, is_cmyk } = frames.get(index).ok_or_else(missing)?;
        let number = if frames.len() > 1 { format!("[{index}]") } else { String::new() };
        let space = match (is_cmyk, channels) {
            (true, _) => "CMYK",
            (false, 1 | 2) => "Gray",
            (false, _) => "sRGB",
        };
        let (size, length) = (format!("{width}x{height}"), bytes.len());
        Ok(format!("{path}{number} {format} {size} {size}+0+0 {bits_per_sample}-bit {space} {length}B\n"))
    };
    source.frame.map_or_else(|| (0..frames.len()).map(line).collect(), line)
}
