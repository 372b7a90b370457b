//! Image files: PNG, JPEG, TIFF, WebP, BMP, GIF and PNM, with their metadata.
//!
//! The decoder's buffer becomes the image, and a result is computed straight into the encoder's buffer, rounded to the
//! file's depth in the same pass.
//!
//! ```
//! use pixfuse::Image;
//! use pixfuse::io::{self, Picture};
//!
//! # let path = std::env::temp_dir().join(format!("pixfuse-io-{}.png", std::process::id()));
//! Picture::from(Image::from_slice(&[0u8, 55], (1, 2))?).write(&path)?;
//!
//! // Replacing the image keeps the depth, profile and EXIF data of the file.
//! let mut picture = io::read(&path)?;
//! picture.image = picture.image.negate()?;
//! picture.write(&path)?;
//! assert_eq!(io::read(&path)?.image.to_vec::<u8>()?, [255, 200]);
//! # std::fs::remove_file(path).unwrap();
//! # Ok::<(), pixfuse::Error>(())
//! ```

use crate::error::{ensure, invalid};
use crate::magick::SLACK;
use crate::settings;
use crate::{ChannelOrder, DType, Error, ErrorKind, GrayMethod, Image, Result, Shape};
use pixfuse_codecs::{Frame, Samples};
use std::borrow::Borrow;
use std::path::Path;

pub use pixfuse_codecs::{
    DecodeOptions, EncodeOptions, Format, FrameInfo, Info, Limits, Metadata, PngColor, Resolution, ResolutionUnit,
};

/// One picture, page or animation frame of a file, as stored: its orientation is noted, not applied.
#[derive(Clone, Debug)]
pub struct Picture<'a> {
    /// Gray or RGB, with or without alpha. Files give `U8`, `U16` or `F32`; white is 255, 65535 or 1.
    pub image: Image<'a>,
    /// What the file says besides, and what will be written with the pixels.
    pub metadata: Metadata,
}

/// A picture with no metadata.
impl<'a> From<Image<'a>> for Picture<'a> {
    fn from(image: Image<'a>) -> Self {
        Picture { image, metadata: Metadata::default() }
    }
}

impl From<pixfuse_codecs::Error> for Error {
    fn from(error: pixfuse_codecs::Error) -> Self {
        Error::new(ErrorKind::File, error.message)
    }
}

impl<'a> Picture<'a> {
    /// Writes the picture with default options; see [`write`].
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path, std::slice::from_ref(self), &EncodeOptions::default())
    }

    /// The pending image that [`encode`] computes: this one, with floats rounded half up to the depth of the file.
    ///
    /// Fails for a batch, and for integer types other than `U8` and `U16`.
    pub fn to_stored(&self, format: Format, options: &EncodeOptions) -> Result<Image<'a>> {
        let (image, dtype) = (&self.image, self.image.dtype());
        ensure!(image.shape().batch == 1, "a {} batch is not one picture; write its items", image.shape());
        if matches!(dtype, DType::U8 | DType::U16) {
            return Ok(image.clone());
        }
        ensure!(dtype.is_float(), "a file holds u8, u16 or floats, not {dtype}; convert the image first");
        // The encoder would do this too, but to values that are already rounded.
        let image = match format {
            Format::Pbm | Format::Pgm => &image.grayscale(GrayMethod::Rec709Luma, ChannelOrder::Rgb)?,
            _ => image,
        };
        let depth = options.depth.or(self.metadata.bits_per_sample).unwrap_or(32);
        let stored = match depth.min(format.max_bits_per_sample()) {
            ..=8 => DType::U8,
            9..=16 => DType::U16,
            _ => return image.convert(DType::F32),
        };
        // The slack makes halves go up, as in ImageMagick.
        image.convert_scaled(stored, stored.white(), stored.white() * SLACK)
    }

    fn from_frame(Frame { width, height, channels, samples, metadata }: Frame) -> Result<Self> {
        let shape = (height, width, channels);
        let image = match samples {
            Samples::U8(samples) => Image::from_vec(samples, shape),
            Samples::U16(samples) => Image::from_vec(samples, shape),
            Samples::F32(samples) => Image::from_vec(samples, shape),
        };
        Ok(Picture { image: image?, metadata })
    }

    fn to_frame(&self, format: Format, options: &EncodeOptions) -> Result<Frame> {
        let image = self.to_stored(format, options)?;
        let samples = match image.dtype() {
            DType::U8 => Samples::U8(image.to_vec()?),
            DType::U16 => Samples::U16(image.to_vec()?),
            _ => Samples::F32(image.to_vec()?),
        };
        let Shape { rows, cols, channels, .. } = image.shape();
        Ok(Frame { width: cols, height: rows, channels, samples, metadata: self.metadata.clone() })
    }
}

