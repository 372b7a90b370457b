use crate::array::Array;
use crate::harness::{Cases, Tolerance};
use pixfuse::{ChannelOrder, DType, GrayMethod, Modulate, ModulateSpace};

const DEPTHS: [DType; 3] = [DType::U8, DType::U16, DType::F32];
const REC601: [f64; 3] = [0.298839, 0.586811, 0.114350];

pub fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn extremes(rgb: [f64; 3]) -> (f64, f64) {
    (rgb[0].min(rgb[1]).min(rgb[2]), rgb[0].max(rgb[1]).max(rgb[2]))
}

/// Random colours with grays, black, white and saturated ones among them.
pub fn colours(cases: &mut Cases, channels: &[usize], dtype: DType) -> Array {
    let dims = cases.dims(channels);
    let (fine, coarse) = (cases.uniform(dims, DType::F64, 0.0, 1.0), cases.uniform(dims, DType::U8, 0.0, 2.0));
    Array::new(dims, dtype, |at| dtype.white() * if at[2] % 3 == 1 { coarse.at(at) / 2.0 } else { fine.at(at) })
}

fn rgb_at(a: &Array, [n, y, x, _]: [usize; 4], order: ChannelOrder) -> [f64; 3] {
    (if order == ChannelOrder::Rgb { [0, 1, 2] } else { [2, 1, 0] }).map(|c| a.at([n, y, x, c]) / a.dtype.white())
}

#[test]
fn grayscale_methods() {
    let mut cases = Cases::new();
    for (method, dtype) in GrayMethod::ALL.into_iter().flat_map(|method| DEPTHS.map(|dtype| (method, dtype))) {
        let (a, order) = (colours(&mut cases, &[3, 4], dtype), cases.pick(&[ChannelOrder::Rgb, ChannelOrder::Bgr]));
        let want = Array::new([a.dims[0], a.dims[1], a.dims[2], a.dims[3] - 2], dtype, |at| {
            let (rgb, rec709) = (rgb_at(&a, at, order), [0.212656, 0.715158, 0.072186]);
            let (linear, (min, max)) =
                (rgb.map(|p| if p <= 0.04045 { p / 12.92 } else { ((p + 0.055) / 1.055).powf(2.4) }), extremes(rgb));
            let gray = match method {
                GrayMethod::Rec709Luma => dot(rgb, rec709),
                GrayMethod::Rec601Luma => dot(rgb, REC601),
                GrayMethod::Rec709Luminance => dot(linear, rec709),
                GrayMethod::Rec601Luminance => dot(linear, REC601),
                GrayMethod::Average => dot(rgb, [1.0; 3]) / 3.0,
                GrayMethod::Brightness => max,
                GrayMethod::Lightness => (min + max) / 2.0,
                GrayMethod::Rms => (dot(rgb, rgb) / 3.0).sqrt(),
                GrayMethod::Ms => dot(rgb, rgb) / 3.0,
            };
            if at[3] == 0 { gray * dtype.white() } else { a.at([at[0], at[1], at[2], 3]) }
        });
        cases.check(&format!("{method:?} {order:?}"), &[&a], &want, Tolerance::level_or(dtype, 1e-6, 1.0), |x| {
            x[0].grayscale(method, order)
        });
        let gray = colours(&mut cases, &[1, 2], dtype);
        cases.check("gray stays", &[&gray], &gray, Tolerance::EXACT, |x| x[0].grayscale(method, order));
    }
}

