//! Transcendental functions. Most are polynomials over the primitives, so every device gives the same bits. In f64,
//! sines, cosines, arctangents and powers are the device's maths library.
//!
//! The coefficients are minimax fits on the reduced ranges that each function names.

use super::{Binary, Float, Lanes, Unary, V};
use std::f32::consts::{FRAC_PI_2, LOG2_E, PI};

/// ln 2 in two parts. The first has trailing zeros, so its product with an exponent is exact.
const LN_2_PARTS: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

/// `coefficients[0] + coefficients[1] * x + ...`
#[inline(always)]
pub(crate) fn polynomial<L: Lanes, F: Float, const N: usize>(x: V<L, F>, coefficients: [F; N]) -> V<L, F> {
    let mut sum = V::new(coefficients[N - 1]);
    let mut degree = N - 1;
    while degree > 0 {
        degree -= 1;
        sum = sum.fma(x, coefficients[degree]).in_step();
    }
    sum
}

#[inline(always)]
pub(super) fn fraction<L: Lanes>(x: V<L, f32>) -> V<L, f32> {
    x - (x + f32::ROUNDER - f32::ROUNDER)
}

#[inline(always)]
pub(super) fn times_power_of_two<L: Lanes>(value: V<L, f32>, x: V<L, f32>) -> V<L, f32> {
    (value.to_bits() + ((x + f32::ROUNDER).to_bits() << 23)).reinterpret()
}

/// The CPU's [`Lanes::exp2_weight`]. The rough form bottoms out at 2^-60, which no 8-bit result can show.
#[inline(always)]
pub(super) fn exp2_weight<L: Lanes>(x: V<L, f32>, fine: bool) -> V<L, f32> {
    let floor = if fine { -100.0 } else { -60.0 };
    let limited = x.max(floor);
    let fraction = L::fraction(limited);
    let power = match fine {
        true => polynomial(fraction, [1.0, 0.693_146_94, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_6]),
        false => polynomial(fraction, [1.0, 0.693_282_9, 0.242_210_95, 0.055_008_925]),
    };
    let weight = L::times_power_of_two(power, limited);
    if fine { x.lt(floor).select(0.0, weight) } else { weight }
}

/// Splits a positive, normal `x` into `(m, e)` with x = (1 + m) * 2^e and 1 + m between √½ and √2.
#[inline(always)]
fn split_exponent<L: Lanes>(x: V<L, f32>) -> (V<L, f32>, V<L, f32>) {
    const ROOT_HALF: i32 = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
    let offset = x.to_bits() - ROOT_HALF;
    (((offset & 0x7f_ffff) + ROOT_HALF).reinterpret::<f32>() - 1.0, (offset >> 23).cast())
}

/// log2 of a positive, normal `x`, to an absolute error of 2e-5.
#[inline(always)]
pub(crate) fn log2_rough<L: Lanes>(x: V<L, f32>) -> V<L, f32> {
    let (m, exponent) = split_exponent(x);
    polynomial(m, [1.442_578, -0.720_241_8, 0.486_686_2, -0.394_575_33, 0.252_659_95]).fma(m, exponent)
}

/// e^x to 1 ulp, with subnormal results, overflow to infinity, and NaN for NaN.
#[inline(always)]
fn exp<L: Lanes>(x: V<L, f32>) -> V<L, f32> {
    let is_extreme = (!x.abs().le(86.0)).may_be();
    let limited = if is_extreme { x.clamp(-110.0, 90.0) } else { x };
    let shifted = limited.fma(LOG2_E, f32::ROUNDER);
    let exponent = shifted - f32::ROUNDER;
    let r = exponent.fma(-LN_2_PARTS[1], exponent.fma(-LN_2_PARTS[0], limited));
    let power = polynomial(r, [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_39, 0.008_368_716, 0.001_381_460_1]);
    match is_extreme {
        true => x.is_nan().select(x, L::scaled(power, exponent)),
        false => (power.to_bits() + (shifted.to_bits() << 23)).reinterpret(),
    }
}

/// Two factors, since the whole power of two need not be a normal float.
#[inline(always)]
pub(super) fn scaled<L: Lanes>(value: V<L, f32>, exponent: V<L, f32>) -> V<L, f32> {
    let whole = (exponent + f32::ROUNDER).to_bits();
    let half = whole >> 1;
    value * ((half + 127) << 23).reinterpret::<f32>() * ((whole - half + 127) << 23).reinterpret::<f32>()
}