/// Reads a file of one picture. Fails if it has several, rather than lose the rest; see [`read_frames`].
pub fn read(path: impl AsRef<Path>) -> Result<Picture<'static>> {
    let path = path.as_ref();
    let frames = read_frames(path, &decode_options(None)?)?;
    let [picture] = <[_; 1]>::try_from(frames)
        .map_err(|frames| about(path, format_args!("it has {} frames; use read_frames", frames.len())))?;
    Ok(picture)
}

/// Reads the frames or pages of a file, as [`decode`] does. Errors name the file.
pub fn read_frames(path: impl AsRef<Path>, options: &DecodeOptions) -> Result<Vec<Picture<'static>>> {
    let path = path.as_ref();
    decode(&std::fs::read(path).map_err(|cause| about(path, cause))?, options).map_err(|cause| about(path, cause))
}

/// The options for one frame, or all, within [`settings::max_pixels`].
pub fn decode_options(frame: Option<usize>) -> Result<DecodeOptions> {
    settings::check()?;
    Ok(DecodeOptions { frame, limits: Limits { max_pixels: settings::max_pixels() } })
}

/// The format of a file and the shape of each frame, from its headers alone. Fails if they are unknown or damaged.
pub fn probe(bytes: &[u8]) -> Result<Info> {
    Ok(pixfuse_codecs::probe(bytes)?)
}

/// Decodes a file, whose format is told by its content, into at least one picture.
///
/// Palettes and CMYK become RGB, and each frame of an animation is the whole picture as it is shown. Fails if the
/// file is unknown, damaged or past the limits, or lacks the frame asked for.
pub fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Vec<Picture<'static>>> {
    pixfuse_codecs::decode(bytes, options)?.into_iter().map(Picture::from_frame).collect()
}

/// Computes pictures and encodes them as one file.
///
/// What the format cannot hold is converted: samples are rounded and clamped, alpha is dropped, and an orientation
/// or a profile is applied to the pixels. Fails as [`Picture::to_stored`] does, and for several pictures
/// unless the format [holds frames](Format::can_hold_frames).
///
/// Pictures that are passed by value release what they were computed from before the encoder starts.
///
/// ```
/// # use pixfuse::{Image, io::{self, EncodeOptions, Format}};
/// let image = Image::from_slice(&[-1.0f32, 0.5, 7.0], (1, 3))?;
/// let options = EncodeOptions { depth: Some(8), ..EncodeOptions::default() };
/// let file = io::encode([io::Picture::from(image)], Format::Png, &options)?;
/// assert_eq!(io::decode(&file, &Default::default())?[0].image.to_vec::<u8>()?, [0, 128, 255]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn encode<'a>(
    pictures: impl IntoIterator<Item = impl Borrow<Picture<'a>>>,
    format: Format,
    options: &EncodeOptions,
) -> Result<Vec<u8>> {
    let frames = pictures.into_iter().map(|picture| picture.borrow().to_frame(format, options));
    let frames = frames.collect::<Result<Vec<_>>>()?;
    Ok(pixfuse_codecs::encode(&frames.iter().map(Frame::as_ref).collect::<Vec<_>>(), format, options)?)
}

/// Encodes pictures as [`encode`] does, in the format that the path's extension names, and stores them by
/// [`write_bytes`].
pub fn write(path: impl AsRef<Path>, pictures: &[Picture], options: &EncodeOptions) -> Result<()> {
    let path = path.as_ref();
    write_bytes(path, &encode(pictures, format_of(path)?, options)?)
}

/// Stores an encoded file by a rename, so that a failure never harms an existing one.
pub fn write_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    Ok(pixfuse_codecs::write_atomically(path, bytes)?)
}

/// The format that a path's extension names, in any case. Fails if it names none.
pub fn format_of(path: impl AsRef<Path>) -> Result<Format> {
    let path = path.as_ref();
    path.extension().and_then(|extension| Format::from_extension(extension.to_str()?)).ok_or_else(|| {
        invalid!("{}: unknown format; end the name in .png, .jpg, .tif, .webp, .bmp, .gif or .pnm", path.display())
    })
}

fn about(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, format!("{}: {cause}", path.display()))
}
