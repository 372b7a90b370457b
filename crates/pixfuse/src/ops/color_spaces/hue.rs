//! HSV and HLS.

use super::{ColorSpace, Planes, apply_to_planes, descale, nearest};
use crate::DType;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::{Lane, Lanes, V};

/// The fraction bits of the reciprocals that OpenCV rounds first, for bytes.
const BITS: i32 = 12;

formula! {
    /// A vector division is quicker than a gather from a table of reciprocals, and rounds to the same entries.
    HsvOfBytes[] "cvt_color" cost 48 |[r, g, b]: [u8; 3], (turn, per_sixth): (i32, f32)| -> [u8; 3] {
        let (value, smallest, sixths) = hue_terms([r.cast::<i32>(), g.cast::<i32>(), b.cast::<i32>()], 0);
        let chroma = value - smallest;
        let hue = descale(sixths * nearest(per_sixth / chroma.max(1).cast::<f32>()), BITS);
        let per_value = nearest(V::<L, f32>::new((255 << BITS) as f32) / value.max(1).cast::<f32>());
        [hue.lt(0).select::<i32>(hue + turn, hue).cast(), descale(chroma * per_value, BITS).cast(), value.cast()]
    }

    HsvOfFloats[] "cvt_color" cost 32 |rgb: [f32; 3], (): ()| -> [f32; 3] {
        let (value, smallest, sixths) = hue_terms(rgb, f32::EPSILON);
        let chroma = value - smallest;
        [degrees(sixths, chroma + f32::EPSILON), chroma / (value.abs() + f32::EPSILON), value]
    }

    Hls[T: Lane] "cvt_color" cost 54 |[r, g, b]: [T; 3], [per_degree, per_white, white]: [f32; 3]| -> [T; 3] {
        let rgb = [r.cast::<f32>() * per_white, g.cast::<f32>() * per_white, b.cast::<f32>() * per_white];
        let (largest, smallest, sixths) = hue_terms(rgb, 0.0);
        let (chroma, sum) = (largest - smallest, largest + smallest);
        let (gray, room) = (chroma.le(f32::EPSILON), sum.lt(1.0).select::<f32>(sum, -largest + 2.0 - smallest));
        [
            gray.select::<f32>(0.0, degrees(sixths, chroma) * per_degree).saturate(),
            (sum * 0.5 * white).saturate(),
            gray.select::<f32>(0.0, chroma / room * white).saturate(),
        ]
    }

    /// The level is lightness if `HLS`, and else value.
    Colors[T: Lane; HLS: bool] "cvt_color" cost 40 |[hue, saturation, level]: [T; 3], [to_sixths, per_white, white]: [f32; 3]| -> [T; 3] {
        let (saturation, level) = (saturation.cast::<f32>() * per_white, level.cast::<f32>());
        let reach = saturation * if HLS { level.min(white - level) } else { level };
        let (floor, chroma) = (level - reach, if HLS { reach + reach } else { reach });
        let [r, g, b] = pure_color(hue.cast::<f32>() * to_sixths);
        [chroma.fma(r, floor).saturate(), chroma.fma(g, floor).saturate(), chroma.fma(b, floor).saturate()]
    }
}

/// The largest and the smallest channel, and their difference times the hue in sixths of a turn, from -1 to 5.
/// `slack` is what the caller adds to that difference before dividing by it.
#[inline(always)]
pub(crate) fn hue_terms<L: Lanes, T: Lane>([r, g, b]: [V<L, T>; 3], slack: T) -> (V<L, T>, V<L, T>, V<L, T>) {
    let (largest, smallest) = (r.max(g).max(b), r.min(g).min(b));
    let divisor = largest - smallest + slack;
    let twice = divisor + divisor;
    let not_red = largest.eq(g).select::<T>(b - r + twice, r - g + (twice + twice));
    (largest, smallest, largest.eq(r).select::<T>(g - b, not_red))
}

#[inline(always)]
fn degrees<L: Lanes>(sixths: V<L, f32>, chroma: V<L, f32>) -> V<L, f32> {
    let hue = sixths * (V::<L, f32>::new(60.0) / chroma);
    hue.lt(0.0).select(hue + 360.0, hue)
}

/// The fully saturated colour of a hue, given in sixths of a turn.
#[inline(always)]
pub(crate) fn pure_color<L: Lanes>(hue: V<L, f32>) -> [V<L, f32>; 3] {
    let hue = (hue * (1.0 / 6.0)).floor().fma(-6.0, hue);
    [
        ((hue - 3.0).abs() - 1.0).clamp(0.0, 1.0),
        hue.min(-hue + 4.0).clamp(0.0, 1.0),
        (hue - 2.0).min(-hue + 6.0).clamp(0.0, 1.0),
    ]
}

fn is_hls(space: ColorSpace) -> bool {
    matches!(space, ColorSpace::Hls | ColorSpace::HlsFull)
}

/// The hue of a whole turn.
fn turn(space: ColorSpace, dtype: DType) -> f32 {
    match space {
        _ if dtype == DType::F32 => 360.0,
        ColorSpace::HsvFull => 256.0,
        ColorSpace::HlsFull => 255.0,
        _ => 180.0,
    }
}

pub(super) fn encode(space: ColorSpace, rgb: Planes) -> Result<Planes> {
    let dtype = rgb[0].dtype;
    let (turn, white) = (turn(space, dtype), dtype.white() as f32);
    let call = match dtype {
        _ if is_hls(space) => with_type!(dtype, T in [u8, f32] => Hls::<T>::with([turn / 360.0, 1.0 / white, white])),
        DType::U8 => HsvOfBytes::with((turn as i32, turn * (1 << BITS) as f32 / 6.0)),
        _ => HsvOfFloats::with(()),
    };
    apply_to_planes(call, &rgb)
}

pub(super) fn decode(space: ColorSpace, [hue, second, third]: Planes) -> Result<Planes> {
    let (dtype, white) = (hue.dtype, hue.dtype.white() as f32);
    let params = [6.0 / turn(space, dtype), 1.0 / white, white];
    with_type!(dtype, T in [u8, f32] => match is_hls(space) {
        true => apply_to_planes(Colors::<T, true>::with(params), &[hue, third, second]),
        false => apply_to_planes(Colors::<T, false>::with(params), &[hue, second, third]),
    })
}
