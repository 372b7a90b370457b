//! The bilateral filter, in one form that gives OpenCV's, ArrayFire's and ImageMagick's.

mod bytes;

use super::build::{self, Value, apply};
use super::color::{REC709, color_channels};
use super::convert::convert;
use super::filter::{check_window, filter};
use super::math::weighted_sum;
use crate::error::{Result, ensure};
use crate::formula::{Fold, FoldCall, Formula, formula};
use crate::lanes::{Float, Lanes, Of, V};
use crate::shape::MAX_PLANES;
use crate::{Border, ChannelOrder, DType, Device, Image};
use std::f64::consts::LOG2_E;
use std::marker::PhantomData;

/// The neighbours that a bilateral filter averages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BilateralWindow {
    /// Those within `radius` pixels.
    Disc { radius: usize },
    /// A rectangle of this whole size. An even side has its extra column on the left, or its extra row on top.
    Rectangle { width: usize, height: usize },
}

/// How a bilateral filter measures the difference between two pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorDistance {
    /// The sum of the differences of up to four channels, in the image's own units. One weight serves them all.
    SumOfChannels,
    /// Each channel is filtered by its own differences.
    PerChannel,
    /// The difference in Rec. 709 luma, rounded to levels from 0 to 255 at any depth. One weight serves all channels.
    Luma(ChannelOrder),
}

/// The options of [`Image::bilateral`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Bilateral {
    pub window: BilateralWindow,
    pub distance: ColorDistance,
    /// In the units of `distance`.
    pub sigma_color: f64,
    /// In pixels.
    pub sigma_space: f64,
    pub border: Border,
    /// Gives unrounded `F32`, or `F64` for `F64`, rather than the image's own type.
    pub float_result: bool,
}

impl Bilateral {
    /// OpenCV's `bilateralFilter`. A diameter of 0 derives one from `sigma_space`.
    pub fn opencv(diameter: usize, sigma_color: f64, sigma_space: f64) -> Bilateral {
        let radius = if diameter > 0 { diameter / 2 } else { (1.5 * sigma_space).round_ties_even() as usize };
        let (window, distance) = (BilateralWindow::Disc { radius: radius.max(1) }, ColorDistance::SumOfChannels);
        Bilateral { window, distance, sigma_color, sigma_space, border: Border::Reflect101, float_result: false }
    }

    /// ArrayFire's `bilateral`, with its order of sigmas.
    pub fn arrayfire(sigma_space: f64, sigma_color: f64) -> Bilateral {
        let side = ((1.5 * sigma_space) as usize).max(1).saturating_mul(2) | 1;
        let (window, distance) = (BilateralWindow::Rectangle { width: side, height: side }, ColorDistance::PerChannel);
        Bilateral { window, distance, sigma_color, sigma_space, border: Border::Replicate, float_result: true }
    }

    /// ImageMagick's `-bilateral-blur` on RGB. The sigmas default to the window's diagonal and a quarter of it.
    pub fn magick(width: usize, height: usize, sigma_intensity: Option<f64>, sigma_space: Option<f64>) -> Bilateral {
        let diagonal = (width as f64).hypot(height as f64);
        Bilateral {
            window: BilateralWindow::Rectangle { width: width.max(1), height: height.max(1) },
            distance: ColorDistance::Luma(ChannelOrder::Rgb),
            sigma_color: sigma_intensity.unwrap_or(diagonal),
            sigma_space: sigma_space.unwrap_or(diagonal / 4.0),
            border: Border::Replicate,
            float_result: false,
        }
    }
}

/// Filters `C` planes by their own differences, or by those of `G` guide planes. 8-bit results need no `FINE` weights.
///
/// Weights are powers of two whose exponents add up: the tap's for its distance, and the parameter times the squared
/// difference. Summing differences from the centre keeps flat areas exactly flat.
struct Average<F, const C: usize, const G: usize, const FINE: bool>(PhantomData<F>);

impl<F: Float, const C: usize, const G: usize, const FINE: bool> Fold for Average<F, C, G, FINE> {
    const NAME: &'static str = "bilateral";
    const COST: u32 = 10 + 4 * C as u32;
    type In = ([F; C], [F; G]);
    type Weight = F;
    type Params = F;
    type State = ([F; C], F);
    type Out = [F; C];

    #[inline(always)]
    fn start<L: Lanes>(_: V<L, F>) -> Of<L, Self::State> {
        ([V::new(F::ZERO); C], V::new(F::ONE))
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        (mut sums, total): Of<L, Self::State>,
        (centre, centre_guide): Of<L, Self::In>,
        (mut differences, guide): Of<L, Self::In>,
        spatial: V<L, F>,
        per_square: V<L, F>,
    ) -> Of<L, Self::State> {
        for channel in 0..C {
            differences[channel] = differences[channel] - centre[channel];
        }
        let mut distance = if let Some(&guide) = guide.first() { guide - centre_guide[0] } else { differences[0] };
        if G == 0 && C > 1 {
            distance = distance.abs();
            for &difference in &differences[1..] {
                distance = distance + difference.abs();
            }
        }
        let weight = (distance * per_square).fma(distance, spatial).exp2_weight(FINE);
        for channel in 0..C {
            sums[channel] = differences[channel].fma(weight, sums[channel]);
        }
        (sums, total + weight)
    }

    #[inline(always)]
    fn finish<L: Lanes>(
        (mut sums, total): Of<L, Self::State>,
        (centre, _): Of<L, Self::In>,
        _: V<L, F>,
    ) -> [V<L, F>; C] {
        let inverse = V::<L, F>::new(F::ONE) / total;
        for channel in 0..C {
            sums[channel] = sums[channel].fma(inverse, centre[channel]);
        }
        sums
    }
}