/// The natural logarithm to 1 ulp, with IEEE's special values.
#[inline(always)]
fn ln<L: Lanes>(x: V<L, f32>) -> V<L, f32> {
    if !(!(x.ge(f32::MIN_POSITIVE) & x.lt(f32::INFINITY))).may_be() {
        let (m, exponent) = split_exponent(x);
        return ln_of_parts(m, exponent);
    }
    let subnormal = x.lt(f32::MIN_POSITIVE);
    let (m, exponent) = split_exponent(subnormal.select::<f32>(x * 8_388_608.0, x));
    L::with_special_logarithms(x, ln_of_parts(m, subnormal.select::<f32>(exponent - 23.0, exponent)))
}

#[inline(always)]
fn ln_of_parts<L: Lanes>(m: V<L, f32>, exponent: V<L, f32>) -> V<L, f32> {
    let tail = polynomial(
        m,
        [
            -0.5,
            0.333_333_16,
            -0.250_008_08,
            0.200_022_86,
            -0.166_245_97,
            0.141_812_15,
            -0.131_284_06,
            0.128_814_03,
            -0.078_602_02,
        ],
    );
    exponent.fma(LN_2_PARTS[0], (m * m).fma(tail, exponent * LN_2_PARTS[1]) + m)
}

/// As [`LN_2_PARTS`].
const LONG_LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];

/// As [`exp`], by Taylor's series.
#[inline(always)]
fn long_exp<L: Lanes>(x: V<L, f64>) -> V<L, f64> {
    const SERIES: [f64; 14] = {
        let (mut series, mut degree) = ([1.0; 14], 1);
        while degree < series.len() {
            series[degree] = series[degree - 1] / degree as f64;
            degree += 1;
        }
        series
    };
    let is_extreme = (!x.abs().le(700.0)).may_be();
    let limited = if is_extreme { x.clamp(-750.0, 711.0) } else { x };
    let shifted = limited.fma(std::f64::consts::LOG2_E, f64::ROUNDER);
    let exponent = shifted - f64::ROUNDER;
    let power = polynomial(exponent.fma(-LONG_LN_2_PARTS[1], exponent.fma(-LONG_LN_2_PARTS[0], limited)), SERIES);
    if !is_extreme {
        return (power.to_bits() + (shifted.to_bits() << 52)).reinterpret();
    }
    let whole = shifted.to_bits() - f64::ROUNDER.to_bits() as i64;
    let half = whole >> 1;
    let scaled =
        power * ((half + 1023) << 52).reinterpret::<f64>() * ((whole - half + 1023) << 52).reinterpret::<f64>();
    x.is_nan().select(x, scaled)
}

/// As [`ln`].
#[inline(always)]
fn long_ln<L: Lanes>(x: V<L, f64>) -> V<L, f64> {
    if !(!(x.ge(f64::MIN_POSITIVE) & x.lt(f64::INFINITY))).may_be() {
        return long_ln_of_scaled(x, V::new(0.0));
    }
    let subnormal = x.lt(f64::MIN_POSITIVE);
    let scaled = subnormal.select::<f64>(x * (1u64 << 52) as f64, x);
    with_special_logarithms(x, long_ln_of_scaled(scaled, subnormal.select(52.0, 0.0)))
}

/// The logarithm of a positive, normal `x` over 2^`shift`, by the series of 2·atanh(s), which is ln(1 + m) for
/// s = m / (2 + m).
#[inline(always)]
fn long_ln_of_scaled<L: Lanes>(x: V<L, f64>, shift: V<L, f64>) -> V<L, f64> {
    const ROOT_HALF: i64 = std::f64::consts::FRAC_1_SQRT_2.to_bits() as i64;
    const SERIES: [f64; 9] = {
        let (mut series, mut term) = ([0.0; 9], 0);
        while term < series.len() {
            series[term] = 2.0 / (2 * term + 3) as f64;
            term += 1;
        }
        series
    };
    // The exponent keeps a bias, since AVX2 cannot shift a negative number.
    let offset = x.to_bits() + ((1023 << 52) - ROOT_HALF);
    let m = ((offset & ((1 << 52) - 1)) + ROOT_HALF).reinterpret::<f64>() - 1.0;
    let exponent = (((offset >> 52) & 0xfff) | f64::ROUNDER.to_bits() as i64).reinterpret::<f64>()
        - (shift + (f64::ROUNDER + 1023.0));
    let s = m / (m + 2.0);
    // 2s is m - s·m, which leaves only small terms to carry the error of the division.
    let small = s.fma(polynomial(s * s, SERIES).fma(s * s, -m), exponent * LONG_LN_2_PARTS[1]);
    exponent.fma(LONG_LN_2_PARTS[0], small + m)
}

