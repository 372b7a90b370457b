//! What a file says about a picture besides its pixels.

/// Everything that carries over from an input file to an output file. The default is "nothing known".
#[derive(Clone, Debug, PartialEq)]
pub struct Metadata {
    /// The EXIF orientation, from 1 (upright) to 8. It overrides the tag inside [`exif`](Self::exif).
    pub orientation: u8,
    /// The ICC profile. It is dropped if its colour space does not fit the pixels, and applied if the file cannot hold it.
    pub icc_profile: Option<Vec<u8>>,
    /// EXIF data from its TIFF header on, without the thumbnail and the maker note, where previews hide.
    pub exif: Option<Vec<u8>>,
    /// Writes no EXIF data, not even an orientation tag: the pixels are turned upright instead.
    pub omit_exif: bool,
    /// The pixel density.
    pub resolution: Option<Resolution>,
    /// The depth of the file read, and the default depth to write: 1 to 16, or 32 for float. Palettes count as 8.
    pub bits_per_sample: Option<u8>,
    /// The quality estimated from a JPEG's tables, and the default quality for writing a JPEG.
    pub jpeg_quality: Option<u8>,
    /// Whether the file was a lossless WebP, in which case a WebP is written lossless by default.
    pub lossless_webp: bool,
    /// Whether ImageMagick reads the file as a palette, which it also does for gray JPEGs and gray PNGs of up to 8 bits.
    /// That chooses its default filter for resizing.
    pub is_indexed: bool,
    /// PNG's own description of the colour space.
    pub png_color: PngColor,
    /// How long an animation shows this frame, in milliseconds.
    pub delay_ms: u32,
    /// How many times an animation plays; 0 is for ever.
    pub play_count: u32,
}

impl Default for Metadata {
    fn default() -> Self {
        Self {
            orientation: 1,
            icc_profile: None,
            exif: None,
            omit_exif: false,
            resolution: None,
            bits_per_sample: None,
            jpeg_quality: None,
            lossless_webp: false,
            is_indexed: false,
            png_color: PngColor::default(),
            delay_ms: 0,
            play_count: 0,
        }
    }
}

impl Metadata {
    /// Drops the EXIF data and the description of the colour space: ImageMagick's `-strip`. The resolution stays.
    pub fn strip(&mut self) {
        (self.icc_profile, self.png_color) = (None, PngColor::default());
        self.strip_exif();
    }

    /// Drops the EXIF data alone, as ImageMagick's `-thumbnail` does.
    pub fn strip_exif(&mut self) {
        (self.exif, self.omit_exif) = (None, true);
    }

    /// The ICC profile, if it describes pixels of this many channels.
    pub(crate) fn profile_for(&self, channels: usize) -> Option<&[u8]> {
        let space: &[u8] = if channels < 3 { b"GRAY" } else { b"RGB " };
        self.icc_profile.as_deref().filter(|profile| profile.get(16..20) == Some(space))
    }
}

/// The bodies of a PNG's `gAMA`, `cHRM` and `sRGB` chunks. Numbers are scaled by 100,000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PngColor {
    /// The encoding exponent.
    pub gamma: Option<u32>,
    /// x and y of white, red, green and blue.
    pub chromaticities: Option<[[u32; 2]; 4]>,
    /// The rendering intent of an sRGB image.
    pub srgb_intent: Option<u8>,
}

/// Pixels per unit of length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resolution {
    /// Along a row.
    pub x: f64,
    /// Down a column.
    pub y: f64,
    /// The unit of length.
    pub unit: ResolutionUnit,
}

/// The unit of a [`Resolution`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResolutionUnit {
    /// Only the ratio of x to y has a meaning.
    None,
    /// Pixels per inch.
    Inch,
    /// Pixels per centimetre.
    Centimeter,
}

impl Resolution {
    /// Gives `None` for the values that files use to say nothing: zero, or 1 by 1 with no unit.
    pub(crate) fn new(x: f64, y: f64, unit: ResolutionUnit) -> Option<Self> {
        let is_placeholder = unit == ResolutionUnit::None && x == 1.0 && y == 1.0;
        (x.is_normal() && y.is_normal() && !is_placeholder).then_some(Self { x, y, unit })
    }

    pub(crate) fn from_per_meter(x: u32, y: u32) -> Option<Self> {
        Self::new(f64::from(x) / 100.0, f64::from(y) / 100.0, ResolutionUnit::Centimeter)
    }

    pub(crate) fn to_per_meter(self) -> Option<[u32; 2]> {
        let units_per_meter = match self.unit {
            ResolutionUnit::None => return None,
            ResolutionUnit::Inch => 100.0 / 2.54,
            ResolutionUnit::Centimeter => 100.0,
        };
        Some([self.x, self.y].map(|density| (density * units_per_meter).round() as u32))
    }
}
