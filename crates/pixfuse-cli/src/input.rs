//! Where images come from.

use crate::color;
use crate::error::{file, usage};
use crate::file_name::FileName;
use crate::loaded::Loaded;
use crate::session::Settings;
use crate::values::whole;
use pixfuse::io::{self, Format, Metadata, Picture};
use pixfuse::magick::Color;
use pixfuse::{DType, Image, Result};
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

const TESTCARD_SIZE: [usize; 2] = [1280, 720];

/// An input argument.
pub enum Input {
    Testcard,
    /// One colour, in this many channels.
    Canvas(Color, usize),
    File(Source),
}

/// A file, or with no path standard input; all of its frames, or one.
pub struct Source {
    pub path: Option<PathBuf>,
    pub frame: Option<usize>,
}

impl Input {
    pub fn parse(name: &OsStr) -> Result<Input> {
        let lower = name.to_string_lossy().to_ascii_lowercase();
        Ok(match lower.split_once(':') {
            _ if exists(name) => Input::File(Source::parse(name)?),
            Some(("testcard", "")) => Input::Testcard,
            Some(("xc" | "canvas", name)) => {
                let color = color::parse(if name.is_empty() { "white" } else { name })?;
                Input::Canvas(color, if color::names_gray(name) { 1 } else { 3 } + usize::from(color.alpha < 1.0))
            }
            _ => Input::File(Source::parse(name)?),
        })
    }

    pub fn read(&self, settings: &Settings) -> Result<Vec<Loaded>> {
        match *self {
            Input::Testcard => drawn(settings.size.unwrap_or(TESTCARD_SIZE), 8, Image::testcard),
            Input::Canvas(color, channels) => drawn(settings.size.unwrap_or([1, 1]), 16, |rows, cols| {
                Image::filled((rows, cols, channels), DType::F32, color.samples(channels))
            }),
            Input::File(ref source) => source.decode(&source.bytes()?),
        }
    }
}

/// A file that exists is meant as it is spelled, whatever colons and brackets its name has.
fn exists(name: &OsStr) -> bool {
    name != "-" && Path::new(name).exists()
}

impl Source {
    pub fn parse(name: &OsStr) -> Result<Source> {
        let (name, frame) = match name.to_str().and_then(|name| name.strip_suffix(']')?.rsplit_once('[')) {
            Some((bare, frame)) if !exists(name) => {
                let frame = whole(frame).map_err(|_| usage("the brackets take one frame number, as in [0]"))?;
                (OsStr::new(bare), Some(frame))
            }
            _ => (name, None),
        };
        // The content tells the format, so a prefix adds nothing.
        let path = if exists(name) { Some(name.into()) } else { FileName::parse(name)?.path };
        Ok(Source { path, frame })
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.path.as_ref().map_or_else(standard_input, std::fs::read).map_err(file)
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Vec<Loaded>> {
        let pictures = io::decode(bytes, &io::decode_options(self.frame)?)?;
        let format = Format::sniff(bytes).expect("it was decoded");
        Ok(pictures.into_iter().map(|picture| Loaded::new(picture, format)).collect())
    }
}

fn standard_input() -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

/// `draw` is given the rows and the columns.
fn drawn(
    [width, height]: [usize; 2],
    bits: u8,
    draw: impl FnOnce(usize, usize) -> Result<Image<'static>>,
) -> Result<Vec<Loaded>> {
    let limit = pixfuse::settings::max_pixels();
    if !(1..=limit).contains(&(width as u64).saturating_mul(height as u64)) {
        return Err(usage(format!("-size {width}x{height} must have from 1 to {limit} pixels")));
    }
    let metadata = Metadata { bits_per_sample: Some(bits), ..Metadata::default() };
    Ok(vec![Loaded::new(Picture { image: draw(height, width)?, metadata }, Format::Png)])
}
