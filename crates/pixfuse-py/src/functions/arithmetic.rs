//! Saturating arithmetic, comparisons, bitwise operations and conversions.

use crate::array::dtype_of;
use crate::call::{Arg, Call, Input, OptionalArg, functions};
use crate::codes::{SAME_TYPE, depth};
use crate::error::{Result, lack, refuse};
use crate::operand::Family;
use pixfuse::{Arithmetic, Bitwise, Comparison};
use pyo3::prelude::*;
use pyo3::types::PyInt;

#[inline]
fn combine(call: &mut Call, op: Arithmetic, a: Arg, b: Arg, dtype: i64) -> Result<Input> {
    let family = if matches!(op, Arithmetic::Min | Arithmetic::Max) { Family::Logic } else { Family::Arithmetic };
    let (a, b) = call.terms(a, b, family)?;
    Ok(pixfuse::arithmetic(op, &a, &b, depth(dtype)?)?)
}

fn combine_bits(call: &mut Call, op: Bitwise, a: Arg, b: Arg) -> Result<Input> {
    let (a, b) = call.terms(a, b, Family::Logic)?;
    Ok(pixfuse::bitwise(op, &a, &b)?)
}

functions! {
    /// The saturated sum of two images, or of an image and a scalar: 200 + 100 is 255 in uint8.
    fn add(call, src1: Arg, src2: Arg, dst: OptionalArg = None, mask: OptionalArg = None, dtype: i64 = SAME_TYPE) {
        let result = combine(call, Arithmetic::Add, src1, src2, dtype)?;
        call.masked_output(result, dst, mask)
    }

    /// The saturated difference `src1 - src2`.
    fn subtract(call, src1: Arg, src2: Arg, dst: OptionalArg = None, mask: OptionalArg = None, dtype: i64 = SAME_TYPE) {
        let result = combine(call, Arithmetic::Subtract, src1, src2, dtype)?;
        call.masked_output(result, dst, mask)
    }

    /// `src1 * scale * src2`, rounded and saturated.
    fn multiply(call, src1: Arg, src2: Arg, dst: OptionalArg = None, scale: f64 = 1.0, dtype: i64 = SAME_TYPE) {
        let result = combine(call, Arithmetic::Multiply { scale }, src1, src2, dtype)?;
        call.output(result, dst)
    }

    /// `src1 * scale / src2`, rounded and saturated; 0 where an integer is divided by 0.
    ///
    /// `divide(number, src2)` and `divide(scale=number, src2=src2)` are the reciprocal form.
    fn divide(
        call, src1: OptionalArg = None, src2: OptionalArg = None, dst: OptionalArg = None, scale: f64 = 1.0,
        dtype: i64 = SAME_TYPE,
    ) {
        let result = match (src1, src2) {
            (Some(src1), Some(src2)) => combine(call, Arithmetic::Divide { scale }, src1, src2, dtype)?,
            (None, Some(src2)) => call.image(src2)?.reciprocal(scale, depth(dtype)?)?,
            (_, None) => refuse!("divide: src2 is missing"),
        };
        call.output(result, dst)
    }

    /// The saturated absolute difference.
    fn absdiff(call, src1: Arg, src2: Arg, dst: OptionalArg = None) {
        let result = combine(call, Arithmetic::AbsDiff, src1, src2, SAME_TYPE)?;
        call.output(result, dst)
    }

    /// The smaller of each pair; beside a NaN, the number.
    fn min(call, src1: Arg, src2: Arg, dst: OptionalArg = None) {
        let result = combine(call, Arithmetic::Min, src1, src2, SAME_TYPE)?;
        call.output(result, dst)
    }

    /// The larger of each pair; beside a NaN, the number.
    fn max(call, src1: Arg, src2: Arg, dst: OptionalArg = None) {
        let result = combine(call, Arithmetic::Max, src1, src2, SAME_TYPE)?;
        call.output(result, dst)
    }

    /// `src1 * alpha + src2 * beta + gamma`, rounded and saturated.
    fn addWeighted(
        call, src1: Arg, alpha: f64, src2: Arg, beta: f64, gamma: f64, dst: OptionalArg = None, dtype: i64 = SAME_TYPE,
    ) {
        let result = combine(call, Arithmetic::Weighted { alpha, beta, gamma }, src1, src2, dtype)?;
        call.output(result, dst)
    }

    /// `src1 * alpha + src2`, rounded and saturated.
    fn scaleAdd(call, src1: Arg, alpha: f64, src2: Arg, dst: OptionalArg = None) {
        let result = call.image(src1)?.scale_add(alpha, &call.image(src2)?)?;
        call.output(result, dst)
    }

    /// `abs(src * alpha + beta)`, rounded and saturated to uint8.
    fn convertScaleAbs(call, src: Arg, dst: OptionalArg = None, alpha: f64 = 1.0, beta: f64 = 0.0) {
        let result = call.image(src)?.convert_scale_abs(alpha, beta)?;
        call.output(result, dst)
    }

    /// `src * alpha + beta`, rounded and saturated to `dtype`, a code such as `CV_32F` or a NumPy type.
    ///
    /// This is OpenCV's `Mat::convertTo`, which cv2 lacks.
    fn convertTo(call, src: Arg, dtype: Arg, alpha: f64 = 1.0, beta: f64 = 0.0, dst: OptionalArg = None) {
        let image = call.image(src)?;
        let to = if dtype.is_instance_of::<PyInt>() {
            depth(dtype.extract()?)?.unwrap_or(image.dtype())
        } else {
            let descr = numpy::PyArrayDescr::new(dtype.py(), dtype)?;
            let Some(to) = dtype_of(&descr) else { lack!("the element type {descr}") };
            to
        };
        call.output(image.convert_scaled(to, alpha, beta)?, dst)
    }

    /// uint8 255 where the comparison, one of the `CMP_` constants, holds, and 0 elsewhere.
    fn compare(call, src1: Arg, src2: Arg, cmpop: i64, dst: OptionalArg = None) {
        let op = match cmpop {
            0 => Comparison::Equal,
            1 => Comparison::Greater,
            2 => Comparison::GreaterOrEqual,
            3 => Comparison::Less,
            4 => Comparison::LessOrEqual,
            5 => Comparison::NotEqual,
            _ => refuse!("compare: {cmpop} is none of the CMP_ constants"),
        };
        let (a, b) = call.terms(src1, src2, Family::Logic)?;
        call.output(pixfuse::compare(op, &a, &b)?, dst)
    }

    /// One uint8 channel that is 255 where `lowerb <= src <= upperb` in every channel.
    fn inRange(call, src: Arg, lowerb: Arg, upperb: Arg, dst: OptionalArg = None) {
        let (low, high) = (call.term(lowerb, src, Family::Bounds)?, call.term(upperb, src, Family::Bounds)?);
        let result = call.image(src)?.in_range(&low, &high)?;
        call.output(result, dst)
    }

    /// The bits that are set in both operands.
    fn bitwise_and(call, src1: Arg, src2: Arg, dst: OptionalArg = None, mask: OptionalArg = None) {
        let result = combine_bits(call, Bitwise::And, src1, src2)?;
        call.masked_output(result, dst, mask)
    }

    /// The bits that are set in either operand.
    fn bitwise_or(call, src1: Arg, src2: Arg, dst: OptionalArg = None, mask: OptionalArg = None) {
        let result = combine_bits(call, Bitwise::Or, src1, src2)?;
        call.masked_output(result, dst, mask)
    }

    /// The bits in which the operands differ.
    fn bitwise_xor(call, src1: Arg, src2: Arg, dst: OptionalArg = None, mask: OptionalArg = None) {
        let result = combine_bits(call, Bitwise::Xor, src1, src2)?;
        call.masked_output(result, dst, mask)
    }

    /// Inverts every bit, or for bool the truth value.
    fn bitwise_not(call, src: Arg, dst: OptionalArg = None, mask: OptionalArg = None) {
        let result = call.image(src)?.bitwise_not()?;
        call.masked_output(result, dst, mask)
    }

    /// Replaces each element of an 8- or 16-bit image by its entry in a table of 256 or 65,536 entries.
    fn LUT(call, src: Arg, lut: Arg, dst: OptionalArg = None) {
        let result = call.image(src)?.lut(&call.image(lut)?)?;
        call.output(result, dst)
    }
}
