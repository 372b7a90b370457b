//! Powers, logarithms, polar coordinates and linear maps of channels.

use super::arithmetic::binary;
use super::build::{self, Value, apply, work_type};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Call, Formula, formula};
use crate::lanes::{Float, Lane, V};
use crate::shape::{CHANNELS, MAX_PLANES};
use crate::{Arithmetic, DType, Image};
use std::f64::consts::{FRAC_PI_2, PI, TAU};

/// Whole powers up to this one are products. Any integer but 0 and ±1 saturates by then.
const MAX_PRODUCT_POWER: f64 = 64.0;

/// How angles are measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum AngleUnit {
    #[default]
    Radians,
    Degrees,
}

formula! {
    pub(super) Sqrt[F: Float] "sqrt" cost 6 |x: F, (): ()| -> F { x.sqrt() }
    Exp[F: Float] "exp" cost 22 |x: F, (): ()| -> F { x.exp() }
    Log[F: Float] "log" cost 28 |x: F, (): ()| -> F { x.ln() }
    PatchNans[F: Float] "patch_nans" cost 2 |x: F, value: F| -> F { x.is_nan().select(value, x) }

    /// A negative base gives the power of its magnitude times `negative`: ±1 for a whole exponent, else NaN.
    Pow[F: Float] "pow" cost 54 |x: F, [exponent, negative]: [F; 2]| -> F {
        x.abs().pow(exponent) * x.lt(F::ZERO).select::<F>(negative, F::ONE)
    }

    /// Scaling by a power of two keeps the squares from overflowing or vanishing.
    Magnitude[F: Float] "magnitude" cost 20 |[x, y]: [F; 2], (): ()| -> F {
        let (limit, shift) = if size_of::<F>() == 4 { (50, 90) } else { (450, 600) };
        let power = |exponent: i32| F::of(f64::from_bits(((1023 + exponent) as u64) << 52));
        let larger = x.abs().max(y.abs());
        let (huge, tiny) = (larger.gt(power(limit)), larger.lt(power(-limit)));
        if !(huge | tiny & larger.ne(F::ZERO)).may_be() {
            return x.fma(x, y * y).sqrt();
        }
        let scale = huge.select::<F>(power(-shift), tiny.select::<F>(power(shift), F::ONE));
        let inverse = huge.select::<F>(power(shift), tiny.select::<F>(power(-shift), F::ONE));
        let (x, y) = (x * scale, y * scale);
        x.fma(x, y * y).sqrt() * inverse
    }

    Phase[F: Float] "phase" cost 36 |[x, y]: [F; 2], [per_radian, turn]: [F; 2]| -> F {
        let angle = y.atan2(x) * per_radian;
        let angle = angle.lt(F::ZERO).select::<F>(angle + turn, angle);
        angle.ge(turn).select(F::ZERO, angle)
    }

    /// A right angle comes in three parts of falling size, so that whole ones are taken off without losing digits.
    Cartesian[F: Float] "polar_to_cart" cost 28 |[magnitude, angle]: [F; 2], (right_angle, [inverse, to_radians]): ([F; 3], [F; 2])| -> [F; 2] {
        let quarters = (angle * inverse).rint();
        let rest = (-quarters).fma(right_angle[2], (-quarters).fma(right_angle[1], (-quarters).fma(right_angle[0], angle)));
        let (sin, cos) = (rest * to_radians).clamp(-V::<L, F>::of(1.0), F::ONE).sin_cos_after(quarters);
        let nan_or_zero = rest * F::ZERO;
        [magnitude.fma(cos, nan_or_zero), magnitude.fma(sin, nan_or_zero)]
    }

    SquareTimes[F: Float] "pow" cost 2 |[a, b]: [F; 2], (): ()| -> F { a * a * b }

    /// Three [`Mix`]es of three channels, each given as its weights and its offset.
    MixColours[T: Lane] "transform" cost 27 |[a, b, c]: [T; 3], m: [f32; 12]| -> [T; 3] {
        let x = [a.cast(), b.cast(), c.cast()];
        [
            Mix::<f32, 3>::apply::<L>(x, ([m[0], m[1], m[2]], m[3])).saturate(),
            Mix::<f32, 3>::apply::<L>(x, ([m[4], m[5], m[6]], m[7])).saturate(),
            Mix::<f32, 3>::apply::<L>(x, ([m[8], m[9], m[10]], m[11])).saturate(),
        ]
    }

    Mix[F: Float; N: usize] "transform" cost 4 |x: [F; N], (weights, offset): ([F; N], F)| -> F {
        let mut sum = offset;
        for channel in 0..N {
            sum = x[channel].fma(weights[channel], sum);
        }
        sum
    }
}

/// `offset` plus the sum of one to four float planes times their weights.
pub(crate) fn weighted_sum(planes: &[Value], weights: &[f64], offset: f64) -> Result<Value> {
    fn call<F: Float, const N: usize>(weights: &[f64], offset: f64) -> Call {
        Mix::<F, N>::with((std::array::from_fn(|channel| F::of(weights[channel])), F::of(offset)))
    }
    let call = with_type!(planes[0].dtype, F in floats => [call::<F, 1>, call::<F, 2>, call::<F, 3>, call::<F, 4>][planes.len() - 1](weights, offset));
    apply(call, &planes.iter().collect::<Vec<_>>())
}

