//! `cvt_color` against the definitions of the spaces, and against OpenCV's integer recipes where it has them.

use crate::array::Array;
use crate::color::{colours, dot, extremes};
use crate::costs::{cost, frame};
use crate::harness::{Cases, Tolerance, devices, usually};
use crate::refusals::assert_refused;
use pixfuse::ColorSpace::{self, *};
use pixfuse::{DType, Device, ErrorKind, Image, Result};

const LUMA: [f64; 3] = [0.299, 0.587, 0.114];
const TO_XYZ: [[f64; 3]; 3] =
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]];

/// Checks a conversion whose model takes and gives the first three channels of a pixel.
fn check(
    cases: &mut Cases,
    a: &Array,
    (from, to): (ColorSpace, ColorSpace),
    tolerance: f64,
    model: impl Fn([f64; 3]) -> [f64; 3],
) {
    let [batch, rows, cols, _] = a.dims;
    let want = Array::new([batch, rows, cols, if to == Gray { 1 } else { 3 }], a.dtype, |[n, y, x, channel]| {
        model([0, 1, 2].map(|channel| a.at([n, y, x, channel])))[channel]
    });
    cases.check(&format!("{from:?} to {to:?}"), &[a], &want, Tolerance::absolute(tolerance), |x| {
        x[0].cvt_color(from, to)
    });
}

/// Rounds off `bits` fraction bits, halves up.
fn descale(fixed: f64, bits: i32) -> f64 {
    (fixed / 2f64.powi(bits) + 0.5).floor()
}

fn level_or(dtype: DType, for_floats: f64) -> f64 {
    if dtype.is_float() { for_floats } else { 1.0 }
}

