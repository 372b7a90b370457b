//! Gray, and the spaces of gray with two colour differences. Integers follow OpenCV's fixed-point arithmetic.

use super::{ColorSpace, Planes, apply_to_planes, descale};
use crate::DType;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::{Lane, Lanes, V};
use crate::ops::build::{Value, apply};

const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// The weights of gray with 15 fraction bits. They add up to one.
const GRAY_FIXED: [u16; 3] = [9798, 19235, 3735];

/// The fraction bits of all other weights.
const BITS: i32 = 14;

const fn fixed(weight: f64) -> i32 {
    (weight * (1 << BITS) as f64).round() as i32
}

formula! {
    /// The high and low bytes of the weights are summed apart, which is exact in 16-bit lanes.
    GrayOfBytes[] "cvt_color" cost 8 |[r, g, b]: [u8; 3], (): ()| -> u8 {
        let ([r, g, b], [of_r, of_g, of_b]) = ([r.cast::<u16>(), g.cast::<u16>(), b.cast::<u16>()], GRAY_FIXED);
        let high = r * (of_r >> 8) + g * (of_g >> 8) + b * (of_b >> 8);
        let low = r * (of_r & 255) + g * (of_g & 255) + b * (of_b & 255);
        ((high + (low >> 8) + 64) >> 7).cast()
    }

    GrayOfWords[] "cvt_color" cost 12 |[r, g, b]: [u16; 3], (): ()| -> u16 {
        let [of_r, of_g, of_b] = GRAY_FIXED;
        let sum = r.cast::<i32>() * i32::from(of_r) + g.cast::<i32>() * i32::from(of_g) + b.cast::<i32>() * i32::from(of_b);
        descale(sum, 15).cast()
    }

    GrayOfFloats[] "cvt_color" cost 4 |rgb: [f32; 3], (): ()| -> f32 {
        float_luma(rgb)
    }

    /// Gives luma, then the red and the blue difference.
    FixedDifferences[T: Lane] "cvt_color" cost 28 |[r, g, b]: [T; 3], [of_red, of_blue, middle]: [i32; 3]| -> [T; 3] {
        let [r, g, b] = [r.cast::<i32>(), g.cast::<i32>(), b.cast::<i32>()];
        let y = descale(r * const { fixed(LUMA[0]) } + g * const { fixed(LUMA[1]) } + b * const { fixed(LUMA[2]) }, BITS);
        let (red, blue) = (descale((r - y) * of_red, BITS) + middle, descale((b - y) * of_blue, BITS) + middle);
        [y.cast(), red.saturate(), blue.saturate()]
    }

    FloatDifferences[] "cvt_color" cost 10 |[r, g, b]: [f32; 3], [of_red, of_blue]: [f32; 2]| -> [f32; 3] {
        let y = float_luma([r, g, b]);
        [y, (r - y).fma(of_red, 0.5), (b - y).fma(of_blue, 0.5)]
    }

    FixedColors[T: Lane] "cvt_color" cost 30 |[y, red, blue]: [T; 3], (weights, middle): ([i32; 4], i32)| -> [T; 3] {
        let (y, red, blue) = (y.cast::<i32>(), red.cast::<i32>() - middle, blue.cast::<i32>() - middle);
        [
            (y + descale(red * weights[0], BITS)).saturate(),
            (y + descale(red * weights[1] + blue * weights[2], BITS)).saturate(),
            (y + descale(blue * weights[3], BITS)).saturate(),
        ]
    }

    FloatColors[] "cvt_color" cost 8 |[y, red, blue]: [f32; 3], weights: [f32; 4]| -> [f32; 3] {
        let (red, blue) = (red - 0.5, blue - 0.5);
        [red.fma(weights[0], y), red.fma(weights[1], blue.fma(weights[2], y)), blue.fma(weights[3], y)]
    }
}

#[inline(always)]
fn float_luma<L: Lanes>([r, g, b]: [V<L, f32>; 3]) -> V<L, f32> {
    r.fma(LUMA[0] as f32, g.fma(LUMA[1] as f32, b * LUMA[2] as f32))
}

pub(super) fn gray([r, g, b]: &Planes) -> Result<Value> {
    let call = match r.dtype {
        DType::U8 => GrayOfBytes::with(()),
        DType::U16 => GrayOfWords::with(()),
        _ => GrayOfFloats::with(()),
    };
    apply(call, &[r, g, b])
}

/// From luma, red difference and blue difference to the order of `space`, or back.
fn arranged(space: ColorSpace, [y, first, second]: Planes) -> Planes {
    if space == ColorSpace::Yuv { [y, second, first] } else { [y, first, second] }
}

fn middle(dtype: DType) -> i32 {
    1 << (8 * dtype.size() - 1)
}

pub(super) fn encode(space: ColorSpace, rgb: Planes) -> Result<Planes> {
    let [of_red, of_blue] = if space == ColorSpace::Yuv { [0.877, 0.492] } else { [0.713, 0.564] };
    let call = match rgb[0].dtype {
        DType::F32 => FloatDifferences::with([of_red as f32, of_blue as f32]),
        dtype => {
            with_type!(dtype, T in [u8, u16] => FixedDifferences::<T>::with([fixed(of_red), fixed(of_blue), middle(dtype)]))
        }
    };
    Ok(arranged(space, apply_to_planes(call, &rgb)?))
}

pub(super) fn decode(space: ColorSpace, planes: Planes) -> Result<Planes> {
    // Of the red difference in red and in green, then of the blue difference in green and in blue.
    let weights =
        if space == ColorSpace::Yuv { [1.140, -0.581, -0.395, 2.032] } else { [1.403, -0.714, -0.344, 1.773] };
    let call = match planes[0].dtype {
        DType::F32 => FloatColors::with(weights.map(|weight| weight as f32)),
        dtype => with_type!(dtype, T in [u8, u16] => FixedColors::<T>::with((weights.map(fixed), middle(dtype)))),
    };
    apply_to_planes(call, &arranged(space, planes))
}
