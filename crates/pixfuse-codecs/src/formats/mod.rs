//! One adapter for each codec library.

mod bmp;
mod gif;
mod image_crate;
mod jpeg;
mod jpeg_quality;
mod png;
mod pnm;
mod tiff;
mod webp;

use std::ops::Range;

use crate::prepare::Prepared;
use crate::{EncodeOptions, Format, Frame, FrameInfo, Result};

pub(crate) trait Codec {
    /// The shape of every frame, from headers alone.
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>>;

    /// Decodes some of the frames that `probe` gave as `infos`. They are within the limits.
    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>>;

    /// Encodes at least one frame, and exactly one unless the format holds more.
    fn encode(&self, frames: &[Prepared], options: &EncodeOptions) -> Result<Vec<u8>>;
}

pub(crate) fn codec(format: Format) -> Box<dyn Codec> {
    match format {
        Format::Png => Box::new(png::Png),
        Format::Jpeg => Box::new(jpeg::Jpeg),
        Format::Tiff => Box::new(tiff::Tiff),
        Format::WebP => Box::new(webp::WebP),
        Format::Bmp => Box::new(bmp::Bmp),
        Format::Gif => Box::new(gif::Gif),
        Format::Pbm | Format::Pgm | Format::Ppm | Format::Pam | Format::Pnm => Box::new(pnm::Pnm(format)),
    }
}