/// `x` to a power, in its own type, by squaring. That is a float type unless the power is a whole number from 0 up.
pub(crate) fn power(x: &Value, exponent: f64) -> Result<Value> {
    let whole = exponent.fract() == 0.0;
    if exponent == 0.5 {
        return apply(with_type!(x.dtype, F in floats => Sqrt::<F>::with(())), &[x]);
    }
    if x.dtype.is_float() && !(whole && exponent.abs() <= MAX_PRODUCT_POWER) {
        let negative = if whole { 1.0 - 2.0 * (exponent % 2.0).abs() } else { f64::NAN };
        return apply(with_type!(x.dtype, F in floats => Pow::<F>::with([exponent, negative].map(Float::of))), &[x]);
    }
    let (one, multiply) = (build::constant_like(x, 1.0)?, Arithmetic::Multiply { scale: 1.0 });
    let count = exponent.abs().min(MAX_PRODUCT_POWER + exponent.abs() % 2.0) as u32;
    let Some(top_bit) = count.checked_ilog2() else { return one.alias_on(x.device) };
    let product = (0..top_bit).rev().try_fold(x.clone(), |result, bit| {
        if count >> bit & 1 == 1 && x.dtype.is_float() {
            return apply(with_type!(x.dtype, F in floats => SquareTimes::<F>::with(())), &[&result, x]);
        }
        let square = binary(multiply, &result, &result)?;
        if count >> bit & 1 == 1 { binary(multiply, &square, x) } else { Ok(square) }
    })?;
    // Dividing first would multiply that rounding error by the power.
    if exponent < 0.0 { binary(Arithmetic::Divide { scale: 1.0 }, &one, &product) } else { Ok(product) }
}

impl<'a> Image<'a> {
    /// Applies a float formula to this image and others of its type. Other types go through their work type.
    fn in_floats(&self, others: &[&Image<'a>], call: impl FnOnce(DType) -> Call) -> Result<Image<'a>> {
        let (work, images) = (work_type([self.dtype()]), || [self].into_iter().chain(others.iter().copied()));
        let call = call(work);
        for other in others {
            let (name, a, b) = (call.kernel.name, self.dtype(), other.dtype());
            ensure!(a == b, "{name}: {a} and {b} differ; convert one of them first");
        }
        let values =
            images().map(|image| convert(&image.value()?, work)).collect::<Result<smallvec::SmallVec<[Value; 2]>>>()?;
        let result = apply(call, &values.iter().collect::<smallvec::SmallVec<[&Value; 2]>>())?;
        Ok(Image::of(convert(&result, self.dtype())?, images().map(Image::rank).max().unwrap_or(0) as u8))
    }

    /// The correctly rounded square root; NaN below zero. OpenCV's `sqrt`.
    pub fn sqrt(&self) -> Result<Image<'a>> {
        self.in_floats(&[], |work| with_type!(work, F in floats => Sqrt::<F>::with(())))
    }

    /// e to the power of each element. OpenCV's `exp`.
    pub fn exp(&self) -> Result<Image<'a>> {
        self.in_floats(&[], |work| with_type!(work, F in floats => Exp::<F>::with(())))
    }