formula! {
    Level[F: Float] "bilateral" cost 3 |x: F, (): ()| -> F {
        (x.clamp(F::ZERO, F::of(255.0)) + F::of(0.5)).floor()
    }
}

/// log2 of a Gaussian, for each squared unit of distance. It stays finite, so that no distance still weighs 1.
fn exponent_per_square(sigma: f64) -> f64 {
    (-0.5 * LOG2_E / sigma / sigma).max(-1e30)
}

fn spatial_exponent([down, right]: [i32; 2], sigma: f64) -> f64 {
    f64::from(down * down + right * right) * exponent_per_square(sigma)
}

fn average<F: Float, const FINE: bool>(
    inputs: &[Value],
    guided: bool,
    taps: Vec<[i32; 2]>,
    options: &Bilateral,
) -> Result<Value> {
    fn call<F: Float, const G: usize, const FINE: bool>(planes: usize) -> fn(F) -> FoldCall {
        [
            Average::<F, 1, G, FINE>::with,
            Average::<F, 2, G, FINE>::with,
            Average::<F, 3, G, FINE>::with,
            Average::<F, 4, G, FINE>::with,
        ][planes - 1]
    }
    let call = if guided { call::<F, 1, FINE>(inputs.len() - 1) } else { call::<F, 0, FINE>(inputs.len()) };
    let weights = taps.iter().map(|&tap| F::of(spatial_exponent(tap, options.sigma_space))).collect::<Vec<F>>();
    filter(call(F::of(exponent_per_square(options.sigma_color))), inputs, taps, weights, options.border)
}

impl<'a> Image<'a> {
    /// Smooths while keeping edges: each pixel becomes the mean of its window, weighted by a Gaussian of distance times
    /// a Gaussian of the difference in colour.
    ///
    /// It takes any element type, and a window of up to 2,047 pixels a side. A sigma of 0 or less gives the input.
    /// Devices may differ by one level, or 2e-5 of the range.
    ///
    /// ```
    /// # use pixfuse::{Bilateral, Image};
    /// let edge = Image::from_slice(&[10u8, 14, 10, 200, 200], (1, 5))?;
    /// assert_eq!(edge.bilateral(Bilateral::opencv(3, 20.0, 5.0))?.to_vec::<u8>()?, [12, 12, 11, 200, 200]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn bilateral(&self, options: Bilateral) -> Result<Image<'a>> {
        let (Bilateral { sigma_color, sigma_space, .. }, dtype) = (options, self.dtype());
        let options = Bilateral { border: options.border.map_constant(|fill| dtype.nearest(fill)), ..options };
        ensure!(!sigma_color.is_nan() && !sigma_space.is_nan(), "bilateral: a sigma is NaN");
        let work = if dtype == DType::F64 || !options.float_result && dtype.work() == DType::F64 {
            DType::F64
        } else {
            DType::F32
        };
        let result = if options.float_result { work } else { dtype };
        let (down, across, disc) = match options.window {
            BilateralWindow::Disc { radius } => (radius, radius, true),
            BilateralWindow::Rectangle { width, height } => (height / 2, width / 2, false),
        };
        check_window("bilateral", [down, across])?;
        if sigma_color <= 0.0 || sigma_space <= 0.0 || down.max(across) == 0 || self.shape().elements() == 0 {
            return self.convert(result);
        }
        let (down, across) = (down as i32, across as i32);
        let (below, right) = match options.window {
            BilateralWindow::Rectangle { width, height } => ((height as i32 - 1) / 2, (width as i32 - 1) / 2),
            _ => (down, across),
        };
        let window = (-down..=below).flat_map(|y| (-across..=right).map(move |x| [y, x]));
        let taps: Vec<[i32; 2]> =
            window.filter(|&[y, x]| [y, x] != [0, 0] && (!disc || y * y + x * x <= down * down)).collect();
        if (dtype, result, options.distance, self.device())
            == (DType::U8, DType::U8, ColorDistance::SumOfChannels, Device::Cpu)
            && let Some(averaged) = bytes::average(&build::channels(&self.value()?)?, &taps, &options)
        {
            return self.result(averaged?);
        }

        let value = convert(&self.value()?, work)?;
        let (inputs, guided) = match options.distance {
            ColorDistance::PerChannel => (vec![value], false),
            ColorDistance::SumOfChannels => {
                let channels = self.shape().channels;
                ensure!(
                    channels <= MAX_PLANES,
                    "bilateral: a sum of channels takes at most 4, not {channels}; filter per channel"
                );
                (build::channels(&value)?, false)
            }
            ColorDistance::Luma(order) => {
                ensure!(
                    !matches!(options.border, Border::Constant(fill) if fill != [0.0; 4]),
                    "bilateral: with a luma distance a constant border must be 0"
                );
                let (colors, mut planes) = (color_channels("bilateral", self)?, build::channels(&value)?);
                let mut weights =
                    (if colors == 1 { [1.0; 3] } else { REC709 }).map(|weight| weight * 255.0 / dtype.white());
                order.arrange(&mut weights);
                let luma = weighted_sum(&planes[..colors], &weights, 0.0)?;
                planes.push(apply(crate::dtype::with_type!(work, F in floats => Level::<F>::with(())), &[&luma])?);
                (planes, true)
            }
        };
        let averaged = match (work, result.size()) {
            (DType::F64, _) => average::<f64, true>(&inputs, guided, taps, &options),
            (_, 1) => average::<f32, false>(&inputs, guided, taps, &options),
            _ => average::<f32, true>(&inputs, guided, taps, &options),
        };
        self.result(convert(&averaged?, result)?)
    }
}
