//! Powers, polar coordinates, linear maps of channels and random numbers.

use crate::call::{Arg, OptionalArg, functions};
use crate::codes::{OFF, Switch};
use crate::error::refuse;
use crate::operand::Family;
use pixfuse::{AngleUnit, Image};
use pyo3::prelude::*;

fn unit(Switch(in_degrees): Switch) -> AngleUnit {
    if in_degrees { AngleUnit::Degrees } else { AngleUnit::Radians }
}

functions! {
    /// Each element to a power. Integers saturate; a negative base gives NaN unless the power is whole.
    fn pow(call, src: Arg, power: f64, dst: OptionalArg = None) {
        let result = call.image(src)?.pow(power)?;
        call.output(result, dst)
    }

    /// The correctly rounded square root.
    fn sqrt(call, src: Arg, dst: OptionalArg = None) {
        let result = call.image(src)?.sqrt()?;
        call.output(result, dst)
    }

    /// e to the power of each element.
    fn exp(call, src: Arg, dst: OptionalArg = None) {
        let result = call.image(src)?.exp()?;
        call.output(result, dst)
    }

    /// The natural logarithm.
    fn log(call, src: Arg, dst: OptionalArg = None) {
        let result = call.image(src)?.log()?;
        call.output(result, dst)
    }

    /// The length of each vector (x, y), without overflow on the way.
    fn magnitude(call, x: Arg, y: Arg, magnitude: OptionalArg = None) {
        let result = call.image(x)?.magnitude(&call.image(y)?)?;
        call.output(result, magnitude)
    }

    /// The angle of each vector (x, y), from 0 up to but not including a whole turn.
    fn phase(call, x: Arg, y: Arg, angle: OptionalArg = None, angleInDegrees: Switch = OFF) {
        let result = call.image(x)?.phase(&call.image(y)?, unit(angleInDegrees))?;
        call.output(result, angle)
    }

    /// The `magnitude` and the `phase` of each vector (x, y), in one pass.
    fn cartToPolar(
        call, x: Arg, y: Arg, magnitude: OptionalArg = None, angle: OptionalArg = None, angleInDegrees: Switch = OFF,
    ) {
        let (lengths, angles) = call.image(x)?.cart_to_polar(&call.image(y)?, unit(angleInDegrees))?;
        call.outputs([(lengths, magnitude), (angles, angle)])
    }

    /// `magnitude * cos(angle)` and `magnitude * sin(angle)`. A magnitude of `None` is 1.
    fn polarToCart(
        call, magnitude: OptionalArg, angle: Arg, x: OptionalArg = None, y: OptionalArg = None,
        angleInDegrees: Switch = OFF,
    ) {
        let lengths = call.optional_image(magnitude)?;
        let (across, up) = call.image(angle)?.polar_to_cart(lengths.as_ref(), unit(angleInDegrees))?;
        call.outputs([(across, x), (up, y)])
    }

    /// Replaces each NaN by `val`, in place.
    fn patchNaNs(call, a: Arg, val: f64 = 0.0) {
        call.update(a, None, |old| Ok(old.patch_nans(val)?))
    }

    /// Multiplies each pixel by the matrix `m`, whose rows may end with an offset.
    fn transform(call, src: Arg, m: Arg, dst: OptionalArg = None) {
        let (extents, weights) = call.values(m)?;
        let ([cols @ (1..)] | [_, cols @ (1..)]) = *extents else {
            refuse!("transform: m must be a matrix, not of shape {extents:?}")
        };
        let result = call.image(src)?.transform(&weights.chunks(cols).collect::<Vec<_>>())?;
        call.output(result, dst)
    }

    /// Fills `dst` with normally distributed numbers, rounded and saturated. The generator is not OpenCV's.
    fn randn(call, dst: Arg, mean: Arg, stddev: Arg) {
        let (mean, deviation) = (call.scalar(mean, Family::Logic)?, call.scalar(stddev, Family::Logic)?);
        call.update(dst, None, |old| Ok(Image::random_normal(old.shape(), old.dtype(), mean, deviation, None)?))
    }

    /// Fills `dst` with numbers drawn evenly from `low` up to but not including `high`. The generator is not OpenCV's.
    fn randu(call, dst: Arg, low: Arg, high: Arg) {
        let (low, high) = (call.scalar(low, Family::Logic)?, call.scalar(high, Family::Logic)?);
        call.update(dst, None, |old| Ok(Image::random_uniform(old.shape(), old.dtype(), low, high, None)?))
    }

    /// Makes the calls of `randn`, `randu` and `addNoise` that follow repeatable.
    fn setRNGSeed(call, seed: Arg) {
        pixfuse::set_seed(seed_of(seed)?);
        Ok(call.py.None())
    }
}

/// Any whole number of up to 64 bits, signed or not.
pub fn seed_of(seed: Arg) -> PyResult<u64> {
    seed.extract().or_else(|_| seed.extract().map(i64::cast_unsigned))
}
