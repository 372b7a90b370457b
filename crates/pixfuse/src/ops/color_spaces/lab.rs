//! CIE L*a*b*. Bytes are rounded at the places where OpenCV's tables round them, which moves dark colours by up to two
//! levels; the tables' entries are computed, since a vector of cube roots is quicker than a gather.

use super::{Planes, apply_to_planes, descale, nearest};
use crate::DType;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::math::polynomial;
use crate::lanes::{Lane, Lanes, V};
use crate::ops::build::apply;
use crate::ops::color::linearised;
use crate::ops::convert::convert;

const D65: [f64; 3] = [0.950_456, 1.0, 1.088_754];
const RGB_TO_XYZ: [[f64; 3]; 3] =
    [[0.412_453, 0.357_580, 0.180_423], [0.212_671, 0.715_160, 0.072_169], [0.019_334, 0.119_193, 0.950_227]];
const XYZ_TO_RGB: [[f64; 3]; 3] =
    [[3.240_479, -1.537_15, -0.498_535], [-0.969_256, 1.875_991, 0.041_556], [0.055_648, -0.204_043, 1.057_311]];

/// Below the knee, the cube root gives way to a line.
const KNEE: f32 = 6.0 / 29.0;
const SLOPE: f32 = 841.0 / 108.0;
const OFFSET: f32 = 16.0 / 116.0;

/// The fraction bits of the matrices for bytes.
const MATRIX_BITS: i32 = 12;

/// White in the linear light of bytes on their way to Lab.
const LINEAR_WHITE: f32 = 255.0 * 8.0;

/// The fraction bits of the roots on the way to Lab, and of all values on the way back.
const ROOT_BITS: i32 = 15;
const BACK_BITS: i32 = 14;

type Single<L> = V<L, f32>;
type Whole<L> = V<L, i32>;

formula! {
    /// Each byte of the result depends on one 8-bit value, so it becomes a table of bytes, which needs no gather.
    LinearByte[] "cvt_color" cost 6 |linear: f32, shift: i32| -> u8 {
        (nearest(linear * LINEAR_WHITE) >> shift).cast()
    }

    LabOfBytes[] "cvt_color" cost 130 |bytes: [u8; 6], matrix: [i32; 9]| -> [u8; 3] {
        let linear = [joined(bytes[0], bytes[1]), joined(bytes[2], bytes[3]), joined(bytes[4], bytes[5])];
        let [x, y, z] = times(matrix, linear);
        let [x, y, z] = [fixed_root(x), fixed_root(y), fixed_root(z)];
        [
            descale(y * 296 - ((16 * 255) << ROOT_BITS) / 100, ROOT_BITS).saturate(),
            (descale((x - y) * 500, ROOT_BITS) + 128).saturate(),
            (descale((y - z) * 200, ROOT_BITS) + 128).saturate(),
        ]
    }

    LabOfFloats[] "cvt_color" cost 90 |[r, g, b]: [f32; 3], matrix: [f32; 9]| -> [f32; 3] {
        let [x, y, z] = times(matrix, [r.clamp(0.0, 1.0), g.clamp(0.0, 1.0), b.clamp(0.0, 1.0)]);
        let [x, y, z] = [compress(x), compress(y), compress(z)];
        [(y - OFFSET) * 116.0, (x - y) * 500.0, (y - z) * 200.0]
    }

    BytesOfLab[] "cvt_color" cost 200 |[l, a, b]: [u8; 3], matrix: [i32; 9]| -> [u8; 3] {
        const ONE: i32 = 1 << BACK_BITS;
        let root = l.cast::<f32>().fma(100.0 / 255.0 / 116.0, OFFSET);
        let (y, root) = (nearest(expand(root) * ONE as f32), nearest(root * ONE as f32));
        // a / 500 and b / 200, by OpenCV's reciprocals.
        let a = ((a.cast::<i32>() * (5 * 53_687) + 128) >> 13) - 128 * ONE / 500;
        let b = ((b.cast::<i32>() * 41_943 + 16) >> 9) - 128 * ONE / 200 + 1;
        let [r, g, b] = times(matrix, [fixed_cube(root + a), y, fixed_cube(root - b)]);
        [encoded_byte(r), encoded_byte(g), encoded_byte(b)]
    }

    FloatsOfLab[] "cvt_color" cost 150 |[l, a, b]: [f32; 3], matrix: [f32; 9]| -> [f32; 3] {
        let root = l.fma(1.0 / 116.0, OFFSET);
        let [r, g, b] = times(matrix, [expand(a.fma(1.0 / 500.0, root)), expand(root), expand(b.fma(-1.0 / 200.0, root))]);
        [encoded(r.clamp(0.0, 1.0)), encoded(g.clamp(0.0, 1.0)), encoded(b.clamp(0.0, 1.0))]
    }
}

#[inline(always)]
fn joined<L: Lanes>(low: V<L, u8>, high: V<L, u8>) -> Whole<L> {
    low.cast::<i32>() | (high.cast::<i32>() << 8)
}