    /// The natural logarithm; minus infinity at zero and NaN below. OpenCV's `log`.
    pub fn log(&self) -> Result<Image<'a>> {
        self.in_floats(&[], |work| with_type!(work, F in floats => Log::<F>::with(())))
    }

    /// Each element to a power: OpenCV's `pow`. Integers saturate, with the right sign. A negative base gives NaN (0 in
    /// an integer type) unless the power is whole.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[3i16, -2000], (1, 2))?;
    /// assert_eq!(image.pow(3.0)?.to_vec::<i16>()?, [27, i16::MIN]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn pow(&self, exponent: f64) -> Result<Image<'a>> {
        let exact = exponent >= 0.0 && exponent.fract() == 0.0;
        let work = if exact { build::computed_as(self.dtype()) } else { work_type([self.dtype()]) };
        self.result(convert(&power(&convert(&self.value()?, work)?, exponent)?, self.dtype())?)
    }

    /// Replaces each NaN by `value`: OpenCV's `patchNaNs`.
    pub fn patch_nans(&self, value: f64) -> Result<Image<'a>> {
        ensure!(self.dtype().is_float(), "patch_nans: {} has no NaN; it takes a float image", self.dtype());
        self.in_floats(&[], |work| with_type!(work, F in floats => PatchNans::<F>::with(Float::of(value))))
    }

    /// `sqrt(self² + y²)`, without overflow on the way: OpenCV's `magnitude`.
    pub fn magnitude(&self, y: &Image<'a>) -> Result<Image<'a>> {
        self.in_floats(&[y], |work| with_type!(work, F in floats => Magnitude::<F>::with(())))
    }

    /// The angle of `(self, y)`, from 0 up to but not including a whole turn: OpenCV's `phase`, but accurate to a few ulp.
    pub fn phase(&self, y: &Image<'a>, unit: AngleUnit) -> Result<Image<'a>> {
        let params = if unit == AngleUnit::Degrees { [180.0 / PI, 360.0] } else { [1.0, TAU] };
        self.in_floats(&[y], |work| with_type!(work, F in floats => Phase::<F>::with(params.map(Float::of))))
    }

    /// The [`magnitude`](Image::magnitude) and the [`phase`](Image::phase): OpenCV's `cartToPolar`.
    pub fn cart_to_polar(&self, y: &Image<'a>, unit: AngleUnit) -> Result<(Image<'a>, Image<'a>)> {
        Ok((self.magnitude(y)?, self.phase(y, unit)?))
    }

    /// `magnitude * cos(self)` and `magnitude * sin(self)`, with a magnitude of 1 by default: OpenCV's `polarToCart`.
    pub fn polar_to_cart(&self, magnitude: Option<&Image<'a>>, unit: AngleUnit) -> Result<(Image<'a>, Image<'a>)> {
        fn call<F: Float>(unit: AngleUnit) -> Call {
            let (high, low) = (f64::from(FRAC_PI_2 as f32), 6.123_233_995_736_766e-17);
            let middle = f64::from((FRAC_PI_2 - high) as f32);
            let (right_angle, scales) = match unit {
                AngleUnit::Degrees => ([90.0, 0.0, 0.0], [1.0 / 90.0, PI / 180.0]),
                AngleUnit::Radians => ([high, middle, FRAC_PI_2 - high - middle + low], [1.0 / FRAC_PI_2, 1.0]),
            };
            Cartesian::<F>::with((right_angle.map(F::of), scales.map(F::of)))
        }
        let (dtype, work) = (self.dtype(), work_type([self.dtype()]));
        let angle = convert(&self.value()?, work)?;
        let length =
            magnitude.map_or_else(|| build::constant_like(&angle, 1.0), |image| convert(&image.value()?, work))?;
        let dims = build::common_dims("polar_to_cart", [length.dims, angle.dims])?;
        let (lengths, angles) =
            (build::channels(&build::broadcast(&length, dims)?)?, build::channels(&build::broadcast(&angle, dims)?)?);
        let call = with_type!(work, F in floats => call::<F>(unit));
        let pairs = lengths
            .iter()
            .zip(&angles)
            .map(|(length, angle)| apply(call.clone(), &[length, angle]))
            .collect::<Result<Vec<_>>>()?;
        let coordinate = |axis: usize| {
            let planes = pairs.iter().map(|pair| build::channel(pair, axis)).collect::<Result<Vec<_>>>()?;
            self.result(convert(&build::merge(&planes)?, dtype)?)
        };
        Ok((coordinate(0)?, coordinate(1)?))
    }

    /// Multiplies each pixel by a matrix with one row for each output channel: OpenCV's `transform`.
    ///
    /// A row has a weight for each input channel, and may end with an offset. The result keeps the image's type.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let pixel = Image::from_slice(&[10u8, 20], (1, 1, 2))?;
    /// assert_eq!(pixel.transform(&[[0.5, 0.5, 1.0], [0.0, 20.0, 0.0]])?.to_vec::<u8>()?, [16, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn transform(&self, rows: &[impl AsRef<[f64]>]) -> Result<Image<'a>> {
        if (self.shape().channels, rows.len()) == (3, 3)
            && rows.iter().all(|row| matches!(row.as_ref().len(), 3 | 4))
            && matches!(self.dtype(), DType::U8 | DType::U16 | DType::F32)
        {
            let matrix = std::array::from_fn(|cell| rows[cell / 4].as_ref().get(cell % 4).map_or(0.0, |&x| x as f32));
            let call = with_type!(self.dtype(), T in [u8, u16, f32] => MixColours::<T>::with(matrix));
            return self.result(apply(call, &build::channels(&self.value()?)?.iter().collect::<Vec<_>>())?);
        }
        let value = convert(&self.value()?, work_type([self.dtype()]))?;
        let (channels, planes) = (value.dims[CHANNELS], build::channels(&value)?);
        let output = |row: &[f64]| {
            let fits = channels > 0 && (channels..=channels + 1).contains(&row.len());
            ensure!(
                fits,
                "transform: a row for {channels} channels has that many weights and perhaps an offset, not {}",
                row.len()
            );
            let offsets = row.get(channels).copied().into_iter().chain(std::iter::repeat(0.0));
            let groups = planes.chunks(MAX_PLANES).zip(row.chunks(MAX_PLANES)).zip(offsets);
            let mut sums = groups.map(|((planes, weights), offset)| weighted_sum(planes, weights, offset));
            let first = sums.next().expect("there is a channel")?;
            convert(&sums.try_fold(first, |sum, next| binary(Arithmetic::Add, &sum, &next?))?, self.dtype())
        };
        let outputs = rows.iter().map(|row| output(row.as_ref())).collect::<Result<Vec<_>>>()?;
        self.result(build::concat("transform", CHANNELS, &outputs)?)
    }
}
