//! Colour spaces, thresholds and running averages.

use super::statistics::for_each_item;
use crate::call::{Arg, OptionalArg, functions};
use crate::error::{Result, lack, refuse};
use pixfuse::{ColorSpace, Threshold, ThresholdMethod};

const THRESH_MASK: i64 = 7;
const THRESH_OTSU: i64 = 8;
const THRESH_TRIANGLE: i64 = 16;
const THRESH_DRYRUN: i64 = 128;

/// One past cv2's last `COLOR_` code.
const COLOR_CODES: i64 = 159;

/// The spaces that a `COLOR_` code converts from and to.
fn spaces(code: i64) -> Result<(ColorSpace, ColorSpace)> {
    use ColorSpace::*;
    // Most codes come in pairs, BGR's and then RGB's; those of video frames have RGB's first.
    let (order, reverse, reverse_with_alpha) = if code % 2 == 0 { (Bgr, Rgb, Rgba) } else { (Rgb, Bgr, Bgra) };
    Ok(match code {
        0 => (Bgr, Bgra),
        1 => (Bgra, Bgr),
        2 | 5 => (Bgr, Rgba),
        3 | 4 => (Bgr, Rgb),
        6 | 7 | 10 | 11 => (order, Gray),
        8 => (Gray, Bgr),
        9 => (Gray, Bgra),
        36 | 37 => (order, YCrCb),
        38 | 39 => (YCrCb, order),
        40 | 41 => (order, Hsv),
        44 | 45 => (order, Lab),
        52 | 53 => (order, Hls),
        54 | 55 => (Hsv, order),
        56 | 57 => (Lab, order),
        60 | 61 => (Hls, order),
        66 | 67 => (order, HsvFull),
        68 | 69 => (order, HlsFull),
        70 | 71 => (HsvFull, order),
        72 | 73 => (HlsFull, order),
        82 | 83 => (order, Yuv),
        84 | 85 => (Yuv, order),
        90 | 91 => (Nv12, reverse),
        92 | 93 => (Nv21, reverse),
        94 | 95 => (Nv12, reverse_with_alpha),
        96 | 97 => (Nv21, reverse_with_alpha),
        98 | 99 => (Yv12, reverse),
        100 | 101 => (I420, reverse),
        102 | 103 => (Yv12, reverse_with_alpha),
        104 | 105 => (I420, reverse_with_alpha),
        106 => (I420, Gray),
        _ if (0..COLOR_CODES).contains(&code) => lack!("cvtColor: the conversion with code {code}"),
        _ => refuse!("cvtColor: {code} is none of the COLOR_ constants"),
    })
}

/// As in cv2, `dstCn` decides on alpha unless the source is itself red, green and blue.
fn with_channels((from, to): (ColorSpace, ColorSpace), channels: i64) -> Result<ColorSpace> {
    use ColorSpace::*;
    Ok(match (to, channels) {
        _ if channels <= 0 || matches!(from, Bgr | Rgb | Bgra | Rgba) => to,
        (Bgr | Bgra, 3) => Bgr,
        (Bgr | Bgra, 4) => Bgra,
        (Rgb | Rgba, 3) => Rgb,
        (Rgb | Rgba, 4) => Rgba,
        (Gray, _) => Gray,
        _ => refuse!("cvtColor: dstCn is 3 or 4, not {channels}"),
    })
}

functions! {
    /// Converts between gray, BGR, RGB, their alpha forms, HSV, HLS, YCrCb, YUV and Lab, or from a 4:2:0 video frame,
    /// as a `COLOR_` constant says.
    fn cvtColor(call, src: Arg, code: i64, dst: OptionalArg = None, dstCn: i64 = 0, hint: i64 = 0) {
        // The hint only allows an approximation.
        let _ = hint;
        let (from, to) = spaces(code)?;
        let result = call.image(src)?.cvt_color(from, with_channels((from, to), dstCn)?)?;
        call.output(result, dst)
    }

    /// Gives the level, and the image with its elements above that level treated as a `THRESH_` constant says.
    ///
    /// With `THRESH_OTSU` or `THRESH_TRIANGLE` the level comes from the histogram, and a batch gives a list of levels.
    fn threshold(call, src: Arg, thresh: f64, maxval: f64, r#type: i64, dst: OptionalArg = None) {
        let kind = match r#type & THRESH_MASK {
            0 => Threshold::Binary(maxval),
            1 => Threshold::BinaryInverse(maxval),
            2 => Threshold::Truncate,
            3 => Threshold::ToZero,
            4 => Threshold::ToZeroInverse,
            other => refuse!("threshold: {other} is none of the THRESH_ constants"),
        };
        let method = match r#type & !(THRESH_MASK | THRESH_DRYRUN) {
            0 => None,
            THRESH_OTSU => Some(ThresholdMethod::Otsu),
            THRESH_TRIANGLE => Some(ThresholdMethod::Triangle),
            other => refuse!("threshold: {other} is neither THRESH_OTSU nor THRESH_TRIANGLE"),
        };
        let image = call.image(src)?;
        let (level, result) = match method {
            Some(method) => {
                let (levels, result) = call.compute(|| image.auto_threshold(method, kind))?;
                (for_each_item(call, &image, levels)?, result)
            }
            None => {
                let level = if image.dtype().is_float() { thresh } else { thresh.floor() };
                (call.value(level)?, image.threshold(level, kind)?)
            }
        };
        let result = if r#type & THRESH_DRYRUN == 0 { Some(call.output(result, dst)?) } else { None };
        call.value((level, result))
    }

    /// Moves the running average `dst` towards `src` by the share `alpha`, in place, where `mask` is not zero.
    fn accumulateWeighted(call, src: Arg, dst: Arg, alpha: f64, mask: OptionalArg = None) {
        let (frame, mask) = (call.image(src)?, call.optional_image(mask)?);
        call.update(dst, None, |average| Ok(average.accumulate_weighted(&frame, alpha, mask.as_ref())?))
    }
}
