//! Maps of single values. They act on every channel unless they say otherwise; see [`Image::with_channels_from`].

use super::alpha::{Color, has_alpha, join, split, widened};
use super::{SLACK, in_unit_floats, size, to_rgb, to_unit_floats, with_alpha};
use crate::error::ensure;
use crate::formula::{Formula, formula};
use crate::ops::build::{self, Value, apply};
use crate::ops::color::REC709;
use crate::ops::convert::{convert, scale};
use crate::ops::lut::look_up;
use crate::ops::math::weighted_sum;
use crate::shape::{CHANNELS, COLS};
use crate::{DType, Image, Result};

/// The last entry of a colour table: one for each 16-bit level.
const LAST_ENTRY: usize = 65_535;

/// The arguments of [`level`] and [`unlevel`]. The two points are fractions of white.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Levels {
    pub black: f64,
    pub white: f64,
    pub gamma: f64,
}

formula! {
    Stretch[] "level" cost 4 |x: f32, [black, gain]: [f32; 2]| -> f32 {
        ((x - black) * gain).clamp(0.0, 1.0)
    }

    UnlessNegative[] "level" cost 2 |[x, changed]: [f32; 2], (): ()| -> f32 {
        x.lt(0.0).select(x, changed)
    }

    Exceeds[] "threshold" cost 2 |x: f32, limit: f32| -> f32 {
        x.gt(limit).select::<f32>(1.0, 0.0)
    }

    /// The nearest of the levels from 0 to `top`, halves up.
    Nearest[] "round" cost 4 |x: f32, [top, half]: [f32; 2]| -> f32 {
        x.clamp(0.0, 1.0).fma(top, half).floor()
    }
}

fn nearest(value: &Value, top: f64) -> Result<Value> {
    apply(Nearest::with([top as f32, (0.5 + top.min(255.0) * SLACK) as f32]), &[value])
}

pub(super) fn clamped(value: &Value) -> Result<Value> {
    apply(Stretch::with([0.0, 1.0]), &[value])
}

fn raised(value: Value, gamma: f64) -> Result<Value> {
    if gamma == 1.0 { Ok(value) } else { Image::of(value, 0).gamma(gamma)?.value() }
}

/// Stretches `black..white` to the whole range, clamps, and raises to `1 / gamma`: `-level`.
///
/// Fails unless gamma is above 0.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Levels}};
/// let (row, levels) = (Image::from_slice(&[0u8, 102, 255], (1, 3))?, Levels { black: 0.2, white: 0.8, gamma: 1.0 });
/// assert_eq!(magick::level(&row, levels)?.to_vec::<u8>()?, [0, 85, 255]);
/// assert_eq!(magick::unlevel(&row, levels)?.to_vec::<u8>()?, [51, 112, 204]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn level<'a>(image: &Image<'a>, Levels { black, white, gamma }: Levels) -> Result<Image<'a>> {
    if black == white {
        return threshold_channels(image, black);
    }
    let call = Stretch::with([black as f32, (1.0 / (white - black)) as f32]);
    in_unit_floats("level", image, |value| raised(apply(call, &[value])?, gamma))
}

/// The reverse of [`level`]: raises to `gamma`, and squeezes the whole range into `black..white`. This is `+level`.
pub fn unlevel<'a>(image: &Image<'a>, Levels { black, white, gamma }: Levels) -> Result<Image<'a>> {
    ensure!(gamma > 0.0, "unlevel: gamma must be above 0, not {gamma}");
    in_unit_floats("unlevel", image, |value| {
        let curved = apply(UnlessNegative::with(()), &[value, &raised(value.clone(), 1.0 / gamma)?])?;
        scale(&curved, DType::F32, white - black, black)
    })
}

/// White where the Rec. 709 luma is above `limit`, a fraction of white, and else black: `-threshold`.
///
/// As in ImageMagick, alpha gets the same answer as the colours.
pub fn threshold<'a>(image: &Image<'a>, limit: f64) -> Result<Image<'a>> {
    in_unit_floats("threshold", image, |value| {
        let colors = build::channels(&split(value)?.0)?;
        let luma = if colors.len() == 1 { colors[0].clone() } else { weighted_sum(&colors, &REC709, 0.0)? };
        build::merge(&vec![exceeds(&luma, limit)?; value.dims[CHANNELS]])
    })
}

