//! Gaussian blur.

use super::build::{Value, work_type};
use super::convert::convert;
use super::filter::{check_window, filter_along};
use super::linear::{FixedPointSum, WeightedSum};
use crate::error::{Result, ensure};
use crate::formula::{Fold, FoldCall};
use crate::lanes::{Float, Lane};
use crate::shape::{COLS, ROWS};
use crate::{Border, DType, Element, Image};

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

/// Normalised taps, as OpenCV's `getGaussianKernel` gives them.
fn taps(size: usize, sigma: f64) -> Vec<f64> {
    const FIXED: [&[u16]; 5] = [
        &[256],
        &[64, 128, 64],
        &[16, 64, 96, 64, 16],
        &[8, 28, 56, 72, 56, 28, 8],
        &[4, 13, 30, 51, 60, 51, 30, 13, 4],
    ];
    if let Some(fixed) = FIXED.get(size / 2).filter(|_| sigma <= 0.0 && size % 2 == 1) {
        return fixed.iter().map(|&tap| f64::from(tap) / 256.0).collect();
    }
    let middle = (size as f64 - 1.0) / 2.0;
    let sigma = if sigma > 0.0 { sigma } else { 0.3 * (middle - 1.0) + 0.8 };
    let bell: Vec<f64> = (0..size).map(|tap| (-0.5 * ((tap as f64 - middle) / sigma).powi(2)).exp()).collect();
    let total: f64 = bell.iter().sum();
    bell.iter().map(|tap| tap / total).collect()
}

/// Rounds symmetric taps to `bits` fraction bits, carrying each error inwards so that they sum to exactly one.
fn fixed_point<W: Lane>(taps: &[f64], bits: u32) -> Vec<W> {
    let mut error = 0.0;
    let round = |tap: &f64| {
        let exact = tap * f64::from(1 << bits) + error;
        error = exact - exact.round_ties_even();
        exact.round_ties_even() as i64
    };
    let side: Vec<i64> = taps[..taps.len() / 2].iter().map(round).collect();
    let centre = (1 << bits) - 2 * side.iter().sum::<i64>();
    side.iter().chain([&centre]).chain(side.iter().rev()).map(|&tap| W::from_i64(tap)).collect()
}

/// Along each row, then down each column. `gain` is what the first pass multiplies a flat image by.
fn separable<A: Element, B: Element>(
    value: &Value,
    across: (FoldCall, Vec<A>),
    down: (FoldCall, Vec<B>),
    border: Border,
    gain: f64,
) -> Result<Value> {
    let rows = filter_along(across.0, value, COLS, across.1, border)?;
    filter_along(down.0, &rows, ROWS, down.1, border.map_constant(|fill| fill * gain))
}

fn in_floats<T: Lane, F: Float>(value: &Value, [across, down]: [Vec<f64>; 2], border: Border) -> Result<Value> {
    let weights = |taps: Vec<f64>| taps.into_iter().map(F::of).collect::<Vec<F>>();
    let (first, second) = (WeightedSum::<T, F, F>::with(F::of(-0.0)), WeightedSum::<F, F, T>::with(F::of(-0.0)));
    separable(value, (first, weights(across)), (second, weights(down)), border, 1.0)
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
            Ok(taps(size, sigma))
        };
        let taps =
            [axis_taps(size[0], sigma[0])?, axis_taps(size[1], if sigma[1] > 0.0 { sigma[1] } else { sigma[0] })?];
        let (value, border) = (self.value()?, border.map_constant(|fill| dtype.nearest(fill)));
        self.result(match dtype {
            DType::U8 => {
                let across = (FixedPointSum::<u8, u16, u16, 0>::with(()), fixed_point::<u16>(&taps[0], 8));
                let down = (FixedPointSum::<u16, u32, u8, 16>::with(()), fixed_point::<u32>(&taps[1], 8));
                separable(&value, across, down, border, 256.0)?
            }
            DType::U16 => {
                let across = (FixedPointSum::<u16, u32, u32, 0>::with(()), fixed_point::<u32>(&taps[0], 16));
                let down = (FixedPointSum::<u32, i64, u16, 32>::with(()), fixed_point::<i64>(&taps[1], 16));
                separable(&value, across, down, border, 65_536.0)?
            }
            DType::I16 => in_floats::<i16, f32>(&value, taps, border)?,
            _ if work_type([dtype]) == DType::F32 => {
                convert(&in_floats::<f32, f32>(&convert(&value, DType::F32)?, taps, border)?, dtype)?
            }
            _ => convert(&in_floats::<f64, f64>(&convert(&value, DType::F64)?, taps, border)?, dtype)?,
        })
    }
}
