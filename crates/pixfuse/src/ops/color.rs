//! ImageMagick's grayscale methods and `-modulate`.

use super::build::{self, Value, apply};
use super::color_spaces::hue::{hue_terms, pure_color};
use super::convert::convert;
use super::math::weighted_sum;
use super::noise::by_name;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::{Lanes, V};
use crate::{DType, Error, Image};
use std::str::FromStr;

pub(super) const REC709: [f64; 3] = [0.212_656, 0.715_158, 0.072_186];
const REC601: [f64; 3] = [0.298_839, 0.586_811, 0.114_350];

/// The order of the three colour channels. Alpha, if any, comes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ChannelOrder {
    #[default]
    Rgb,
    Bgr,
}

impl ChannelOrder {
    /// Turns the first three items from this order into red, green and blue, or back.
    pub(super) fn arrange<T>(self, items: &mut [T]) {
        if self == ChannelOrder::Bgr && items.len() >= 3 {
            items.swap(0, 2);
        }
    }
}

/// A way to turn colour into gray, under ImageMagick's name for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GrayMethod {
    /// `0.212656 R + 0.715158 G + 0.072186 B` of the stored values.
    #[default]
    Rec709Luma,
    /// `0.298839 R + 0.586811 G + 0.114350 B` of the stored values.
    Rec601Luma,
    /// The Rec. 709 weights after sRGB decoding. The result stays linear.
    Rec709Luminance,
    /// The Rec. 601 weights after sRGB decoding. The result stays linear.
    Rec601Luminance,
    /// The mean of the three.
    Average,
    /// The largest of the three.
    Brightness,
    /// Halfway between the largest and the smallest.
    Lightness,
    /// The root of the mean square.
    Rms,
    /// The mean square, on a scale where white is 1.
    Ms,
}

impl GrayMethod {
    /// Every method.
    pub const ALL: [GrayMethod; 9] = {
        use GrayMethod::*;
        [Rec709Luma, Rec601Luma, Rec709Luminance, Rec601Luminance, Average, Brightness, Lightness, Rms, Ms]
    };
}

/// The colour model in which [`Image::modulate`] works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ModulateSpace {
    /// Hue, saturation and lightness.
    #[default]
    Hsl,
    /// Hue, saturation and brightness, also called HSV.
    Hsb,
    /// Hue, whiteness and blackness: `saturation` scales the first and `brightness` the second.
    Hwb,
    /// Hue, chroma and Rec. 601 luma.
    Hcl,
}

impl FromStr for ChannelOrder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("channel order", name, &[ChannelOrder::Rgb, ChannelOrder::Bgr])
    }
}

/// Parses ImageMagick's names, in any case.
impl FromStr for GrayMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("grayscale method", if name.eq_ignore_ascii_case("mean") { "Average" } else { name }, &GrayMethod::ALL)
    }
}

/// Parses ImageMagick's names, in any case.
impl FromStr for ModulateSpace {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        use ModulateSpace::*;
        by_name(
            "modulate colorspace",
            if name.eq_ignore_ascii_case("hsv") { "HSB" } else { name },
            &[Hsl, Hsb, Hwb, Hcl],
        )
    }
}

/// The options of [`Image::modulate`], in percent. The default changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Modulate {
    pub brightness: f64,
    pub saturation: f64,
    /// 100 keeps the hue; 0 and 200 both turn it by 180°.
    pub hue: f64,
    pub space: ModulateSpace,
    pub order: ChannelOrder,
}

impl Default for Modulate {
    fn default() -> Self {
        Modulate {
            brightness: 100.0,
            saturation: 100.0,
            hue: 100.0,
            space: ModulateSpace::Hsl,
            order: ChannelOrder::Rgb,
        }
    }
}

type Single<L> = V<L, f32>;

