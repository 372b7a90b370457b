//! Pixels, owned and borrowed, and what a header says about them.

use crate::{Format, Metadata};

/// Interleaved samples with no padding, top row first. White is 255, 65535 or 1.0.
#[derive(Clone, Debug, PartialEq)]
pub enum Samples {
    /// Files of up to 8 bits, scaled to the full range.
    U8(Vec<u8>),
    /// Files of 9 to 16 bits, scaled to the full range.
    U16(Vec<u16>),
    /// Float and 32-bit files. Values may lie outside 0 to 1.
    F32(Vec<f32>),
}

/// Borrowed [`Samples`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SamplesRef<'a> {
    /// White is 255.
    U8(&'a [u8]),
    /// White is 65535.
    U16(&'a [u16]),
    /// White is 1.0.
    F32(&'a [f32]),
}

impl Samples {
    /// Borrows the samples.
    pub fn as_ref(&self) -> SamplesRef<'_> {
        match self {
            Self::U8(samples) => SamplesRef::U8(samples),
            Self::U16(samples) => SamplesRef::U16(samples),
            Self::F32(samples) => SamplesRef::F32(samples),
        }
    }
}

impl SamplesRef<'_> {
    /// The number of samples, and the bits in each.
    pub(crate) fn count_and_bits(self) -> (usize, u8) {
        match self {
            Self::U8(samples) => (samples.len(), 8),
            Self::U16(samples) => (samples.len(), 16),
            Self::F32(samples) => (samples.len(), 32),
        }
    }
}

/// One picture, page or animation frame, as stored: its orientation is not applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// 1 for gray, 2 for gray and alpha, 3 for RGB, 4 for RGBA. Alpha is not premultiplied.
    pub channels: usize,
    /// `width * height * channels` samples.
    pub samples: Samples,
    /// Everything else that the file says about the picture.
    pub metadata: Metadata,
}

/// A borrowed [`Frame`], so that encoding copies nothing.
#[derive(Clone, Copy, Debug)]
pub struct FrameRef<'a> {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// 1 for gray, 2 for gray and alpha, 3 for RGB, 4 for RGBA. Alpha is not premultiplied.
    pub channels: usize,
    /// `width * height * channels` samples.
    pub samples: SamplesRef<'a>,
    /// What to store beside the pixels.
    pub metadata: &'a Metadata,
}

impl Frame {
    pub(crate) fn new(info: FrameInfo, samples: Samples, metadata: Metadata) -> Self {
        let FrameInfo { width, height, channels, bits_per_sample, .. } = info;
        let metadata = Metadata { bits_per_sample: Some(bits_per_sample), ..metadata };
        Self { width, height, channels, samples, metadata }
    }

    /// Borrows the frame for [`encode`](crate::encode).
    pub fn as_ref(&self) -> FrameRef<'_> {
        let Self { width, height, channels, ref samples, ref metadata } = *self;
        FrameRef { width, height, channels, samples: samples.as_ref(), metadata }
    }
}

/// What [`probe`](crate::probe) learns from a file's headers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    /// The format, told by content.
    pub format: Format,
    /// One entry for each frame or page; never empty.
    pub frames: Vec<FrameInfo>,
}

/// The shape of the [`Frame`] that decoding will give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameInfo {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// As [`Frame::channels`], so 3 for CMYK and for an opaque palette.
    pub channels: usize,
    /// As [`Metadata::bits_per_sample`].
    pub bits_per_sample: u8,
    /// Whether the file holds inks, which decoding turns into RGB.
    pub is_cmyk: bool,
}

impl FrameInfo {
    pub(crate) fn new(width: u32, height: u32, channels: usize, bits_per_sample: u8) -> Self {
        Self { width: width as usize, height: height as usize, channels, bits_per_sample, is_cmyk: false }
    }

    /// Saturates, so that an absurd header ends in a refused allocation.
    pub(crate) fn sample_count(self) -> usize {
        self.width.saturating_mul(self.height).saturating_mul(self.channels)
    }
}
