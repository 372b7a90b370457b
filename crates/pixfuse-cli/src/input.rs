//! Where images come from.

use crate::error::{file, usage};
use crate::file_name::FileName;
use crate::session::{Loaded, Settings};
use crate::values::whole;
use pixfuse::io::{self, DecodeOptions, Format, Limits, Metadata, Picture};
use pixfuse::{Image, Result};
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

const TESTCARD_SIZE: [usize; 2] = [1280, 720];

/// An input argument.
pub enum Input {
    Testcard,
    /// A file, or with no path standard input; all of its frames, or one.
    File {
        path: Option<PathBuf>,
        frame: Option<usize>,
    },
}

impl Input {
    pub fn parse(name: &OsStr) -> Result<Input> {
        if name.eq_ignore_ascii_case("testcard:") {
            return Ok(Input::Testcard);
        }
        // A file that exists is meant as it is spelled, whatever colons and brackets its name has.
        let exists = |name: &OsStr| name != "-" && Path::new(name).exists();
        if exists(name) {
            return Ok(Input::File { path: Some(name.into()), frame: None });
        }
        let (name, frame) = match name.to_str().and_then(|name| name.strip_suffix(']')?.rsplit_once('[')) {
            Some((name, frame)) => {
                let frame = whole(frame).map_err(|_| usage("the brackets take one frame number, as in [0]"))?;
                (OsStr::new(name), Some(frame))
            }
            None => (name, None),
        };
        // The content tells the format, so a prefix adds nothing.
        let path = if exists(name) { Some(name.into()) } else { FileName::parse(name)?.path };
        Ok(Input::File { path, frame })
    }

    pub fn read(&self, settings: &Settings) -> Result<Vec<Loaded>> {
        match self {
            Input::Testcard => Ok(vec![testcard(settings.size.unwrap_or(TESTCARD_SIZE))?]),
            Input::File { path, frame } => {
                let bytes = path.as_ref().map_or_else(standard_input, std::fs::read).map_err(file)?;
                let pictures = io::decode(&bytes, &DecodeOptions { frame: *frame, ..DecodeOptions::default() })?;
                let format = Format::sniff(&bytes).expect("it was decoded");
                Ok(pictures.into_iter().map(|picture| Loaded::new(picture, format)).collect())
            }
        }
    }
}

fn standard_input() -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

fn testcard([width, height]: [usize; 2]) -> Result<Loaded> {
    let limit = Limits::default().max_pixels;
    if !(1..=limit).contains(&(width as u64).saturating_mul(height as u64)) {
        return Err(usage(format!("-size {width}x{height} must have from 1 to {limit} pixels")));
    }
    let metadata = Metadata { bits_per_sample: Some(8), ..Metadata::default() };
    Ok(Loaded::new(Picture { image: Image::testcard(height, width)?, metadata }, Format::Png))
}
