//! Conversions between OpenCV's colour spaces. Each goes through planes of red, green and blue.

pub(super) mod hue;
mod lab;
mod luma;
mod subsampled;

use super::build::{self, Value, apply};
use crate::error::{Result, ensure, unsupported};
use crate::formula::Call;
use crate::lanes::{Float, Lanes, V};
use crate::shape::CHANNELS;
use crate::{DType, Image};

/// What the channels of an image mean, for [`Image::cvt_color`].
///
/// Unless it says otherwise, a channel spans 0 to [`DType::white`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorSpace {
    /// One channel: `0.299 R + 0.587 G + 0.114 B`.
    Gray,
    /// Blue, green and red.
    Bgr,
    /// Red, green and blue.
    Rgb,
    /// Blue, green, red and alpha.
    Bgra,
    /// Red, green, blue and alpha.
    Rgba,
    /// Hue, saturation and value. A turn of hue is 180 in `U8` and 360 in `F32`.
    Hsv,
    /// As `Hsv`, with a turn of 256 in `U8`.
    HsvFull,
    /// Hue, lightness and saturation. A turn of hue is 180 in `U8` and 360 in `F32`.
    Hls,
    /// As `Hls`, with a turn of 255 in `U8`.
    HlsFull,
    /// Gray as Y, then `0.713 (R - Y)` and `0.564 (B - Y)` about mid-gray.
    YCrCb,
    /// Gray as Y, then `0.492 (B - Y)` and `0.877 (R - Y)` about mid-gray.
    Yuv,
    /// CIE L\*a\*b\* of sRGB under D65. `F32` holds the values themselves, and `U8` `2.55 L`, `a + 128` and `b + 128`.
    Lab,
    /// A video frame in one `U8` channel: the rows of Y, then half as many of U and V in pairs. BT.601, limited range.
    Nv12,
    /// As `Nv12`, with V before U.
    Nv21,
    /// As `Nv12`, with all of U and then all of V, two of their rows to each row of the image.
    I420,
    /// As `I420`, with V before U.
    Yv12,
}

type Planes = [Value; 3];

/// The three outputs of a formula.
fn apply_to_planes(call: Call, inputs: &[Value]) -> Result<Planes> {
    three_planes(&apply(call, &inputs.iter().collect::<Vec<_>>())?)
}

fn three_planes(value: &Value) -> Result<Planes> {
    Ok([build::channel(value, 0)?, build::channel(value, 1)?, build::channel(value, 2)?])
}

fn reversed([a, b, c]: Planes) -> Planes {
    [c, b, a]
}

impl ColorSpace {
    fn is_subsampled(self) -> bool {
        matches!(self, ColorSpace::Nv12 | ColorSpace::Nv21 | ColorSpace::I420 | ColorSpace::Yv12)
    }

    /// The channel counts that an image in this space may have. As in OpenCV, alpha is taken if it is there.
    fn channel_counts(self) -> &'static [usize] {
        use ColorSpace::*;
        match self {
            Gray | Nv12 | Nv21 | I420 | Yv12 => &[1],
            Bgr | Rgb | Bgra | Rgba => &[3, 4],
            _ => &[3],
        }
    }

    fn check_type(self, dtype: DType) -> Result<()> {
        use ColorSpace::*;
        let (types, names): (&[DType], _) = match self {
            Bgr | Rgb | Bgra | Rgba => return Ok(()),
            Gray | YCrCb | Yuv => (&[DType::U8, DType::U16, DType::F32], "u8, u16 or f32"),
            Hsv | HsvFull | Hls | HlsFull | Lab => (&[DType::U8, DType::F32], "u8 or f32"),
            Nv12 | Nv21 | I420 | Yv12 => (&[DType::U8], "u8"),
        };
        ensure!(types.contains(&dtype), "cvt_color: {self:?} is held in {names}, not {dtype}; convert the image first");
        Ok(())
    }

    fn decode(self, value: &Value) -> Result<Planes> {
        use ColorSpace::*;
        match self {
            Gray => Ok([value.clone(), value.clone(), value.clone()]),
            Bgr | Bgra => three_planes(value).map(reversed),
            Rgb | Rgba => three_planes(value),
            Hsv | HsvFull | Hls | HlsFull => hue::decode(self, three_planes(value)?),
            YCrCb | Yuv => luma::decode(self, three_planes(value)?),
            Lab => lab::decode(three_planes(value)?),
            Nv12 | Nv21 | I420 | Yv12 => subsampled::decode(self, value),
        }
    }

    /// The channels other than alpha.
    fn encode(self, rgb: Planes) -> Result<Vec<Value>> {
        use ColorSpace::*;
        Ok(match self {
            Gray => vec![luma::gray(&rgb)?],
            Bgr | Bgra => reversed(rgb).into(),
            Rgb | Rgba => rgb.into(),
            Hsv | HsvFull | Hls | HlsFull => hue::encode(self, rgb)?.into(),
            YCrCb | Yuv => luma::encode(self, rgb)?.into(),
            Lab => lab::encode(rgb)?.into(),
            Nv12 | Nv21 | I420 | Yv12 => {
                return Err(unsupported!("cvt_color: converting to {self:?} is not implemented"));
            }
        })
    }
}