#[test]
fn channels_are_moved_and_alpha_is_kept_or_added() {
    let mut cases = Cases::new();
    let orders: [(ColorSpace, &str); 5] = [(Gray, "y"), (Bgr, "bgr"), (Rgb, "rgb"), (Bgra, "bgra"), (Rgba, "rgba")];
    for ((from, names), (to, wanted)) in orders.iter().flat_map(|&from| orders[1..].iter().map(move |&to| (from, to))) {
        let (dims, dtype) = (cases.dims(&[names.len()]), cases.pick(&[DType::U8, DType::U16, DType::F32]));
        let a = cases.awkward(dims, dtype);
        let want = Array::new([dims[0], dims[1], dims[2], wanted.len()], dtype, |[n, y, x, channel]| {
            match (names.find(&wanted[channel..][..1]), channel) {
                (None, 3) => dtype.white(),
                (source, _) => a.at([n, y, x, source.unwrap_or(0)]),
            }
        });
        cases.check(&format!("{from:?} to {to:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].cvt_color(from, to));
    }
}

#[test]
fn gray_and_colour_differences() {
    let mut cases = Cases::new();
    for dtype in [DType::U8, DType::U16, DType::F32].repeat(3) {
        let (a, is_float) = (colours(&mut cases, &[3], dtype), dtype.is_float());
        let (middle, tolerance) = if is_float { (0.5, 1e-6) } else { ((dtype.white() + 1.0) / 2.0, 0.0) };
        let mix = |weights: [f64; 3], terms| match is_float {
            true => dot(weights, terms),
            false => descale(dot(weights.map(|weight| (weight * 16384.0).round()), terms), 14),
        };
        check(&mut cases, &a, (Bgr, Gray), tolerance, |[b, g, r]| {
            [if is_float { dot(LUMA, [r, g, b]) } else { descale(dot([9798.0, 19235.0, 3735.0], [r, g, b]), 15) }; 3]
        });
        let spaces = [
            (YCrCb, [[0.713, 0.0], [0.0, 0.564]], [[1.403, 0.0], [-0.714, -0.344], [0.0, 1.773]]),
            (Yuv, [[0.0, 0.492], [0.877, 0.0]], [[0.0, 1.140], [-0.395, -0.581], [2.032, 0.0]]),
        ];
        for (space, there, back) in spaces {
            check(&mut cases, &a, (Rgb, space), tolerance, |[r, g, b]| {
                let y = mix(LUMA, [r, g, b]);
                let [first, second] = there.map(|[red, blue]| middle + mix([red, blue, 0.0], [r - y, b - y, 0.0]));
                [y, first, second]
            });
            check(&mut cases, &a, (space, Rgb), tolerance, |[y, first, second]| {
                back.map(|[p, q]| y + mix([p, q, 0.0], [first - middle, second - middle, 0.0]))
            });
        }
    }
}

/// The hue in sixths of a turn times the chroma, from -1 to 5.
fn sixths([r, g, b]: [f64; 3]) -> f64 {
    let (min, max) = extremes([r, g, b]);
    [(r, g - b), (g, b - r + 2.0 * (max - min)), (b, r - g + 4.0 * (max - min))]
        .iter()
        .find(|by| by.0 == max)
        .unwrap()
        .1
}

fn ratio(a: f64, b: f64) -> f64 {
    if a == 0.0 { 0.0 } else { a / b }
}

#[test]
fn hsv_of_bytes_follows_opencvs_recipe() {
    let mut cases = Cases::new();
    // Every value and every chroma, since each has a rounded reciprocal of its own.
    let all =
        Array::new([1, 256, 256, 3], DType::U8, |[_, y, x, channel]| [y, x, (y * 7 + x * 3) % 256][channel] as f64);
    for (space, turn) in [(Hsv, 180.0), (HsvFull, 256.0)] {
        check(&mut cases, &all, (Rgb, space), 0.0, |rgb| {
            let (min, max) = extremes(rgb);
            let hue = descale(sixths(rgb) * (4096.0 * turn / 6.0 / (max - min).max(1.0)).round_ties_even(), 12);
            [hue.rem_euclid(turn), descale((max - min) * (4096.0 * 255.0 / max.max(1.0)).round_ties_even(), 12), max]
        });
    }
}

#[test]
fn spaces_with_a_hue() {
    let mut cases = Cases::new();
    let spaces = [(Hsv, 180.0), (HsvFull, 256.0), (Hls, 180.0), (HlsFull, 255.0)];
    for ((space, turn), dtype) in spaces.into_iter().flat_map(|space| [(space, DType::U8), (space, DType::F32)]) {
        let (white, is_hls) = (dtype.white(), matches!(space, Hls | HlsFull));
        let turn = if dtype.is_float() { 360.0 } else { turn };
        // Steps of a sixteenth keep colours off the seam of the hue and away from gray, where it is ill-conditioned.
        let a = colours(&mut cases, &[3, 4], dtype).map(dtype, |x| (x / white * 16.0).round() / 16.0 * white);
        check(&mut cases, &a, (Rgb, space), level_or(dtype, 2e-4), |rgb| {
            let (min, max) = extremes(rgb);
            let (hue, chroma) = (ratio(sixths(rgb), max - min).rem_euclid(6.0) * turn / 6.0, max - min);
            match is_hls {
                true => [hue, (max + min) / 2.0, white * ratio(chroma, white - (max + min - white).abs())],
                false => [hue, white * ratio(chroma, max), max],
            }
        });
        let a = colours(&mut cases, &[3], dtype);
        let a = Array::new(a.dims, dtype, |at| a.at(at) * if at[3] == 0 && dtype.is_float() { 360.0 } else { 1.0 });
        check(&mut cases, &a, (space, Rgb), level_or(dtype, 1e-6), |[hue, second, third]| {
            let chroma = if is_hls { white - (2.0 * second - white).abs() } else { second } * third / white;
            let top = if is_hls { second + chroma / 2.0 } else { third };
            let sector = |offset: f64| (offset + hue * 6.0 / turn) % 6.0;
            [5.0, 3.0, 1.0].map(sector).map(|k| top - chroma * k.min(4.0 - k).clamp(0.0, 1.0))
        });
    }
}

fn lab_of(rgb: [f64; 3]) -> [f64; 3] {
    let linear = rgb.map(|p| if p <= 0.04045 { p / 12.92 } else { ((p + 0.055) / 1.055).powf(2.4) });
    let relative = TO_XYZ.map(|row| dot(row, linear) / dot(row, [1.0; 3]));
    let [x, y, z] = relative.map(|t| if t > 216.0 / 24389.0 { t.cbrt() } else { t * 841.0 / 108.0 + 16.0 / 116.0 });
    [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
}

#[test]
fn lab() {
    let mut cases = Cases::new();
    for _ in 0..4 {
        let rgb = colours(&mut cases, &[3], DType::F32);
        check(&mut cases, &rgb, (Rgb, Lab), 3e-4, lab_of);
        let lab = Array::new(rgb.dims, DType::F32, |[n, y, x, c]| lab_of([0, 1, 2].map(|c| rgb.at([n, y, x, c])))[c]);
        // The two published matrices are inverses to 6 digits, and the encoding is steep near black.
        cases.check("Lab to Rgb", &[&lab], &rgb, Tolerance::absolute(1e-4), |x| x[0].cvt_color(Lab, Rgb));

        // OpenCV's rounding of linear light to 11 and 12 bits moves dark colours.
        let bytes = colours(&mut cases, &[3], DType::U8);
        check(&mut cases, &bytes, (Rgb, Lab), 3.0, |rgb| {
            let [l, a, b] = lab_of(rgb.map(|x| x / 255.0));
            [l * 2.55, a + 128.0, b + 128.0]
        });
        let unpacked =
            Array::new(bytes.dims, DType::F32, |at| [bytes.at(at) / 2.55, bytes.at(at) - 128.0][at[3].min(1)]);
        let in_floats = usually(|| Array::of(&unpacked.image().cvt_color(Lab, Rgb).unwrap()).unwrap());
        let want = in_floats.map(DType::U8, |x| x * 255.0);
        cases.check("Lab to Rgb", &[&bytes], &want, Tolerance::absolute(3.0), |x| x[0].cvt_color(Lab, Rgb));
    }
}

#[test]
fn video_frames() {
    let mut cases = Cases::new();
    for space in [Nv12, Nv21, I420, Yv12].repeat(3) {
        let [batch, rows, cols] = cases.pick(&[[1, 2, 2], [1, 6, 10], [2, 4, 66], [1, 38, 130], [1, 2, 1100]]);
        let a = cases.awkward([batch, rows / 2 * 3, cols, 1], DType::U8);
        let want = Array::new([batch, rows, cols, 3], DType::U8, |[n, y, x, channel]| {
            let (flat, sample) = (|index: usize| a.at([n, index / cols, index % cols, 0]), y / 2 * cols / 2 + x / 2);
            let [first, second] = [0, 1].map(|which| match space {
                Nv12 | Nv21 => flat(rows * cols + 2 * sample + which) - 128.0,
                _ => flat(rows * cols + which * rows * cols / 4 + sample) - 128.0,
            });
            let (u, v) = if matches!(space, Nv12 | I420) { (first, second) } else { (second, first) };
            let weights = [[1220542, 2116026, 0], [1220542, -409993, -852492], [1220542, 0, 1673527]][channel];
            descale(dot(weights.map(f64::from), [(flat(y * cols + x) - 16.0).max(0.0), u, v]), 20)
        });
        cases.check(&format!("{space:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].cvt_color(space, Bgr));
        let luma = Array::new([batch, rows, cols, 1], DType::U8, |at| a.at(at));
        cases.check(&format!("{space:?} to gray"), &[&a], &luma, Tolerance::EXACT, |x| x[0].cvt_color(space, Gray));
    }
}

#[test]
fn a_chain_of_conversions_is_one_pass() -> Result<()> {
    // The longer chain has more kernel arguments than the smallest OpenCL devices take.
    let chains = devices().into_iter().map(|device| (device, Nv12, Hsv)).chain([(Device::Cpu, I420, Lab)]);
    for (device, space, between) in chains {
        let result = frame(90, 64, 1, device).cvt_color(space, between)?.cvt_color(between, YCrCb)?;
        let spent = usually(|| cost(|| result.compute()));
        assert_eq!((spent.passes, spent.stored_bytes), (1, 60 * 64 * 3), "{space:?} on {device}");
    }
    Ok(())
}

#[test]
fn refusals() -> Result<()> {
    let (gray, words) = (Image::zeros((5, 8), DType::U8)?, Image::zeros((6, 8, 3), DType::U16)?);
    assert_refused(gray.cvt_color(Bgr, Gray), ErrorKind::InvalidArgument, "3 or 4, not 1");
    assert_refused(words.cvt_color(Bgr, Hsv), ErrorKind::InvalidArgument, "u8 or f32, not u16");
    assert_refused(gray.cvt_color(Nv12, Bgr), ErrorKind::InvalidArgument, "not 5x8");
    assert_refused(gray.cvt_color(Gray, I420), ErrorKind::Unsupported, "to I420");
    for (from, channels) in [(Bgr, 3), (Nv12, 1), (I420, 1)] {
        assert_eq!(Image::zeros((0, 8, channels), DType::U8)?.cvt_color(from, Lab)?.to_vec::<u8>()?, []);
    }
    Ok(())
}
