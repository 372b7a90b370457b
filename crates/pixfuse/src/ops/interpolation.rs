//! The ways to find values between pixels.

use crate::lanes::{Float, Lanes, V};
use std::f64::consts::PI;

/// How resizes and warps find values between pixels: OpenCV's `INTER_` modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// In a resize, the pixel under each output's top left corner. In a warp, the nearest.
    Nearest,
    /// The pixel under each output's centre.
    NearestExact,
    /// From the two nearest pixels each way, with no smoothing when shrinking.
    #[default]
    Linear,
    /// As `Linear`; resizing `U8` and `U16`, in OpenCV's fixed-point arithmetic.
    LinearExact,
    /// The mean of the area that each output covers, the only mode that smooths when shrinking. In a warp, `Linear`.
    Area,
    /// From four pixels each way, with Keys' kernel for a = -0.75.
    Cubic,
    /// From eight pixels each way, with a Lanczos window.
    Lanczos4,
}

/// The weights of four pixels for a position that is `t` past the second.
#[inline(always)]
pub(super) fn cubic_weights<L: Lanes, F: Float>(t: V<L, F>) -> [V<L, F>; 4] {
    let rest = -t + F::ONE;
    let outer = t * rest * F::of(-0.75);
    let near = t.fma(F::of(1.25), F::of(-2.25)).fma(t * t, F::ONE);
    [outer * rest, near, -(outer + near) + F::ONE, outer * t]
}

/// The weights of eight pixels for a position that is `t` past the fourth.
pub(super) fn lanczos_weights(t: f64) -> [f64; 8] {
    let weights: [f64; 8] = std::array::from_fn(|tap| match PI * (tap as f64 - 3.0 - t) {
        0.0 => 1.0,
        _ if t == 0.0 => 0.0,
        angle => 4.0 * angle.sin() * (angle / 4.0).sin() / (angle * angle),
    });
    let total: f64 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

/// The two pixels, from 0 to `last`, and the weight of the second, for an output of a linear resize whose outputs are
/// `step` pixels apart. A pixel with no weight is replaced by the other, so that it brings in no NaN.
#[inline(always)]
pub(super) fn linear_footprint<L: Lanes>(output: V<L, f64>, step: V<L, f64>, last: V<L, f64>) -> [V<L, f64>; 3] {
    let centre = (output + 0.5) * step - 0.5;
    let (whole, past) = (centre.floor(), centre - centre.floor());
    [whole.clamp(0.0, last), past.eq(0.0).select::<f64>(whole, whole + 1.0).clamp(0.0, last), past]
}
