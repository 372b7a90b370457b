//! PBM, PGM, PPM and PAM, through the `image` crate. Several frames are simply several files in a row.

use std::ops::Range;

use image::ImageDecoder;
use image::codecs::pnm::{
    ArbitraryHeader, ArbitraryTuplType, BitmapHeader, GraymapHeader, PixmapHeader, PnmDecoder, PnmHeader, PnmSubtype,
    SampleEncoding,
};

use super::Codec;
use super::image_crate::{info, read_error, read_samples};
use crate::prepare::Prepared;
use crate::sample::pack;
use crate::{EncodeOptions, Error, Format, Frame, FrameInfo, Metadata, Result};

pub(super) struct Pnm(pub Format);

impl Codec for Pnm {
    fn probe(&self, bytes: &[u8]) -> Result<Vec<FrameInfo>> {
        Ok(split(bytes)?.into_iter().map(|(info, _)| info).collect())
    }

    fn decode(&self, bytes: &[u8], _: &[FrameInfo], wanted: Range<usize>) -> Result<Vec<Frame>> {
        let decode = |&(info, file): &(FrameInfo, &[u8])| {
            Ok(Frame::new(info, read_samples(PnmDecoder::new(file).map_err(read_error)?)?, Metadata::default()))
        };
        split(bytes)?[wanted].iter().map(decode).collect()
    }

    fn encode(&self, frames: &[Prepared], _: &EncodeOptions) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        for frame in frames {
            // The codec's encoder lacks 16-bit PPM, but the body of a file is only the samples.
            header(self.0, frame).write(&mut file).map_err(Error::unsupported)?;
            if self.0 == Format::Pbm {
                let whites =
                    pack(frame.bytes(), frame.width as usize, 1).expect("a prepared bitmap is black and white");
                file.extend(whites.into_iter().map(|byte| !byte));
            } else {
                file.extend_from_slice(&frame.to_big_endian()?);
            }
        }
        Ok(file)
    }
}

fn header(format: Format, frame: &Prepared) -> PnmHeader {
    use ArbitraryTuplType::{Grayscale, GrayscaleAlpha, RGB, RGBAlpha};

    let (width, height, encoding) = (frame.width, frame.height, SampleEncoding::Binary);
    let maxval = (1 << frame.bits) - 1;
    match (format, frame.channels) {
        (Format::Pam, channels) => {
            let tupltype = [Grayscale, GrayscaleAlpha, RGB, RGBAlpha].into_iter().nth(channels - 1);
            ArbitraryHeader { width, height, depth: channels as u32, maxval, tupltype }.into()
        }
        (Format::Pbm, _) => BitmapHeader { encoding, width, height }.into(),
        (_, 1) => GraymapHeader { encoding, width, height, maxwhite: maxval }.into(),
        _ => PixmapHeader { encoding, width, height, maxval }.into(),
    }
}

/// The shape of each frame, and the bytes from its header on.
fn split(mut bytes: &[u8]) -> Result<Vec<(FrameInfo, &[u8])>> {
    let mut frames = Vec::new();
    while matches!(bytes, [b'P', b'1'..=b'7', ..]) {
        let decoder = PnmDecoder::new(bytes).map_err(read_error)?;
        let (shape, sample_bytes) = (info(&decoder), decoder.total_bytes());
        let (rest, header) = decoder.into_inner();
        let bits_per_sample = (u32::BITS - header.maximal_sample().leading_zeros()) as u8;
        frames.push((FrameInfo { bits_per_sample, ..shape }, bytes));
        bytes = skip_samples(rest, &header, sample_bytes).trim_ascii_start();
    }
    Ok(frames)
}

fn skip_samples<'a>(bytes: &'a [u8], header: &PnmHeader, sample_bytes: u64) -> &'a [u8] {
    let length = match header.subtype() {
        PnmSubtype::Bitmap(SampleEncoding::Binary) => {
            u64::from(header.width().div_ceil(8)) * u64::from(header.height())
        }
        subtype if subtype.sample_encoding() == SampleEncoding::Binary => sample_bytes,
        // Text samples are digits, so the next letter P starts a header.
        _ => bytes.iter().position(|&byte| byte == b'P').unwrap_or(bytes.len()) as u64,
    };
    &bytes[length.min(bytes.len() as u64) as usize..]
}