formula! {
    Linearise[] "linearise" cost 58 |x: f32, per_white: f32| -> f32 {
        let p = x * per_white;
        p.le(0.04045).select(p * (1.0 / 12.92), p.fma(1.0 / 1.055, 0.055 / 1.055).pow(V::new(2.4)))
    }

    Extremes[] "grayscale" cost 6 |[r, g, b]: [f32; 3], [of_largest, of_smallest]: [f32; 2]| -> f32 {
        r.max(g).max(b).fma(of_largest, r.min(g).min(b) * of_smallest)
    }

    Squares[; ROOT: bool] "grayscale" cost 8 |[r, g, b]: [f32; 3], scale: f32| -> f32 {
        let mean = r.fma(r, g.fma(g, b * b)) * scale;
        if ROOT { mean.sqrt() } else { mean }
    }

    /// `shift` is in sixths of a turn, from 0 to 6.
    Modulated[; SPACE: u8] "modulate" cost 60 |[r, g, b]: [f32; 3], [brightness, saturation, shift, white]: [f32; 4]| -> [f32; 3] {
        let [r, g, b] = [r.clamp(0.0, white) + 0.0, g.clamp(0.0, white) + 0.0, b.clamp(0.0, white) + 0.0];
        let (largest, smallest, sixths) = hue_terms([r, g, b], 0.0);
        let (chroma, gray) = (largest - smallest, largest.eq(smallest));
        let pure = pure_color(gray.select::<f32>(0.0, sixths / chroma) + shift);
        // The result is `floor` plus `chroma` times the pure colour.
        let (floor, chroma) = if SPACE == ModulateSpace::Hsl as u8 {
            let (sum, new_sum) = (largest + smallest, (largest + smallest) * brightness);
            let (room, new_room) = (sum.min(white + white - sum), new_sum.min(white + white - new_sum));
            let chroma = gray.select::<f32>(0.0, chroma / room.max(chroma)) * saturation * new_room;
            ((new_sum - chroma) * 0.5, chroma)
        } else if SPACE == ModulateSpace::Hsb as u8 {
            let chroma = chroma * brightness * saturation;
            (largest * brightness - chroma, chroma)
        } else if SPACE == ModulateSpace::Hwb as u8 {
            let value = (largest - white).fma(brightness, white);
            let floor = gray.select::<f32>(value, smallest * saturation);
            (floor, value - floor)
        } else {
            let chroma = chroma * saturation;
            (luma([r, g, b]) * brightness - luma(pure) * chroma, chroma)
        };
        [chroma.fma(pure[0], floor), chroma.fma(pure[1], floor), chroma.fma(pure[2], floor)]
    }
}

/// The linear light, from 0 to 1, of an f32 plane in sRGB.
pub(super) fn linearised(plane: &Value, white: f64) -> Result<Value> {
    apply(Linearise::with(1.0 / white as f32), &[plane])
}

#[inline(always)]
fn luma<L: Lanes>([r, g, b]: [Single<L>; 3]) -> Single<L> {
    r.fma(REC601[0] as f32, g.fma(REC601[1] as f32, b * REC601[2] as f32))
}

/// How many channels are not alpha, which is the last of two or four. Fails for more than four.
pub(super) fn color_channels(name: &str, image: &Image) -> Result<usize> {
    let channels = image.shape().channels;
    ensure!(
        (1..=4).contains(&channels),
        "{name}: it takes gray or colour, with or without alpha, not {channels} channels"
    );
    Ok(if channels < 3 { 1 } else { 3 })
}

