//! Comparisons and bitwise operations.

use super::build::{self, Value, apply, apply_as, computed_as, frame};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::Lane;
use crate::shape::{CHANNELS, Dims};
use crate::{DType, Image, Operand, Scalar};

/// A test of `a` against `b`. With a NaN only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// An operation on the raw bits of two operands, floats included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

formula! {
    Equal[T: Lane] "compare" cost 1 |[a, b]: [T; 2], [yes, no]: [u8; 2]| -> u8 { a.eq(b).select(yes, no) }
    Less[T: Lane] "compare" cost 1 |[a, b]: [T; 2], yes: u8| -> u8 { a.lt(b).select(yes, 0) }
    LessOrEqual[T: Lane] "compare" cost 1 |[a, b]: [T; 2], yes: u8| -> u8 { a.le(b).select(yes, 0) }
    Between[T: Lane] "in_range" cost 1 |[x, low, high]: [T; 3], (): ()| -> u8 { (low.le(x) & x.le(high)).select(255, 0) }
    And[T: Lane] "bitwise_and" cost 1 |[a, b]: [T; 2], (): ()| -> T { (a.to_bits() & b.to_bits()).reinterpret() }
    Or[T: Lane] "bitwise_or" cost 1 |[a, b]: [T; 2], (): ()| -> T { (a.to_bits() | b.to_bits()).reinterpret() }
    Xor[T: Lane] "bitwise_xor" cost 1 |[a, b]: [T; 2], (): ()| -> T { (a.to_bits() ^ b.to_bits()).reinterpret() }
    Not[T: Lane] "bitwise_not" cost 1 |x: T, (): ()| -> T { (!x.to_bits()).reinterpret() }
}

/// Compares two values of one type. The result has type `dtype`, `U8` or `Bool`, and is `yes` or 0.
pub(crate) fn test(op: Comparison, a: &Value, b: &Value, dtype: DType, yes: u8) -> Result<Value> {
    let call = with_type!(a.dtype, T => match op {
        Comparison::Equal => Equal::<T>::with([yes, 0]),
        Comparison::NotEqual => Equal::<T>::with([0, yes]),
        Comparison::Less | Comparison::Greater => Less::<T>::with(yes),
        Comparison::LessOrEqual | Comparison::GreaterOrEqual => LessOrEqual::<T>::with(yes),
    });
    let swapped = matches!(op, Comparison::Greater | Comparison::GreaterOrEqual);
    apply_as(dtype, call, &if swapped { [b, a] } else { [a, b] })
}

/// Combines the bits of two values of one type.
pub(crate) fn bits(op: Bitwise, a: &Value, b: &Value) -> Result<Value> {
    let call = with_type!(a.dtype, T => match op {
        Bitwise::And => And::<T>::with(()),
        Bitwise::Or => Or::<T>::with(()),
        Bitwise::Xor => Xor::<T>::with(()),
    });
    apply_as(a.dtype, call, &[a, b])
}

/// 255 where `low <= x <= high`, exactly, for an integer `x`.
fn between_scalars(x: &Value, low: Scalar, high: Scalar) -> Result<Value> {
    let (min, max) = x.dtype.integer_range().expect("the caller checked");
    let (channels, uniform) = (x.dims[CHANNELS], matches!((low, high), (Scalar::All(_), Scalar::All(_))));
    let (mut low, mut high) = (low.values(channels).map(f64::ceil), high.values(channels).map(f64::floor));
    for (low, high) in low.iter_mut().zip(&mut high) {
        // Saturating the bounds would let the type's limits into a range that lies outside it.
        if !(*low <= max as f64 && *high >= min as f64) {
            (*low, *high) = (1.0, 0.0);
        }
    }
    let bound =
        |values: [f64; 4]| build::constant(x.dims, x.dtype, if uniform { values[0].into() } else { values.into() });
    apply(with_type!(x.dtype, T => Between::<T>::with(())), &[x, &bound(low)?, &bound(high)?])
}

/// The operands in one type that compares them exactly. Beside a float image a scalar is rounded to its type.
fn comparable<const N: usize>(operands: [Operand; N], dims: Dims) -> Result<Vec<Value>> {
    let images = operands.iter().filter_map(|operand| operand.image()).map(Image::dtype);
    let common = images.reduce(DType::promote).map_or(DType::F64, computed_as);
    let has_scalar = operands.iter().any(|operand| operand.image().is_none());
    let common = if has_scalar && !common.is_float() { DType::F64 } else { common };
    operands.into_iter().map(|operand| build::operand(operand, dims, common)).collect()
}

/// `U8` 255 where `a op b` holds and 0 elsewhere, channel by channel: OpenCV's `compare`.
///
/// An integer image is compared exactly with any scalar. Axes of extent 1 are repeated to fit.
pub fn compare<'s, 'a: 's>(
    op: Comparison,
    a: impl Into<Operand<'s, 'a>>,
    b: impl Into<Operand<'s, 'a>>,
) -> Result<Image<'a>> {
    compare_operands(op, [a.into(), b.into()])
}

