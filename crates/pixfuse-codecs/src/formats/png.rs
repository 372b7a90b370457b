//! PNG, through the `png` crate.

use std::io::Cursor;
use std::ops::Range;

use png::{
    BitDepth, BlendOp, ColorType, DeflateCompression, DisposeOp, Filter, PixelDimensions, Transformations, Unit,
};

use super::Codec;
use crate::canvas::{Canvas, Disposal, Patch};
use crate::prepare::{Prepared, change_channels};
use crate::sample::{Sample, zeroed};
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, PngColor, Resolution, ResolutionUnit, Result};
use crate::{Samples, exif_block};

/// Within 13% of level 6 in size and up to three times as fast. Level 1 cannot find repeats, so its files can be
/// several times larger.
const DEFAULT_LEVEL: u8 = 2;

/// The size of the chunk that each frame of an animation starts with.
const FRAME_CONTROL_BYTES: usize = 38;

type Reader<'a> = png::Reader<Cursor<&'a [u8]>>;

pub(super) struct Png;

impl Codec for Png {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        let reader = open(bytes)?;
        let header = reader.info();
        let bits = if header.color_type == ColorType::Indexed { 8 } else { header.bit_depth as u8 };
        let mut info = FrameInfo::new(header.width, header.height, reader.output_color_type().0.samples(), bits);
        let Some(animation) = header.animation_control else { return Ok(vec![info]) };
        // Disposing of a frame can leave a hole even in an opaque animation.
        info.channels = info.channels.next_multiple_of(2);
        let count = animation.num_frames as usize;
        if count > bytes.len() / FRAME_CONTROL_BYTES {
            return Err(Error::damaged(format!("{count} frames cannot fit in {} bytes", bytes.len())));
        }
        Ok(vec![info; count])
    }

    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>> {
        let mut reader = open(bytes)?;
        let frames = match infos[0].bits_per_sample {
            16 => read_frames(&mut reader, infos[0], wanted, Samples::U16)?,
            _ => read_frames(&mut reader, infos[0], wanted, Samples::U8)?,
        };
        // This notices a missing end, and finds EXIF data that follows the pixels.
        reader.finish().map_err(read_error)?;
        let metadata = read_metadata(reader.info());
        let frame = |(samples, delay_ms)| Frame::new(infos[0], samples, Metadata { delay_ms, ..metadata.clone() });
        Ok(frames.into_iter().map(frame).collect())
    }

    fn encode(&self, frames: &[Prepared], options: &EncodeOptions) -> Result<Vec<u8>> {
        let frame = &frames[0];
        let (bits, rows) = if frame.bits == 16 { (16, frame.to_big_endian()?) } else { frame.packed() };
        let level = options.compression.unwrap_or(DEFAULT_LEVEL).min(9);
        let mut file = Vec::new();
        let mut encoder = png::Encoder::with_info(&mut file, header(frame, bits)).map_err(Error::unsupported)?;
        encoder.set_deflate_compression(match level {
            0 => DeflateCompression::NoCompression,
            // About as small as zlib's level 1 on photos, and two to five times as fast.
            1 => DeflateCompression::FdeflateUltraFast,
            _ => DeflateCompression::Level(level),
        });
        encoder.set_filter(if level == 0 || bits < 8 { Filter::NoFilter } else { Filter::Adaptive });
        let mut writer = encoder.write_header().map_err(Error::unsupported)?;
        writer.write_image_data(&rows).and_then(|()| writer.finish()).map_err(Error::unsupported)?;
        Ok(file)
    }
}

fn open(bytes: &[u8]) -> Result<Reader<'_>> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.read_info().map_err(read_error)
}

fn read_error(error: png::DecodingError) -> Error {
    match error {
        png::DecodingError::LimitsExceeded => Error::too_large("a row or chunk is too large"),
        _ => Error::damaged(error),
    }
}

