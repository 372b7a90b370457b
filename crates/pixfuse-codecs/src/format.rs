//! The file formats, how to tell them apart and what each can hold.

use std::fmt;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// PNG. Animated files are read, but not written.
    Png,
    /// JPEG.
    Jpeg,
    /// TIFF. BigTIFF is read, but not written.
    Tiff,
    /// WebP, lossy or lossless.
    WebP,
    /// Windows bitmap.
    Bmp,
    /// GIF.
    Gif,
    /// Portable bitmap: black and white.
    Pbm,
    /// Portable graymap.
    Pgm,
    /// Portable pixmap: RGB.
    Ppm,
    /// Portable arbitrary map: any of the four channel layouts.
    Pam,
    /// For writing only: PGM for a gray frame, PPM for a colour one.
    Pnm,
}

impl Format {
    /// The format that a file extension, without its dot and in any case, stands for.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "png" => Self::Png,
            "jpg" | "jpeg" | "jpe" | "jfif" => Self::Jpeg,
            "tif" | "tiff" => Self::Tiff,
            "webp" => Self::WebP,
            "bmp" | "dib" => Self::Bmp,
            "gif" => Self::Gif,
            "pbm" => Self::Pbm,
            "pgm" => Self::Pgm,
            "ppm" => Self::Ppm,
            "pam" => Self::Pam,
            "pnm" => Self::Pnm,
            _ => return None,
        })
    }

    /// The format of a file, told by its first 12 bytes.
    pub fn sniff(bytes: &[u8]) -> Option<Self> {
        Some(match bytes {
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'B', b'M', ..] => Self::Bmp,
            [b'G', b'I', b'F', b'8', ..] => Self::Gif,
            [b'P', b'1' | b'4', ..] => Self::Pbm,
            [b'P', b'2' | b'5', ..] => Self::Pgm,
            [b'P', b'3' | b'6', ..] => Self::Ppm,
            [b'P', b'7', ..] => Self::Pam,
            _ => return None,
        })
    }

    /// Whether an orientation tag and a profile are written. For the others, [`encode`](crate::encode) applies them.
    pub fn can_hold_metadata(self) -> bool {
        matches!(self, Self::Png | Self::Jpeg | Self::Tiff | Self::WebP)
    }

    /// Whether [`encode`](crate::encode) can put several frames into one file.
    pub fn can_hold_frames(self) -> bool {
        !matches!(self, Self::Png | Self::Jpeg | Self::Bmp)
    }

    /// Whether the format has transparency. GIF's is all or nothing.
    pub fn can_hold_alpha(self) -> bool {
        matches!(self, Self::Png | Self::Tiff | Self::WebP | Self::Bmp | Self::Gif | Self::Pam)
    }

    /// The widest sample that [`encode`](crate::encode) writes: 8, 16, or 32 for float.
    pub fn max_bits_per_sample(self) -> u8 {
        match self {
            Self::Tiff => 32,
            Self::Png | Self::Pgm | Self::Ppm | Self::Pam | Self::Pnm => 16,
            Self::Jpeg | Self::WebP | Self::Bmp | Self::Gif | Self::Pbm => 8,
        }
    }

    /// The greatest width or height that the format, or its usual readers, allow.
    pub(crate) fn max_side(self) -> usize {
        match self {
            Self::WebP => 16_383,
            Self::Jpeg => 65_500,
            Self::Gif => 65_535,
            _ => i32::MAX as usize,
        }
    }
}

/// Prints the name in capitals, as `identify` does.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_uppercase())
    }
}
