//! Thresholds and running averages.

use crate::array::{Array, saturate};
use crate::harness::{Cases, TUNED, Tolerance};
use crate::refusals::assert_refused;
use pixfuse::Threshold::{self, *};
use pixfuse::{DType, ErrorKind, Image, Result, ThresholdMethod};

fn model(x: f64, level: f64, kind: Threshold) -> f64 {
    let (above, below) = match kind {
        Binary(high) => (high, 0.0),
        BinaryInverse(high) => (0.0, high),
        Truncate => (level, x),
        ToZero => (x, 0.0),
        ToZeroInverse => (0.0, x),
    };
    if x > level { above } else { below }
}

#[test]
fn given_levels() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        for kind in [Binary(300.5), BinaryInverse(-7.0), Truncate, ToZero, ToZeroInverse] {
            let (dims, level) = (cases.dims(&[1, 3, 5]), cases.pick(&[-1e10, -1.0, -0.5, 0.0, 2.5, 99.9, 255.0, 1e10]));
            let a = cases.awkward(dims, dtype);
            let compared = if dtype.is_float() { saturate(level, dtype) } else { level.floor() };
            let want = a.map(dtype, |x| model(x, compared, kind));
            cases.check(&format!("{kind:?} at {level}"), &[&a], &want, Tolerance::EXACT, |x| {
                x[0].threshold(level, kind)
            });
        }
    }
}

fn otsu_by_definition(values: &[f64]) -> f64 {
    let mean = |class: &[f64]| class.iter().sum::<f64>() / class.len() as f64;
    let variance = |level: f64| {
        let (low, high): (Vec<f64>, Vec<f64>) = values.iter().partition(|&&x| x <= level);
        (low.len() * high.len()) as f64 * (mean(&low) - mean(&high)).powi(2)
    };
    let levels = (0..400).map(f64::from).map(|level| (variance(level), level));
    levels.fold((0.0, 0.0), |best, next| if next.0 > best.0 { next } else { best }).1
}

#[test]
fn otsu_chooses_a_level_for_each_item() {
    let mut cases = Cases::new();
    for dtype in [DType::U8, DType::U16].repeat(5) {
        let dims = cases.dims(&[1]);
        let a = cases.uniform(dims, DType::F64, 0.0, 1.0).map(dtype, |x| 20.0 + 350.0 * x * x);
        let levels: Vec<f64> = a.values.chunks(dims[1] * dims[2]).map(otsu_by_definition).collect();
        let want = Array::new(dims, dtype, |at| model(a.at(at), levels[at[0]], Truncate));
        cases.check("Otsu", &[&a], &want, Tolerance::EXACT, |x| {
            let (found, result) = x[0].auto_threshold(ThresholdMethod::Otsu, Truncate)?;
            assert_eq!(found, levels);
            Ok(result)
        });
    }
}

#[test]
fn the_triangle_method_finds_the_foot_of_the_peak_on_either_side() -> Result<()> {
    // A peak at 10 to 12, and one pixel at each level from there to 99.
    let dark: Vec<u8> = [[10; 100], [11; 100], [12; 100]].concat().into_iter().chain(13..100).collect();
    let bright: Vec<u8> = dark.iter().map(|x| 255 - x).collect();
    let level = |pixels: &[u8]| {
        Image::from_slice(pixels, (1, pixels.len()))?
            .auto_threshold(ThresholdMethod::Triangle, ToZero)
            .map(|found| found.0)
    };
    assert_eq!([level(&dark)?, level(&bright)?], [[14.0], [241.0]]);
    Ok(())
}

#[test]
fn running_averages() {
    let mut cases = Cases::new();
    for (frames, dtype) in [(DType::U8, DType::F32), (DType::U16, DType::F64), (DType::F32, DType::F32)].repeat(2) {
        let dims = cases.dims(&[1, 3]);
        let (average, frame) = (cases.uniform(dims, dtype, 0.0, 255.0), cases.uniform(dims, frames, 0.0, 255.0));
        let (mask, tolerance) = (cases.mask([dims[0], dims[1], dims[2], 1]), Tolerance::relative(4e-7));
        let next = average.zip(&frame, dtype, |old, new| 0.95 * old + 0.05 * new);
        cases.check("average", &[&average, &frame], &next, tolerance, |x| x[0].accumulate_weighted(&x[1], 0.05, None));
        let want = Array::new(dims, dtype, |at| if mask.at(at) != 0.0 { next.at(at) } else { average.at(at) });
        cases.check("masked average", &[&average, &frame, &mask], &want, tolerance, |x| {
            x[0].accumulate_weighted(&x[1], 0.05, Some(&x[2]))
        });
    }
}

#[test]
fn refusals() -> Result<()> {
    let (bytes, floats) = (Image::zeros((5, 8, 3), DType::U8)?, Image::zeros((5, 8), DType::F32)?);
    assert_refused(bytes.threshold(f64::NAN, ToZero), ErrorKind::InvalidArgument, "NaN");
    assert_refused(bytes.auto_threshold(ThresholdMethod::Otsu, ToZero), ErrorKind::InvalidArgument, "not 3 of u8");
    assert_refused(bytes.accumulate_weighted(&bytes, 0.5, None), ErrorKind::InvalidArgument, "f32 or f64, not u8");
    assert_refused(floats.accumulate_weighted(&bytes, 0.5, None), ErrorKind::InvalidArgument, "the frame 5x8x3");
    Ok(())
}
