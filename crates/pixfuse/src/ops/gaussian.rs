//! Gaussian blur.

use super::build::{self, Value};
use super::convolve::{Filtering, correlate, separable};
use super::filter::{check_window, filter_along};
use super::linear::{FixedPointSum, SplitSum};
use crate::error::{Result, ensure};
use crate::formula::Fold;
use crate::lanes::Lane;
use crate::shape::{COLS, ROWS};
use crate::{Border, DType, Image};

/// The options of [`Image::gaussian_blur`]. Each pair is (horizontal, vertical).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GaussianBlur {
    /// Odd window sizes. 0 derives one from sigma: about 6σ for `U8` and 8σ for other types.
    pub size: [usize; 2],
    /// In pixels. A vertical 0 copies the horizontal one, and then 0 derives one from the size.
    pub sigma: [f64; 2],
    /// `Reflect101` by default.
    pub border: Border,
}

impl GaussianBlur {
    /// A blur of this sigma both ways.
    pub fn with_sigma(sigma: f64) -> GaussianBlur {
        GaussianBlur { sigma: [sigma; 2], ..GaussianBlur::default() }
    }

    /// A blur over a square window of this odd size.
    pub fn with_size(size: usize) -> GaussianBlur {
        GaussianBlur { size: [size; 2], ..GaussianBlur::default() }
    }
}

/// The normalised taps of a Gaussian: OpenCV's `getGaussianKernel`. A sigma of 0 or less is derived from the size.
///
/// ```
/// assert_eq!(pixfuse::gaussian_kernel(3, 0.0)?, [0.25, 0.5, 0.25]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn gaussian_kernel(size: usize, sigma: f64) -> Result<Vec<f64>> {
    ensure!(size > 0 && sigma.is_finite(), "gaussian_kernel: a size of {size} with sigma {sigma} gives no taps");
    check_window("gaussian_kernel", [0, size / 2])?;
    const FIXED: [&[u16]; 5] = [
        &[256],
        &[64, 128, 64],
        &[16, 64, 96, 64, 16],
        &[8, 28, 56, 72, 56, 28, 8],
        &[4, 13, 30, 51, 60, 51, 30, 13, 4],
    ];
    if let Some(fixed) = FIXED.get(size / 2).filter(|_| sigma <= 0.0 && size % 2 == 1) {
        return Ok(fixed.iter().map(|&tap| f64::from(tap) / 256.0).collect());
    }
    let middle = (size as f64 - 1.0) / 2.0;
    let sigma = if sigma > 0.0 { sigma } else { 0.3 * (middle - 1.0) + 0.8 };
    let bell: Vec<f64> = (0..size).map(|tap| (-0.5 * ((tap as f64 - middle) / sigma).powi(2)).exp()).collect();
    let total: f64 = bell.iter().sum();
    Ok(bell.iter().map(|tap| tap / total).collect())
}

/// Rounds symmetric taps to `bits` fraction bits, carrying each error inwards so that they sum to exactly one.
fn fixed_point(taps: &[f64], bits: u32) -> Vec<i64> {
    let mut error = 0.0;
    let round = |tap: &f64| {
        let exact = tap * f64::from(1 << bits) + error;
        error = exact - exact.round_ties_even();
        exact.round_ties_even() as i64
    };
    let side: Vec<i64> = taps[..taps.len() / 2].iter().map(round).collect();
    let centre = (1 << bits) - 2 * side.iter().sum::<i64>();
    side.iter().chain([&centre]).chain(side.iter().rev()).copied().collect()
}

/// Down each column with fold `A`, then along each row with `B`.
fn in_fixed_point<A: Fold<Params = ()>, B: Fold<Params = ()>>(
    value: &Value,
    [across, down]: [Vec<i64>; 2],
    border: Border,
) -> Result<Value> {
    fn along<F: Fold<Params = ()>>(value: &Value, axis: usize, taps: &[i64], border: Border) -> Result<Value> {
        // The outermost taps often round to nothing. On a GPU, leaving them out would make a new sigma a new kernel.
        let spare = taps.iter().take_while(|&&tap| tap == 0 && build::is_on_cpu(value)).count();
        let weights = taps[spare..taps.len() - spare].iter().map(|&tap| F::Weight::from_i64(tap)).collect();
        filter_along(F::with(()), value, axis, weights, border)
    }
    let gain = down.iter().sum::<i64>() as f64;
    along::<B>(&along::<A>(value, ROWS, &down, border)?, COLS, &across, border.map_constant(|fill| fill * gain))
}

