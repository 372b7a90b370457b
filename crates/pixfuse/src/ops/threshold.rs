//! Thresholds, at a given level or at one chosen from the histogram.

use super::build::{self, Value, apply, computed_as};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::Lane;
use crate::shape::BATCH;
use crate::{DType, Image};

/// What [`Image::threshold`] gives for an element `x` above the level, and for any other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// This value, else 0.
    Binary(f64),
    /// 0, else this value.
    BinaryInverse(f64),
    /// The level, else `x`.
    Truncate,
    /// `x`, else 0.
    ToZero,
    /// 0, else `x`.
    ToZeroInverse,
}

/// A way for [`Image::auto_threshold`] to choose a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThresholdMethod {
    /// The first level with the greatest variance between the two classes.
    Otsu,
    /// Where the histogram lies farthest below a line from its peak to the end of its longer side.
    Triangle,
}

formula! {
    /// Each side is the bits of `x` to keep and the bits to set, so that one loop serves every kind.
    Split[T: Lane] "threshold" cost 2 |x: T, (level, [keep_above, set_above, keep, set]): (T, [T::Bits; 4])| -> T {
        let bits = x.to_bits();
        x.gt(level).select::<T::Bits>((bits & keep_above) | set_above, (bits & keep) | set).reinterpret()
    }
}

/// The level as elements of `dtype` are compared with it.
fn fitted(level: f64, dtype: DType) -> f64 {
    if dtype.is_float() { level } else { level.floor() }
}

fn thresholded(value: &Value, level: f64, kind: Threshold) -> Result<Value> {
    let (dtype, level) = (computed_as(value.dtype), fitted(level, value.dtype));
    // `None` keeps the element.
    let (above, below) = match kind {
        Threshold::Binary(high) => (Some(high), Some(0.0)),
        Threshold::BinaryInverse(high) => (Some(0.0), Some(high)),
        Threshold::Truncate => (Some(level), None),
        Threshold::ToZero => (None, Some(0.0)),
        Threshold::ToZeroInverse => (Some(0.0), None),
    };
    let all_above = dtype.integer_range().is_some_and(|(min, _)| level < min as f64);
    let masks = |side: Option<f64>| side.map_or([u64::MAX, 0], |constant| [0, dtype.bits_of(constant)]);
    let ([keep_above, set_above], [keep, set]) = (masks(above), masks(if all_above { above } else { below }));
    let call = with_type!(dtype, T => {
        Split::<T>::with((T::from_word(dtype.bits_of(level)), [keep_above, set_above, keep, set].map(Lane::from_word)))
    });
    convert(&apply(call, &[&convert(value, dtype)?])?, value.dtype)
}

/// 0 if there is only one value.
fn otsu(counts: &[u64]) -> usize {
    let moment = |(level, &count): (usize, &u64)| level as i128 * i128::from(count);
    let (all, all_moment): (u64, i128) = (counts.iter().sum(), counts.iter().enumerate().map(moment).sum());
    let (mut low, mut low_moment, mut best) = (0, 0, (0.0, 0));
    for (level, count) in counts.iter().enumerate() {
        (low, low_moment) = (low + count, low_moment + moment((level, count)));
        // Exact sums keep the empty levels between two classes tied, so that the first is taken.
        let apart = (all_moment * i128::from(low) - low_moment * i128::from(all)) as f64;
        let variance = apart * apart / (low as f64 * (all - low) as f64);
        if variance > best.0 {
            best = (variance, level);
        }
    }
    best.1
}

fn triangle(counts: &[u64]) -> i64 {
    let (last, count) = (counts.len() as i64 - 1, |level: i64| i128::from(counts[level as usize]));
    let first_foot = (0..=last).find(|&level| count(level) > 0).map_or(0, |level| (level - 1).max(0));
    let last_foot = ((1..=last).rfind(|&level| count(level) > 0).unwrap_or(0) + 1).min(last);
    let peak = (0..=last).rev().max_by_key(|&level| count(level)).unwrap_or(0);
    let (foot, step) = if peak - first_foot < last_foot - peak { (last_foot, -1) } else { (first_foot, 1) };
    // OpenCV measures from the end of the axis rather than from the foot, which only shifts all distances.
    let from_end = |level: i64| i128::from(if step == 1 { level } else { last - level });
    let (span, mut best) = ((peak - foot).abs(), (0, foot));
    for level in (1..=span).map(|steps| foot + steps * step) {
        let distance = count(peak) * from_end(level) - i128::from(span) * count(level);
        if distance > best.0 {
            best = (distance, level);
        }
    }
    best.1 - step
}

impl<'a> Image<'a> {
    /// Treats the elements above `level` one way and the rest, NaN included, another: OpenCV's `threshold`.
    ///
    /// For an integer image the level is rounded down, and other values are rounded and saturated. Fails if it is NaN.
    ///
    /// ```
    /// # use pixfuse::{Image, Threshold};
    /// let image = Image::from_slice(&[9u8, 10, 11], (1, 3))?;
    /// assert_eq!(image.threshold(10.0, Threshold::Binary(255.0))?.to_vec::<u8>()?, [0, 0, 255]);
    /// assert_eq!(image.threshold(10.9, Threshold::Truncate)?.to_vec::<u8>()?, [9, 10, 10]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn threshold(&self, level: f64, kind: Threshold) -> Result<Image<'a>> {
        ensure!(!level.is_nan(), "threshold: the level is NaN");
        self.result(thresholded(&self.value()?, level, kind)?)
    }

    /// Chooses a level for each batch item and applies it: OpenCV's `THRESH_OTSU` and `THRESH_TRIANGLE`.
    ///
    /// The histogram is computed now, and only its counts leave the device. Fails unless the image is one channel of
    /// `U8` or `U16`.
    ///
    /// ```
    /// # use pixfuse::{Image, Threshold, ThresholdMethod};
    /// let image = Image::from_slice(&[10u8, 20, 200, 210], (2, 2))?;
    /// let (levels, binary) = image.auto_threshold(ThresholdMethod::Otsu, Threshold::Binary(1.0))?;
    /// assert_eq!((levels, binary.to_vec::<u8>()?), (vec![20.0], vec![0, 0, 1, 1]));
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn auto_threshold(&self, method: ThresholdMethod, kind: Threshold) -> Result<(Vec<f64>, Image<'a>)> {
        let (value, bins) = (self.value()?, super::histogram::levels_of("threshold", self)?);
        let counts = self.histogram(bins, 0.0..bins as f64)?.to_vec::<u32>()?;
        let counts: Vec<u64> = counts.into_iter().map(u64::from).collect();
        let choose = |counts: &[u64]| match method {
            ThresholdMethod::Otsu => otsu(counts) as f64,
            ThresholdMethod::Triangle => triangle(counts) as f64,
        };
        let levels: Vec<f64> = counts.chunks(bins).map(choose).collect();
        let item = |(item, &level)| thresholded(&build::part(&value, BATCH, item, 1)?, level, kind);
        let items = levels.iter().enumerate().map(item).collect::<Result<Vec<_>>>()?;
        let result = if items.is_empty() { value } else { build::concat("threshold", BATCH, &items)? };
        Ok((levels, self.result(result)?))
    }
}
