//! Turns the bytes of image files into plain pixels and metadata, and back.
//!
//! The compression is done by other crates. This one gives them one interface, one set of limits and errors, and
//! ImageMagick's conventions. Everything runs on the calling thread.
//!
//! ```
//! use pixfuse_codecs::{Format, FrameRef, Metadata, Samples, SamplesRef, decode, encode};
//!
//! let metadata = Metadata { bits_per_sample: Some(8), ..Metadata::default() };
//! let samples = SamplesRef::F32(&[0.0, 0.5, 7.0]);
//! let frame = FrameRef { width: 3, height: 1, channels: 1, samples, metadata: &metadata };
//! let file = encode(&[frame], Format::Png, &Default::default())?;
//! assert_eq!(decode(&file, &Default::default())?[0].samples, Samples::U8(vec![0, 128, 255]));
//! # Ok::<(), pixfuse_codecs::Error>(())
//! ```

mod atomic_write;
mod canvas;
mod error;
mod exif_block;
mod format;
mod formats;
mod frame;
mod metadata;
mod options;
mod prepare;
mod profile;
mod sample;
mod ycbcr;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use atomic_write::write_atomically;
pub use error::{Error, ErrorKind, Result};
pub use format::Format;
pub use frame::{Frame, FrameInfo, FrameRef, Info, Samples, SamplesRef};
pub use metadata::{Metadata, PngColor, Resolution, ResolutionUnit};
pub use options::{DecodeOptions, EncodeOptions, Limits};

use formats::codec;
use prepare::Prepared;

/// Reads the format and the shape of each frame from a file's headers, without decoding pixels.
///
/// # Errors
/// [`ErrorKind::Unsupported`] for an unknown format, [`ErrorKind::Damaged`] for a bad header.
pub fn probe(bytes: &[u8]) -> Result<Info> {
    let unknown = || Error::unsupported("not a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM file");
    let format = Format::sniff(bytes).ok_or_else(unknown)?;
    guarded("read", format, ErrorKind::Damaged, || {
        let frames = codec(format).probe(bytes)?;
        if frames.is_empty() || frames.iter().any(|frame| frame.sample_count() == 0) {
            return Err(Error::damaged("it has no pixels"));
        }
        Ok(Info { format, frames })
    })
}

/// Decodes a file, whose format is told by its content, into one or more frames.
///
/// Palettes and CMYK become RGB, and a colour key becomes alpha. Each frame of an animation is the whole picture as
/// it is shown, like those of ImageMagick's `-coalesce`.
///
/// # Errors
/// Those of [`probe`]; [`ErrorKind::TooLarge`] past the limits or the memory; [`ErrorKind::Damaged`] for truncated or
/// corrupt data; [`ErrorKind::Unsupported`] for a frame that the file lacks or a feature that we lack.
pub fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Vec<Frame>> {
    let Info { format, frames: infos } = probe(bytes)?;
    guarded("read", format, ErrorKind::Damaged, || {
        let count = infos.len();
        let wanted = match options.frame {
            None => 0..count,
            Some(index) if index < count => index..index + 1,
            Some(index) => return Err(Error::unsupported(format!("no frame {index}; the last is {}", count - 1))),
        };
        // A frame of an animation is drawn on top of the earlier ones, so they count too.
        let is_animation = matches!(format, Format::Png | Format::Gif | Format::WebP);
        check_limits(&infos[if is_animation { 0 } else { wanted.start }..wanted.end], options.limits)?;
        let mut frames = codec(format).decode(bytes, &infos, wanted.clone())?;
        let is_whole =
            |frame: &Frame| frame.samples.as_ref().count_and_bits().0 == frame.width * frame.height * frame.channels;
        if frames.len() != wanted.len() || !frames.iter().all(is_whole) {
            return Err(Error::damaged("its pixels do not match its header"));
        }
        for frame in &mut frames {
            if frame.metadata.profile_for(frame.channels).is_none() {
                frame.metadata.icc_profile = None;
            }
        }
        Ok(frames)
    })
}

/// Encodes frames as one file.
///
/// Any sample type and channel count suits any format. What the format cannot hold is converted as ImageMagick does:
/// samples are rounded half up and clamped, alpha is dropped, and colour becomes Rec. 709 luma. If it has no
/// orientation tag, the pixels are turned upright, and if it cannot hold the profile, they are converted to sRGB. GIF
/// gets at most 256 colours a frame and PBM is split at half of white, both without dithering.
///
/// # Errors
/// [`ErrorKind::Unsupported`] for no frames, several where the format holds one, or a frame whose samples do not match
/// its shape; [`ErrorKind::TooLarge`] past the format's size limit or the memory.
pub fn encode(frames: &[FrameRef], format: Format, options: &EncodeOptions) -> Result<Vec<u8>> {
    guarded("write", format, ErrorKind::Unsupported, || {
        if frames.is_empty() || (frames.len() > 1 && !format.can_hold_frames()) {
            return Err(Error::unsupported(format!("{} frames do not make one file", frames.len())));
        }
        let frames = frames.iter().map(|frame| Prepared::new(frame, format, options)).collect::<Result<Vec<_>>>()?;
        codec(format).encode(&frames, options)
    })
}

fn check_limits(frames: &[FrameInfo], Limits { max_pixels }: Limits) -> Result<()> {
    let pixels: u128 = frames.iter().map(|frame| frame.width as u128 * frame.height as u128).sum();
    if pixels > max_pixels.into() {
        return Err(Error::too_large(format!("its {pixels} pixels exceed the limit of {max_pixels}")));
    }
    Ok(())
}

/// Runs a codec, names the format in its errors, and turns a panic inside it into an error of kind `on_panic`.
fn guarded<T>(verb: &str, format: Format, on_panic: ErrorKind, run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(Error::new(on_panic, "the codec failed"))).map_err(
        |error| {
            let damaged = if error.kind == ErrorKind::Damaged { "damaged or truncated " } else { "" };
            Error::new(error.kind, format!("cannot {verb} {damaged}{format}: {error}"))
        },
    )
}
