//! Reductions. Where an image gives one value, a batch gives a list of them.

use crate::call::{Arg, Call, Object, OptionalArg, functions};
use crate::codes::{SAME_TYPE, depth};
use crate::error::{Result, lack, raise, refuse};
use crate::umat::UMat;
use pixfuse::{DType, Extremes, Image, Norm, Normalize, Reduce};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

const NORM_L2: i64 = 4;
const NORM_RELATIVE: i64 = 8;
const NORM_MINMAX: i64 = 32;

fn norm_of(code: i64) -> Result<Norm> {
    Ok(match code {
        1 => Norm::Max,
        2 => Norm::L1,
        NORM_L2 => Norm::L2,
        5 => Norm::L2Squared,
        6 => Norm::Hamming,
        7 => Norm::Hamming2,
        _ => refuse!("{code} is not a norm that applies here"),
    })
}

/// The one value of an image, or the list of a batch's.
pub fn for_each_item<'py, T: IntoPyObject<'py>>(call: &Call<'py>, image: &Image, mut values: Vec<T>) -> Result<Object> {
    if image.rank() == 4 { call.value(values) } else { call.value(values.pop()) }
}

/// A value for each channel of each item, as cv2's scalars: tuples of at least four.
fn scalars(call: &Call, image: &Image, values: Vec<f64>) -> Result<Object> {
    let shape = image.shape();
    let tuple = |item: usize| {
        let of_item = &values[item * shape.channels..][..shape.channels];
        PyTuple::new(call.py, (0..shape.channels.max(4)).map(|channel| of_item.get(channel).copied().unwrap_or(0.0)))
    };
    for_each_item(call, image, (0..shape.batch).map(tuple).collect::<PyResult<_>>()?)
}

fn is_image(object: Arg) -> bool {
    object.is_instance_of::<numpy::PyUntypedArray>() || object.is_instance_of::<UMat>()
}

