//! Sums, means, norms and extremes.
//!
//! Each fuses with whatever feeds it. Those that give plain numbers give them item by item for a batch, and do their
//! last arithmetic on the host, so that integer images need no `f64` on the device.

use super::arithmetic::binary;
use super::build::{self, Value, apply, computed_as};
use super::convert::convert;
use super::layout::transposed;
use super::logic::bits;
use super::reducers::{Combine, count_bits, count_non_zero, distance, product, sum_of_squares};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::{Float, Lane, V};
use crate::memory::Stored;
use crate::shape::{BATCH, CHANNELS, COLS, IndexMap, ROWS};
use crate::{Arithmetic, Bitwise, DType, Image, evaluate, transfer};

/// Rows of at least this many pixels are worth reducing one by one.
pub(super) const LONG_ROW: usize = 128;

/// A measure of size, over all channels together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// The largest magnitude; NaN if any element is.
    Max,
    /// The sum of magnitudes.
    L1,
    /// The root of the sum of squares.
    L2,
    /// The sum of squares.
    L2Squared,
    /// The number of set bits, in `U8`.
    Hamming,
    /// The number of pairs of bits that are not both 0, in `U8`.
    Hamming2,
}

/// What [`Image::normalize`] scales an image to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Normalize {
    /// Its least and greatest values become these two, given in either order.
    Range(f64, f64),
    /// Its norm, which is `Max`, `L1` or `L2`, becomes this value.
    Norm(Norm, f64),
}

/// What [`Image::reduce_rows`] and [`Image::reduce_cols`] compute. Minima and maxima skip NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduce {
    Sum,
    Average,
    Max,
    Min,
    SumOfSquares,
}

formula! {
    /// One bit for each pair of bits that has any set.
    SetPairs[] "hamming" cost 3 |x: u8, (): ()| -> u8 {
        (x | (x >> 1)) & 0x55
    }

    Centred[T: Lane] "mean_std_dev" cost 4 |(x, origin): (T, f64), (): ()| -> f64 {
        x.cast::<f64>() - origin
    }

    FiniteOrZero[] "mean_std_dev" cost 2 |x: f64, (): ()| -> f64 {
        x.abs().lt(f64::INFINITY).select(x, 0.0)
    }

    /// The scale and shift that take `low..=high` to `first` and `span` beyond it, or a flat image to `first`.
    Stretch[F: Float] "normalize" cost 10 |[low, high]: [f64; 2], [first, span]: [f64; 2]| -> [F; 2] {
        let width = high - low;
        let scale = (width.gt(f64::EPSILON).select::<f64>(V::<L, f64>::new(1.0) / width, 0.0) * span).cast::<F>();
        [scale, scale.eq(F::ZERO).select::<f64>(first, first - low * scale.cast::<f64>()).cast()]
    }

    Affine[T: Lane, F: Float, Out: Lane] "normalize" cost 6 |(x, [scale, shift]): (T, [F; 2]), (): ()| -> Out {
        x.cast::<F>().fma(scale, shift).saturate()
    }
}

/// An exact integer or a float, from a result.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Number {
    Whole(i64),
    Real(f64),
}

impl Number {
    pub(super) fn of<T: Lane>(x: T) -> Number {
        match T::IS_FLOAT {
            true => Number::Real(V::<crate::lanes::Scalar, T>(x).cast::<f64>().0),
            false => Number::Whole(x.to_word() as i64),
        }
    }

    pub(super) fn real(self) -> f64 {
        match self {
            Number::Whole(whole) => whole as f64,
            Number::Real(real) => real,
        }
    }
}

/// Computes small results together, and reads each.
pub(super) fn numbers(values: &[Value]) -> Result<Vec<Vec<Number>>> {
    let device = evaluate::device_for(values.iter().find_map(|value| value.device));
    let read = |(value, stored): (&Value, Stored)| {
        let bytes = &stored.buffer.host().as_bytes()[stored.layout.offset as usize..][..value.bytes()];
        with_type!(value.dtype, T => {
            bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).map(Number::of::<T>).collect()
        })
    };
    Ok(values.iter().zip(transfer::fetch_all(device, values)?).map(read).collect())
}

