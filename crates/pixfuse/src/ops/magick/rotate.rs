//! Rotation by any angle, with ImageMagick's round filter of radius 2.

use super::alpha::{Color, premultiplied, split, weighted, widened};
use super::resize::cubic_powers;
use super::{Area, Turn, size, to_unit_floats};
use crate::dtype::with_type;
use crate::error::ensure;
use crate::formula::{Formula, formula};
use crate::lanes::math::polynomial;
use crate::lanes::{Lane, V};
use crate::ops::build::{self, Value, apply};
use crate::ops::color::color_channels;
use crate::ops::convert::scale;
use crate::ops::sampling::{ANYWHERE, Sampling, around, limited, sample};
use crate::shape::{BATCH, CHANNELS, COLS, ROWS};
use crate::{Border, DType, Image, Result};

/// Robidoux's cubic, which keeps straight edges sharp when it is used as a round filter.
const ROBIDOUX: [[f32; 4]; 2] = cubic_powers(0.378_215_76, 0.310_892_1);

/// ImageMagick looks weights up by the squared distance, in this many steps for each square pixel.
const STEPS: f32 = 256.0;

formula! {
    Position[] "rotate" cost 4 |[x, y]: [i32; 2], [across, down, start]: [f32; 3]| -> f32 {
        limited(x.cast::<f32>().fma(across, y.cast::<f32>().fma(down, start)))
    }

    Disc[T: Lane] "rotate" cost 300 |(taps, [x, y]): ([T; 16], [f32; 2]), (): ()| -> f32 {
        let (right, down) = (x - x.floor(), y - y.floor());
        let (mut sum, mut total) = (V::new(0.0), V::new(0.0));
        for row in 0..4 {
            for column in 0..4 {
                let (dx, dy) = (right + (1 - column as i32) as f32, down + (1 - row as i32) as f32);
                let distance = ((dx.fma(dx, dy * dy) * STEPS).floor() * (1.0 / STEPS)).sqrt();
                let outer = distance.lt(2.0).select::<f32>(polynomial(distance, ROBIDOUX[1]), 0.0);
                let weight = distance.lt(1.0).select::<f32>(polynomial(distance, ROBIDOUX[0]), outer);
                (sum, total) = (taps[4 * row + column].cast::<f32>().fma(weight, sum), total + weight);
            }
        }
        sum / total
    }

    /// Where the filter's negative ring leaves no alpha, ImageMagick interpolates linearly instead.
    IfVisible[] "rotate" cost 2 |[alpha, filtered, linear]: [f32; 3], (): ()| -> f32 {
        alpha.gt(0.0).select(filtered, linear)
    }
}

/// The rectangle that holds an image of this size once it is turned about its centre, with a margin for the filter.
pub(super) fn bounds(size: [usize; 2], degrees: f64) -> Area {
    let ((sin, cos), half) = (degrees.to_radians().sin_cos(), size.map(|side| side as f64 / 2.0));
    let [(x, width), (y, height)] = [0, 1].map(|axis| {
        let reach = cos.abs() * half[axis] + sin.abs() * half[1 - axis];
        let start = (half[axis] - reach - 0.5).floor();
        (start as isize, (half[axis] + reach - start + 0.5).ceil() as usize)
    });
    Area { x, y, width, height }
}

fn turned(source: &Value, degrees: f64, fill: [f64; 4]) -> Result<Value> {
    let size = [source.dims[COLS], source.dims[ROWS]];
    let (area, (sin, cos)) = (bounds(size, degrees), degrees.to_radians().sin_cos());
    let plane = [source.dims[BATCH], area.height, area.width, 1];
    let (x, y, centre) =
        (build::position(plane, COLS)?, build::position(plane, ROWS)?, size.map(|side| (side as f64 - 1.0) / 2.0));
    let position = |axis: usize, across: f64, down: f64| {
        let start = centre[axis] + across * (area.x as f64 - centre[0]) + down * (area.y as f64 - centre[1]);
        apply(Position::with([across, down, start].map(|factor| factor as f32)), &[&x, &y])
    };
    let call = with_type!(source.dtype, T in [u8, f32] => Disc::<T>::with(()));
    let (positions, border) = ([position(0, cos, sin)?, position(1, -sin, cos)?], Border::Constant(fill));
    let filtered = around(source, &positions, border, call)?;
    let Some(alpha) = split(&filtered)?.1 else { return Ok(filtered) };
    let linear = sample("rotate", source, positions, ANYWHERE, Sampling { border, ..Sampling::default() })?;
    apply(IfVisible::with(()), &[&alpha, &filtered, &linear])
}

/// The image turned clockwise, and grown to hold its corners: `-rotate`. Multiples of 90 degrees are exact.
///
/// The result gains colour or alpha if the background has them. It is always in [unit floats](to_unit_floats), so that
/// an 8-bit source, which must be stored to be read at any position, need not be converted first.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Color}};
/// let turned = magick::rotate(&Image::testcard(67, 101)?, 30.0, Color::gray(1.0))?;
/// assert_eq!(magick::size(&turned), [123, 111]);
/// assert!(turned.to_vec::<f32>()?[0] > 0.999); // the corner is background
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn rotate<'a>(image: &Image<'a>, degrees: f64, background: Color) -> Result<Image<'a>> {
    color_channels("rotate", image)?;
    ensure!(degrees.is_finite() && !size(image).contains(&0), "rotate: cannot turn {} by {degrees}", image.shape());
    if let Some(turn) = Turn::clockwise(degrees) {
        return to_unit_floats(&turn.apply(image)?);
    }
    let source = widened(&image.value()?, background.channels())?;
    let fill = premultiplied(background, source.dims[CHANNELS]);
    let bytes = fill.map(|level| level * 255.0);
    let is_byte = |level: &f64| (level - DType::U8.nearest(*level)).abs() < 1e-4;
    if source.dtype == DType::U8 && source.dims[CHANNELS] % 2 == 1 && bytes.iter().all(is_byte) {
        return image.result(scale(&turned(&source, degrees, bytes)?, DType::F32, 1.0 / 255.0, 0.0)?);
    }
    let source = to_unit_floats(&image.result(source)?)?.value()?;
    image.result(weighted(&source, |source| turned(source, degrees, fill))?)
}
