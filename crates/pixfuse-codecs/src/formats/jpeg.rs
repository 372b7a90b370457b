//! JPEG, through two libraries that both give libjpeg-turbo's pixels and need no assembler for their SIMD code.
//!
//! `zune-jpeg` decodes ordinary files, which it does 15% faster. `libjpeg-turbo-rs` encodes, and decodes the rest.

use std::ops::Range;

use libjpeg_turbo_rs::decode::marker::{JpegMetadata, MarkerReader};
use libjpeg_turbo_rs::{DensityUnit, Encoder, JpegError, PixelFormat, Subsampling};
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

use super::{Codec, jpeg_quality};
use crate::prepare::Prepared;
use crate::sample::{Sample, map_samples, zeroed};
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, Resolution, ResolutionUnit, Result, Samples};
use crate::{exif_block, profile, ycbcr};

const DEFAULT_QUALITY: u8 = 92;
const FULL_CHROMA_FROM_QUALITY: u8 = 90;

/// What one segment holds after its length and name.
const MAX_EXIF_BYTES: usize = 65_527;

pub(super) struct Jpeg;

impl Codec for Jpeg {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        let header = read_markers(bytes)?.frame;
        let channels = match header.components.len() {
            1 => 1,
            3 | 4 => 3,
            count => return Err(Error::unsupported(format!("{count} components"))),
        };
        let info = FrameInfo::new(header.width.into(), header.height.into(), channels, header.precision);
        Ok(vec![FrameInfo { is_cmyk: header.components.len() == 4, ..info }])
    }

    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], _: Range<usize>) -> Result<Vec<Frame>> {
        let (info, markers) = (infos[0], read_markers(bytes)?);
        let metadata = read_metadata(&markers);
        let samples = match (markers.frame.precision, markers.frame.components.len()) {
            (8, 4) => Samples::U8(profile::inks_to_rgb(
                &decode_inks(bytes, info, &markers)?,
                4,
                metadata.icc_profile.as_deref(),
            )?),
            // The faster library misses a progressive scan that ends early, and gains little on such files.
            (8, _) if markers.frame.is_progressive => Samples::U8(decode_any(bytes, pixel_format(info.channels))?),
            (8, count) => {
                let space = if count == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
                Samples::U8(decode_ordinary(bytes, info, space).or_else(|_| decode_any(bytes, pixel_format(count)))?)
            }
            (12, 1 | 3) => {
                let image = libjpeg_turbo_rs::decompress_12bit(bytes).map_err(read_error)?;
                Samples::U16(map_samples(&image.data, |sample| u16::from_unit(f32::from(sample) / 4095.0))?)
            }
            (bits, count) => return Err(Error::unsupported(format!("{count} components of {bits} bits"))),
        };
        Ok(vec![Frame::new(info, samples, metadata)])
    }

    fn encode(&self, frames: &[Prepared], options: &EncodeOptions) -> Result<Vec<u8>> {
        let frame = &frames[0];
        let quality = options.quality.or(frame.metadata.jpeg_quality).unwrap_or(DEFAULT_QUALITY).clamp(1, 100);
        let is_subsampled = quality < FULL_CHROMA_FROM_QUALITY && frame.channels == 3;
        let mut encoder =
            Encoder::new(frame.bytes(), frame.width as usize, frame.height as usize, pixel_format(frame.channels))
                .quality(quality)
                .force_baseline(true)
                .subsampling(if is_subsampled { Subsampling::S420 } else { Subsampling::S444 })
                .progressive(options.progressive)
                .optimize_huffman(options.optimize);
        let exif = exif_block::write(frame, true, MAX_EXIF_BYTES);
        if let Some(exif) = &exif {
            encoder = encoder.exif_data(exif);
        }
        if let Some(profile) = frame.icc_profile() {
            encoder = encoder.icc_profile(profile);
        }
        if let Some(resolution) = frame.metadata.resolution {
            // JFIF has only whole numbers, and 28.35 per centimetre, as PNG says it, was most likely 72 per inch.
            let (unit, scale) = match resolution.unit {
                ResolutionUnit::None => (0, 1.0),
                ResolutionUnit::Inch => (1, 1.0),
                ResolutionUnit::Centimeter if resolution.x.fract() != 0.0 => (1, 2.54),
                ResolutionUnit::Centimeter => (2, 1.0),
            };
            let [x, y] = [resolution.x, resolution.y].map(|density| ((density * scale).round() as u16).max(1));
            encoder = encoder.density(unit, x, y);
        }
        encoder.encode().map_err(Error::unsupported)
    }
}