/// The samples and the delay of each wanted frame.
fn read_frames<T: Sample>(
    reader: &mut Reader,
    info: FrameInfo,
    wanted: Range<usize>,
    wrap: fn(Vec<T>) -> Samples,
) -> Result<Vec<(Samples, u32)>> {
    if reader.info().animation_control.is_none() {
        return Ok(vec![(wrap(read_samples(reader)?), 0)]);
    }
    if reader.info().frame_control.is_none() {
        // A stand-in for viewers that cannot animate; it is not one of the frames.
        read_samples::<T>(reader)?;
    }
    let mut canvas = Canvas::new(info)?;
    let mut frames = Vec::new();
    for index in 0..wanted.end {
        let rgba = change_channels(&read_samples::<T>(reader)?, reader.output_color_type().0.samples(), 4)?;
        let control = reader.info().frame_control.ok_or_else(|| Error::damaged("a frame has no control chunk"))?;
        let shown = canvas.show(&Patch {
            left: control.x_offset as usize,
            top: control.y_offset as usize,
            width: control.width as usize,
            rgba: &rgba,
            blend: control.blend_op == BlendOp::Over,
            disposal: match control.dispose_op {
                DisposeOp::None => Disposal::Keep,
                DisposeOp::Background => Disposal::Clear,
                DisposeOp::Previous => Disposal::Restore,
            },
        })?;
        if index >= wanted.start {
            let ticks_per_second = if control.delay_den == 0 { 100 } else { control.delay_den.into() };
            frames.push((wrap(shown), u32::from(control.delay_num) * 1000 / ticks_per_second));
        }
    }
    Ok(frames)
}

fn read_samples<T: Sample>(reader: &mut Reader) -> Result<Vec<T>> {
    let mut samples = zeroed::<T>(reader.output_buffer_size().unwrap_or(usize::MAX) / size_of::<T>())?;
    let written = reader.next_frame(bytemuck::cast_slice_mut(&mut samples)).map_err(read_error)?;
    samples.truncate(written.buffer_size() / size_of::<T>());
    if written.bit_depth == BitDepth::Sixteen {
        bytemuck::cast_slice_mut::<T, u16>(&mut samples).iter_mut().for_each(|sample| *sample = u16::from_be(*sample));
    }
    Ok(samples)
}

fn read_metadata(header: &png::Info) -> Metadata {
    let exif = exif_block::read(header.exif_metadata.as_deref());
    let resolution = header.pixel_dims.and_then(|PixelDimensions { xppu, yppu, unit }| match unit {
        Unit::Meter => Resolution::from_per_meter(xppu, yppu),
        Unit::Unspecified => Resolution::new(xppu.into(), yppu.into(), ResolutionUnit::None),
    });
    let scaled = |(x, y): (png::ScaledFloat, png::ScaledFloat)| [x.into_scaled(), y.into_scaled()];
    Metadata {
        icc_profile: header.icc_profile.as_deref().map(<[u8]>::to_vec),
        resolution: resolution.or(exif.resolution),
        png_color: PngColor {
            gamma: header.gama_chunk.map(png::ScaledFloat::into_scaled),
            chromaticities: header.chrm_chunk.map(|c| [c.white, c.red, c.green, c.blue].map(scaled)),
            srgb_intent: header.srgb.map(|intent| intent as u8),
        },
        is_indexed: matches!(header.color_type, ColorType::Indexed | ColorType::Grayscale)
            && header.bit_depth != BitDepth::Sixteen,
        play_count: header.animation_control.map_or(0, |animation| animation.num_plays),
        ..exif
    }
}

fn header<'a>(frame: &Prepared<'a>, bits: u8) -> png::Info<'a> {
    use png::SrgbRenderingIntent::{AbsoluteColorimetric, Perceptual, RelativeColorimetric, Saturation};

    let mut header = png::Info::with_size(frame.width, frame.height);
    header.bit_depth = BitDepth::from_u8(bits).expect("prepared frames have 1, 2, 4, 8 or 16 bits");
    header.color_type =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][frame.channels - 1];
    header.icc_profile = frame.icc_profile().map(Into::into);
    header.exif_metadata = exif_block::write(frame, true, usize::MAX).map(Into::into);
    header.pixel_dims = frame.metadata.resolution.map(|resolution| match resolution.to_per_meter() {
        Some([xppu, yppu]) => PixelDimensions { xppu, yppu, unit: Unit::Meter },
        None => PixelDimensions { xppu: resolution.x as u32, yppu: resolution.y as u32, unit: Unit::Unspecified },
    });
    let PngColor { gamma, chromaticities, srgb_intent } = frame.metadata.png_color;
    header.source_gamma = gamma.map(png::ScaledFloat::from_scaled);
    header.source_chromaticities = chromaticities.map(|points| {
        let [white, red, green, blue] = points.map(|point| point.map(png::ScaledFloat::from_scaled).into());
        png::SourceChromaticities { white, red, green, blue }
    });
    // A file may not have both, and the profile says more.
    if header.icc_profile.is_none() {
        let intents = [Perceptual, RelativeColorimetric, Saturation, AbsoluteColorimetric];
        header.srgb = srgb_intent.and_then(|code| intents.get(usize::from(code)).copied());
    }
    header
}