/// The taps in coarser steps, if they have those, as the usual 3×3 and 5×5 do. The second sum is then as narrow as the
/// first. On a GPU that must not depend on a sigma, or a new one would be a new kernel.
fn divided(value: &Value, taps: &[Vec<i64>; 2], step: i64, has_sigma: bool) -> Option<[Vec<i64>; 2]> {
    let divides = taps.iter().flatten().all(|tap| tap % step == 0) && (!has_sigma || build::is_on_cpu(value));
    divides.then(|| taps.each_ref().map(|taps| taps.iter().map(|tap| tap / step).collect()))
}

fn blur_bytes(value: &Value, taps: [Vec<i64>; 2], has_sigma: bool, border: Border) -> Result<Value> {
    type Down = FixedPointSum<u8, u16, u16, 0>;
    match divided(value, &taps, 16, has_sigma) {
        Some(taps) => in_fixed_point::<Down, FixedPointSum<u16, u16, u8, 8>>(value, taps, border),
        None => in_fixed_point::<Down, FixedPointSum<u16, u32, u8, 16>>(value, taps, border),
    }
}

fn blur_words(value: &Value, taps: [Vec<i64>; 2], has_sigma: bool, border: Border) -> Result<Value> {
    type Down = FixedPointSum<u16, u32, u32, 0>;
    match divided(value, &taps, 256, has_sigma) {
        Some(taps) => in_fixed_point::<Down, FixedPointSum<u32, u32, u16, 16>>(value, taps, border),
        None => in_fixed_point::<Down, SplitSum>(value, taps, border),
    }
}

impl<'a> Image<'a> {
    /// Blurs each channel with a Gaussian: OpenCV's `GaussianBlur`, bit for bit in `U8` and `U16`.
    ///
    /// Fails if a size is even, or if a size and its sigma are both 0.
    ///
    /// ```
    /// # use pixfuse::{GaussianBlur, Image};
    /// let spike = Image::from_slice(&[0u8, 0, 100, 0, 0], (1, 5))?;
    /// assert_eq!(spike.gaussian_blur(GaussianBlur::with_size(3))?.to_vec::<u8>()?, [0, 25, 50, 25, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn gaussian_blur(&self, options: GaussianBlur) -> Result<Image<'a>> {
        let (GaussianBlur { size, sigma, border }, dtype) = (options, self.dtype());
        ensure!(sigma.iter().all(|sigma| sigma.is_finite()), "gaussian_blur: sigma must be finite, not {sigma:?}");
        let axis_taps = |size: usize, sigma: f64| {
            let span = if dtype == DType::U8 { 6.0 } else { 8.0 };
            let size =
                if size == 0 && sigma > 0.0 { (span * sigma + 1.0).round_ties_even() as usize | 1 } else { size };
            ensure!(
                size % 2 == 1,
                "gaussian_blur: a size must be odd, or 0 with a sigma above 0; got {size} with sigma {sigma}"
            );
            check_window("gaussian_blur", [0, size / 2])?;
            gaussian_kernel(size, sigma)
        };
        let taps =
            [axis_taps(size[0], sigma[0])?, axis_taps(size[1], if sigma[1] > 0.0 { sigma[1] } else { sigma[0] })?];
        let (value, border) = (self.value()?, border.map_constant(|fill| dtype.nearest(fill)));
        self.result(match dtype {
            DType::U8 => blur_bytes(&value, taps.map(|taps| fixed_point(&taps, 8)), sigma != [0.0; 2], border)?,
            DType::U16 => blur_words(&value, taps.map(|taps| fixed_point(&taps, 16)), sigma != [0.0; 2], border)?,
            _ => {
                let (kernels, options) =
                    (separable(&taps[0], &taps[1], None)?, Filtering { border, ..Filtering::default() });
                correlate("gaussian_blur", &value, &[&kernels], 1.0, options)?
            }
        })
    }
}