/// The sum, or the largest, of each item's channels. Integers are added exactly.
fn over_channels(totals: &[Number], channels: usize, items: usize, largest: bool) -> Vec<f64> {
    let combine = |totals: &[Number]| match (totals.first(), largest) {
        (_, true) => totals.iter().map(|total| total.real()).fold(0.0, |a, b| if b > a || b.is_nan() { b } else { a }),
        (Some(Number::Real(_)), _) => totals.iter().map(|total| total.real()).sum(),
        _ => totals
            .iter()
            .map(|total| if let Number::Whole(whole) = total { i128::from(*whole) } else { 0 })
            .sum::<i128>() as f64,
    };
    (0..items).map(|item| combine(&totals[item * channels..][..channels])).collect()
}

/// An image's value and the mask that selects from it.
pub(super) struct Selection {
    pub(super) value: Value,
    pub(super) mask: Option<Value>,
}

impl Selection {
    pub(super) fn new(image: &Image, mask: Option<&Image>) -> Result<Selection> {
        let value = convert(&image.value()?, computed_as(image.dtype()))?;
        Ok(Selection { mask: mask.map(|mask| build::mask(mask, value.dims)).transpose()?, value })
    }

    /// `value` with `other` where the mask leaves it out.
    pub(super) fn or(&self, value: &Value, other: f64) -> Result<Value> {
        self.mask
            .as_ref()
            .map_or(Ok(value.clone()), |mask| build::select(mask, value, &build::constant_like(value, other)?))
    }

    /// The sum of `terms` over the selection, perhaps that of their squares, and how many elements each is of.
    fn sums(&self, terms: &Value, with_squares: bool) -> Result<(Vec<Vec<Number>>, Vec<f64>)> {
        let terms = self.or(terms, 0.0)?;
        let mut totals = vec![Combine::Sum.pixels(&terms)?];
        totals.extend(with_squares.then(|| sum_of_squares(&terms)).transpose()?);
        if let Some(mask) = &self.mask {
            totals.push(count_non_zero(&build::broadcast(mask, terms.dims)?)?);
        }
        let mut totals = numbers(&totals)?;
        let counts = match totals.split_off(1 + usize::from(with_squares)).pop() {
            Some(counts) => counts.into_iter().map(Number::real).collect(),
            None => vec![(self.value.dims[ROWS] * self.value.dims[COLS]) as f64; totals[0].len()],
        };
        Ok((totals, counts))
    }

    /// The sum or the largest of a norm's terms in each channel, for the value or its difference from `other`.
    fn norm_totals(&self, norm: Norm, other: Option<&Value>) -> Result<Value> {
        let value = &self.value;
        let ignores_signs = matches!(value.dtype.integer_range(), Some((0, _)))
            || matches!(norm, Norm::L2 | Norm::L2Squared)
            || norm == Norm::Max && value.dtype.is_float();
        let terms = match (norm, other) {
            (Norm::Hamming | Norm::Hamming2, _) => {
                ensure!(value.dtype == DType::U8, "norm: Hamming norms take u8, not {}", value.dtype);
                let differing = other.map_or(Ok(value.clone()), |other| bits(Bitwise::Xor, value, other))?;
                if norm == Norm::Hamming { differing } else { apply(SetPairs::with(()), &[&differing])? }
            }
            // OpenCV subtracts in f64 for these norms alone.
            (_, Some(other)) => distance(value, other, matches!(norm, Norm::L2 | Norm::L2Squared))?,
            _ if ignores_signs => value.clone(),
            _ => distance(value, &build::constant_like(value, 0.0)?, false)?,
        };
        let terms = self.or(&terms, 0.0)?;
        match norm {
            Norm::Max => Combine::MaxOrNan.pixels(&terms),
            Norm::L2 | Norm::L2Squared => sum_of_squares(&terms),
            Norm::Hamming | Norm::Hamming2 => count_bits(&terms),
            _ => Combine::Sum.pixels(&terms),
        }
    }

    pub(super) fn extremes(&self) -> Result<[Value; 2]> {
        Ok([self.or(&self.value, f64::INFINITY)?, self.or(&self.value, f64::NEG_INFINITY)?])
    }
}