fn pixel_format(channels: usize) -> PixelFormat {
    if channels == 1 { PixelFormat::Grayscale } else { PixelFormat::Rgb }
}

fn read_markers(bytes: &[u8]) -> Result<JpegMetadata> {
    MarkerReader::new(bytes).read_markers().map_err(read_error)
}

fn read_error(error: JpegError) -> Error {
    match error {
        JpegError::Unsupported(feature) => Error::unsupported(feature),
        JpegError::LimitExceeded { .. } | JpegError::AllocationFailed { .. } => Error::too_large(error),
        _ => Error::damaged(error),
    }
}

/// Fails on a file that is in any way irregular, be it damaged or only unusual.
fn decode_ordinary(bytes: &[u8], info: FrameInfo, space: ColorSpace) -> Result<Vec<u8>> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(info.width)
        .set_max_height(info.height)
        .jpeg_set_out_colorspace(space);
    let mut samples = zeroed(FrameInfo { channels: space.num_components(), ..info }.sample_count())?;
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_into(&mut samples).map_err(Error::damaged)?;
    samples.truncate(decoder.output_buffer_size().unwrap_or(0));
    Ok(samples)
}

/// Decodes to CMYK, where 0 is no ink. The other library mishandles subsampled black, so there is no second try.
fn decode_inks(bytes: &[u8], info: FrameInfo, markers: &JpegMetadata) -> Result<Vec<u8>> {
    if markers.frame.is_progressive {
        // Only the other library notices a scan that ends early.
        libjpeg_turbo_rs::read_coefficients(bytes).map_err(read_error)?;
    }
    let is_ycck = markers.saw_adobe_marker && markers.adobe_transform != 0;
    let mut inks = decode_ordinary(bytes, info, if is_ycck { ColorSpace::YCCK } else { ColorSpace::CMYK })?;
    for pixel in inks.as_chunks_mut().0 {
        // Adobe stores inks inverted, and every other writer has followed. YCCK inverts the colours once more.
        let [first, second, third, black] = *pixel;
        let [c, m, y] = if is_ycck { ycbcr::to_rgb([first, second, third]) } else { [!first, !second, !third] };
        *pixel = [c, m, y, !black];
    }
    Ok(inks)
}

fn decode_any(bytes: &[u8], format: PixelFormat) -> Result<Vec<u8>> {
    Ok(libjpeg_turbo_rs::decompress_to(bytes, format).map_err(read_error)?.data)
}

fn read_metadata(markers: &JpegMetadata) -> Metadata {
    let exif = exif_block::read(markers.exif_data.as_deref());
    let unit = match markers.density.unit {
        DensityUnit::Unknown => ResolutionUnit::None,
        DensityUnit::Dpi => ResolutionUnit::Inch,
        DensityUnit::Dpcm => ResolutionUnit::Centimeter,
    };
    let jfif = Resolution::new(markers.density.x.into(), markers.density.y.into(), unit);
    Metadata {
        icc_profile: libjpeg_turbo_rs::common::icc::reassemble_icc_profile(&markers.icc_chunks),
        resolution: exif.resolution.or(jfif.filter(|_| markers.saw_jfif_marker)),
        jpeg_quality: jpeg_quality::estimate(markers.quant_tables.iter().flatten().map(|table| &table.values)),
        is_indexed: markers.frame.components.len() == 1,
        ..exif
    }
}
