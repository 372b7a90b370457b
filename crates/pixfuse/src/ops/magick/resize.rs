//! Resizing with filters that widen as the image shrinks. Colour is weighted by alpha.

use super::alpha::{has_alpha, weighted};
use super::{in_unit_floats, size};
use crate::error::ensure;
use crate::formula::Fold;
use crate::graph::Footprints;
use crate::memory::Buffer;
use crate::ops::build::{self, Value};
use crate::ops::filter::resample;
use crate::ops::linear::WeightedSum;
use crate::shape::{COLS, ROWS, check_size};
use crate::{Image, Result};
use std::f64::consts::PI;
use std::sync::Arc;

/// Decides on which side of a pixel's edge a position falls that lies exactly on it, as ImageMagick does.
const NUDGE: f64 = 1e-12;

/// A weighting of source pixels by their distance, under ImageMagick's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The plain mean.
    Box,
    /// The cubic with B = C = ⅓.
    Mitchell,
    /// A sinc of three lobes.
    Lanczos,
    /// The same, 2% narrower.
    LanczosSharp,
}

impl Filter {
    fn reach(self) -> f64 {
        match self {
            Filter::Box => 0.5,
            Filter::Mitchell => 2.0,
            Filter::Lanczos => 3.0,
            Filter::LanczosSharp => 3.0 * 0.981_250_564_426_935_6,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            Filter::Box => 1.0,
            Filter::Mitchell => cubic(1.0 / 3.0, 1.0 / 3.0, distance),
            Filter::Lanczos | Filter::LanczosSharp => {
                let share = distance / self.reach();
                sinc(3.0 * share) * sinc(share)
            }
        }
    }

    /// Taps outside the image are dropped, and the rest sum to 1.
    fn footprints(self, axis: usize, source: usize, extent: usize) -> Footprints {
        let factor = extent as f64 / source as f64;
        let stretch = (1.0 / factor + NUDGE).max(1.0);
        let centre = |output: usize| (output as f64 + 0.5) / factor + NUDGE;
        let edge = |output, side: f64| ((centre(output) + side * stretch * self.reach() + 0.5) as usize).min(source);
        let span = |output| edge(output, -1.0)..edge(output, 1.0);
        let taps = (0..extent).map(|output| span(output).len()).max().unwrap_or(1);
        let (mut positions, mut weights) = (vec![0; taps * extent], vec![0f32; taps * extent]);
        for output in 0..extent {
            let span = span(output);
            let weight = |position| self.weight((position as f64 + 0.5 - centre(output)).abs() / stretch);
            let own: Vec<f64> = span.clone().map(weight).collect();
            let total: f64 = own.iter().sum();
            for tap in 0..taps {
                // A spare tap repeats the last, so that it brings in no NaN from outside the footprint.
                positions[tap * extent + output] = (span.start + tap).min(span.end - 1) as i32;
                weights[tap * extent + output] = own.get(tap).map_or(0.0, |weight| (weight / total) as f32);
            }
        }
        Footprints::new("resize", axis, taps, positions, Some(Buffer::from_vec(weights)))
    }
}

/// The cubic of Mitchell and Netravali with parameters `b` and `c`, at a distance from 0 up.
pub(super) fn cubic(b: f64, c: f64, x: f64) -> f64 {
    let powers = match x {
        ..1.0 => [12.0 - 9.0 * b - 6.0 * c, 12.0 * b + 6.0 * c - 18.0, 0.0, 6.0 - 2.0 * b],
        ..2.0 => [-b - 6.0 * c, 6.0 * b + 30.0 * c, -12.0 * b - 48.0 * c, 8.0 * b + 24.0 * c],
        _ => return 0.0,
    };
    powers.iter().fold(0.0, |sum, factor| sum * x + factor) / 6.0
}

fn filtered(value: &Value, [width, height]: [usize; 2], filter: Filter) -> Result<Value> {
    let along = |value: &Value, axis: usize| {
        let (call, extent) = match axis {
            ROWS => (WeightedSum::<f32, f32, f32>::with(-0.0), height),
            _ => (WeightedSum::<f32, f32, f32>::with_varying_weights(-0.0), width),
        };
        resample(call, value, Arc::new(filter.footprints(axis, value.dims[axis], extent)))
    };
    // Columns cost more than rows, so they are done where there are fewer rows.
    let [first, second] = if height > value.dims[ROWS] { [COLS, ROWS] } else { [ROWS, COLS] };
    along(&along(value, first)?, second)
}

/// The nearest pixels, unfiltered.
fn sampled(value: &Value, [width, height]: [usize; 2]) -> Result<Value> {
    [(ROWS, height), (COLS, width)].into_iter().try_fold(value.clone(), |value, (axis, extent)| {
        let nearest = |output: usize| ((output as f64 + 0.5 - NUDGE) * value.dims[axis] as f64 / extent as f64) as i32;
        build::remap("sample", &value, axis, (0..extent).map(nearest).collect())
    })
}

fn resized<'a>(
    name: &str,
    image: &Image<'a>,
    [width, height]: [usize; 2],
    change: impl FnOnce(&Value) -> Result<Value>,
) -> Result<Image<'a>> {
    let shape = image.shape();
    ensure!(width.min(height).min(shape.elements()) > 0, "{name}: {shape} to {width}x{height} has no pixels");
    check_size([shape.batch, height, width, shape.channels])?;
    if [width, height] == size(image) {
        return image.copy();
    }
    in_unit_floats(name, image, |value| weighted(value, change))
}

/// The image at another size: `-resize`. Fails if it or the result is empty.
///
/// The default filter is `Mitchell` if the area grows or there is alpha, and else `Lanczos`. ImageMagick also takes
/// `Mitchell` for a file that has a palette.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Filter}};
/// let row = Image::from_slice(&[0u8, 100, 200, 220], (1, 4))?;
/// assert_eq!(magick::resize(&row, [2, 1], Some(Filter::Box))?.to_vec::<u8>()?, [50, 210]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn resize<'a>(image: &Image<'a>, to: [usize; 2], filter: Option<Filter>) -> Result<Image<'a>> {
    let area = |[width, height]: [usize; 2]| width.saturating_mul(height);
    let default = if has_alpha(image) || area(to) > area(size(image)) { Filter::Mitchell } else { Filter::Lanczos };
    resized("resize", image, to, |value| filtered(value, to, filter.unwrap_or(default)))
}

/// A quicker [`resize`] for large reductions, which skips and averages pixels first: `-thumbnail`.
pub fn thumbnail<'a>(image: &Image<'a>, to: [usize; 2]) -> Result<Image<'a>> {
    resized("thumbnail", image, to, |value| {
        let reduction = (0..2).map(|axis| size(image)[axis] / to[axis]).min().unwrap_or(0);
        let times = |factor: usize| to.map(|side| side * factor);
        let value = if reduction > 4 { &sampled(value, times(4))? } else { value };
        let value = if reduction > 2 { &filtered(value, times(2), Filter::Box)? } else { value };
        filtered(value, to, Filter::LanczosSharp)
    })
}
