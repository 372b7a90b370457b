//! Blurring and sharpening. Edges are replicated, and colour is weighted by alpha.

use super::alpha::weighted;
use super::in_unit_floats;
use crate::error::ensure;
use crate::formula::{Formula, formula};
use crate::ops::build::{Value, apply};
use crate::ops::convolve::{correlate, separable};
use crate::ops::filter::{MAX_RADIUS, check_window};
use crate::{Border, Filtering, Image, Result};

/// A tap that carries less than this, one 16-bit level, is left out of a window whose radius is derived.
const LEAST_WEIGHT: f64 = 1.0 / 65_535.0;

/// A Gaussian and the window that it is cut to: the `RxS` of `-blur` and its kin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bell {
    /// The window reaches this many pixels from its centre. 0 derives that from sigma.
    pub radius: f64,
    /// In pixels. 0 leaves the image as it is.
    pub sigma: f64,
}

impl Bell {
    /// A bell of this sigma, in a window that holds all that matters of it.
    pub fn with_sigma(sigma: f64) -> Bell {
        Bell { radius: 0.0, sigma }
    }

    fn at(self, x: f64) -> f64 {
        if x == 0.0 { 1.0 } else { (-0.5 * (x / self.sigma).powi(2)).exp() }
    }

    /// The heights at each pixel of the window. A radius is derived as for a window of this many `dimensions`.
    fn taps(self, name: &str, dimensions: i32, height: impl Fn(f64) -> f64) -> Result<Vec<f64>> {
        let Bell { radius, sigma } = self;
        let is_valid = [radius, sigma].iter().all(|number| number.is_finite() && *number >= 0.0);
        ensure!(is_valid, "{name}: the radius and sigma must be 0 or more, not {radius} and {sigma}");
        let mut radius = (radius as usize).max(1);
        if self.radius == 0.0 {
            let mut total = 1.0 + 2.0 * self.at(1.0);
            while let next = self.at(radius as f64 + 1.0)
                && next / (total + 2.0 * next).powi(dimensions) >= LEAST_WEIGHT
                && radius <= MAX_RADIUS
            {
                (radius, total) = (radius + 1, total + 2.0 * next);
            }
        }
        check_window(name, [0, radius])?;
        Ok((0..=2 * radius).map(|tap| height(tap as f64 - radius as f64)).collect())
    }

    /// The taps of `-blur`, each the sum of three samples across its pixel.
    fn smoothed_taps(self, name: &str) -> Result<Vec<f64>> {
        self.taps(name, 1, |x| self.at(x - 1.0 / 3.0) + self.at(x) + self.at(x + 1.0 / 3.0))
    }
}

formula! {
    Sharpen[] "sharpen" cost 2 |[x, blurred]: [f32; 2], gain: f32| -> f32 {
        (x - blurred).fma(gain, x)
    }

    Unsharp[] "unsharp" cost 5 |[x, blurred]: [f32; 2], [gain, least]: [f32; 2]| -> f32 {
        let detail = x - blurred;
        detail.abs().lt(least).select(x, detail.fma(gain, x))
    }
}

/// The weighted mean along both axes.
fn mean(value: &Value, taps: &[f64]) -> Result<Value> {
    let total: f64 = taps.iter().sum();
    let weights: Vec<f64> = taps.iter().map(|tap| tap / total).collect();
    let options = Filtering { border: Border::Replicate, ..Filtering::default() };
    correlate("blur", value, &[&separable(&weights, &weights, None)?], 1.0, options)
}

/// A Gaussian blur whose taps cover their pixels: `-blur`. Fails for a negative radius or sigma, as all of these do.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Bell}};
/// // Gray and alpha: the transparent black pixel does not darken its neighbour.
/// let row = Image::from_slice(&[200u8, 255, 0, 0], (1, 2, 2))?;
/// assert_eq!(magick::blur(&row, Bell::with_sigma(1.0))?.to_vec::<u8>()?, [200, 177, 200, 78]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn blur<'a>(image: &Image<'a>, bell: Bell) -> Result<Image<'a>> {
    let taps = bell.smoothed_taps("blur")?;
    in_unit_floats("blur", image, |value| weighted(value, |value| mean(value, &taps)))
}

/// A Gaussian blur whose taps are sampled at the centres of their pixels: `-gaussian-blur`.
pub fn gaussian_blur<'a>(image: &Image<'a>, bell: Bell) -> Result<Image<'a>> {
    let taps = bell.taps("gaussian_blur", 2, |x| bell.at(x))?;
    in_unit_floats("gaussian_blur", image, |value| weighted(value, |value| mean(value, &taps)))
}

/// Adds what a Gaussian blur would remove: `-sharpen`.
pub fn sharpen<'a>(image: &Image<'a>, bell: Bell) -> Result<Image<'a>> {
    let taps = Bell { radius: bell.radius.ceil(), ..bell }.taps("sharpen", 2, |x| bell.at(x))?;
    // ImageMagick's square kernel is the negated bell with twice its volume at the centre, which separates like this.
    let volume = taps.iter().sum::<f64>().powi(2);
    let call = Sharpen::with((volume / (volume + 1.0)) as f32);
    in_unit_floats("sharpen", image, |value| weighted(value, |value| apply(call, &[value, &mean(value, &taps)?])))
}

/// Adds `gain` times what [`blur`] would remove, where that is at least half of `threshold`: `-unsharp`.
///
/// The threshold is a fraction of white. ImageMagick's defaults are 1 and 0.05.
pub fn unsharp<'a>(image: &Image<'a>, bell: Bell, gain: f64, threshold: f64) -> Result<Image<'a>> {
    let (taps, call) = (bell.smoothed_taps("unsharp")?, Unsharp::with([gain as f32, threshold as f32 / 2.0]));
    in_unit_floats("unsharp", image, |value| apply(call, &[value, &weighted(value, |value| mean(value, &taps))?]))
}
