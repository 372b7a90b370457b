//! Changes of element type.

use super::build::{Value, apply, apply_as, relabel, work_type};
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::{Float, Lane};
use crate::{DType, Image};

formula! {
    Saturate[A: Lane, B: Lane] "convert" cost 2 |x: A, (): ()| -> B {
        x.saturate()
    }

    Cast[A: Lane, B: Lane] "cast" cost 2 |x: A, (): ()| -> B {
        x.cast()
    }

    IsNonZero[T: Lane] "convert" cost 1 |x: T, (): ()| -> u8 {
        x.ne(T::ZERO).select(1, 0)
    }

    FromHalf[] "convert" cost 10 |bits: u16, (): ()| -> f32 {
        bits.half_to_f32()
    }

    ToHalf[] "convert" cost 14 |x: f32, (): ()| -> u16 {
        x.to_half()
    }

    /// Rounds to the neighbour with an odd last bit, after which rounding again to fewer bits is still right.
    ToOddSingle[] "convert" cost 12 |x: f64, (): ()| -> f32 {
        let nearest = x.cast::<f32>();
        let toward_zero = nearest.to_bits() - nearest.cast::<f64>().abs().gt(x.abs()).select::<i32>(1, 0);
        (nearest.cast::<f64>().eq(x) | x.is_nan()).select(nearest, (toward_zero | 1).reinterpret::<f32>())
    }

    pub(super) Scale[T: Lane, F: Float] "convert_scaled" cost 4 |x: T, [alpha, beta]: [F; 2]| -> F {
        x.cast::<F>().fma(alpha, beta)
    }

    ScaleAbs[T: Lane] "convert_scale_abs" cost 8 |x: T, [alpha, beta]: [f32; 2]| -> u8 {
        x.cast::<f32>().fma(alpha, beta).abs().saturate()
    }
}

/// Rounds and saturates to `dtype`.
pub(crate) fn convert(value: &Value, dtype: DType) -> Result<Value> {
    match (value.dtype, dtype) {
        (from, to) if from == to => Ok(value.clone()),
        (DType::F16, _) => convert(&apply(FromHalf::with(()), &[value])?, dtype),
        // Another runtime's booleans may be any byte.
        (from, DType::Bool) | (from @ DType::Bool, DType::U8) => {
            apply_as(dtype, with_type!(from, T => IsNonZero::<T>::with(())), &[value])
        }
        (DType::Bool, _) => convert(&convert(value, DType::U8)?, dtype),
        (DType::F32, DType::F16) => apply_as(dtype, ToHalf::with(()), &[value]),
        (DType::F64, DType::F16) => convert(&apply(ToOddSingle::with(()), &[value])?, dtype),
        (_, DType::F16) => convert(&convert(value, DType::F32)?, dtype),
        (from, to) => apply(with_type!(from, A => with_type!(to, B => Saturate::<A, B>::with(()))), &[value]),
    }
}

/// Converts as NumPy's `astype` does: floats are cut towards zero, and integers wrap.
pub(crate) fn cast(value: &Value, dtype: DType) -> Result<Value> {
    match (value.dtype, dtype) {
        (from, to) if to.holds(from) || to.is_float() || to == DType::Bool => convert(value, dtype),
        (DType::F16, _) => cast(&convert(value, DType::F32)?, dtype),
        (from, _) if from.is_float() => {
            let whole = if DType::I32.holds(dtype) { DType::I32 } else { DType::I64 };
            cast(
                &apply(
                    with_type!(from, A in floats => with_type!(whole, B in [i32, i64] => Cast::<A, B>::with(()))),
                    &[value],
                )?,
                dtype,
            )
        }
        (from, to) => {
            apply(with_type!(from, A in integers => with_type!(to, B in integers => Cast::<A, B>::with(()))), &[value])
        }
    }
}

/// `value * alpha + beta` in the float type `work`.
pub(crate) fn scale(value: &Value, work: DType, alpha: f64, beta: f64) -> Result<Value> {
    if work == DType::F64 {
        return apply(Scale::<f64, f64>::with([alpha, beta]), &[&convert(value, work)?]);
    }
    let value = tuned(value)?;
    apply(
        with_type!(value.dtype, T in [u8, i8, u16, i16, f32] => Scale::<T, f32>::with([alpha as f32, beta as f32])),
        &[&value],
    )
}

/// The value itself if its type is one that f32 formulas are compiled for, or else converted to `F32`.
fn tuned(value: &Value) -> Result<Value> {
    match value.dtype {
        DType::Bool => relabel(value, DType::U8),
        dtype if dtype.is_small_integer() => Ok(value.clone()),
        _ => convert(value, DType::F32),
    }
}

impl<'a> Image<'a> {
    /// Converts to another type, rounding to nearest (ties to even) and saturating. NaN becomes 0 in an integer type.
    ///
    /// ```
    /// # use pixfuse::{DType, Image};
    /// let image = Image::from_slice(&[0.5f32, 1.5, -3.0, 300.0, f32::NAN], (1, 5))?;
    /// assert_eq!(image.convert(DType::U8)?.to_vec::<u8>()?, [0, 2, 0, 255, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn convert(&self, dtype: DType) -> Result<Image<'a>> {
        self.result(convert(&self.value()?, dtype)?)
    }

    /// `x * alpha + beta`, converted as by [`convert`](Image::convert): OpenCV's `convertTo`.
    ///
    /// The work is in f32, or in f64 if either type is `F64` or an integer of 32 bits or more.
    pub fn convert_scaled(&self, dtype: DType, alpha: f64, beta: f64) -> Result<Image<'a>> {
        if (alpha, beta) == (1.0, 0.0) {
            return self.convert(dtype);
        }
        self.result(convert(&scale(&self.value()?, work_type([self.dtype(), dtype]), alpha, beta)?, dtype)?)
    }

    /// `|x * alpha + beta|` in f32, rounded and saturated to `U8`: OpenCV's `convertScaleAbs`.
    pub fn convert_scale_abs(&self, alpha: f64, beta: f64) -> Result<Image<'a>> {
        let value = tuned(&self.value()?)?;
        let call =
            with_type!(value.dtype, T in [u8, i8, u16, i16, f32] => ScaleAbs::<T>::with([alpha as f32, beta as f32]));
        self.result(apply(call, &[&value])?)
    }

    /// Converts as NumPy's `astype` does: floats are cut towards zero, and integers wrap around.
    pub fn cast(&self, dtype: DType) -> Result<Image<'a>> {
        self.result(cast(&self.value()?, dtype)?)
    }
}