impl<'a> Image<'a> {
    /// Converts from one colour space to another, keeping the type: OpenCV's `cvtColor`.
    ///
    /// Alpha is kept, dropped, or added as [`DType::white`]. A pair that OpenCV has no code for goes through RGB.
    /// Channels of any type can be reordered; gray, `YCrCb` and `Yuv` take `U8`, `U16` and `F32`, and the spaces with a
    /// hue and `Lab` take `U8` and `F32`. Fails for other types, for the wrong number of channels, for a video frame
    /// whose picture has an odd side, and for a conversion to a video frame.
    ///
    /// Integer results are OpenCV's, except that from `Hsv` they are rounded rather than cut, `HsvFull` has a turn of
    /// 256 both ways, and `Hls` and `Lab` may be one level off. `F32` `Lab` follows the formula, where OpenCV
    /// interpolates in a coarse table.
    ///
    /// ```
    /// # use pixfuse::{ColorSpace, Image};
    /// let green = Image::from_slice(&[0u8, 255, 0], (1, 1, 3))?;
    /// assert_eq!(green.cvt_color(ColorSpace::Bgr, ColorSpace::Gray)?.to_vec::<u8>()?, [150]);
    /// assert_eq!(green.cvt_color(ColorSpace::Bgr, ColorSpace::Hsv)?.to_vec::<u8>()?, [60, 255, 255]); // 120°
    /// assert_eq!(green.cvt_color(ColorSpace::Bgr, ColorSpace::Rgba)?.to_vec::<u8>()?, [0, 255, 0, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn cvt_color(&self, from: ColorSpace, to: ColorSpace) -> Result<Image<'a>> {
        let value = self.value()?;
        let is_rgb = |space| matches!(space, ColorSpace::Bgr | ColorSpace::Bgra | ColorSpace::Rgb | ColorSpace::Rgba);
        // As in OpenCV, reordering channels takes a gray image too.
        let from = if value.dims[CHANNELS] == 1 && is_rgb(from) && is_rgb(to) { ColorSpace::Gray } else { from };
        let (channels, counts) = (value.dims[CHANNELS], from.channel_counts());
        ensure!(
            counts.contains(&channels),
            "cvt_color: an image in {from:?} has a channel count of {}, not {channels}",
            counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" or ")
        );
        from.check_type(value.dtype)?;
        to.check_type(value.dtype)?;
        if from == to && counts.len() == 1 {
            return self.copy();
        }
        if from.is_subsampled() && to == ColorSpace::Gray {
            return self.result(subsampled::luma_plane(from, &value)?);
        }
        let mut planes = to.encode(from.decode(&value)?)?;
        if matches!(to, ColorSpace::Bgra | ColorSpace::Rgba) {
            planes.push(match channels {
                4 => build::channel(&value, 3)?,
                _ => build::constant_like(&planes[0], value.dtype.white())?,
            });
        }
        self.result(build::merge(&planes)?)
    }
}

/// Drops `bits` fraction bits, rounding halves up.
#[inline(always)]
fn descale<L: Lanes>(fixed: V<L, i32>, bits: i32) -> V<L, i32> {
    (fixed + (1 << (bits - 1))) >> bits
}

/// The nearest integer to a float of magnitude below 2^22.
#[inline(always)]
fn nearest<L: Lanes>(x: V<L, f32>) -> V<L, i32> {
    (x + f32::ROUNDER).to_bits() - f32::ROUNDER.to_bits() as i32
}
