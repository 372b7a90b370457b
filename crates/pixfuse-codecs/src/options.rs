//! The choices that a caller has when decoding and encoding.

/// Bounds that a file's headers must meet before any pixel is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most pixels to decode, over all frames together. The default is 1,000,000,000.
    pub max_pixels: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_pixels: 1_000_000_000 }
    }
}

/// Options of [`decode`](crate::decode).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DecodeOptions {
    /// What to refuse as too large.
    pub limits: Limits,
    /// The one frame to return, counted from 0. The default is all of them.
    pub frame: Option<usize>,
}

/// Options of [`encode`](crate::encode). Each format ignores those that do not concern it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EncodeOptions {
    /// From 1 to 100; other values are clamped.
    ///
    /// JPEG: the default is the input JPEG's quality, else 92; chroma is 4:2:0 below 90 and 4:4:4 from 90.
    /// WebP: 100 is lossless; the default is 100 if the input was a lossless WebP, else 75.
    pub quality: Option<u8>,
    /// The zlib level, from 0 to 9, of PNG (default 2) and TIFF (default 0, uncompressed).
    ///
    /// PNG at level 1 is about five times as fast as the default, for photos up to half as large again.
    pub compression: Option<u8>,
    /// Bits per sample: 1 to 16, or 32 for float. Samples are rounded to that many bits, within what the format holds.
    ///
    /// The default is the metadata's depth, else that of the samples. A default depth below 8 is used only where it
    /// loses nothing, so that a blurred black-and-white scan keeps its grays.
    pub depth: Option<u8>,
    /// Writes a progressive JPEG.
    pub progressive: bool,
    /// Fits a JPEG's Huffman tables to the picture: the same pixels in a few percent less, in three times the time.
    pub optimize: bool,
}
