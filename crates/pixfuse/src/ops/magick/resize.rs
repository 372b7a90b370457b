//! Resizing with filters that widen as the image shrinks. Colour is weighted by alpha.

use super::alpha::{has_alpha, weighted};
use super::{in_unit_floats, size};
use crate::error::ensure;
use crate::graph::Footprints;
use crate::ops::build::{self, Value};
use crate::ops::resampling::{Weights, in_floats, tabulate};
use crate::shape::{COLS, ROWS, check_size};
use crate::{Image, Result};
use std::f64::consts::PI;
use std::sync::Arc;

/// Decides on which side of a pixel's edge a position falls that lies exactly on it, as ImageMagick does.
const NUDGE: f64 = 1e-12;

/// Rows are quicker to reduce first, but each thread then holds all the source rows under one output row. Past this
/// many bytes of them, the columns go first.
const MAX_HELD_BYTES: f64 = (16 << 20) as f64;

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

    /// In any unit, since the weights are normalised.
    fn weight(self, distance: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            Filter::Box => 1.0,
            Filter::Mitchell => cubic_powers(1.0 / 3.0, 1.0 / 3.0)
                .get(distance as usize)
                .map_or(0.0, |powers| powers.iter().rfold(0.0, |sum, &factor| sum * distance + f64::from(factor))),
            Filter::Lanczos | Filter::LanczosSharp => {
                let share = distance / self.reach();
                sinc(3.0 * share) * sinc(share)
            }
        }
    }

    /// Taps outside the image are dropped, and the rest sum to 1.
    fn footprints(self, axis: usize, source: usize, extent: usize, weights: Weights) -> Footprints {
        let factor = extent as f64 / source as f64;
        let stretch = (1.0 / factor + NUDGE).max(1.0);
        let centre = |output: usize| (output as f64 + 0.5) / factor + NUDGE;
        let edge = |output, side: f64| ((centre(output) + side * stretch * self.reach() + 0.5) as usize).min(source);
        let span = |output| edge(output, -1.0)..edge(output, 1.0);
        let taps = (0..extent).map(|output| span(output).len()).max().unwrap_or(1);
        tabulate(axis, extent, taps, weights, |output, own| {
            let span = span(output);
            // A spare tap repeats the last, so that it brings in no NaN from outside the footprint.
            own.fill((span.end - 1, 0.0));
            for (tap, position) in own.iter_mut().zip(span) {
                *tap = (position, self.weight((position as f64 + 0.5 - centre(output)).abs() / stretch));
            }
            let total: f64 = own.iter().map(|tap| tap.1).sum();
            own.iter_mut().for_each(|tap| tap.1 /= total);
        })
    }
}

/// The cubic of Mitchell and Netravali with parameters `b` and `c`: its coefficients, lowest power first, for
/// distances below 1 and from 1 to 2. They give six times the weight.
pub(super) const fn cubic_powers(b: f32, c: f32) -> [[f32; 4]; 2] {
    [
        [6.0 - 2.0 * b, 0.0, 12.0 * b + 6.0 * c - 18.0, 12.0 - 9.0 * b - 6.0 * c],
        [8.0 * b + 24.0 * c, -12.0 * b - 48.0 * c, 6.0 * b + 30.0 * c, -b - 6.0 * c],
    ]
}

fn filtered(value: &Value, [width, height]: [usize; 2], filter: Filter) -> Result<Value> {
    let held_bytes = value.bytes() as f64 * 2.0 * filter.reach() / height as f64;
    let columns_first = height > value.dims[ROWS] || held_bytes > MAX_HELD_BYTES && width < value.dims[COLS];
    in_floats(value, columns_first, &|axis, weights| {
        Arc::new(filter.footprints(axis, value.dims[axis], if axis == ROWS { height } else { width }, weights))
    })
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