functions! {
    /// The sum of each channel. It is exact for integers of up to 32 bits.
    fn sumElems(call, src: Arg) {
        let image = call.image(src)?;
        let sums = image.sum()?;
        let sums = match sums.dtype() {
            DType::I64 => call.numbers::<i64>(&sums)?.into_iter().map(|sum| sum as f64).collect(),
            _ => call.numbers(&sums)?,
        };
        scalars(call, &image, sums)
    }

    /// The mean of each channel where `mask` is not zero, or 0 if it is nowhere.
    fn mean(call, src: Arg, mask: OptionalArg = None) {
        let (image, mask) = (call.image(src)?, call.optional_image(mask)?);
        scalars(call, &image, call.compute(|| image.mean(mask.as_ref()))?)
    }

    /// The mean and the population standard deviation, as two float64 columns with a row for each channel.
    fn meanStdDev(call, src: Arg, mean: OptionalArg = None, stddev: OptionalArg = None, mask: OptionalArg = None) {
        let (image, mask) = (call.image(src)?, call.optional_image(mask)?);
        let (means, deviations) = call.compute(|| image.mean_std_dev(mask.as_ref()))?.into_iter().unzip();
        let column = |values: Vec<f64>| {
            let shape = image.shape();
            Image::from_vec(values, (shape.batch, shape.channels, 1, 1))?.with_rank(image.rank().max(3))
        };
        call.outputs([(column(means)?, mean), (column(deviations)?, stddev)])
    }

    /// `norm(src1[, normType[, mask]])` is a norm over all channels, by default `NORM_L2`.
    /// `norm(src1, src2[, normType[, mask]])` is that of the unsaturated difference.
    fn norm(call, src1: Arg, src2: OptionalArg = None, normType: OptionalArg = None, mask: OptionalArg = None) {
        let (src2, code, mask) = match (src2, normType, mask) {
            (Some(code), mask, None) | (Some(code), None, mask) if !is_image(code) => (None, Some(code), mask),
            (Some(code), ..) if !is_image(code) => raise!(PyTypeError, "norm: src2 must be an image"),
            as_named => as_named,
        };
        let code = code.map_or(Ok(NORM_L2), |code| code.extract())?;
        let (image, other) = (call.image(src1)?, src2.map(|src2| call.image(src2)).transpose()?);
        let mask = call.optional_image(mask)?;
        let (kind, relative) = (norm_of(code & !NORM_RELATIVE)?, code & NORM_RELATIVE != 0);
        let norms = call.compute(|| match &other {
            Some(other) => image.distance(other, kind, relative, mask.as_ref()),
            None => image.norm(kind, mask.as_ref()),
        })?;
        for_each_item(call, &image, norms)
    }

    /// The peak signal-to-noise ratio in decibels, for white at `R`.
    fn PSNR(call, src1: Arg, src2: Arg, R: f64 = 255.0) {
        let (a, b) = (call.image(src1)?, call.image(src2)?);
        for_each_item(call, &a, call.compute(|| a.psnr(&b, R))?)
    }

    /// The sum of the products of all elements. This is OpenCV's `Mat::dot`, which cv2 lacks.
    fn dot(call, src1: Arg, src2: Arg) {
        let (a, b) = (call.image(src1)?, call.image(src2)?);
        for_each_item(call, &a, call.compute(|| a.dot(&b))?)
    }

    /// How many elements are not zero.
    fn countNonZero(call, src: Arg) {
        let image = call.image(src)?;
        for_each_item(call, &image, call.compute(|| image.count_non_zero())?)
    }

    /// The least and the greatest value of one channel, and the first (x, y) of each. NaN is skipped.
    ///
    /// If nothing is left, it gives `(0, 0, (-1, -1), (-1, -1))`.
    fn minMaxLoc(call, src: Arg, mask: OptionalArg = None) {
        let (image, mask) = (call.image(src)?, call.optional_image(mask)?);
        let point = |(x, y): (usize, usize)| (x as i64, y as i64);
        let tuple = |found: Option<Extremes>| match found {
            Some(Extremes { min, max, min_at, max_at }) => (min, max, point(min_at), point(max_at)),
            None => (0.0, 0.0, (-1, -1), (-1, -1)),
        };
        let found = call.compute(|| image.min_max_loc(mask.as_ref()))?;
        for_each_item(call, &image, found.into_iter().map(tuple).collect())
    }

    /// Combines all rows into one (`dim` 0) or all columns into one (`dim` 1), as a `REDUCE_` constant says.
    fn reduce(call, src: Arg, dim: i64, rtype: i64, dst: OptionalArg = None, dtype: i64 = SAME_TYPE) {
        let op = match rtype {
            0 => Reduce::Sum,
            1 => Reduce::Average,
            2 => Reduce::Max,
            3 => Reduce::Min,
            4 => Reduce::SumOfSquares,
            _ => lack!("reduce: the type {rtype}"),
        };
        let result = match dim {
            0 => call.image(src)?.reduce_rows(op, depth(dtype)?)?,
            1 => call.image(src)?.reduce_cols(op, depth(dtype)?)?,
            _ => refuse!("reduce: dim is 0 or 1, not {dim}"),
        };
        call.output(result, dst)
    }

    /// Scales the image so that its norm is `alpha`, or with `NORM_MINMAX` so that it spans `alpha` to `beta`.
    fn normalize(
        call, src: Arg, dst: OptionalArg = None, alpha: f64 = 1.0, beta: f64 = 0.0, norm_type: i64 = NORM_L2,
        dtype: i64 = SAME_TYPE, mask: OptionalArg = None,
    ) {
        let to = match norm_type {
            NORM_MINMAX => Normalize::Range(alpha, beta),
            _ => Normalize::Norm(norm_of(norm_type)?, alpha),
        };
        let (image, selected) = (call.image(src)?, call.optional_image(mask)?);
        call.masked_output(image.normalize(to, depth(dtype)?, selected.as_ref())?, dst, mask)
    }
}