impl<'a> Image<'a> {
    /// The sum of each channel, as one pixel for each item of a batch: OpenCV's `sumElems`.
    ///
    /// It is exact, in `I64`, for integers of up to 32 bits, and `F64` otherwise. The result is lazy like any other,
    /// so it fuses with what feeds it and can feed later work without leaving the device.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[200u8, 1, 200, 2], (1, 2, 2))?;
    /// assert_eq!(image.sum()?.to_vec::<i64>()?, [400, 3]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn sum(&self) -> Result<Image<'a>> {
        self.result(Combine::Sum.pixels(&self.value()?)?)
    }

    /// The mean of each channel of each batch item where `mask` is not zero, or 0 if it is nowhere: OpenCV's `mean`.
    pub fn mean(&self, mask: Option<&Image>) -> Result<Vec<f64>> {
        let selection = Selection::new(self, mask)?;
        let (sums, counts) = selection.sums(&selection.value, false)?;
        Ok(sums[0].iter().zip(counts).map(|(sum, count)| sum.real() / count.max(1.0)).collect())
    }

    /// The [`mean`](Image::mean) and the population standard deviation: OpenCV's `meanStdDev`, but accurate also when
    /// the mean is far larger than the spread.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[1e9, 1e9 + 2.0], (1, 2))?;
    /// assert_eq!(image.mean_std_dev(None)?, [(1e9 + 1.0, 1.0)]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn mean_std_dev(&self, mask: Option<&Image>) -> Result<Vec<(f64, f64)>> {
        let selection = Selection::new(self, mask)?;
        let value = &selection.value;
        // Sums of small integers are exact. Others are taken about a value from the data, so that little cancels.
        let (terms, origin) = if value.dtype.is_small_integer() || value.bytes() == 0 {
            (value.clone(), None)
        } else {
            let wide = convert(value, DType::F64)?;
            let sample = match selection.mask {
                None => build::part(&build::part(&wide, ROWS, 0, 1)?, COLS, 0, 1)?,
                Some(_) => Combine::Max.pixels(&selection.or(&wide, f64::NEG_INFINITY)?)?,
            };
            let origin = apply(FiniteOrZero::with(()), &[&sample])?;
            let (call, input) = match value.dtype {
                DType::F32 => (Centred::<f32>::with(()), value),
                _ => (Centred::<f64>::with(()), &wide),
            };
            (apply(call, &[input, &origin])?, Some(origin))
        };
        let (sums, counts) = selection.sums(&terms, true)?;
        let origins = numbers(origin.as_slice())?.concat();
        let moments = counts.into_iter().enumerate().map(|(index, count)| {
            let (count, sum) = (count.max(1.0), sums[0][index]);
            let spread = match (sum, sums[1][index]) {
                (Number::Whole(sum), Number::Whole(squares)) => {
                    (count as i128 * i128::from(squares) - i128::from(sum).pow(2)) as f64
                }
                (sum, squares) => count * squares.real() - sum.real().powi(2),
            };
            let deviation = if spread < 0.0 { 0.0 } else { spread.sqrt() / count };
            (origins.get(index).map_or(0.0, |origin| origin.real()) + sum.real() / count, deviation)
        });
        Ok(moments.collect())
    }

    fn paired(&self, name: &str, other: &Image) -> Result<Value> {
        let (a, b) = ((self.dtype(), self.shape()), (other.dtype(), other.shape()));
        ensure!(a == b, "{name}: {} {} and {} {} must have one type and shape", a.0, a.1, b.0, b.1);
        convert(&other.value()?, computed_as(self.dtype()))
    }

    /// Norms that share a pass: each is of a selection, or of its difference from a value.
    fn norms(&self, norm: Norm, of: &[(&Selection, Option<&Value>)]) -> Result<Vec<Vec<f64>>> {
        let total = |(selection, other): &(&Selection, Option<&Value>)| selection.norm_totals(norm, *other);
        let shape = self.shape();
        let finish = |totals: Vec<Number>| {
            let norms = over_channels(&totals, shape.channels, shape.batch, norm == Norm::Max).into_iter();
            norms.map(|total| if norm == Norm::L2 { total.sqrt() } else { total }).collect()
        };
        Ok(numbers(&of.iter().map(total).collect::<Result<Vec<_>>>()?)?.into_iter().map(finish).collect())
    }

    /// The norm of each batch item where `mask` is not zero: OpenCV's `norm`.
    ///
    /// ```
    /// # use pixfuse::{Image, Norm};
    /// assert_eq!(Image::from_slice(&[3i8, -4], (1, 2))?.norm(Norm::L2, None)?, [5.0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn norm(&self, norm: Norm, mask: Option<&Image>) -> Result<Vec<f64>> {
        Ok(self.norms(norm, &[(&Selection::new(self, mask)?, None)])?.remove(0))
    }

    /// The norm of the unsaturated difference from an image of the same shape and type, or of the differing bits.
    /// With `relative`, it is divided by the norm of `other`. This is OpenCV's `norm` of two arrays.
    pub fn distance(&self, other: &Image, norm: Norm, relative: bool, mask: Option<&Image>) -> Result<Vec<f64>> {
        let (selection, subtrahend) = (Selection::new(self, mask)?, self.paired("norm", other)?);
        let reference = Selection { value: subtrahend.clone(), mask: selection.mask.clone() };
        let norms =
            self.norms(norm, &[(&selection, Some(&subtrahend)), (&reference, None)][..1 + usize::from(relative)])?;
        let divisor = |item: usize| norms.get(1).map_or(1.0, |of_other| of_other[item] + f64::EPSILON);
        Ok(norms[0].iter().enumerate().map(|(item, difference)| difference / divisor(item)).collect())
    }

    /// The peak signal-to-noise ratio of each batch item in decibels, for white at `peak`: OpenCV's `PSNR`.
    /// As there, equal images give about 361 for a peak of 255, rather than infinity.
    pub fn psnr(&self, other: &Image, peak: f64) -> Result<Vec<f64>> {
        let count = (self.shape().elements() / self.shape().batch.max(1)) as f64;
        let decibels = |squares: f64| 20.0 * (peak / ((squares / count).sqrt() + f64::EPSILON)).log10();
        Ok(self.distance(other, Norm::L2Squared, false, None)?.into_iter().map(decibels).collect())
    }

    /// The sum of the products of all elements, for each batch item: OpenCV's `Mat::dot`.
    pub fn dot(&self, other: &Image) -> Result<Vec<f64>> {
        let products = product(&Selection::new(self, None)?.value, &self.paired("dot", other)?)?;
        Ok(over_channels(
            &numbers(&[Combine::Sum.pixels(&products)?])?[0],
            self.shape().channels,
            self.shape().batch,
            false,
        ))
    }

    /// How many elements of each batch item are not zero; NaN counts and -0 does not. OpenCV's `countNonZero`.
    pub fn count_non_zero(&self) -> Result<Vec<u64>> {
        let counts = numbers(&[count_non_zero(&self.value()?)?])?;
        Ok(over_channels(&counts[0], self.shape().channels, self.shape().batch, false)
            .into_iter()
            .map(|count| count as u64)
            .collect())
    }

    /// Scales and shifts each batch item to a range or a norm, measured where `mask` is not zero: OpenCV's `normalize`.
    /// The result has type `dtype`, or the image's own, and covers all pixels. Nothing leaves the device.
    ///
    /// ```
    /// # use pixfuse::{Image, Normalize};
    /// let image = Image::from_slice(&[10u8, 20, 60], (1, 3))?;
    /// assert_eq!(image.normalize(Normalize::Range(0.0, 255.0), None, None)?.to_vec::<u8>()?, [0, 51, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn normalize(&self, to: Normalize, dtype: Option<DType>, mask: Option<&Image<'a>>) -> Result<Image<'a>> {
        let (selection, dtype) = (Selection::new(self, mask)?, dtype.unwrap_or(self.dtype()));
        let wide = |combine: Combine, totals: Value| convert(&combine.channels(totals)?, DType::F64);
        let (low, high, target) = match to {
            Normalize::Range(a, b) => {
                let [for_min, for_max] = selection.extremes()?;
                let (low, high) = (Combine::Min.pixels(&for_min)?, Combine::Max.pixels(&for_max)?);
                (wide(Combine::Min, low)?, wide(Combine::Max, high)?, [a.min(b), (a - b).abs()])
            }
            Normalize::Norm(norm, target) => {
                ensure!(
                    matches!(norm, Norm::Max | Norm::L1 | Norm::L2),
                    "normalize: it takes the Max, L1 or L2 norm, not {norm:?}"
                );
                let combine = if norm == Norm::Max { Combine::MaxOrNan } else { Combine::Sum };
                let size = wide(combine, selection.norm_totals(norm, None)?)?;
                (
                    build::constant_like(&size, 0.0)?,
                    if norm == Norm::L2 { super::math::power(&size, 0.5)? } else { size },
                    [0.0, target],
                )
            }
        };
        let work = build::work_type([self.dtype(), dtype]);
        let line = apply(with_type!(work, F in floats => Stretch::<F>::with(target)), &[&low, &high])?;
        let (from, call) = match (self.dtype(), dtype) {
            (DType::U8, DType::U8) => (DType::U8, Affine::<u8, f32, u8>::with(())),
            _ => (work, with_type!(work, F in floats => Affine::<F, F, F>::with(()))),
        };
        let inputs = [&convert(&selection.value, from)?, &build::channel(&line, 0)?, &build::channel(&line, 1)?];
        self.result(convert(&apply(call, &inputs)?, dtype)?)
    }

    /// Combines all rows into one, channel by channel: OpenCV's `reduce` with `dim` 0.
    ///
    /// Sums are taken wide, then rounded and saturated to `dtype`, or to the image's own type. Fails if there are no rows.
    ///
    /// ```
    /// # use pixfuse::{DType, Image, Reduce};
    /// let image = Image::from_slice(&[200u8, 1, 200, 2], (2, 2))?;
    /// assert_eq!(image.reduce_rows(Reduce::Sum, Some(DType::I32))?.to_vec::<i32>()?, [400, 3]);
    /// assert_eq!(image.reduce_cols(Reduce::Min, None)?.to_vec::<u8>()?, [1, 2]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn reduce_rows(&self, op: Reduce, dtype: Option<DType>) -> Result<Image<'a>> {
        let value = self.value()?;
        self.result(reduced(&value, value.dims[ROWS], op, dtype, Combine::rows)?)
    }

    /// As [`reduce_rows`](Image::reduce_rows), into one column: OpenCV's `reduce` with `dim` 1.
    pub fn reduce_cols(&self, op: Reduce, dtype: Option<DType>) -> Result<Image<'a>> {
        let (value, cols) = (self.value()?, self.shape().cols);
        self.result(match value.dims[BATCH] == 1 && cols >= LONG_ROW {
            true => rows_as_items(&reduced(&rows_as_items(&value)?, cols, op, dtype, Combine::pixels)?)?,
            false => transposed(&reduced(&transposed(&value)?, cols, op, dtype, Combine::rows)?)?,
        })
    }
}

/// Swaps the batch and the rows.
pub(super) fn rows_as_items(value: &Value) -> Result<Value> {
    let order = [ROWS, BATCH, COLS, CHANNELS];
    value.view(IndexMap::permutation(order), order.map(|axis| value.dims[axis]))
}

/// `along` combines `count` elements into each result.
fn reduced(
    value: &Value,
    count: usize,
    op: Reduce,
    dtype: Option<DType>,
    along: fn(Combine, &Value) -> Result<Value>,
) -> Result<Value> {
    ensure!(count > 0 && value.dims[CHANNELS] > 0, "reduce: the image is empty");
    let result = match op {
        Reduce::Sum => along(Combine::Sum, value)?,
        Reduce::Max => along(Combine::Max, value)?,
        Reduce::Min => along(Combine::Min, value)?,
        Reduce::SumOfSquares => along(Combine::Sum, &product(value, value)?)?,
        Reduce::Average => {
            let sum = convert(&along(Combine::Sum, value)?, DType::F64)?;
            binary(Arithmetic::Divide { scale: 1.0 }, &sum, &build::constant_like(&sum, count as f64)?)?
        }
    };
    convert(&result, dtype.unwrap_or(value.dtype))
}