fn compare_operands<'a>(op: Comparison, operands: [Operand<'_, 'a>; 2]) -> Result<Image<'a>> {
    use Comparison::*;
    let (dims, rank, image) = frame("compare", &operands)?;
    let (scalar, op) = match (operands, op) {
        _ if image.dtype().is_float() => (None, op),
        ([Operand::Scalar(scalar), _], Less) => (Some(scalar), Greater),
        ([Operand::Scalar(scalar), _], LessOrEqual) => (Some(scalar), GreaterOrEqual),
        ([Operand::Scalar(scalar), _], Greater) => (Some(scalar), Less),
        ([Operand::Scalar(scalar), _], GreaterOrEqual) => (Some(scalar), LessOrEqual),
        ([Operand::Scalar(scalar), _] | [_, Operand::Scalar(scalar)], _) => (Some(scalar), op),
        _ => (None, op),
    };
    let Some(scalar) = scalar else {
        let values = comparable(operands, dims)?;
        return Ok(Image::of(test(op, &values[0], &values[1], DType::U8, 255)?, rank));
    };
    let (lowest, highest) = (Scalar::All(f64::NEG_INFINITY), Scalar::All(f64::INFINITY));
    let (low, high) = match op {
        Equal | NotEqual => (scalar, scalar),
        Less => (lowest, scalar.map(|value| value.ceil() - 1.0)),
        LessOrEqual => (lowest, scalar),
        Greater => (scalar.map(|value| value.floor() + 1.0), highest),
        GreaterOrEqual => (scalar, highest),
    };
    let inside = between_scalars(&image.value()?, low, high)?;
    Ok(Image::of(if op == NotEqual { apply(Not::<u8>::with(()), &[&inside])? } else { inside }, rank))
}

/// Combines the bits of two operands of one type: OpenCV's `bitwise_and`, `bitwise_or` and `bitwise_xor`.
/// A scalar is first rounded and saturated to that type.
pub fn bitwise<'s, 'a: 's>(
    op: Bitwise,
    a: impl Into<Operand<'s, 'a>>,
    b: impl Into<Operand<'s, 'a>>,
) -> Result<Image<'a>> {
    bitwise_operands(op, [a.into(), b.into()])
}

fn bitwise_operands<'a>(op: Bitwise, operands: [Operand<'_, 'a>; 2]) -> Result<Image<'a>> {
    let (dims, rank, first) = frame("bitwise", &operands)?;
    let last = operands[1].image().unwrap_or(first);
    ensure!(
        first.dtype() == last.dtype(),
        "bitwise: {} and {} differ; convert one of them first",
        first.dtype(),
        last.dtype()
    );
    let [a, b] = operands.map(|operand| build::operand(operand, dims, first.dtype()));
    Ok(Image::of(bits(op, &a?, &b?)?, rank))
}

impl<'a> Image<'a> {
    /// See [`compare`].
    pub fn compare<'s>(&'s self, op: Comparison, other: impl Into<Operand<'s, 'a>>) -> Result<Image<'a>> {
        compare(op, self, other)
    }

    /// See [`bitwise`].
    pub fn bitwise<'s>(&'s self, op: Bitwise, other: impl Into<Operand<'s, 'a>>) -> Result<Image<'a>> {
        bitwise(op, self, other)
    }

    /// Inverts every bit, or for `Bool` the truth value: OpenCV's `bitwise_not`.
    pub fn bitwise_not(&self) -> Result<Image<'a>> {
        let value = self.value()?;
        self.result(match value.dtype {
            DType::Bool => test(Comparison::Equal, &value, &build::constant_like(&value, 0.0)?, DType::Bool, 1)?,
            dtype => apply_as(dtype, with_type!(dtype, T => Not::<T>::with(())), &[&value])?,
        })
    }

    /// One `U8` channel that is 255 where `low <= x <= high` in every channel: OpenCV's `inRange`.
    ///
    /// NaN is outside. Unlike OpenCV's, fractional bounds on an integer image are not rounded.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[10u8, 11, 20, 21], (1, 4))?;
    /// assert_eq!(image.in_range(10.4, 20.6)?.to_vec::<u8>()?, [0, 255, 255, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn in_range<'s>(
        &'s self,
        low: impl Into<Operand<'s, 'a>>,
        high: impl Into<Operand<'s, 'a>>,
    ) -> Result<Image<'a>> {
        let operands = [self.into(), low.into(), high.into()];
        let (dims, rank, _) = frame("in_range", &operands)?;
        let inside = match operands {
            [_, Operand::Scalar(low), Operand::Scalar(high)] if !self.dtype().is_float() => {
                between_scalars(&self.value()?, low, high)?
            }
            _ => {
                let values = comparable(operands, dims)?;
                apply(with_type!(values[0].dtype, T => Between::<T>::with(())), &[&values[0], &values[1], &values[2]])?
            }
        };
        let planes = build::channels(&inside)?;
        ensure!(!planes.is_empty(), "in_range: the image has no channels");
        Ok(Image::of(
            planes[1..].iter().try_fold(planes[0].clone(), |all, plane| bits(Bitwise::And, &all, plane))?,
            rank,
        ))
    }
}