fn modulated(rgb: [f64; 3], options: Modulate) -> [f64; 3] {
    let ([r, g, b], (min, max)) = (rgb, extremes(rgb));
    let (chroma, brightness, saturation) = (max - min, options.brightness / 100.0, options.saturation / 100.0);
    let sixths = match () {
        () if chroma == 0.0 => 0.0,
        () if max == r => (g - b) / chroma,
        () if max == g => 2.0 + (b - r) / chroma,
        () => 4.0 + (r - g) / chroma,
    };
    let hue = (sixths + 6.0 * (options.hue - 100.0) / 200.0).rem_euclid(6.0);
    let (up, down) = (hue.fract(), 1.0 - hue.fract());
    let pure = [[1.0, up, 0.0], [down, 1.0, 0.0], [0.0, 1.0, up], [0.0, down, 1.0], [up, 0.0, 1.0], [1.0, 0.0, down]]
        [hue as usize % 6];
    let (floor, height) = match options.space {
        ModulateSpace::Hsl => {
            let (old, new) = ((max + min) / 2.0, (max + min) / 2.0 * brightness);
            let height = if chroma == 0.0 {
                0.0
            } else {
                (1.0 - (2.0 * new - 1.0).abs()) * chroma / (1.0 - (2.0 * old - 1.0).abs()) * saturation
            };
            (new - height / 2.0, height)
        }
        ModulateSpace::Hsb => (max * brightness - chroma * brightness * saturation, chroma * brightness * saturation),
        ModulateSpace::Hwb if chroma == 0.0 => (1.0 - (1.0 - max) * brightness, 0.0),
        ModulateSpace::Hwb => (min * saturation, 1.0 - (1.0 - max) * brightness - min * saturation),
        ModulateSpace::Hcl => {
            (dot(rgb, REC601) * brightness - chroma * saturation * dot(pure, REC601), chroma * saturation)
        }
    };
    pure.map(|part| floor + height * part)
}

#[test]
fn modulate_in_four_spaces() {
    let mut cases = Cases::new();
    let spaces = [ModulateSpace::Hsl, ModulateSpace::Hsb, ModulateSpace::Hwb, ModulateSpace::Hcl];
    for (space, dtype) in spaces.into_iter().flat_map(|space| DEPTHS.map(|dtype| (space, dtype))) {
        for [brightness, saturation, hue] in [[100.0; 3], [105.0, 130.0, 166.67], [60.0, 20.0, -10.0]] {
            let (a, order) = (colours(&mut cases, &[3, 4], dtype), cases.pick(&[ChannelOrder::Rgb, ChannelOrder::Bgr]));
            let options = Modulate { brightness, saturation, hue, space, order };
            let want = Array::new(a.dims, dtype, |at| match at[3] {
                3 => a.at(at),
                c => {
                    modulated(rgb_at(&a, at, order), options)[if order == ChannelOrder::Rgb { c } else { 2 - c }]
                        * dtype.white()
                }
            });
            // Near white, HSL divides by a difference that f32 has few digits of.
            let tolerance = Tolerance::level_or(dtype, if space == ModulateSpace::Hsl { 1e-5 } else { 2e-6 }, 1.0);
            cases.check(&format!("{options:?}"), &[&a], &want, tolerance, |x| x[0].modulate(options));
        }
    }
}

#[test]
fn modulate_clamps_its_input_and_scales_gray() {
    let (mut cases, options) = (Cases::new(), Modulate { brightness: 150.0, saturation: 80.0, ..Modulate::default() });
    let a = cases.uniform([1, 5, 70, 3], DType::F32, -0.5, 1.5);
    let want = Array::new(a.dims, DType::F32, |at| {
        modulated(rgb_at(&a, at, ChannelOrder::Rgb).map(|p| p.clamp(0.0, 1.0)), options)[at[3]]
    });
    cases.check("out of range", &[&a], &want, Tolerance::absolute(1e-5), |x| x[0].modulate(options));
    let gray = colours(&mut cases, &[2], DType::U8);
    let want = Array::new(gray.dims, DType::U8, |at| gray.at(at) * [1.5, 1.0][at[3]]);
    cases.check("gray", &[&gray], &want, Tolerance::EXACT, |x| x[0].modulate(options));
}

#[test]
fn gamma_and_negate() {
    let mut cases = Cases::new();
    for dtype in DEPTHS {
        let (a, white) = (colours(&mut cases, &[1, 3, 4], dtype), dtype.white());
        let want = a.map(dtype, |x| (x / white).powf(1.0 / 2.2) * white);
        cases.check("gamma", &[&a], &want, Tolerance::level_or(dtype, 1e-6, 1.0), |x| x[0].gamma(2.2));
        cases.check("negate", &[&a], &a.map(dtype, |x| white - x), Tolerance::EXACT, |x| x[0].negate());
    }
}
