//! Colours, the four channel layouts, and what alpha does to colour.

use super::in_unit_floats;
use crate::formula::{Formula, formula};
use crate::ops::arithmetic::binary;
use crate::ops::build::{self, Value, apply};
use crate::ops::color::color_channels;
use crate::shape::{CHANNELS, with_extent};
use crate::{Arithmetic, Image, Result};

/// An sRGB colour with straight alpha, each from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Color {
    pub rgb: [f64; 3],
    pub alpha: f64,
}

impl Color {
    /// An opaque gray: 0 is black and 1 is white.
    pub const fn gray(level: f64) -> Color {
        Color { rgb: [level; 3], alpha: 1.0 }
    }

    /// The colour's value in each channel of an image that has this many. One or two channels take red for gray.
    pub fn samples(self, channels: usize) -> [f64; 4] {
        let Color { rgb: [red, green, blue], alpha } = self;
        if channels < 3 { [red, alpha, 0.0, 0.0] } else { [red, green, blue, alpha] }
    }

    /// The fewest channels that hold the colour.
    pub fn channels(self) -> usize {
        (if self.rgb == [self.rgb[0]; 3] { 1 } else { 3 }) + usize::from(self.alpha < 1.0)
    }
}

formula! {
    Unweight[] "divide_by_alpha" cost 8 |[color, alpha]: [f32; 2], (): ()| -> f32 {
        alpha.abs().lt(1e-12).select::<f32>(0.0, color / alpha)
    }

    /// Both colours are weighted by their alpha. With alpha itself for both, this gives the result's alpha.
    Over[] "over" cost 3 |[front, alpha, back]: [f32; 3], (): ()| -> f32 {
        back.fma(-alpha + 1.0, front)
    }
}

/// The colour channels, and alpha if there is any.
pub(super) fn split(value: &Value) -> Result<(Value, Option<Value>)> {
    let channels = value.dims[CHANNELS];
    match channels {
        2 | 4 => Ok((build::part(value, CHANNELS, 0, channels - 1)?, Some(build::channel(value, channels - 1)?))),
        _ => Ok((value.clone(), None)),
    }
}

pub(super) fn join(colors: Value, alpha: Option<Value>) -> Result<Value> {
    build::merge(&[colors].into_iter().chain(alpha).collect::<Vec<_>>())
}

/// Gains the colours and the alpha that an image of `channels` has. It loses none.
pub(super) fn widened(value: &Value, channels: usize) -> Result<Value> {
    let (colors, alpha) = split(value)?;
    let (gains_colors, gains_alpha) =
        (channels > 2 && colors.dims[CHANNELS] == 1, channels.is_multiple_of(2) && alpha.is_none());
    if !gains_colors && !gains_alpha {
        return Ok(value.clone());
    }
    let opaque = || build::constant(with_extent(value.dims, CHANNELS, 1), value.dtype, value.dtype.white().into());
    join(
        if gains_colors { build::merge(&[colors.clone(), colors.clone(), colors])? } else { colors },
        if gains_alpha { Some(opaque()?) } else { alpha },
    )
}

/// Runs a linear `change` with colour weighted by alpha, so that what is transparent tints nothing.
pub(super) fn weighted(value: &Value, change: impl FnOnce(&Value) -> Result<Value>) -> Result<Value> {
    let (colors, Some(alpha)) = split(value)? else { return change(value) };
    let premultiplied = join(binary(Arithmetic::Multiply { scale: 1.0 }, &colors, &alpha)?, Some(alpha))?;
    let (colors, alpha) = split(&change(&premultiplied)?)?;
    let alpha = alpha.expect("the change keeps the channels");
    join(apply(Unweight::with(()), &[&colors, &alpha])?, Some(alpha))
}

/// A colour's channels weighted by its alpha, as [`weighted`] hands them on.
pub(super) fn premultiplied(color: Color, channels: usize) -> [f64; 4] {
    Color { rgb: color.rgb.map(|level| level * color.alpha), ..color }.samples(channels)
}

/// Unit floats laid over a colour, with the channels that the colour needs.
pub(super) fn over(value: &Value, background: Color) -> Result<Value> {
    let has_alpha = value.dims[CHANNELS].is_multiple_of(2);
    let value = widened(value, background.channels())?;
    if !has_alpha {
        return Ok(value);
    }
    weighted(&value, |front| {
        let channels = front.dims[CHANNELS];
        let back = build::constant(front.dims, front.dtype, premultiplied(background, channels).into())?;
        apply(Over::with(()), &[front, &build::channel(front, channels - 1)?, &back])
    })
}

/// Whether the last channel is alpha, as it is of two or four.
pub fn has_alpha(image: &Image) -> bool {
    matches!(image.shape().channels, 2 | 4)
}

/// The image with alpha, which is opaque if it is new: `-alpha on`.
pub fn with_alpha<'a>(image: &Image<'a>) -> Result<Image<'a>> {
    image.result(widened(&image.value()?, color_channels("with_alpha", image)? + 1)?)
}

/// The colour channels alone: `-alpha off`.
pub fn without_alpha<'a>(image: &Image<'a>) -> Result<Image<'a>> {
    image.channels(0..color_channels("without_alpha", image)?)?.copy()
}

/// The image with a gray channel repeated as red, green and blue.
pub fn to_rgb<'a>(image: &Image<'a>) -> Result<Image<'a>> {
    color_channels("to_rgb", image)?;
    image.result(widened(&image.value()?, 3)?)
}

/// The image laid over a colour, with no alpha left if that is opaque: `-alpha remove`.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Color}};
/// let faint_black = Image::from_slice(&[0u8, 51], (1, 1, 2))?;
/// assert_eq!(magick::flatten(&faint_black, Color::gray(1.0))?.to_vec::<u8>()?, [204]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn flatten<'a>(image: &Image<'a>, background: Color) -> Result<Image<'a>> {
    if !has_alpha(image) {
        return without_alpha(image);
    }
    let flat = in_unit_floats("flatten", image, |value| over(value, background))?;
    if background.alpha < 1.0 { Ok(flat) } else { without_alpha(&flat) }
}