/// Tests each channel on its own: `-threshold` after `-channel`.
pub fn threshold_channels<'a>(image: &Image<'a>, limit: f64) -> Result<Image<'a>> {
    in_unit_floats("threshold", image, |value| exceeds(value, limit))
}

fn exceeds(value: &Value, limit: f64) -> Result<Value> {
    apply(Exceeds::with((limit + limit.abs() * SLACK) as f32), &[value])
}

/// Clamps and rounds to the levels of 1 to 16 bits: `-depth`.
pub fn quantize<'a>(image: &Image<'a>, bits: u8) -> Result<Image<'a>> {
    ensure!((1..=16).contains(&bits), "quantize: it takes 1 to 16 bits, not {bits}");
    let top = f64::from((1u32 << bits) - 1);
    in_unit_floats("quantize", image, |value| scale(&nearest(value, top)?, DType::F32, 1.0 / top, 0.0))
}

/// Moves red, green and blue by these fractions of the way to a colour: `-colorize`.
///
/// Gray becomes RGB. Alpha is kept, and an image without it gains opaque alpha from a translucent colour.
pub fn colorize<'a>(image: &Image<'a>, fill: Color, amounts: [f64; 3]) -> Result<Image<'a>> {
    in_unit_floats("colorize", image, |value| {
        let (colors, alpha) = split(&widened(value, 3 + usize::from(fill.alpha < 1.0))?)?;
        let blend = |channel: usize| {
            let amount = amounts[channel];
            scale(&build::channel(&colors, channel)?, DType::F32, 1.0 - amount, amount * fill.rgb[channel])
        };
        join(build::merge(&[blend(0)?, blend(1)?, blend(2)?])?, alpha)
    })
}

/// Looks each channel up in the same channel of `colors`, whose diagonal runs from black to white: `-clut`.
///
/// The table is computed at once, and interpolated linearly. A gray image becomes RGB if the table is. Alpha is looked
/// up too, so a table without it makes the image opaque. Fails if the table is empty or a batch.
pub fn clut<'a>(image: &Image<'a>, colors: &Image) -> Result<Image<'a>> {
    let shape = colors.shape();
    ensure!(shape.batch == 1 && shape.elements() > 0, "clut: a table is one image with pixels, not {shape}");
    let rgba: Vec<f32> = with_alpha(&to_rgb(&to_unit_floats(colors)?)?)?.to_vec()?;
    let entries: Vec<[f32; 4]> =
        (0..=LAST_ENTRY).map(|entry| along_diagonal(rgba.as_chunks().0, size(colors), entry)).collect();
    let image = if shape.channels > 2 { &to_rgb(image)? } else { image };
    in_unit_floats("clut", image, |value| {
        let planes = build::channels(value)?;
        let changed = planes.iter().enumerate().map(|(index, plane)| {
            let channel = if has_alpha(image) && index + 1 == planes.len() { 3 } else { index };
            let indices = convert(&nearest(plane, LAST_ENTRY as f64)?, DType::U16)?;
            look_up(&indices, &build::along(COLS, entries.iter().map(|entry| entry[channel]).collect()))
        });
        build::merge(&changed.collect::<Result<Vec<_>>>()?)
    })
}

/// The colour between the four pixels around one entry's place on the diagonal, weighted by their alpha.
fn along_diagonal(pixels: &[[f32; 4]], [width, height]: [usize; 2], entry: usize) -> [f32; 4] {
    let neighbours = |side: usize| {
        let (position, rest) = (entry * (side - 1) / LAST_ENTRY, entry * (side - 1) % LAST_ENTRY);
        let share = rest as f32 / LAST_ENTRY as f32;
        [(position, 1.0 - share), ((position + 1).min(side - 1), share)]
    };
    let mut sums = [0.0; 4];
    for (y, down) in neighbours(height) {
        for (x, across) in neighbours(width) {
            let [red, green, blue, alpha] = pixels[y * width + x];
            sums.iter_mut().zip([red, green, blue, 1.0]).for_each(|(sum, level)| *sum += level * alpha * down * across);
        }
    }
    let [red, green, blue, alpha] = sums;
    if alpha == 0.0 { sums } else { [red / alpha, green / alpha, blue / alpha, alpha] }
}
