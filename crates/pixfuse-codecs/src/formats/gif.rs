//! GIF, through the `gif` crate.

use std::ops::Range;

use gif::{ColorOutput, DisposalMethod, Extension, MemoryLimit, Repeat};

use super::Codec;
use crate::canvas::{Canvas, Disposal, Patch};
use crate::prepare::{Prepared, change_channels};
use crate::sample::zeroed;
use crate::{EncodeOptions, Error, Frame, FrameInfo, Metadata, Result, Samples};

/// The palette is learnt from one pixel in this many: the quantiser's advised balance of speed and quality.
const QUANTIZER_STRIDE: i32 = 10;

/// The name of the application extension that holds an ICC profile.
const ICC_EXTENSION: &[u8] = b"ICCRGBG1012";

pub(super) struct Gif;

impl Codec for Gif {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        let mut decoder = open(bytes, true)?;
        let screen = (u32::from(decoder.width()), u32::from(decoder.height()));
        let mut size = screen;
        let mut patches = Vec::new();
        while let Some(patch) = decoder.next_frame_info().map_err(Error::damaged)? {
            let (width, height) = (u32::from(patch.width), u32::from(patch.height));
            // Some writers state too small a screen, so the canvas grows to hold every patch.
            size = (size.0.max(u32::from(patch.left) + width), size.1.max(u32::from(patch.top) + height));
            patches.push(((width, height), patch.transparent.is_some(), disposal(patch) != Disposal::Keep));
        }
        // The canvas starts transparent, and is bare again where a patch is disposed of.
        let mut is_bare = true;
        let has_holes = patches.iter().any(|&(patch_size, is_keyed, is_disposed)| {
            std::mem::replace(&mut is_bare, is_disposed) && (is_keyed || patch_size != size)
        });
        Ok(vec![FrameInfo::new(size.0, size.1, if has_holes { 4 } else { 3 }, 8); patches.len()])
    }

    fn decode(&self, bytes: &[u8], infos: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>> {
        let mut decoder = open(bytes, false)?;
        let mut canvas = Canvas::new(infos[0])?;
        let mut frames = Vec::new();
        for index in 0..wanted.end {
            let Some(patch) = decoder.next_frame_info().map_err(Error::damaged)?.cloned() else { break };
            let mut rgba = zeroed(decoder.buffer_size())?;
            decoder.read_into_buffer(&mut rgba).map_err(Error::damaged)?;
            let (left, top, width) = (patch.left.into(), patch.top.into(), patch.width.into());
            let shown =
                canvas.show(&Patch { left, top, width, rgba: &rgba, blend: true, disposal: disposal(&patch) })?;
            if index >= wanted.start {
                let metadata = Metadata {
                    is_indexed: true,
                    icc_profile: decoder.icc_profile().map(<[u8]>::to_vec),
                    delay_ms: u32::from(patch.delay) * 10,
                    play_count: match decoder.repeat() {
                        Repeat::Infinite => 0,
                        Repeat::Finite(repeats) => u32::from(repeats) + 1,
                    },
                    ..Metadata::default()
                };
                frames.push(Frame::new(infos[0], Samples::U8(shown), metadata));
            }
        }
        Ok(frames)
    }

    fn encode(&self, frames: &[Prepared], _: &EncodeOptions) -> Result<Vec<u8>> {
        let (width, height) = frames.iter().fold((0, 0), |(w, h), frame| (frame.width.max(w), frame.height.max(h)));
        let mut encoder =
            gif::Encoder::new(Vec::new(), width as u16, height as u16, &[]).map_err(Error::unsupported)?;
        let repeat = match frames[0].metadata.play_count {
            0 => Repeat::Infinite,
            plays => Repeat::Finite((plays - 1).try_into().unwrap_or(u16::MAX)),
        };
        if frames.len() > 1 && repeat != Repeat::Finite(0) {
            encoder.set_repeat(repeat).map_err(Error::unsupported)?;
        }
        if let Some(profile) = frames[0].icc_profile() {
            encoder
                .write_raw_extension(Extension::Application.into(), &[ICC_EXTENSION, profile])
                .map_err(Error::unsupported)?;
        }
        for frame in frames {
            encoder.write_frame(&quantize(frame)?).map_err(Error::unsupported)?;
        }
        encoder.into_inner().map_err(Error::unsupported)
    }
}

fn open(bytes: &[u8], headers_only: bool) -> Result<gif::Decoder<&[u8]>> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(ColorOutput::RGBA);
    options.set_memory_limit(MemoryLimit::Unlimited);
    options.skip_frame_decoding(headers_only);
    options.read_info(bytes).map_err(Error::damaged)
}

fn disposal(patch: &gif::Frame) -> Disposal {
    match patch.dispose {
        DisposalMethod::Any | DisposalMethod::Keep => Disposal::Keep,
        DisposalMethod::Background => Disposal::Clear,
        DisposalMethod::Previous => Disposal::Restore,
    }
}

fn quantize(frame: &Prepared) -> Result<gif::Frame<'static>> {
    let mut rgba = change_channels(frame.bytes(), frame.channels, 4)?;
    // Only one palette entry can be transparent, so all transparent pixels must have one colour.
    for pixel in rgba.as_chunks_mut().0 {
        *pixel = if pixel[3] < 128 { [0; 4] } else { [pixel[0], pixel[1], pixel[2], u8::MAX] };
    }
    let mut patch = gif::Frame::from_rgba_speed(frame.width as u16, frame.height as u16, &mut rgba, QUANTIZER_STRIDE);
    patch.delay = (frame.metadata.delay_ms.saturating_add(5) / 10).try_into().unwrap_or(u16::MAX);
    // Frames are whole pictures, so none may show through the next.
    patch.dispose = DisposalMethod::Background;
    Ok(patch)
}