#[inline(always)]
pub(super) fn with_special_logarithms<L: Lanes, F: Float>(x: V<L, F>, finite: V<L, F>) -> V<L, F> {
    let special = x.eq(F::ZERO).select::<F>(F::MIN, x.gt(F::ZERO).select::<F>(x, F::of(f64::NAN)));
    (x.gt(F::ZERO) & x.lt(F::MAX)).select(finite, special)
}

/// The angle of (x, y) in -π..=π, to 3 ulp; 0 at the origin.
#[inline(always)]
fn atan2<L: Lanes>(y: V<L, f32>, x: V<L, f32>) -> V<L, f32> {
    let (across, up) = (x.abs(), y.abs());
    let steep = up.gt(across);
    let (small, large) = (steep.select::<f32>(across, up), steep.select::<f32>(up, across));
    let ratio = small.eq(large).select::<f32>(large.eq(0.0).select::<f32>(0.0, 1.0), small / large);
    let series = [
        -0.333_331_67,
        0.199_941_37,
        -0.142_142_09,
        0.106_789_39,
        -0.075_805_746,
        0.043_553_494,
        -0.016_581_155,
        0.002_974_583,
    ];
    let octant = (polynomial(ratio * ratio, series) * (ratio * ratio)).fma(ratio, ratio);
    let quadrant = steep.select::<f32>(-octant + FRAC_PI_2, octant);
    let half = x.lt(0.0).select::<f32>(-quadrant + PI, quadrant);
    y.lt(0.0).select(-half, half)
}

#[inline(always)]
fn is_single<T: Float>() -> bool {
    size_of::<T>() == 4
}

impl<L: Lanes, T: Float> V<L, T> {
    #[inline(always)]
    pub fn exp(self) -> Self {
        if is_single::<T>() { exp(self.cast()).cast() } else { long_exp(self.cast()).cast() }
    }

    #[inline(always)]
    pub fn ln(self) -> Self {
        if is_single::<T>() { ln(self.cast()).cast() } else { long_ln(self.cast()).cast() }
    }

    /// For `self` >= 0 and `exponent` != 0; a negative base may give NaN. In f32 the error grows with ln of the result.
    #[inline(always)]
    pub fn pow(self, exponent: Self) -> Self {
        if is_single::<T>() { (self.ln() * exponent).exp() } else { V(L::binary(Binary::Pow, self.0, exponent.0)) }
    }

    /// The angle of (`x`, `self`) in -π..=π. A negative zero counts as zero.
    #[inline(always)]
    pub fn atan2(self, x: Self) -> Self {
        match is_single::<T>() {
            true => atan2(self.cast(), x.cast()).cast(),
            false => V(L::binary(Binary::Atan2, (self + T::ZERO).0, (x + T::ZERO).0)),
        }
    }

    /// The sine and cosine of `quarters` right angles plus `self` radians, for `self` within ±π/4.
    #[inline(always)]
    pub fn sin_cos_after(self, quarters: Self) -> (Self, Self) {
        let (sin, cos): (Self, Self) = if is_single::<T>() {
            let (x, square) = (self.cast::<f32>(), (self * self).cast::<f32>());
            let sin = (polynomial(square, [-0.166_666_54, 0.008_332_131, -0.000_195_108_72]) * square).fma(x, x);
            (sin.cast(), polynomial(square, [1.0, -0.5, 0.041_666_646, -0.001_388_730_6, 2.443_124_1e-5]).cast())
        } else {
            (V(L::unary(Unary::Sin, self.0)), V(L::unary(Unary::Cos, self.0)))
        };
        let turn = (quarters + T::ROUNDER).to_bits().cast::<i32>();
        let odd = (turn & 1).ne(0);
        let (sin, cos) = (odd.select::<T>(cos, sin), odd.select::<T>(sin, cos));
        ((turn & 2).ne(0).select(-sin, sin), ((turn + 1) & 2).ne(0).select(-cos, cos))
    }

    /// 2^self for self <= 0, as a filter weight; see [`Lanes::exp2_weight`]. In f64 it is the exact function.
    #[inline(always)]
    pub fn exp2_weight(self, fine: bool) -> Self {
        match is_single::<T>() {
            true => L::exp2_weight(self.cast(), fine).cast(),
            false => (self * Self::of(std::f64::consts::LN_2)).exp(),
        }
    }
}
