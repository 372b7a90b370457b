//! BMP, through the `image` crate.

use std::io::Cursor;
use std::ops::Range;

use image::codecs::bmp::{BmpDecoder, BmpEncoder};
use image::{ExtendedColorType, ImageDecoder};

use super::Codec;
use super::image_crate::{info, read_error, read_samples};
use crate::prepare::Prepared;
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, Resolution, Result};

/// Where the header states its own length, and the least length of one that has a resolution.
const HEADER_LENGTH_OFFSET: usize = 14;
const INFO_HEADER_LENGTH: u32 = 40;

/// Where the pixels per metre are, along x and y. The codec neither reads nor writes them.
const RESOLUTION_OFFSETS: [usize; 2] = [38, 42];

pub(super) struct Bmp;

impl Codec for Bmp {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        Ok(vec![info(&BmpDecoder::new(Cursor::new(bytes)).map_err(read_error)?)])
    }

    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], _: Range<usize>) -> Result<Vec<Frame>> {
        let mut decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(read_error)?;
        let icc_profile = decoder.icc_profile().map_err(read_error)?;
        let is_indexed = decoder.get_palette().is_some();
        let metadata = Metadata { icc_profile, is_indexed, resolution: read_resolution(bytes), ..Metadata::default() };
        Ok(vec![Frame::new(infos[0], read_samples(decoder)?, metadata)])
    }

    fn encode(&self, frames: &[Prepared], _: &EncodeOptions) -> Result<Vec<u8>> {
        let frame = &frames[0];
        let color = match frame.channels {
            1 => ExtendedColorType::L8,
            3 => ExtendedColorType::Rgb8,
            _ => ExtendedColorType::Rgba8,
        };
        let mut file = Vec::new();
        BmpEncoder::new(&mut file)
            .encode(frame.bytes(), frame.width, frame.height, color)
            .map_err(Error::unsupported)?;
        let per_meter = frame.metadata.resolution.and_then(Resolution::to_per_meter).unwrap_or_default();
        for (offset, density) in RESOLUTION_OFFSETS.into_iter().zip(per_meter) {
            file[offset..][..4].copy_from_slice(&density.to_le_bytes());
        }
        Ok(file)
    }
}

fn read_resolution(bytes: &[u8]) -> Option<Resolution> {
    let number = |offset: usize| Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
    number(HEADER_LENGTH_OFFSET).filter(|&length| length >= INFO_HEADER_LENGTH)?;
    Resolution::from_per_meter(number(RESOLUTION_OFFSETS[0])?, number(RESOLUTION_OFFSETS[1])?)
}
