//! WebP, through libwebp.

use std::ops::Range;

use webpx::{AnimationDecoder, AnimationEncoder, At, BitstreamFormat, ColorMode, Encoder, ImageInfo, Limits};

use super::Codec;
use crate::prepare::{Prepared, change_channels};
use crate::sample::zeroed;
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, Result, Samples, exif_block};

const DEFAULT_QUALITY: u8 = 75;
const LOSSLESS_QUALITY: u8 = 100;

/// In lossless mode libwebp reads the quality as effort, and gains next to nothing above its default.
const LOSSLESS_EFFORT: f32 = 75.0;

/// What browsers make of a delay of 0, which libwebp would take for a frame that is never shown.
const DEFAULT_DELAY_MS: u32 = 100;

pub(super) struct WebP;

impl Codec for WebP {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        let header = ImageInfo::from_webp(bytes).map_err(read_error)?;
        let info = FrameInfo::new(header.width, header.height, if header.has_alpha { 4 } else { 3 }, 8);
        Ok(vec![info; if header.has_animation { count_frames(bytes) } else { 1 }])
    }

    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>> {
        let (info, header) = (infos[0], ImageInfo::from_webp(bytes).map_err(read_error)?);
        let metadata = Metadata {
            icc_profile: webpx::get_icc_profile_with_limits(bytes, &Limits::none()).map_err(read_error)?,
            lossless_webp: header.format == BitstreamFormat::Lossless,
            ..exif_block::read(webpx::get_exif_with_limits(bytes, &Limits::none()).map_err(read_error)?.as_deref())
        };
        if !header.has_animation {
            let mut samples = zeroed(info.sample_count())?;
            let decode_into = if header.has_alpha { webpx::decode_rgba_into } else { webpx::decode_rgb_into };
            decode_into(bytes, &mut samples, (info.width * info.channels) as u32).map_err(read_error)?;
            return Ok(vec![Frame::new(info, Samples::U8(samples), metadata)]);
        }
        let mut decoder = AnimationDecoder::with_options_limits(bytes, ColorMode::Rgba, false, &Limits::none())
            .map_err(read_error)?;
        let play_count = decoder.info().loop_count;
        let mut frames = Vec::new();
        for index in 0..wanted.end {
            let Some(frame) = decoder.next_frame().map_err(read_error)? else { break };
            if index >= wanted.start {
                let samples = Samples::U8(change_channels(&frame.data, 4, info.channels)?);
                frames.push(Frame::new(
                    info,
                    samples,
                    Metadata { delay_ms: frame.duration_ms, play_count, ..metadata.clone() },
                ));
            }
        }
        Ok(frames)
    }

    fn encode(&self, frames: &[Prepared], options: &EncodeOptions) -> Result<Vec<u8>> {
        let first = &frames[0];
        let default = if first.metadata.lossless_webp { LOSSLESS_QUALITY } else { DEFAULT_QUALITY };
        let quality = options.quality.unwrap_or(default).max(1);
        let lossless = quality >= LOSSLESS_QUALITY;
        let quality = if lossless { LOSSLESS_EFFORT } else { quality.into() };
        if frames.iter().any(|frame| (frame.width, frame.height) != (first.width, first.height)) {
            return Err(Error::unsupported("the frames of an animation must have one size"));
        }
        write(frames, quality, lossless).map_err(|error| Error::unsupported(error.error()))
    }
}

/// Walks the chunks, since libwebp counts frames only after allocating a canvas.
fn count_frames(bytes: &[u8]) -> usize {
    let (mut offset, mut count) = (b"RIFF....WEBP".len(), 0);
    while let Some([name, length]) = bytes.get(offset..).and_then(|rest| rest.as_chunks().0.first_chunk()) {
        count += usize::from(name == b"ANMF");
        // A chunk is padded to an even length.
        let length = u32::from_le_bytes(*length) as usize;
        offset = (offset + 8 + length % 2).saturating_add(length);
    }
    count
}

fn read_error(error: At<webpx::Error>) -> Error {
    Error::damaged(error.error())
}

fn write(frames: &[Prepared], quality: f32, lossless: bool) -> webpx::Result<Vec<u8>> {
    let first = &frames[0];
    let mut file = if frames.len() == 1 {
        let new = if first.channels == 4 { Encoder::new_rgba } else { Encoder::new_rgb };
        let encoder = new(first.bytes(), first.width, first.height);
        encoder.quality(quality).lossless(lossless).exact(lossless).encode(webpx::Unstoppable)?
    } else {
        let mut encoder = AnimationEncoder::with_options(first.width, first.height, false, first.metadata.play_count)?;
        encoder.set_quality(quality);
        encoder.set_lossless(lossless);
        let mut time_ms = 0i32;
        for frame in frames {
            let add =
                if frame.channels == 4 { AnimationEncoder::add_frame_rgba } else { AnimationEncoder::add_frame_rgb };
            add(&mut encoder, frame.bytes(), time_ms)?;
            let delay_ms = if frame.metadata.delay_ms == 0 { DEFAULT_DELAY_MS } else { frame.metadata.delay_ms };
            time_ms = time_ms.saturating_add_unsigned(delay_ms);
        }
        encoder.finish(time_ms)?
    };
    if let Some(profile) = first.icc_profile() {
        file = webpx::embed_icc(&file, profile)?;
    }
    if let Some(exif) = exif_block::write(first, false, usize::MAX) {
        file = webpx::embed_exif(&file, &exif)?;
    }
    Ok(file)
}
