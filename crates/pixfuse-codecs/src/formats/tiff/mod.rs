//! TIFF. The `tiff` crate reads it; the EXIF writer writes it, since EXIF data is a TIFF without the pixels.

mod chunks;
mod fax3;
mod page;
mod pixels;
mod write;

use std::ops::Range;

use tiff::TiffError;
use tiff::tags::PhotometricInterpretation;

use super::Codec;
use crate::prepare::Prepared;
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, Result, exif_block};

pub(super) struct Tiff;

impl Codec for Tiff {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        Ok(page::list(bytes)?.iter().map(|page| page.info).collect())
    }

    fn decode(&self, bytes: &[u8], _: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>> {
        let pages = &page::list(bytes)?[wanted];
        let readable = page::make_readable(bytes, pages)?;
        let mut decoder = page::open(&readable)?;
        let mut frames = Vec::new();
        for page in pages {
            decoder.seek_to_image(page.directory_index)?;
            let exif = if page.directory_index == 0 { exif_block::read(Some(bytes)).exif } else { None };
            let is_indexed = page.photometric == PhotometricInterpretation::RGBPalette;
            let metadata = Metadata { exif, is_indexed, ..page::read_metadata(&mut decoder) };
            let samples = pixels::read(&mut decoder, page, metadata.icc_profile.as_deref())?;
            frames.push(Frame::new(page.info, samples, metadata));
        }
        Ok(frames)
    }

    fn encode(&self, frames: &[Prepared], options: &EncodeOptions) -> Result<Vec<u8>> {
        write::write(frames, options.compression.unwrap_or(0).min(9))
    }
}

impl From<TiffError> for Error {
    fn from(error: TiffError) -> Self {
        match error {
            TiffError::UnsupportedError(feature) => Self::unsupported(feature),
            _ => Self::damaged(error),
        }
    }
}