#[inline(always)]
fn times<L: Lanes, T: Lane>(m: [V<L, T>; 9], [a, b, c]: [V<L, T>; 3]) -> [V<L, T>; 3] {
    [m[0] * a + m[1] * b + m[2] * c, m[3] * a + m[4] * b + m[5] * c, m[6] * a + m[7] * b + m[8] * c]
}

/// For a positive, normal `x`, to about an ulp.
#[inline(always)]
fn cube_root<L: Lanes>(x: Single<L>) -> Single<L> {
    // Minus a third of the exponent gives the reciprocal root within 4%, and refining that takes no division.
    let guess = (V::<L, u32>::new(0x54a2_32a3) - x.reinterpret::<u32>().mul_high(0x5555_5556)).reinterpret::<f32>();
    let reciprocal = guess * polynomial((guess * guess).fma(-x * guess, 1.0), [1.0, 1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0]);
    let square = reciprocal * reciprocal;
    let root = x * square;
    (root * root).fma(-root, x).fma(square * (1.0 / 3.0), root)
}

#[inline(always)]
fn compress<L: Lanes>(light: Single<L>) -> Single<L> {
    const LIMIT: f32 = KNEE * KNEE * KNEE;
    light.gt(LIMIT).select(cube_root(light.max(LIMIT)), light.fma(SLOPE, OFFSET))
}

#[inline(always)]
fn expand<L: Lanes>(root: Single<L>) -> Single<L> {
    root.gt(KNEE).select(root * root * root, (root - OFFSET) * (1.0 / SLOPE))
}

#[inline(always)]
fn fixed_root<L: Lanes>(light: Whole<L>) -> Whole<L> {
    nearest(compress(descale(light, MATRIX_BITS).cast::<f32>() * (1.0 / LINEAR_WHITE)) * (1 << ROOT_BITS) as f32)
}

/// As [`expand`], cutting each product as OpenCV does.
#[inline(always)]
fn fixed_cube<L: Lanes>(root: Whole<L>) -> Whole<L> {
    const ONE: i32 = 1 << BACK_BITS;
    // Just under a half is taken off the magnitude, so that rounding cuts towards zero.
    let magnitude = nearest(root.abs().cast::<f32>().fma(1.0 / SLOPE, -0.4994));
    let line = root.lt(0).select::<i32>(-magnitude, magnitude) - ONE * 16 / 116 * 108 / 841;
    root.gt(const { (KNEE * ONE as f32).round() as i32 })
        .select((((root * root) >> BACK_BITS) * root) >> BACK_BITS, line)
}

/// sRGB's encoding of linear light from 0 to 1.
#[inline(always)]
fn encoded<L: Lanes>(light: Single<L>) -> Single<L> {
    const LIMIT: f32 = 0.003_130_8;
    // The power 1 / 2.4 is 1 / 3 plus 1 / 12.
    let root = cube_root(light.max(LIMIT));
    light.gt(LIMIT).select((root * root.sqrt().sqrt()).fma(1.055, -0.055), light * 12.92)
}

#[inline(always)]
fn encoded_byte<L: Lanes>(light: Whole<L>) -> V<L, u8> {
    const LEVELS: i32 = 1 << MATRIX_BITS;
    nearest(encoded(descale(light, BACK_BITS).clamp(0, LEVELS - 1).cast::<f32>() * (1.0 / LEVELS as f32)) * 255.0)
        .cast()
}

fn fixed(matrix: [f64; 9]) -> [i32; 9] {
    matrix.map(|entry| (entry * f64::from(1 << MATRIX_BITS)).round() as i32)
}

pub(super) fn encode(rgb: Planes) -> Result<Planes> {
    let matrix: [f64; 9] = std::array::from_fn(|at| RGB_TO_XYZ[at / 3][at % 3] / D65[at / 3]);
    let dtype = rgb[0].dtype;
    let linear = rgb.iter().map(|plane| linearised(&convert(plane, DType::F32)?, dtype.white()));
    let linear = linear.collect::<Result<Vec<_>>>()?;
    if dtype == DType::F32 {
        return apply_to_planes(LabOfFloats::with(matrix.map(|entry| entry as f32)), &linear);
    }
    let bytes = linear.iter().flat_map(|plane| [0, 8].map(|shift| apply(LinearByte::with(shift), &[plane])));
    apply_to_planes(LabOfBytes::with(fixed(matrix)), &bytes.collect::<Result<Vec<_>>>()?)
}

pub(super) fn decode(lab: Planes) -> Result<Planes> {
    let matrix: [f64; 9] = std::array::from_fn(|at| XYZ_TO_RGB[at / 3][at % 3] * D65[at % 3]);
    let call = match lab[0].dtype {
        DType::F32 => FloatsOfLab::with(matrix.map(|entry| entry as f32)),
        _ => BytesOfLab::with(fixed(matrix)),
    };
    apply_to_planes(call, &lab)
}