impl<'a> Image<'a> {
    /// Replaces the colour channels, given to `change` as f32 planes of red, green and blue or of gray, and keeps alpha.
    fn with_colors(
        &self,
        name: &str,
        order: ChannelOrder,
        change: impl FnOnce(&[Value]) -> Result<Vec<Value>>,
    ) -> Result<Image<'a>> {
        let planes = build::channels(&self.value()?)?;
        let (colors, alpha) = planes.split_at(color_channels(name, self)?);
        let mut colors = colors.iter().map(|plane| convert(plane, DType::F32)).collect::<Result<Vec<_>>>()?;
        order.arrange(&mut colors);
        let mut changed =
            change(&colors)?.iter().map(|plane| convert(plane, self.dtype())).collect::<Result<Vec<_>>>()?;
        order.arrange(&mut changed);
        self.result(build::merge(&[&changed, alpha].concat())?)
    }

    /// One gray channel, with alpha if there is any: ImageMagick's `-grayscale`. A gray image keeps its values.
    ///
    /// ```
    /// # use pixfuse::{ChannelOrder, GrayMethod, Image};
    /// let orange = Image::from_slice(&[200u8, 100, 50], (1, 1, 3))?;
    /// assert_eq!(orange.grayscale(GrayMethod::Rec709Luma, ChannelOrder::Rgb)?.to_vec::<u8>()?, [118]);
    /// assert_eq!(orange.grayscale(GrayMethod::Lightness, ChannelOrder::Rgb)?.to_vec::<u8>()?, [125]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn grayscale(&self, method: GrayMethod, order: ChannelOrder) -> Result<Image<'a>> {
        if color_channels("grayscale", self)? == 1 {
            return self.copy();
        }
        let white = self.dtype().white();
        self.with_colors("grayscale", order, |rgb| {
            let inputs = [&rgb[0], &rgb[1], &rgb[2]];
            let luminance = |weights: [f64; 3]| {
                let linear = rgb.iter().map(|plane| linearised(plane, white));
                weighted_sum(&linear.collect::<Result<Vec<_>>>()?, &weights.map(|weight| weight * white), 0.0)
            };
            let gray = match method {
                GrayMethod::Rec709Luma => weighted_sum(rgb, &REC709, 0.0),
                GrayMethod::Rec601Luma => weighted_sum(rgb, &REC601, 0.0),
                GrayMethod::Rec709Luminance => luminance(REC709),
                GrayMethod::Rec601Luminance => luminance(REC601),
                GrayMethod::Average => weighted_sum(rgb, &[1.0 / 3.0; 3], 0.0),
                GrayMethod::Brightness => apply(Extremes::with([1.0, 0.0]), &inputs),
                GrayMethod::Lightness => apply(Extremes::with([0.5, 0.5]), &inputs),
                GrayMethod::Rms => apply(Squares::<true>::with(1.0 / 3.0), &inputs),
                GrayMethod::Ms => apply(Squares::<false>::with((1.0 / 3.0 / white) as f32), &inputs),
            };
            Ok(vec![gray?])
        })
    }

    /// Scales brightness and saturation and turns the hue: ImageMagick's `-modulate`. Alpha is kept.
    ///
    /// The input is clamped to the range from black to white. Float results are not.
    ///
    /// ```
    /// # use pixfuse::{Image, Modulate};
    /// let red = Image::from_slice(&[255u8, 0, 0], (1, 1, 3))?;
    /// assert_eq!(red.modulate(Modulate { hue: 200.0, ..Modulate::default() })?.to_vec::<u8>()?, [0, 255, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn modulate(&self, options: Modulate) -> Result<Image<'a>> {
        let Modulate { brightness, saturation, hue, space, order } = options;
        ensure!(
            (brightness + saturation + hue).is_finite(),
            "modulate: {brightness}, {saturation} and {hue} must be finite"
        );
        let shift = ((hue - 100.0) / 200.0).rem_euclid(1.0) * 6.0;
        let params = [brightness / 100.0, saturation / 100.0, shift, self.dtype().white()].map(|value| value as f32);
        let call = match space {
            ModulateSpace::Hsl => Modulated::<{ ModulateSpace::Hsl as u8 }>::with(params),
            ModulateSpace::Hsb => Modulated::<{ ModulateSpace::Hsb as u8 }>::with(params),
            ModulateSpace::Hwb => Modulated::<{ ModulateSpace::Hwb as u8 }>::with(params),
            ModulateSpace::Hcl => Modulated::<{ ModulateSpace::Hcl as u8 }>::with(params),
        };
        self.with_colors("modulate", order, |colors| {
            let rgb = [0, 1, 2].map(|channel| &colors[channel % colors.len()]);
            Ok(build::channels(&apply(call, &rgb)?)?[..colors.len()].to_vec())
        })
    }
}
